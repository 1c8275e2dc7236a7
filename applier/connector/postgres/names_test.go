package postgres

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func testReservedNames(f *fixture) {
	box := f.prepare("CREATE TABLE box (ctid INT PRIMARY KEY, xmin INT, xmax INT, Cmin INT, KEY (xmin))")
	f.copy(box, row(1, 2, 3, 4))
	f.apply(model.Change{Table: box, Before: row(1, 2, 3, 4), After: row(1, 5, 3, 4)})
	f.alter("ALTER TABLE box ADD tableoid INT DEFAULT 6, RENAME COLUMN xmax TO cmax, MODIFY xmin BIGINT")
	f.holds(`SELECT "CTID", "XMIN", "CMAX", "Cmin", "TABLEOID" FROM s.box`, "1|5|3|4|6")
	back, rows, _ := f.read("box")
	var names []string
	for _, column := range back.Columns {
		names = append(names, column.Name)
	}
	require.Equal(f, []string{"ctid", "xmin", "cmax", "Cmin", "tableoid"}, names)
	require.Equal(f, []model.Row{row(1, 5, 3, 4, 6)}, rows)

	f.alter("CREATE DATABASE pg_data", "CREATE TABLE pg_data.t (id INT PRIMARY KEY, v INT, KEY (v))", "RENAME TABLE box TO pg_data.box", "ALTER TABLE pg_data.t DROP KEY v")
	f.holds("SELECT tablename FROM pg_tables WHERE schemaname = '_pg_data'", "t", "box")
	f.alter("RENAME TABLE pg_data.box TO box", "DROP DATABASE pg_data")
	f.holds("SELECT tablename FROM pg_tables WHERE schemaname = '_pg_data'")
}

func testTakenNames(f *fixture) {
	f.alter("CREATE TABLE t (id INT PRIMARY KEY, v INT, KEY (v))", "CREATE TABLE u_pkey (id INT)", "CREATE TABLE _u (id INT)", "CREATE DATABASE o", "CREATE TABLE o.x (id INT)")
	f.pg.Exec(f, "CREATE TABLE s.own (id serial)", "CREATE VIEW s.seen AS SELECT 1", "CREATE TYPE s.mood AS ENUM ('up')")
	f.prepare("CREATE TABLE own_id_seq (id INT)")
	f.alter("CREATE TABLE t_pkey (id INT PRIMARY KEY)", "CREATE TABLE _t (id INT)", "CREATE TABLE u (id INT PRIMARY KEY)",
		"RENAME TABLE _u TO t_v_idx, o.x TO t_pkey_pkey, u TO u_pkey1", "ALTER TABLE t DROP KEY v")
	f.holds("SELECT tablename FROM pg_tables WHERE schemaname = 's'", "t", "u_pkey", "own", "own_id_seq", "t_pkey", "_t", "t_v_idx", "t_pkey_pkey", "u_pkey1")
	f.holds("SELECT tablename FROM pg_indexes WHERE schemaname = 's'", "t", "t_pkey", "u_pkey1")
	f.holds("INSERT INTO s.own DEFAULT VALUES RETURNING id", "1")

	require.ErrorContains(f, f.tryAlter("CREATE TABLE seen (id INT)"), "the view s.seen has its name")
	require.ErrorContains(f, f.tryAlter("RENAME TABLE t TO mood"), "the type s.mood has its name")
}

func TestCheckNames(t *testing.T) {
	log, logged := test.NewNullLogger()
	w, long := &Writer{log: log}, strings.Repeat("n", 64)
	table := func(schema, name string, columns ...string) *model.Table {
		table := &model.Table{Name: model.Name{Schema: schema, Table: name}}
		for _, column := range columns {
			table.Columns = append(table.Columns, model.Column{Name: column})
		}
		return table
	}
	for range 2 {
		require.NoError(t, w.CheckNames(t.Context(), []*model.Table{table("pg_a", "t", "xmin", "v"), table("pg_a", long), table("s", "t"), table("s", "T")}))
	}
	require.Len(t, logged.AllEntries(), 3)
	require.Contains(t, logged.AllEntries()[1].Message, `column xmin of pg_a.t is "XMIN"`)

	for _, clash := range [][]*model.Table{
		{table("pg_a", "t"), table("_pg_a", "u")}, {table("s", long), table("s", Identifier(long))}, {table("s", "t", long, Identifier(long))},
	} {
		require.ErrorContains(t, w.CheckNames(t.Context(), clash), "would both be")
	}
}
