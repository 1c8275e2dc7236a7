package catalog

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func inShop(schema string) bool { return schema == "shop" }

func shop(table string) model.Name { return model.Name{Schema: "shop", Table: table} }

// follow returns the catalog after the statements, and the last one's DDL.
func follow(t testing.TB, c *Catalog, statements ...string) (_ *Catalog, ddl *model.DDL) {
	for _, sql := range statements {
		var err error
		c, ddl, err = c.Follow(sql, model.Session{Schema: "shop"}, inShop)
		require.NoError(t, err, sql)
	}
	return c, ddl
}

func newShop(t testing.TB) *Catalog {
	c, _ := follow(t, New(nil), "CREATE DATABASE shop", "CREATE TABLE t (a INT PRIMARY KEY, b TEXT, c INT, CHECK (c > 0))",
		"CREATE TABLE u (a INT, FOREIGN KEY (a) REFERENCES t (a))", "CREATE TABLE ranged (a INT) PARTITION BY HASH (a)")
	return c
}

func TestStatementsOfNoConcern(t *testing.T) {
	c := newShop(t)
	for _, sql := range []string{"", "GRANT ALL ON *.* TO a", "CREATE USER a IDENTIFIED BY 'x", "RENAME USER a TO b", "FLUSH TABLES", "OPTIMIZE TABLE t",
		"CREATE AGGREGATE FUNCTION f RETURNS REAL SONAME 'f.so'",
		"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", "CREATE TEMPORARY TABLE t SELECT 1", "CREATE SPATIAL REFERENCE SYSTEM 5 NAME 'x'", "ALTER INSTANCE ROTATE INNODB MASTER KEY"} {
		after, ddl := follow(t, c, sql)
		assert.Nil(t, ddl, sql)
		assert.Same(t, c, after, sql)
	}
	for _, sql := range []string{"CREATE TABLE IF NOT EXISTS t (z INT)", "DROP TABLE IF EXISTS missing"} {
		after, ddl := follow(t, c, sql)
		assert.Empty(t, ddl.Tables, sql)
		assert.Same(t, c, after, sql)
	}
}

func TestStatementFormat(t *testing.T) {
	for _, sql := range []string{"/* x */ insert into t values (1)", "UPDATE t SET a = 1", "DELETE FROM t", "REPLACE t SET a = 1", "LOAD DATA INFILE 'x' INTO TABLE t",
		"WITH x AS (SELECT 1) DELETE FROM t", "SELECT `shop`.`f`()", "DO f()", "CALL p()"} {
		_, _, err := newShop(t).Follow(sql, model.Session{Schema: "shop"}, inShop)
		assert.ErrorIs(t, err, ErrDML, sql)
	}
	for _, sql := range []string{"CREATE TABLE n SELECT 'secret'", "CREATE TABLE n (a INT) AS (SELECT 1)", "CREATE TABLE n (SELECT 1)", "CREATE TABLE n TABLE t", "CREATE TABLE n VALUES ROW(1)"} {
		after, ddl := follow(t, newShop(t), sql)
		assert.True(t, ddl.FromQuery, sql)
		assert.Equal(t, "CREATE TABLE `shop`.`n` SELECT ...", ddl.SQL)
		assert.Contains(t, after.Table(model.Name{Schema: "shop", Table: "n"}).Unknown, "binlog_format=ROW", sql)
	}
}

func TestObjectStatements(t *testing.T) {
	for sql, want := range map[string]string{
		"CREATE OR REPLACE ALGORITHM=MERGE DEFINER=`a`@`%` SQL SECURITY INVOKER VIEW other.v AS SELECT 1": "view other",
		"CREATE DEFINER=root@10.0.0.1 TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET @a = 1":               "trigger shop",
		"CREATE DEFINER=CURRENT_USER() FUNCTION IF NOT EXISTS f() RETURNS INT RETURN 1":                   "function shop",
		"ALTER DEFINER='a'@'b' EVENT e DISABLE":                                                           "event shop",
		"DROP PROCEDURE IF EXISTS other.p":                                                                "procedure other",
		"RENAME TABLE v TO w":                                                                             "view shop",
	} {
		_, ddl := follow(t, newShop(t), "CREATE VIEW v AS SELECT 1", sql)
		assert.Equal(t, model.DefineObject, ddl.Kind, sql)
		assert.Equal(t, want, ddl.Object+" "+ddl.Database, sql)
	}
}

func TestAlterKeepsIDsAndOtherTables(t *testing.T) {
	c := newShop(t)
	was, err := json.Marshal(c)
	require.NoError(t, err)
	after, ddl := follow(t, c, "ALTER TABLE t CHANGE b body TEXT FIRST, DROP c, ADD c INT, RENAME COLUMN a TO id")
	ids := map[string]int{}
	for _, column := range ddl.Tables[0].After.Columns {
		ids[column.Name] = column.ID
	}
	assert.Equal(t, map[string]int{"id": 1, "body": 2, "c": 4}, ids)
	assert.Equal(t, []string{"b", "body", "c", "a", "id"}, ddl.Columns)
	assert.Same(t, after.Table(shop("t")), ddl.Tables[0].After)
	assert.Same(t, c.Table(shop("ranged")), after.Table(shop("ranged")))
	assert.Equal(t, []string{"id"}, after.Table(shop("u")).ForeignKeys[0].ParentColumns)
	is, err := json.Marshal(c)
	require.NoError(t, err)
	assert.Equal(t, string(was), string(is), "the earlier catalog")
}

func TestClausesSurviveACheckpoint(t *testing.T) {
	c, ddl := follow(t, newShop(t), `CREATE TABLE IF NOT EXISTS n (a INT(5) ZEROFILL DEFAULT -1 INVISIBLE COMMENT ' DEFAULT 1', b FLOAT(7,3) UNSIGNED DEFAULT (a + 1),
		c DATETIME(3) DEFAULT NOW(3) ON UPDATE NOW(3), d INT AS ((a) - -b) STORED NOT NULL, e ENUM(X'FF', 'é') CHARSET binary DEFAULT X'FF',
		f DATE DEFAULT DATE '2026-01-31', g TINYINT(1) DEFAULT TRUE COMMENT 'g', h POINT SRID 4326 NOT SECONDARY, i INT AUTO_INCREMENT KEY) AUTO_INCREMENT = 7`)
	assert.True(t, ddl.Conditional)
	assert.EqualValues(t, 7, ddl.AutoIncrement)
	columns := c.Table(shop("n")).Columns
	assert.Equal(t, []int{7, 3}, columns[1].Clauses().Digits)
	assert.Equal(t, []string{"a", "b"}, columns[3].Computation().Inputs())

	stored, err := json.Marshal(c)
	require.NoError(t, err)
	var loaded *Catalog
	require.NoError(t, json.Unmarshal(stored, &loaded))
	assert.Equal(t, c, loaded)
}

func TestMovesRows(t *testing.T) {
	for clause, want := range map[string]bool{"TRUNCATE PARTITION p0": true, "DROP PARTITION p0": true, "EXCHANGE PARTITION p0 WITH TABLE u": true,
		"DISCARD TABLESPACE": true, "IMPORT PARTITION p0 TABLESPACE": true, "ADD PARTITION PARTITIONS 1": false, "REMOVE PARTITIONING": false} {
		_, ddl := follow(t, newShop(t), "ALTER TABLE ranged "+clause)
		assert.Equal(t, want, ddl.MovesRows, clause)
		assert.Equal(t, strings.HasSuffix(clause, "TABLESPACE"), ddl.Tablespace, clause)
	}
}

func TestUnknownTables(t *testing.T) {
	for _, test := range []struct{ sql, table, reason string }{
		{"ALTER TABLE t SPARKLE 'secret', RENAME TO n", "n", `"SPARKLE" at byte 14`},
		{"ALTER TABLE t DROP nothing", "t", "unknown column nothing"},
		{"CREATE TABLE n (a MONEY)", "n", `type "money"`},
		{"CREATE TABLE n LIKE other.t", "n", "created like other.t"},
		{"RENAME TABLE other.t TO n", "n", "renamed from other.t"},
		{"CREATE TABLE n (a INT AS " + strings.Repeat("(", 5000), "n", "nests over"},
		{"CREATE TABLE n (" + strings.Repeat("a INT, ", 5000), "n", "over 4096 columns"},
	} {
		c, ddl := follow(t, newShop(t), test.sql)
		assert.Contains(t, c.Table(shop(test.table)).Unknown, test.reason)
		assert.NotContains(t, ddl.Tables[0].After.Unknown, "secret")
	}
	c, _ := follow(t, New(nil), "CREATE TABLE t (a TEXT)")
	assert.Contains(t, c.Table(shop("t")).Unknown, "default collation")

	for _, sql := range []string{"ALTER TABLE 'secret'", "SPARKLE 'secret'", "RENAME TABLE t", "DROP TABLE `t"} {
		_, _, err := c.Follow(sql, model.Session{Schema: "shop"}, inShop)
		require.Error(t, err, sql)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestOtherSchemas(t *testing.T) {
	c := newShop(t)
	after, ddl := follow(t, c, "CREATE TABLE other.t (a INT)")
	assert.Same(t, c, after)
	assert.Equal(t, outside, ddl.Tables[0].After.Unknown)

	after, _ = follow(t, c, "RENAME TABLE t TO other.swap, ranged TO t, other.swap TO ranged")
	assert.Equal(t, c.Table(shop("t")).Columns, after.Table(shop("ranged")).Columns)
	assert.Equal(t, shop("ranged"), after.Table(shop("u")).ForeignKeys[0].Parent)
	assert.Len(t, after.Tables(), 3)
}

func TestLowerCaseTableNames(t *testing.T) {
	for setting, want := range map[int]string{1: "mixed", 2: "Mixed"} {
		c := newShop(t)
		c.lowerCase = setting
		c, ddl := follow(t, c, "CREATE TABLE Mixed (a INT)", "ALTER TABLE MIXED ADD b INT")
		assert.Len(t, c.Table(shop("mIXED")).Columns, 2)
		sql, err := Rewrite(ddl, func(name model.Name) model.Name { return name })
		require.NoError(t, err)
		assert.Equal(t, "ALTER TABLE `shop`.`"+want+"` ADD b INT", sql)
	}
}

func TestStringsOfAnotherConnectionCharset(t *testing.T) {
	c, _, err := newShop(t).Follow("CREATE TABLE n (a VARBINARY(2) DEFAULT 'é', b CHAR(32) CHARSET ascii AS (md5('é')))",
		model.Session{Schema: "shop", ConnectionCollation: "latin1_swedish_ci"}, inShop)
	require.NoError(t, err)
	assert.Contains(t, c.Table(shop("n")).Columns[0].Definition, "DEFAULT X'E9'")
	assert.Contains(t, c.Table(shop("n")).Columns[1].Definition, "_latin1 X'E9'")
}

func TestRewrite(t *testing.T) {
	rename := func(name model.Name) model.Name {
		return model.Name{Schema: "new", Table: name.Schema + "`" + name.Table}
	}
	for sql, want := range map[string]string{
		"alter table /* t */ t add t int comment 't', rename to other . u": "alter table /* t */ `new`.`shop``t` add t int comment 't', rename to `new`.`other``u`",
		"ALTER TABLE other.u ADD FOREIGN KEY (a) REFERENCES t(a)":          "ALTER TABLE `new`.`other``u` ADD FOREIGN KEY (a) REFERENCES `new`.`other``t`(a)",
		"ALTER TABLE t DROP CHECK t_chk_1, ADD CHECK (shop.t.c > 1)":       "ALTER TABLE `new`.`shop``t` DROP CHECK `shop``t_chk_1`, ADD CHECK (c > 1)",
		"ALTER TABLE ranged EXCHANGE PARTITION p0 WITH TABLE u":            "ALTER TABLE `new`.`shop``ranged` EXCHANGE PARTITION p0 WITH TABLE `new`.`shop``u`",
		"/*!40000 DROP INDEX t ON t */":                                    "/*!40000 DROP INDEX t ON `new`.`shop``t` */",
	} {
		_, ddl := follow(t, newShop(t), sql)
		got, err := Rewrite(ddl, rename)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, ddl := follow(t, newShop(t), "ALTER TABLE t SPARKLE")
	_, err := Rewrite(ddl, rename)
	assert.ErrorContains(t, err, "SPARKLE")
}

func TestCreateSQLWithoutDefinitions(t *testing.T) {
	table := &model.Table{Name: shop("t"), Keys: []model.Key{{Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}}}, Columns: []model.Column{
		{Name: "id", Type: "bigint", Unsigned: true}, {Name: "at", Type: "timestamp", Scale: 3, Nullable: true},
		{Name: "kind", Type: "enum", Labels: []string{"it's"}, Charset: "utf8mb4", Nullable: true}}}
	assert.Equal(t, "CREATE TABLE `shop`.`t` (\n  `id` bigint unsigned NOT NULL,\n  `at` timestamp(3) NULL,\n"+
		"  `kind` enum('it\\'s') CHARACTER SET utf8mb4,\n  PRIMARY KEY (`id`)\n)", CreateSQL(table, nil))
}

// FuzzFollow requires that no statement panics, or changes the catalog that it is applied to.
func FuzzFollow(f *testing.F) {
	script, err := os.ReadFile("testdata/statements.sql")
	require.NoError(f, err)
	for line := range strings.Lines(string(script)) {
		f.Add(strings.TrimLeft(line, "89:"), uint64(0))
	}
	f.Add(`ALTER TABLE t ADD "d" TEXT AS (NOT b->>'$.a' || CASE WHEN a THEN 'x' END)`, ^uint64(0))
	c, untouched := newShop(f), newShop(f)
	f.Fuzz(func(t *testing.T, sql string, mode uint64) {
		after, ddl, err := c.Follow(sql, model.Session{Schema: "shop", SQLMode: mode}, inShop)
		require.Equal(t, untouched, c)
		if err != nil || ddl == nil {
			return
		}
		_, _ = Rewrite(ddl, func(name model.Name) model.Name { return name })
		for _, table := range after.Tables() {
			require.True(t, table.Unknown != "" || len(table.Columns) > 0)
			require.Contains(t, CreateSQL(table, nil), table.Name.Quoted())
		}
	})
}
