package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func testReverseMapping(f *fixture) {
	f.pg.Exec(f, "CREATE TYPE mood AS ENUM ('sad', 'glad')", "CREATE DOMAIN short AS varchar(3)", "CREATE DOMAIN shorter AS short",
		"ALTER DATABASE db_mapping SET timezone = 'Asia/Tokyo'", "ALTER DATABASE db_mapping SET datestyle = 'German'")
	cases := []struct{ postgres, literal, mysql, value string }{
		{"text PRIMARY KEY", "a ", "varchar(768)", "a "},
		{"boolean", "yes", "tinyint(1)", "1"},
		{"uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "char(36)", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{"numeric", "1.5", "decimal(65,30)", "1.5" + strings.Repeat("0", 29)},
		{"numeric(2,-3)", "12000", "decimal(5,0)", "12000"},
		{"money", "12.34", "decimal(20,3)", "12.340"},
		{"float8", "1e100", "double", "1e+100"},
		{"char(4)", "ab", "varchar(4)", "ab"},
		{"varchar(20000)", "x", "longtext", "x"},
		{"shorter", "abc", "varchar(3)", "abc"},
		{"timestamptz", "2040-01-01 09:00:00+09", "datetime(6)", "2040-01-01 00:00:00.000000"},
		{"time(1)", "24:00", "time(1)", "24:00:00.0"},
		{"interval", "1 month 2 hours", "longtext", "1 mon 02:00:00"},
		{"int[]", "{{1,2},{3,NULL}}", "json", "[[1, 2], [3, null]]"},
		{"json", `{"bb":1.50,"c":"\u00e9\n","a":1e2,"a":2E20}`, "json", `{"a": 2e20, "c": "é\n", "bb": 1.5}`},
		{"mood", "glad", "enum('sad','glad')", "2"},
		{"bit(3)", "101", "bit(3)", "5"},
		{"bytea", `\x00ff`, "longblob", "\x00\xff"},
		{"inet", "192.0.2.1", "longtext", "192.0.2.1"},
	}
	var columns, literals []string
	for i, c := range cases {
		columns, literals = append(columns, fmt.Sprintf("c%d %s", i, c.postgres)), append(literals, Literal(c.literal))
	}
	f.pg.Exec(f, "CREATE TABLE t ("+strings.Join(columns, ", ")+")", "INSERT INTO t VALUES ("+strings.Join(literals, ", ")+")",
		"CREATE INDEX by_bytes ON t (c17, c1)", "CREATE UNIQUE INDEX ON t (c1) WHERE c1",
		`COMMENT ON COLUMN t.c18 IS 'MySQL: {"type":"text","charset":"ascii, extra int"}'`)
	table, rows, bad := f.read("t")
	require.Empty(f, bad)
	for i, c := range cases {
		require.Equal(f, c.mysql, table.Columns[i].SQLType(), c.postgres)
		require.Equal(f, model.Of(c.value), rows[0][i], c.postgres)
	}
	require.Equal(f, "utf8mb4_0900_bin", table.Columns[0].Collation)
	require.Equal(f, []model.Key{
		{Name: "PRIMARY", Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "c0"}}},
		{Name: "by_bytes", Parts: []model.KeyPart{{Column: "c17", Prefix: 3064}, {Column: "c1"}}},
	}, table.Keys)

	f.pg.Exec(f, "CREATE TABLE parted (n int PRIMARY KEY) PARTITION BY RANGE (n)", "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (5)",
		"CREATE TABLE high PARTITION OF parted DEFAULT", "INSERT INTO parted VALUES (7), (1)", "CREATE VIEW seen AS TABLE parted",
		"CREATE TABLE base (n int)", "CREATE TABLE heir () INHERITS (base)", "INSERT INTO heir VALUES (1)")
	tables, err := f.reader().Tables(f.Context(), func(model.Name) bool { return true })
	require.NoError(f, err)
	var names []string
	for _, table := range tables {
		names = append(names, table.Name.String())
	}
	require.Equal(f, []string{"public.base", "public.heir", "public.parted", "public.t"}, names)
	_, rows, _ = f.read("parted")
	require.Equal(f, []model.Row{row(1), row(7)}, rows)
	require.NoError(f, f.reader().Read(f.Context(), tables[0], "{}", func(page endpoint.Page) error {
		require.Empty(f, page.Rows, "the child's row is its own")
		return nil
	}))
}

func testBadRows(f *fixture) {
	f.pg.Exec(f, "CREATE TABLE t (id int PRIMARY KEY, n numeric, x real, at timestamptz, day date, doc jsonb, name text UNIQUE)")
	values := [][2]string{{"n", "NaN"}, {"n", "1e40"}, {"n", "1e-31"}, {"x", "-Infinity"}, {"at", "infinity"}, {"at", "10000-01-01"}, {"day", "0044-03-15 BC"},
		{"doc", "[0.12345678901234567890123]"}, {"name", strings.Repeat("a", 769)}}
	for id, value := range values {
		f.pg.Exec(f, fmt.Sprintf("INSERT INTO t (id, %s) VALUES (%d, '%s')", value[0], id, value[1]))
	}
	f.pg.Exec(f, "INSERT INTO t (id) VALUES (99)")
	_, rows, bad := f.read("t")
	require.Len(f, rows, 1)
	require.Len(f, bad, len(values))
	for id, value := range values {
		require.Equal(f, fmt.Sprintf("public.t key (%d)", id), bad[id].Place)
		require.ErrorContains(f, bad[id].Cause, "column "+value[0])
	}
	require.Equal(f, "0\tNaN\t\\N\t\\N\t\\N\t\\N\t\\N", bad[0].Text)
}

// testTasks stops each task after every page and resumes it, while the table changes.
func testTasks(f *fixture) {
	const count = 25_000
	f.pg.Exec(f, `CREATE TABLE t (tag text COLLATE "und-x-icu", n int, filler text, PRIMARY KEY (tag, n))`,
		fmt.Sprintf("INSERT INTO t SELECT (ARRAY['a', 'A', 'a ', '', 'é'])[n %% 5 + 1], n, repeat('x', 400) FROM generate_series(1, %d) n", count))
	reader := f.reader()
	f.pg.Exec(f, "DELETE FROM t WHERE n % 2 = 0")
	tables, err := reader.Tables(f.Context(), func(model.Name) bool { return true })
	require.NoError(f, err)
	tasks, estimate, err := reader.Split(f.Context(), tables[0])
	require.NoError(f, err)
	require.Len(f, tasks, 3)
	require.EqualValues(f, count, estimate)

	stop, seen, rows := errors.New("stop"), map[string]bool{}, 0
	for i := 0; i < len(tasks); i++ {
		require.ErrorIs(f, reader.Read(f.Context(), tables[0], tasks[i], func(page endpoint.Page) error {
			for _, r := range page.Rows {
				seen[r[1].Text], rows = true, rows+1
			}
			if !page.Last {
				tasks = append(tasks, page.Rest)
			}
			return stop
		}), stop)
	}
	require.Greater(f, len(tasks), 3)
	require.Equal(f, []int{count, count}, []int{rows, len(seen)})
	require.ErrorContains(f, reader.Read(f.Context(), tables[0], `{"after":["a"]}`, nil), "reset the job")
}
