package postgres

import (
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// choose lists the tables for patterns, of which those after a minus exclude.
func (f *fixture) choose(patterns ...string) (names []string, err error) {
	reader := f.reader()
	defer reader.Close()
	tables, err := reader.Tables(f.Context(), func(name model.Name) bool {
		matches := func(prefix string) bool {
			return slices.ContainsFunc(patterns, func(pattern string) bool {
				matched, _ := path.Match(pattern, prefix+name.String())
				return matched && strings.HasPrefix(pattern, prefix)
			})
		}
		return matches("") && !matches("-")
	})
	for _, table := range tables {
		names = append(names, table.Name.String())
	}
	return names, err
}

func (f *fixture) chooses(want string, patterns ...string) {
	f.Helper()
	names, err := f.choose(patterns...)
	require.NoError(f, err)
	require.Equal(f, want, strings.Join(names, " "))
}

func testInheritedRows(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA a", "CREATE SCHEMA b", "CREATE TABLE a.parent (n int)", "CREATE TABLE b.child () INHERITS (a.parent)",
		"CREATE TABLE b.grandchild () INHERITS (b.child)")
	f.chooses("a.parent", "a.*")
	f.pg.Exec(f, "INSERT INTO b.grandchild VALUES (1)")
	for _, patterns := range [][]string{{"a.*"}, {"a.parent", "b.child"}, {"*.*", "-b.grandchild"}} {
		_, err := f.choose(patterns...)
		require.ErrorContains(f, err, "b.grandchild (of ")
	}
	f.chooses("a.parent b.child b.grandchild", "*.*")
}

func testPartitionsElsewhere(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA a", "CREATE SCHEMA b", "CREATE TABLE a.whole (n int) PARTITION BY RANGE (n)",
		"CREATE TABLE a.low PARTITION OF a.whole FOR VALUES FROM (0) TO (5)", "CREATE TABLE b.high PARTITION OF a.whole DEFAULT", "INSERT INTO a.whole VALUES (1), (7)")
	f.chooses("a.whole", "*.*")
	f.chooses("a.whole", "a.*")
	_, rows, _ := f.read("whole")
	require.Len(f, rows, 2)
	f.chooses("b.high", "b.*")
	f.chooses("a.low", "a.l*")
	f.chooses("", "*.*", "-a.whole")
	_, err := f.choose("a.*", "-a.low")
	require.ErrorContains(f, err, "cannot leave out a.low (of a.whole)")
}

func testRewrittenTable(f *fixture) {
	for _, ddl := range []string{
		"ALTER TABLE t ALTER v TYPE bigint",
		"ALTER TABLE t DETACH PARTITION part",
		"CREATE TABLE next AS TABLE t; DROP TABLE t; ALTER TABLE next RENAME TO t",
	} {
		f.pg.Exec(f, "DROP TABLE IF EXISTS t, part", "CREATE TABLE t (n int, v int) PARTITION BY RANGE (n)", "CREATE TABLE part PARTITION OF t DEFAULT", "INSERT INTO t VALUES (1, 1)")
		table, _, _ := f.read("t")
		reader := f.reader()
		f.pg.Exec(f, ddl)
		err := reader.Read(f.Context(), table, "{}", func(endpoint.Page) error { return nil })
		require.ErrorContains(f, err, "after the job took its snapshot", ddl)
		require.True(f, endpoint.IsRetryable(err))
		reader.Close()
	}
}

func testRowSecurity(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY)")
	f.copy(table, row(1), row(2))
	f.logInAs("tenant")
	f.pg.Exec(f, "GRANT USAGE ON SCHEMA s TO tenant", "GRANT ALL ON s.t TO tenant", "ALTER TABLE s.t ENABLE ROW LEVEL SECURITY", "CREATE POLICY few ON s.t USING (id = 1)")
	_, refusal := f.choose("s.*")
	require.ErrorContains(f, refusal, "row-level security applies to the role on s.t")
	require.ErrorContains(f, f.preflight(table), "row-level security applies to the role on s.t")
	require.ErrorContains(f, f.open().Copy(f.Context(), f.chunk(table, row(3))), "row-level security")
	f.paste(refusal)
	_, rows, _ := f.read("t")
	require.Len(f, rows, 2)
}
