package preflight_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/preflight"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

func inspectionOf(t *testing.T, more string) *preflight.Inspection {
	t.Helper()
	job, err := jobfile.Parse([]byte("name: j\nsource: {url: 'mysql://a@db', binlog: 'mysql://a@n1'}\ntarget: {url: 'mysql://a@new'}\n"+more), t.TempDir(), nil)
	require.NoError(t, err)
	selection, err := rules.New(t.Context(), job, 0)
	require.NoError(t, err)
	t.Cleanup(selection.Close)
	return &preflight.Inspection{SourceCheck: &endpoint.SourceCheck{Attempt: &endpoint.Attempt{Policy: job.Policy()}, URL: job.Sources[0].URL, Patterns: job.Tables, Selection: selection}}
}

func TestAReplicaMustApplyAllSelectedTables(t *testing.T) {
	for _, c := range []struct {
		tables, column, value string
		obstructs             bool
	}{
		{"shop.*", "replicate_do_db", "hr,shop", false}, {"shop.*", "replicate_do_db", "hr", true}, {"sh*.*", "replicate_do_db", "shop", true},
		{"shop.*", "replicate_ignore_db", "hr", false}, {"sh*.*", "replicate_ignore_db", "hr,shop", true},
		{"shop.a", "replicate_ignore_table", "shop.b", false}, {"shop.*", "replicate_ignore_table", "shop.b", true},
		{"shop.*", "replicate_wild_ignore_table", "mysql.%", false}, {"*.*", "replicate_wild_ignore_table", "mysql.%", false},
		{"shop.*", "replicate_wild_ignore_table", "%.tmp%", true}, {"shop.a", "replicate_wild_ignore_table", "%.tmp%", false},
		{"shop.a", "replicate_do_table", "shop.a", false}, {"shop.*", "replicate_do_table", "shop.a", true},
		{"shop.*", "replicate_wild_do_table", "sh%.%", false}, {"shop.*", "replicate_wild_do_table", "shop.o%", true},
		{"shop.*", "replicate_rewrite_db", "(hr,staff)", false}, {"shop.*", "replicate_rewrite_db", "(hr,shop)", true},
	} {
		got := preflight.BlockingFilter(inspectionOf(t, "tables: ['"+c.tables+"']"), client.Row{c.column: c.value}, nil)
		require.Equal(t, c.obstructs, got == c.column, "%+v", c)
	}
}

func TestTheLogMustHaveAllSelectedSchemas(t *testing.T) {
	const twoWay = "tables: [shop.*]\ntwo_way: {conflict: trusted, trusted: source}"
	for _, c := range []struct{ job, do, ignore, refusal string }{
		{"tables: [shop.*]", "shop", "shop", ""}, {"tables: [shop.*]", "hr", "", "no changes of shop"},
		{"tables: ['*.*']", "", "mysql", ""}, {"tables: ['*.*']", "", "future", "no changes of future"},
		{"tables: ['*.*']\nexclude: [scratch.*]", "", "scratch", ""}, {"tables: ['shop_*.*']", "shop_1", "", "a new schema"},
		{twoWay, "shop", "", "origin marks"}, {twoWay, "", "binraft", "origin marks"}, {twoWay, "shop,binraft", "", ""},
	} {
		in := inspectionOf(t, c.job)
		if preflight.RefuseFilters(in, client.BinlogFilters{DoDB: c.do, IgnoreDB: c.ignore}, nil); c.refusal == "" {
			require.NoError(t, in.Err(), "%+v", c)
		} else {
			require.ErrorContains(t, in.Err(), c.refusal, "%+v", c)
		}
	}
}

func TestSeriesOfIDs(t *testing.T) {
	series := func(step, offset string) client.Row {
		return client.Row{"auto_increment_increment": step, "auto_increment_offset": offset}
	}
	require.True(t, preflight.IDsCollide(series("1", "1"), series("1", "2")))
	require.True(t, preflight.IDsCollide(series("2", "1"), series("3", "2")))
	require.False(t, preflight.IDsCollide(series("2", "1"), series("4", "2")))
}
