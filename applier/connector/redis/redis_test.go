package redis

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func urlOf(t *testing.T, text string) endpoint.URL {
	t.Helper()
	connector := Connectors()[0]
	if strings.HasPrefix(text, "rediss:") {
		connector = Connectors()[1]
	}
	url, err := connector.ParseURL(text, endpoint.Origin{})
	require.NoError(t, err)
	return url
}

func open(t *testing.T, server *testbed.Redis, target endpoint.TargetOptions) endpoint.WriterParts {
	t.Helper()
	log, _ := test.NewNullLogger()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "job", Options: target, URL: urlOf(t, server.URL()), Log: log})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

func users() *model.Table {
	return &model.Table{
		Name:    model.Name{Schema: "app", Table: "user*"},
		Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "name", Type: "text", Charset: "utf8mb4", Nullable: true}},
		Keys:    []model.Key{{Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}}},
	}
}

func rowOf(id int, name string) model.Row {
	return model.Row{model.Of(strconv.Itoa(id)), model.Of(name)}
}

func apply(ctx context.Context, w endpoint.WriterParts, changes ...model.Change) error {
	table := users()
	for i := range changes {
		changes[i].Table, changes[i].Index = table, i
	}
	_, err := w.Apply(ctx, endpoint.Batch{Transactions: []model.Transaction{{GTID: gtid.GTID{Number: 1}, Changes: changes}}})
	return err
}

func alter(t *testing.T, w endpoint.WriterParts, ddl model.DDL, after *model.Table) error {
	t.Helper()
	ddl.Tables = []model.TableChange{{Before: users(), After: after}}
	return w.Alter(t.Context(), &model.Transaction{GTID: gtid.GTID{Number: 2}, DDL: &ddl})
}

func requireKeys(t *testing.T, server *testbed.Redis, want ...string) {
	t.Helper()
	keys, err := server.Client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.ElementsMatch(t, want, keys)
}

func TestStream(t *testing.T) {
	server := testbed.StartRedis(t)
	w := open(t, server, endpoint.TargetOptions{Stream: "cdc:{table}"})
	require.NoError(t, apply(t.Context(), w, model.Change{After: rowOf(1, "ann")}, model.Change{Before: rowOf(1, "ann")}))
	require.NoError(t, alter(t, w, model.DDL{Kind: model.RenameTable}, users().Named(model.Name{Schema: "app", Table: "new"})))
	require.NoError(t, w.Alter(t.Context(), &model.Transaction{DDL: &model.DDL{Kind: model.CreateDatabase, Database: "app"}}))
	requireKeys(t, server, "cdc:user*", "cdc:new", "job")
	entries := server.Client.XRange(t.Context(), "cdc:user*", "-", "+").Val()
	for i, kind := range []string{"INSERT", "DELETE", "RENAME"} {
		require.Contains(t, entries[i].Values["message"], `"type":"`+kind+`","message_id":"`+entries[i].Values["id"].(string))
	}
}

func TestCacheSets(t *testing.T) {
	server := testbed.StartRedis(t)
	w := open(t, server, endpoint.TargetOptions{Key: "{table}:{id}"})
	require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: users(), Rows: []model.Row{rowOf(1, "ann"), rowOf(2, "bob")}}))
	require.NoError(t, apply(t.Context(), w, model.Change{Before: rowOf(1, "ann"), After: rowOf(3, "amy")}, model.Change{Before: rowOf(2, "bob")}))
	requireKeys(t, server, "user*:3")
	require.Equal(t, `{"id":3,"name":"amy"}`, server.Client.Get(t.Context(), "user*:3").Val())
	require.ErrorContains(t, apply(t.Context(), w, model.Change{Before: rowOf(3, ""), After: model.Row{model.Of("3"), {}}}), "cache: delete")

	require.NoError(t, alter(t, w, model.DDL{Kind: model.AlterTable, Columns: []string{"name"}}, users()))
	requireKeys(t, server, "user*:3")
	require.NoError(t, server.Client.MSet(t.Context(), "user*:3:session", "", "users:3", "").Err())
	many := make([]model.Change, 2500)
	for i := range many {
		many[i].After = rowOf(i-5, "")
	}
	for ddl, after := range map[*model.DDL]*model.Table{
		{Kind: model.TruncateTable}: users(), {Kind: model.DropTable}: nil, {Kind: model.AlterTable, MovesRows: true}: users(),
		{Kind: model.RenameTable}: users().Named(model.Name{Schema: "app", Table: "old"}),
	} {
		require.NoError(t, apply(t.Context(), w, many...))
		require.EqualValues(t, 2+len(many), server.Client.DBSize(t.Context()).Val())
		require.NoError(t, alter(t, w, *ddl, after))
		requireKeys(t, server, "user*:3:session", "users:3")
	}
}

func TestCacheDeletes(t *testing.T) {
	server := testbed.StartRedis(t)
	require.NoError(t, server.Client.MSet(t.Context(), "ann", "", "amy", "", "bob", "", "cy", "").Err())
	w := open(t, server, endpoint.TargetOptions{Key: "{name}", Cache: "delete"})
	require.NoError(t, apply(t.Context(), w,
		model.Change{Before: rowOf(1, "ann"), After: rowOf(1, "amy")},
		model.Change{Before: model.Row{model.Of("2"), {Kind: model.Null}}, After: rowOf(2, "bob")}))
	require.ErrorContains(t, alter(t, w, model.DDL{Kind: model.TruncateTable}, users()), "cannot be told from others")
	require.ErrorContains(t, apply(t.Context(), w, model.Change{After: rowOf(1, "binraft:job:job")}), "kept for checkpoints")
	requireKeys(t, server, "cy")

	_, err := open(t, server, endpoint.TargetOptions{Key: "user:{uid}"}).Prepare(t.Context(), users())
	require.ErrorContains(t, err, "column uid")
}

func TestFailures(t *testing.T) {
	server := testbed.StartRedis(t)
	insert := model.Change{After: rowOf(1, "ann")}
	requireFails := func(w endpoint.WriterParts, part string, retryable bool) {
		t.Helper()
		err := apply(t.Context(), w, insert)
		require.ErrorContains(t, err, part)
		require.Equal(t, retryable, endpoint.IsRetryable(err))
	}

	w := open(t, server, endpoint.TargetOptions{Key: "user:{id}"})
	server.Drop()
	for range 2 { // a server that was away may have lost writes
		requireFails(w, server.Addr, true)
	}

	w = open(t, server, endpoint.TargetOptions{})
	require.NoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	requireFails(w, "OOM", true)
	require.NoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	requireKeys(t, server)

	require.NoError(t, server.Client.Set(t.Context(), "job", "a string", 0).Err())
	requireFails(open(t, server, endpoint.TargetOptions{}), "WRONGTYPE", false)

	_, err := OpenStore(t.Context(), urlOf(t, strings.Replace(server.URL(), "-1@", "-2@", 1)), "job")
	require.ErrorContains(t, err, "WRONGPASS")
	require.NotContains(t, err.Error(), "Secret")
	require.False(t, endpoint.IsRetryable(err))

	w = open(t, server, endpoint.TargetOptions{})
	ctx, cancel := context.WithCancel(t.Context())
	stalled := server.BlackholeAfter(testbed.ToServer, 10)
	go func() { <-stalled; cancel() }()
	require.ErrorIs(t, apply(ctx, w, insert), context.Canceled)
}

func TestStore(t *testing.T) {
	server, ctx := testbed.StartRedis(t), t.Context()
	open := func() endpoint.Store {
		store, err := OpenStore(ctx, urlOf(t, server.URL()), "job")
		require.NoError(t, err)
		t.Cleanup(store.Close)
		return store
	}
	claim := func(store endpoint.Store, had int64) int64 {
		epoch, err := store.Claim(ctx, had)
		require.NoError(t, err)
		require.Greater(t, epoch, had)
		return epoch
	}
	requireHolds := func(want map[string][]byte) {
		documents, err := open().Load(ctx)
		require.NoError(t, err)
		require.Equal(t, want, documents)
	}
	first, second := open(), open()
	requireHolds(map[string][]byte{})
	had := claim(first, 0)
	claim(first, had) // as if the reply were lost
	had = claim(first, had)
	require.NoError(t, first.Save(ctx, map[string][]byte{"epoch": []byte("a\x00"), "b": []byte("1")}))
	require.NoError(t, first.Save(ctx, map[string][]byte{"b": []byte("2")}))

	newer := claim(second, 0)
	require.Greater(t, newer, had)
	require.ErrorIs(t, first.Save(ctx, nil), endpoint.ErrTakenOver)
	require.ErrorIs(t, first.Save(ctx, map[string][]byte{"b": []byte("3")}), endpoint.ErrTakenOver)
	_, err := first.Claim(ctx, had)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	requireHolds(map[string][]byte{"epoch": []byte("a\x00"), "b": []byte("2")})

	require.NoError(t, open().Reset(ctx))
	require.ErrorIs(t, second.Save(ctx, nil), endpoint.ErrTakenOver)
	_, err = second.Claim(ctx, newer)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	requireHolds(map[string][]byte{})
	require.Greater(t, claim(first, 0), newer)

	require.NoError(t, server.Client.FlushAll(ctx).Err())
	require.ErrorContains(t, first.Save(ctx, nil), "lost the checkpoint")
}

func TestResetNeedsNoRightToTheFence(t *testing.T) {
	server := testbed.StartRedis(t)
	require.NoError(t, server.Client.Do(t.Context(), "ACL", "SETUSER", "narrow", "on", ">pass", "+@all", "~"+storePrefix+"job").Err())
	store, err := OpenStore(t.Context(), urlOf(t, "redis://narrow:pass@"+server.Addr), "job")
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, store.Reset(t.Context()))
}

func TestAnAccountThatIsDeniedTheMarkIsRefused(t *testing.T) {
	server := testbed.StartRedis(t)
	log, _ := test.NewNullLogger()
	// A second target does not hold the checkpoint, so it needs a mark.
	settings := endpoint.WriterSettings{Job: "job", Target: 1, Options: endpoint.TargetOptions{Key: "user:{id}"}, URL: urlOf(t, "redis://narrow:pass@"+server.Addr), Log: log}
	for _, keys := range []string{"~user:*", "~binraft:job:job#mark:*"} {
		require.NoError(t, server.Client.Do(t.Context(), "ACL", "SETUSER", "narrow", "on", ">pass", "+@all", keys).Err())
		_, err := Open(t.Context(), settings)
		require.ErrorContains(t, err, "~binraft:job:job*")
	}
	require.NoError(t, server.Client.Do(t.Context(), "ACL", "SETUSER", "narrow", "~binraft:job:job*").Err())
	w, err := Open(t.Context(), settings)
	require.NoError(t, err)
	defer w.Close()
	require.NotNil(t, w.Marks)
}
