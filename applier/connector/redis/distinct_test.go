package redis

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func TestRowsKeepDistinctKeys(t *testing.T) {
	server := testbed.StartRedis(t)
	named := func(tables ...string) (all []*model.Table) {
		for _, table := range tables {
			all = append(all, users().Named(model.Name{Schema: "app", Table: table}))
		}
		return all
	}
	for _, c := range []struct {
		target  endpoint.TargetOptions
		tables  []*model.Table
		refusal string
	}{
		{endpoint.TargetOptions{Key: "user:{id}"}, named("a", "b"), "rows of app.a and app.b"},
		{endpoint.TargetOptions{Key: "user:{id}", Cache: "delete"}, named("a", "b"), ""},
		{endpoint.TargetOptions{Key: "{table}{id}"}, named("t", "other", "t1"), "rows of app.t and app.t1"},
		{endpoint.TargetOptions{Key: "{table}_{id}"}, named("t", "t_log", "t1"), ""},
		{endpoint.TargetOptions{Key: "{table}_{name}_{id}"}, named("t", "t_log"), "rows of app.t and app.t_log"},
		{endpoint.TargetOptions{Key: "{id}:{table}"}, named("a", "b"), ""},
		{endpoint.TargetOptions{Key: "user:{name}"}, named("a"), "unique keys"},
		{endpoint.TargetOptions{Key: "user:{id}{name}"}, named("a"), "where {id} ends"},
		{endpoint.TargetOptions{Stream: "all"}, named("a", "b"), ""},
		{endpoint.TargetOptions{Stream: "{schema}{table}"}, append(named("le"), users().Named(model.Name{Schema: "ap", Table: "ple"})), "share the stream apple"},
	} {
		if err := open(t, server, c.target).CheckNames(t.Context(), c.tables); c.refusal == "" {
			require.NoError(t, err, c.target)
		} else {
			require.ErrorContains(t, err, c.refusal, c.target)
		}
	}

	w := open(t, server, endpoint.TargetOptions{Key: "user:{name}:{id}:{name}"})
	require.ErrorContains(t, apply(t.Context(), w, model.Change{After: rowOf(1, "a:b")}), "another row could have the same key")
	w = open(t, server, endpoint.TargetOptions{Key: "user:{name}:{id}"})
	require.NoError(t, apply(t.Context(), w, model.Change{After: rowOf(1, "a:b")}))
	requireKeys(t, server, "user:a:b:1")

	narrower := users()
	narrower.Columns = narrower.Columns[:1]
	require.NoError(t, alter(t, w, model.DDL{Kind: model.AlterTable}, narrower))
	requireKeys(t, server)
}
