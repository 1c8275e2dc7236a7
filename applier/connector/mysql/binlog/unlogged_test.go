package binlog

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

const asStatements = "SET binlog_format = STATEMENT"

// newTracing is a fixture whose stream may ask the source, and that has a schema outside the job, for which @@ stands.
func newTracing(t *testing.T, db *testbed.MySQL, statements ...string) *fixture {
	f := newFixture(t, db)
	f.runBoth(slices.Concat([]string{"SET GLOBAL log_bin_trust_function_creators = ON", "CREATE DATABASE @@"}, statements)...)
	f.config.Server = client.Endpoint{Addr: db.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword}
	require.NoError(t, f.define(nil))
	return f
}

// runBoth takes @@ for the outside schema, and $$ for the fixture's.
func (f *fixture) runBoth(statements ...string) {
	f.Helper()
	statements = slices.Clone(statements)
	for i := range statements {
		statements[i] = strings.NewReplacer("@@", "o_"+f.schema, "$$", f.schema).Replace(statements[i])
	}
	f.run(statements...)
}

// unlogged runs statements in statement format, and returns the tables and causes that a new stream tells of.
func (f *fixture) unlogged(statements ...string) (tables, causes string) {
	f.Helper()
	f.runBoth(append([]string{asStatements}, statements...)...)
	var names []string
	for _, item := range f.read() {
		for _, write := range item.Unlogged {
			for _, name := range write.Tables {
				names = append(names, name.Table)
			}
			causes += write.Cause + "\n"
		}
		if item.AddTo(&f.config.From); item.Catalog != nil {
			f.config.Catalog = item.Catalog
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " "), causes
}

func testStatements(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable, "CREATE TABLE u (id INT)", "CREATE TABLE unselected (id INT)")
	statement := f.run("SET @v = 'a'", asStatements, "/* secret */ INSERT INTO t VALUES (1, @v)")
	f.run("SET binlog_format = MIXED", "BEGIN", "INSERT INTO u VALUES (LENGTH(UUID()))", "INSERT INTO unselected VALUES (1)", "SAVEPOINT s", "DELETE FROM t", "COMMIT")
	f.run(asStatements, "XA START 'x'", "INSERT INTO t VALUES (2, 'b')", "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'",
		"XA START 'x'", "INSERT INTO t VALUES (3, 'c')", "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'")
	items := f.read()
	require.Equal(t, []string{"?t", "?t +u(36)", "prepared", "?t", "prepared", ""}, summarize(items))
	assert.Equal(t, `its change was logged as the statement "INSERT INTO t VALUES (…", and not as rows; `+useRows, items[0].Unlogged[0].Cause)
	f.config.DDLOnly = true
	assert.Equal(t, []string{"?t", "?t", "prepared", "?t", "prepared", ""}, summarize(f.read()))
	f.config.DDLOnly, f.config.Skip = false, statement
	assert.Equal(t, []string{"", "?t +u(36)"}, summarize(f.read())[:2])
}

// testTraced compares the tables that the stream tells of with those that each statement has changed.
func testTraced(t *testing.T, db *testbed.MySQL) {
	file := filepath.Join(t.TempDir(), "rows")
	f := newTracing(t, db, "CREATE TABLE t (id INT, v INT)", "CREATE TABLE u (id INT, w INT)", "CREATE TABLE `é` (id INT)", "CREATE TABLE unselected (id INT, x INT)",
		"INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4)", "INSERT INTO u SELECT * FROM t", "INSERT INTO unselected SELECT * FROM t",
		"CREATE TABLE @@.sums (id INT PRIMARY KEY, n INT)", "CREATE TABLE @@.fires (id INT)", "CREATE TABLE @@.top (id INT PRIMARY KEY)",
		"CREATE TABLE @@.middle (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES @@.top (id) ON DELETE CASCADE)",
		"CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES @@.middle (id) ON DELETE CASCADE)",
		"INSERT INTO @@.top VALUES (1)", "INSERT INTO @@.middle VALUES (1)", "INSERT INTO child VALUES (1)",
		"CREATE PROCEDURE @@.bump() UPDATE $$.u SET w = w + LENGTH('it''s')",
		"CREATE FUNCTION @@.writes() RETURNS INT BEGIN CALL bump(); RETURN 1; END",
		"CREATE FUNCTION @@.counts() RETURNS INT RETURN (SELECT COUNT(*) FROM $$.t)",
		"CREATE TRIGGER @@.copies AFTER INSERT ON @@.fires FOR EACH ROW INSERT INTO $$.t VALUES (NEW.id, 0)",
		"CREATE VIEW @@.through AS SELECT * FROM $$.t WHERE id IN (SELECT id FROM $$.u)", "CREATE VIEW @@.calls AS SELECT @@.writes() AS n",
		"CREATE VIEW own AS SELECT * FROM u", "SELECT 7 INTO OUTFILE '"+file+"'")
	for _, test := range []struct{ want, through, sql string }{
		{"", "", "REPLACE INTO @@.sums SELECT 1, COUNT(*) FROM t"},
		{"", "", "INSERT INTO @@.sums SELECT 2, @@.counts() FROM @@.through ON DUPLICATE KEY UPDATE n = n + 1"},
		{"", "", "UPDATE unselected SET x = x + 1"},
		{"", "", "UPDATE unselected JOIN t USING (id) SET x = v"},
		{"", "", "UPDATE @@.sums t, t AS u SET t.n = u.v WHERE t.id = u.id"},
		{"", "", "DELETE t FROM unselected t JOIN u USING (id) WHERE id = 4"},
		{"", "", "INSERT INTO @@.top SELECT MAX(id) FROM t"},
		{"", "", "DELETE FROM @@.fires WHERE id IN (SELECT id FROM t)"},
		{"u", "", "UPDATE t, u SET w = w + v WHERE t.id = u.id"},
		{"t u", "", "DELETE FROM a, u.* USING t a, (u JOIN unselected USING (id)) WHERE a.id = 3 AND u.id = 3"},
		{"t", "", "SET sql_mode = ANSI_QUOTES; /*!50000 UPDATE \"t\" */ /*!99999 , u */ SET v = v + 1"},
		{"é", "", "SET NAMES latin1; INSERT `\xe9` SET id = LENGTH(_binary'\xff')"},
		{"é", "", "LOAD DATA INFILE '" + file + "' INTO TABLE `é`"},
		{"u", "view", "UPDATE own SET w = w + 1"},
		{"t", "view", "UPDATE @@.through SET v = v + 1"},
		{"u", "view", "REPLACE INTO @@.sums SELECT 3, n FROM @@.calls"},
		{"u", "function", "DO @@.writes()"},
		{"u", "", "CALL @@.bump()"},
		{"t", "trigger", "INSERT INTO @@.fires VALUES (9)"},
		{"t", "trigger", "LOAD DATA INFILE '" + file + "' REPLACE INTO TABLE @@.fires"},
		{"child", "foreign key", "DELETE FROM @@.top"},
	} {
		sums := func() (all []string) {
			for _, row := range db.Query(t, "CHECKSUM TABLE traced.child, traced.t, traced.u, traced.`é`") {
				all = append(all, strings.TrimPrefix(row["Table"], "traced.")+" "+row["Checksum"])
			}
			return all
		}
		before := sums()
		tables, causes := f.unlogged(strings.Split(test.sql, "; ")...)
		var changed []string
		for _, sum := range sums() {
			if !slices.Contains(before, sum) {
				changed = append(changed, strings.Fields(sum)[0])
			}
		}
		assert.Equal(t, test.want, strings.Join(changed, " "), "changed by %s", test.sql)
		assert.Equal(t, test.want, tables, "%s: %s", test.sql, causes)
		assert.Contains(t, causes, test.through, test.sql)
		assert.NotContains(t, causes, "cannot see", test.sql)
	}
}

func testUnseen(t *testing.T, db *testbed.MySQL) {
	const checksum = "REPLACE INTO @@.checksums (db, tbl, chunk, chunk_index, lower_boundary, upper_boundary, this_cnt, this_crc) " +
		"SELECT 'a', 'b', '1', NULL, NULL, NULL, COUNT(*) AS cnt, BIT_XOR(CRC32(id)) AS crc FROM parent FORCE INDEX(`PRIMARY`) /*checksum chunk*/"
	f := newTracing(t, db, createTable, "CREATE TABLE u (id INT)", "CREATE TABLE unselected (id INT)",
		"CREATE TABLE parent (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id))",
		"CREATE TABLE @@.sums (n INT)", "CREATE TABLE @@.fires (id INT)", "CREATE TRIGGER @@.copies AFTER INSERT ON @@.fires FOR EACH ROW INSERT INTO $$.u VALUES (1)",
		"CREATE TABLE @@.checksums (db TEXT, tbl TEXT, chunk INT, chunk_index TEXT, lower_boundary TEXT, upper_boundary TEXT, this_cnt INT, this_crc TEXT)")
	account := testbed.Account{User: "unseen", Password: "unseen-Secret", Grants: []string{"job-source"}, Schemas: []string{f.schema}}
	db.CreateAccount(t, account)
	f.config.Server.User, f.config.Server.Password = account.User, account.Password
	tables, causes := f.unlogged("INSERT INTO @@.sums VALUES (1)", "INSERT INTO unselected VALUES (NOW() > 0)", checksum,
		"CREATE TABLE @@.made (n INT)", "INSERT INTO @@.made SELECT COUNT(*) FROM parent")
	assert.Empty(t, tables, causes)

	// What leaves the table that a statement reads out of doubt.
	require.ErrorContains(t, db.TryExec("INSERT INTO o_unseen.fires SELECT COUNT(*) FROM unseen.u"), "1442")
	tables, causes = f.unlogged("INSERT INTO @@.fires SELECT COUNT(*) FROM t")
	assert.Equal(t, "parent u", tables)
	grant := "GRANT TRIGGER ON `o\\_unseen`.* TO " + account.Name()
	require.Contains(t, strings.ReplaceAll(causes, "o_unseen`", "o\\_unseen`"), grant)
	assert.Contains(t, causes, "cannot see whether o_unseen.fires is a view, or has triggers")
	db.Exec(t, grant)
	tables, _ = f.unlogged("INSERT INTO @@.sums SELECT COUNT(*) FROM t", "INSERT INTO @@.fires VALUES (1)")
	assert.Equal(t, "u", tables)

	// What is known by now serves while the source is down.
	f.config.Server.Addr = testbed.FreeAddr(t)
	tables, causes = f.unlogged("INSERT INTO @@.sums SELECT COUNT(*) FROM t", "UPDATE unselected SET id = 2")
	assert.Empty(t, tables, causes)
	f.config.Server = client.Endpoint{Addr: db.Addr, User: account.User, Password: "changed"}
	f.config.Catalog = f.config.Catalog.WithPrograms(nil)
	tables, causes = f.unlogged("UPDATE unselected SET id = 3")
	assert.Equal(t, "parent t u", tables)
	assert.Contains(t, causes, "make the source answer")
}

// testLaterDDL has the stream ask a source whose triggers are no longer those that the statements met.
func testLaterDDL(t *testing.T, db *testbed.MySQL) {
	const sum = "INSERT INTO @@.%s SELECT COUNT(*) FROM t"
	into := func(table string) string { return strings.Replace(sum, "%s", table, 1) }
	f := newTracing(t, db, createTable, "CREATE TABLE u (id INT)", "CREATE TABLE w (id INT)", "CREATE TABLE @@.a (id INT)", "CREATE TABLE @@.b (id INT)",
		"CREATE TRIGGER @@.early AFTER INSERT ON @@.a FOR EACH ROW INSERT INTO $$.u VALUES (1)")
	f.runBoth(asStatements, into("a"), into("b"), "RENAME TABLE @@.a TO @@.c, @@.b TO @@.a, @@.c TO @@.b", into("a"), into("b"),
		"CREATE TRIGGER @@.late AFTER INSERT ON @@.a FOR EACH ROW INSERT INTO $$.w VALUES (1)", into("a"), "DROP TRIGGER @@.late", into("a"))
	lines := func() []string {
		return slices.DeleteFunc(summarize(f.read()), func(line string) bool { return line != "" && line[0] != '?' })
	}
	assert.Equal(t, []string{"?u", "", "", "?u", "?w", ""}, lines())

	require.NoError(t, f.define(nil))
	f.runBoth(asStatements, into("b"), "DROP TRIGGER @@.early", into("b"))
	assert.Equal(t, []string{"?u ?w", ""}, lines())

	from := db.Executed(t)
	f.runBoth("CREATE TABLE unselected (id INT)", "CREATE TRIGGER own AFTER INSERT ON unselected FOR EACH ROW INSERT INTO u VALUES (1)")
	created := db.Executed(t)
	f.runBoth(asStatements, "INSERT INTO unselected VALUES (1)", "DROP TRIGGER own", "INSERT INTO unselected VALUES (1)")
	require.NoError(t, f.define(&from))
	assert.Equal(t, []string{"?u", ""}, lines())
	require.NoError(t, f.define(&created))
	assert.Equal(t, []string{"?t ?u ?w", ""}, lines())
}

func testTemporary(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable, "CREATE TABLE u (id INT)")
	f.run(asStatements, "CREATE TEMPORARY TABLE t (id INT)", "INSERT INTO t VALUES (1)", "INSERT INTO u SELECT * FROM t", "ALTER TABLE t ADD n INT", "TRUNCATE t",
		"CREATE TABLE made LIKE t", "ALTER TABLE t RENAME w", "INSERT INTO t SELECT id, 'a' FROM w", "CREATE INDEX i ON w (id)", "DROP TABLE w", "TRUNCATE t")
	items := f.read()
	require.Equal(t, []string{"", "", "?u", "", "", "create table", "", "?t", "", "", "truncate table"}, summarize(items))
	assert.NotEmpty(t, items[5].DDL.Tables[0].After.Unknown)

	// A stream that resumes knows the temporary table from the stored catalog.
	stored, err := items[0].Catalog.MarshalJSON()
	require.NoError(t, err)
	require.NoError(t, f.config.Catalog.UnmarshalJSON(stored))
	f.config.From.Add(items[0].GTID)
	assert.Equal(t, summarize(items[1:]), summarize(f.read()))
}

// testOddEvents puts together the groups that a server cannot be made to write.
func testOddEvents(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable, "CREATE TABLE u (id INT)", "CREATE TABLE unselected (id INT)")
	assert.Equal(t, []string{""}, f.replay("TRANSMUTE TABLE elsewhere.t"))
	assert.Equal(t, []string{""}, f.replay("DROP TABLE elsewhere.`\xff`"))
	assert.Equal(t, []string{"alter table ?t"}, f.replay("TRANSMUTE TABLE odd.t"))
	assert.Equal(t, []string{"alter table ?t"}, f.replay("ALTER TABLE odd.t ADD `\xff` INT"))
	f.config.Catalog = f.config.Catalog.WithPrograms(nil)
	assert.Equal(t, []string{"?u"}, f.replay("DELETE FROM `odd`.`u`"))
	assert.Equal(t, []string{""}, f.replay("DELETE FROM `elsewhere`.`memory`"))

	f.run("INSERT INTO unselected VALUES (1)", "INSERT INTO u VALUES (1)")
	assert.Equal(t, []string{""}, f.replay("BEGIN", "", "ROLLBACK TO `never`", "COMMIT"))
	assert.Equal(t, []string{"?u"}, f.replay("BEGIN", "", "", "ROLLBACK TO `never`", "COMMIT"))

	s := Open(patient(t), f.config)
	defer s.Close()
	require.NoError(t, s.group.add(newEvent(binlog.Incident, 0, nil), []byte("\x01\x00\x04lost")))
	require.NoError(t, s.begin())
	item, err := s.part()
	require.NoError(t, err)
	assert.Equal(t, []model.Name{{Schema: "odd", Table: "t"}, {Schema: "odd", Table: "u"}}, item.Unlogged[0].Tables)
}
