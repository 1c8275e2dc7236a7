package postgres

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func (f *fixture) requireUnrepeatable(err error, cause string, story ...any) {
	f.Helper()
	require.ErrorAs(f, err, new(*endpoint.Unrepeatable), story...)
	require.ErrorContains(f, err, cause, story...)
	require.NotContains(f, err.Error(), "skip")
}

func testTableDDL(f *fixture) {
	f.alter("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a", "CREATE DATABASE old", "CREATE TABLE old.a LIKE a")
	f.copy(f.table("a"), row(1))
	f.copy(f.table("b"), row(2))

	swap := f.transaction()
	swap.DDL = f.follow("RENAME TABLE a TO spare, b TO a, spare TO b")
	for range 2 {
		f.reopen(1)
		require.NoError(f, f.writer.Alter(f.Context(), &swap))
		f.holds("SELECT * FROM s.a, s.b", "2|1")
	}
	f.alter("RENAME TABLE b TO old.b", "ALTER TABLE a RENAME TO old.c, ADD n INT", "TRUNCATE old.b")
	f.holds("TABLE old.b")
	f.holds("TABLE old.c", "2|NULL")
	f.alter("DROP TABLE old.a", "DROP DATABASE old")
	f.holds("SELECT tablename FROM pg_tables WHERE schemaname IN ('s', 'old')")

	// The table of a CREATE TABLE ... SELECT comes before its rows.
	filled := f.transaction()
	filled.DDL, filled.More = f.follow("CREATE TABLE filled (n INT)"), true
	for range 2 {
		require.NoError(f, f.writer.Alter(f.Context(), &filled))
		require.False(f, f.reopen(1).Contains(filled.GTID))
	}
	_, err := f.tryApply(model.Transaction{GTID: filled.GTID, Changes: []model.Change{{Table: f.table("filled"), After: row(1)}}})
	require.NoError(f, err)
	f.holds("TABLE s.filled", "1")

	f.alter("CREATE TABLE parted (n INT) PARTITION BY RANGE (n) (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE)")
	f.requireUnrepeatable(f.tryAlter("ALTER TABLE parted DROP PARTITION low"), "moves rows")

	f.alter("CREATE TABLE lost (a INT, b INT)", "CREATE TABLE viewed (a INT, b INT)")
	f.pg.Exec(f, "ALTER TABLE s.lost DROP b", "CREATE VIEW s.v AS SELECT b FROM s.viewed")
	f.requireUnrepeatable(f.tryAlter("ALTER TABLE lost ADD c INT"), "lacks it")
	f.pg.Exec(f, "DROP TABLE s.lost")
	for _, sql := range []string{"ALTER TABLE lost ADD c INT", "RENAME TABLE lost TO found", "RENAME TABLE lost TO old.lost", "TRUNCATE lost"} {
		f.requireUnrepeatable(f.tryAlter(sql), "lost")
	}
	// The view would be in the way of a new copy too.
	require.ErrorContains(f, f.tryAlter("ALTER TABLE viewed DROP b"), "by hand, then add the GTID to `skip`")
}

func testColumnDDL(f *fixture) {
	f.alter("CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b VARCHAR(5), c INT, UNIQUE u (a, c), KEY k (b))")
	f.copy(f.table("t"), row(1, 2, "x", 3))
	f.alter("ALTER TABLE t CHANGE a b BIGINT, CHANGE b a VARCHAR(9), DROP c, ADD c INT NOT NULL DEFAULT 7 FIRST")
	f.apply(model.Change{Table: f.table("t"), After: row(8, 2, nil, "ninechars")})
	f.holds("SELECT id, a, b, c FROM s.t", "1|x|2|7", "2|ninechars|NULL|8")
	f.holds(indexesSQL+"'t'", "UNIQUE (id)", "UNIQUE (b, c)", "(a)")

	f.alter("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (c, id), DROP KEY u", "ALTER TABLE t MODIFY a VARCHAR(700)", "CREATE UNIQUE INDEX v ON t (id)")
	f.holds(indexesSQL+"'t'", "UNIQUE (c, id)", "UNIQUE (id)")
	back, _, _ := f.read("t")
	require.Equal(f, "varchar(700)", back.Columns[back.Index("a")].SQLType())

	f.requireUnrepeatable(f.tryAlter("ALTER TABLE t DROP a, MODIFY b BIGINT NOT NULL"), "contains null values")
	f.holds("SELECT a FROM s.t", "x", "ninechars")
	f.wasRejected()
}

func testNewColumns(f *fixture) {
	f.alter("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE bare (id INT PRIMARY KEY)")
	f.copy(f.table("t"), row(1))
	f.session.Micros, f.session.TimeZone = time.Date(2024, 1, 2, 3, 4, 5, 678900000, time.UTC).UnixMicro(), "+08:00"
	for definition, want := range map[string]string{
		"INT":                                       "NULL",
		"INT NOT NULL COMMENT 'DEFAULT 5'":          "0",
		"DECIMAL(5,2) DEFAULT -1.5":                 "-1.50",
		"BOOL DEFAULT TRUE":                         "1",
		"BIT(4) DEFAULT b'101'":                     "0101",
		"YEAR NOT NULL":                             "0",
		`VARCHAR(9) DEFAULT 'é''s \\ \n'`:           "é's \\ \n",
		"CHAR(3) NOT NULL":                          "",
		"TEXT DEFAULT ('a')":                        "a",
		"BINARY(2) DEFAULT 0xFF":                    `\xff00`,
		"ENUM('x','y') NOT NULL":                    "x",
		"SET('x','y') DEFAULT 'y,x'":                "x,y",
		"TIME NOT NULL":                             "00:00:00",
		"DATETIME(2) DEFAULT NOW(2)":                "2024-01-02 11:04:05.67",
		"TIMESTAMP DEFAULT CURRENT_TIMESTAMP":       "2024-01-02 03:04:05+00",
		"TIMESTAMP DEFAULT '2024-06-01 08:00:00'":   "2024-06-01 00:00:00+00",
		"DATE NOT NULL":                             "unsure",
		"INT DEFAULT (id + 1)":                      "unsure",
		"DOUBLE DEFAULT (RAND())":                   "unsure",
		"FLOAT(5,1) DEFAULT 1.25":                   "unsure",
		"INT AS (id * 2)":                           "unsure",
		"INT AUTO_INCREMENT UNIQUE":                 "unsure",
		"VARCHAR(40) DEFAULT (CONCAT('a', UUID()))": "unsure",
	} {
		err := f.tryAlter("ALTER TABLE t ADD c " + definition)
		if want == "unsure" {
			f.requireUnrepeatable(err, "column c: the rows that exist need a value", definition)
			f.alter("ALTER TABLE bare ADD c "+definition, "ALTER TABLE bare DROP c")
			continue
		}
		require.NoError(f, err, definition)
		require.Equal(f, want, f.pg.Value(f, "SELECT c FROM s.t"), definition)
		f.alter("ALTER TABLE t DROP c")
	}
}

func testRetype(f *fixture) {
	for i, c := range []struct{ from, value, to, want string }{
		{"INT", "200", "TINYINT UNSIGNED", "200"},
		{"INT", "200", "TINYINT", "unsure"},
		{"INT", "-5", "DECIMAL(4,2)", "-5.00"},
		{"DECIMAL(4,2)", "1.25", "DECIMAL(4,1)", "unsure"},
		{"DECIMAL(4,2)", "1.20", "VARCHAR(4)", "1.20"},
		{"INT(4) ZEROFILL", "1", "VARCHAR(4)", "unsure"},
		{"FLOAT", "0.1", "DOUBLE", "0.10000000149011612"},
		{"DOUBLE", "0.15", "DOUBLE(4,1)", "unsure"},
		{"VARCHAR(5)", "ab  ", "CHAR(2)", "ab"},
		{"VARCHAR(5)", "abc", "VARCHAR(2)", "unsure"},
		{"VARCHAR(5)", "日本", "VARCHAR(5) CHARSET latin1", "unsure"},
		{"VARCHAR(5) CHARSET latin1", "\xe9", "TEXT", "é"},
		{"VARCHAR(5)", "12", "INT", "unsure"},
		{"ENUM('a','b')", "2", "ENUM('b','c')", "b"},
		{"ENUM('a','b')", "1", "ENUM('b','c')", "unsure"},
		{"SET('a','b')", "3", "SET('a','x','b')", "a,b"},
		{"SET('a','b')", "3", "SET('b','a')", "unsure"},
		{"DATE", "2024-01-02", "DATETIME", "2024-01-02 00:00:00"},
		{"DATETIME(1)", "2024-01-02 00:00:00.5", "DATETIME", "unsure"},
		{"DATETIME", "2024-01-02 00:00:00", "TIMESTAMP NULL", "unsure"},
		{"VARBINARY(3)", "a", "BINARY(2)", `\x6100`},
		{"BIT(2)", "2", "BIT(4)", "0010"},
	} {
		name := fmt.Sprint("t", i)
		f.alter("CREATE TABLE " + name + " (c " + c.from + ")")
		f.copy(f.table(name), row(c.value))
		if err := f.tryAlter("ALTER TABLE " + name + " MODIFY c " + c.to); c.want == "unsure" {
			f.requireUnrepeatable(err, "MySQL may have changed its values", c)
			f.alter("TRUNCATE "+name, "ALTER TABLE "+name+" MODIFY c "+c.to)
		} else {
			require.NoError(f, err, c)
			require.Equal(f, c.want, f.pg.Value(f, "TABLE s."+name), c)
		}
	}
}
