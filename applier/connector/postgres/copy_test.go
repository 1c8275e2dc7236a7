package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// testValues sends the edges of each type by COPY, by net changes and row by row, and reads them back.
func testValues(f *fixture) {
	point := "\xe6\x10\x00\x00\x01\x01\x00\x00\x00" + strings.Repeat("\x00", 16)
	types := []struct{ mysql, postgres, a, b string }{
		{"TINYINT(1)", "smallint", "-128", "2"},
		{"SMALLINT UNSIGNED", "integer", "65535", "0"},
		{"INT UNSIGNED", "bigint", "4294967295", "0"},
		{"BIGINT", "bigint", "-9223372036854775808", "9223372036854775807"},
		{"BIGINT UNSIGNED", "numeric(20,0)", "18446744073709551615", "0"},
		{"DECIMAL(65,30)", "numeric(65,30)", "-0." + strings.Repeat("0", 29) + "1", strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)},
		{"FLOAT", "real", "3.4028235e+38", "1e-45"},
		{"DOUBLE", "double precision", "5e-324", "0.30000000000000004"},
		{"BIT(64)", "bit(64)", "18446744073709551615", "5"},
		{"YEAR", "smallint", "0", "2155"},
		{"DATE", "date", "0001-01-01", "9999-12-31"},
		{"TIME(1)", "interval(1)", "-838:59:59.0", "-00:00:00.5"},
		{"DATETIME(6)", "timestamp(6) without time zone", "1000-01-01 00:00:00.000010", "9999-12-31 23:59:59.999999"},
		{"TIMESTAMP(3) NULL", "timestamp(3) with time zone", "1970-01-01 00:00:01.000", "2024-11-03 05:15:00.120"},
		{"CHAR(4)", "character varying(4)", " a", ""},
		{"VARCHAR(20)", "character varying(20)", "\\N\t'\"\r\n\\. 🛶 ", "NULL"},
		{"TEXT CHARSET latin1", "text", "\xfc\x9c", strings.Repeat("{a,b}", 9) + "\r"},
		{"BINARY(3)", "bytea", "\x00\\\x00", "\xff\x00\x00"},
		{"LONGBLOB", "bytea", "", `\x41`},
		{"ENUM('2','1','o''clock')", "text", "0", "2"},
		{"SET('a','b','c')", "text", "5", "0"},
		{"JSON", "json", `{"a": [8.0, 1e100, "\u0000"]}`, "null"},
		{"GEOMETRY", "bytea", point, point},
	}
	var columns, declared []string
	a, b, nulls := row(1), row(2), row(3)
	for i, t := range types {
		columns, declared = append(columns, fmt.Sprintf("c%d %s", i, t.mysql)), append(declared, t.postgres)
		a, b, nulls = append(a, model.Of(t.a)), append(b, model.Of(t.b)), append(nulls, model.Value{Kind: model.Null})
	}
	renumbered := func(r model.Row, id int) model.Row { return append(row(id), r[1:]...) }
	for name, key := range map[string]string{"keyed": "PRIMARY KEY", "keyless": ""} {
		table := f.prepare(fmt.Sprintf("CREATE TABLE %s (id INT %s, %s)", name, key, strings.Join(columns, ", ")))
		require.Equal(f, declared, f.pg.Query(f, "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 's."+name+"'::regclass AND attnum > 1 ORDER BY attnum"))
		f.copy(table, a, b, nulls)
		back, rows, bad := f.read(name)
		require.Empty(f, bad)
		require.Equal(f, []model.Row{a, b, nulls}, rows)
		for i, column := range table.Columns {
			column.ID = back.Columns[i].ID
			column.Undefine()
			require.Equal(f, column, back.Columns[i])
		}

		want := []model.Row{renumbered(b, 1), renumbered(nulls, 2), renumbered(a, 4)}
		outcome := f.apply(model.Change{Table: table, Before: a, After: want[0]}, model.Change{Table: table, Before: b, After: want[1]},
			model.Change{Table: table, Before: nulls}, model.Change{Table: table, After: want[2]})
		require.Zero(f, outcome.Missing)
		_, rows, _ = f.read(name)
		require.ElementsMatch(f, want, rows)
	}
	f.wasRejected()
}

func testNames(f *fixture) {
	long := strings.Repeat("é", 40)
	first := f.prepare("CREATE TABLE `" + long + "1` (`a\"; --%s` INT PRIMARY KEY, `" + long + "1` INT, `" + long + "2` INT, Mixed INT)")
	second := f.prepare("CREATE TABLE `" + long + "2` (id INT)")
	f.copy(first, row(1, 2, 3, 4))
	f.copy(second, row(5))
	f.apply(model.Change{Table: first, Before: row(1, 2, 3, 4), After: row(1, 2, 3, 6)}, model.Change{Table: first, After: row(2, 0, 0, 0)})

	back, rows, _ := f.read(Identifier(first.Name.Table))
	require.Equal(f, []model.Row{row(1, 2, 3, 6), row(2, 0, 0, 0)}, rows)
	for i, column := range first.Columns {
		require.Equal(f, column.Name, back.Columns[i].Name)
	}
	f.holds("TABLE "+QuoteName(second.Name), "5")
}

const indexesSQL = `SELECT regexp_replace(indexdef, 'CREATE (UNIQUE )?INDEX .* USING btree ', '\1') FROM pg_indexes WHERE schemaname = 's' AND tablename = `

func testKeys(f *fixture) {
	table := f.prepare(`CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, a VARCHAR(20), b INT, body TEXT, UNIQUE short (a(5)), KEY pair (b, a), KEY twin (b, a),
		UNIQUE too_long (body(10)), UNIQUE computed ((b + 1)), FULLTEXT (body))`)
	f.holds(indexesSQL+"'t'", "UNIQUE (id)", "UNIQUE (a)")
	for range 2 {
		require.NoError(f, f.writer.Finish(f.Context(), []*model.Table{table}))
		f.holds(indexesSQL+"'t'", "UNIQUE (id)", "UNIQUE (a)", "(b, a)")
	}
	back, _, _ := f.read("t")
	require.True(f, back.Columns[0].AutoIncrement)
	require.Equal(f, model.Key{Name: "short", Unique: true, Parts: []model.KeyPart{{Column: "a", Prefix: 5}}}, back.Keys[1])

	f.copy(table, row(1, "a", 1, "x"))
	found, err := f.writer.Prepare(f.Context(), table)
	require.NoError(f, err)
	require.True(f, found.HasRows)
	require.NoError(f, f.writer.Empty(f.Context(), table))
	f.holds("TABLE s.t")
}

func testCopyRejects(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, day DATE, note TEXT, kind ENUM('', 'a'))")
	f.pg.Exec(f, "ALTER TABLE s.t ADD CHECK (note <> 'banned')")
	f.copy(table, row(1, "2024-02-29", "fine", 1), row(2, "0000-00-00", "", 1), row(3, "2023-02-29", "", 1), row(4, nil, "a\x00b", 1), row(5, nil, "", 0),
		row(6, nil, "banned", 1), row(7, nil, nil, 2), row(1, nil, "twice", 1), row(8, nil, "last", nil))
	f.wasRejected("^2: column day: .*0000-00-00", "^3: column day: .*2023-02-29", "^4: column note: .*NUL", "^5: column kind", "^6: .*check constraint", "^1: duplicate key")
	f.holds("SELECT id, note FROM s.t", "1|fine", "7|NULL", "8|last")

	limit := errors.New("over the limit")
	chunk := f.chunk(table, row(9, nil, "banned", 1))
	chunk.Reject = func(int, error) error { return limit }
	require.ErrorIs(f, f.writer.Copy(f.Context(), chunk), limit)
}

func testUpsertCopy(f *fixture) {
	table := f.prepare("CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, note TEXT)")
	var collision error
	asked := 0
	upsert := func(rows ...model.Row) error {
		chunk := f.chunk(table, rows...)
		chunk.Mode = endpoint.CheckedUpsert
		chunk.CheckCollisions = func(context.Context, []model.Row) error { asked++; return collision }
		return f.writer.Copy(f.Context(), chunk)
	}
	require.NoError(f, upsert(row(1, 10, "old"), row(2, 20, "old"), row(3, 30, "old"), row(4, nil, "old")))
	require.Zero(f, asked)
	require.NoError(f, upsert(row(1, 20, "new"), row(2, 10, "new"), row(5, 30, "new"), row(6, nil, "new")))
	require.Equal(f, 1, asked)
	want := []string{"1|20|new", "2|10|new", "4|NULL|old", "5|30|new", "6|NULL|new"}
	f.holds("TABLE s.t", want...)

	collision = errors.New("two sources have the key")
	require.ErrorIs(f, upsert(row(1, 20, "other")), collision)
	f.holds("TABLE s.t", want...)
	f.wasRejected()
}

func testExistingTable(f *fixture) {
	f.pg.Exec(f, "CREATE SCHEMA s", "CREATE DOMAIN s.code AS varchar(2)", `CREATE TABLE s.t (own text DEFAULT 'mine', at timestamp(0), price numeric(6,1), flag boolean,
		code s.code, ratio real, token uuid, day date, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	table := f.prepare("CREATE TABLE t (ID INT PRIMARY KEY, at DATETIME(3), price DECIMAL(8,2), flag TINYINT, code VARCHAR(9), ratio DOUBLE, token BINARY(16), day DATETIME, twice INT AS (id * 2), KEY (at))")
	good := func(id int) model.Row {
		return row(id, "2024-01-01 00:00:01.000", "1.50", 1, "ab", "0.5", "0123456789abcdef", "2024-01-02 00:00:00", 0)
	}
	with := func(id, column int, text string) model.Row {
		r := good(id)
		r[column] = model.Of(text)
		return r
	}
	rows := []model.Row{good(1), with(2, 1, "2024-01-01 00:00:01.500"), with(3, 2, "1.55"), with(4, 4, "ab "), with(5, 5, "0.123456789"),
		with(6, 7, "2024-01-02 08:00:00"), with(7, 3, "2")}
	causes := []string{"^2: column at", "^3: column price", "^4: column code", "^5: column ratio", "^6: column day", "^7: .*boolean"}
	f.copy(table, rows...)
	f.wasRejected(causes...)
	f.pg.Exec(f, "UPDATE s.t SET own = 'kept'")

	changes := []model.Change{{Table: table, Before: good(1), After: with(1, 3, "0")}, {Table: table, After: good(8)}}
	for _, r := range rows[1:] {
		changes = append(changes, model.Change{Table: table, After: r})
	}
	f.apply(changes...)
	f.wasRejected(causes...)
	const middle = "|ab|0.5|30313233-3435-3637-3839-616263646566|2024-01-02|"
	f.holds("TABLE s.t", "kept|2024-01-01 00:00:01|1.5|f"+middle+"1|2", "mine|2024-01-01 00:00:01|1.5|t"+middle+"8|16")
	require.NoError(f, f.writer.Finish(f.Context(), []*model.Table{table}))
	f.holds(indexesSQL+"'t'", "UNIQUE (id)")

	_, err := f.writer.Prepare(f.Context(), f.follow("ALTER TABLE t ADD more INT").Tables[0].After)
	require.ErrorContains(f, err, "s.t has no column more")
}
