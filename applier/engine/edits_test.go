package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
)

func TestTheRulesOfACheckpointWithoutAnOutline(t *testing.T) {
	a, b := jobfile.Rule{Table: "s.a", Where: "id > 1"}, jobfile.Rule{Table: "s.b", To: "c"}
	now := []checkpoint.Rule{{Table: a.Table}, {Table: b.Table}}
	former := func(rules ...jobfile.Rule) ([]checkpoint.Rule, bool) {
		return formerOutline(&jobfile.Job{Rules: []jobfile.Rule{a, b}}, now, checkpoint.Scope{Rules: (&jobfile.Job{Rules: rules}).RulesDigest()})
	}
	outline, known := former()
	require.True(t, known)
	require.Empty(t, outline)
	outline, known = former(b)
	require.True(t, known)
	require.Equal(t, now[1:], outline)
	_, known = former(jobfile.Rule{Table: a.Table, Where: "id > 2"}, b)
	require.False(t, known)
}
