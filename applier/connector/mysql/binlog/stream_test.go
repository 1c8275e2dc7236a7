package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/test/testbed"
)

const (
	createTable = "CREATE TABLE t (id INT PRIMARY KEY, v TEXT)"
	compress    = "SET binlog_transaction_compression = ON"
)

func TestAgainstMySQL(t *testing.T) {
	db := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--secure-file-priv="}})
	for _, test := range []struct {
		name string
		run  func(*testing.T, *testbed.MySQL)
	}{
		{"shapes", testShapes}, {"savepoints", testSavepoints}, {"ddl", testDDL}, {"sessions", testSessions}, {"large", testLarge},
		{"statements", testStatements}, {"traced", testTraced}, {"unseen", testUnseen}, {"later_ddl", testLaterDDL}, {"temporary", testTemporary},
		{"odd", testOddEvents}, {"undefined", testUndefined}, {"bookkeeping", testBookkeeping}, {"closing", testClosing},
		{"xa", testXA}, {"xa_search", testXASearch}, {"xa_memory", testXAMemory},
		{"earlier", testEarlierStart}, {"refused_start", testRefusedStart}, {"defaults", testEarlierDatabases}, {"busy", testDefinitionsUnderDDL},
		{"cut", testCutConnections}, {"members", testMembers}, {"refusals", testRefusals},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, db) })
	}
}

func testShapes(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable, "CREATE TABLE unselected (id INT)", "CREATE TABLE m (id INT) ENGINE = MyISAM")
	const other = "11111111-2222-3333-4444-555555555555"
	f.run("SET binlog_rows_query_log_events = ON",
		"BEGIN", "INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO unselected VALUES (1)", "UPDATE t SET v = 'c' WHERE id = 1", "COMMIT",
		"INSERT INTO unselected VALUES (2)", "INSERT INTO m VALUES (7)", "ANALYZE TABLE t", "FLUSH BINARY LOGS",
		compress, "DELETE FROM t WHERE id = 2",
		"SET gtid_next = '"+other+":1'", "BEGIN", "COMMIT",
		"SET gtid_next = '"+other+":tag:5'", "INSERT INTO t VALUES (3, 'd')", "SET gtid_next = AUTOMATIC",
		"SET GLOBAL binlog_checksum = NONE", "DELETE FROM t WHERE id = 3", "SET GLOBAL binlog_checksum = CRC32", "DELETE FROM m")
	f.config.Source = 3
	items := f.read()
	require.Equal(t, []string{"+t(1,a) +t(2,b) t(1,a)>(1,c)", "", "+m(7)", "", "-t(2,b)", "", "+t(3,d)", "-t(3,d)", "-m(7)"}, summarize(items))
	assert.Equal(t, other+":tag:5", items[6].GTID.String())
	first := items[0]
	assert.Equal(t, []any{3, db.ServerID, 2}, []any{first.Source, first.ServerID, first.Changes[2].Index})
	assert.WithinDuration(t, time.Now(), first.Time, testbed.Patience)
	assert.NotZero(t, first.XID)
	assert.Positive(t, first.Bytes)
	for _, item := range items {
		event := db.Row(t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 1", item.File, item.Offset))
		assert.Contains(t, event["Info"], "'"+item.GTID.String()+"'")
	}

	f.config.DDLOnly = true
	assert.Equal(t, make([]string, len(items)), summarize(f.read()))
}

// replay gives the item for a group of the statements, where "" stands for the rows of the log's next transaction.
func (f *fixture) replay(statements ...string) []string {
	s := Open(patient(f.T), f.config)
	defer s.Close()
	for _, statement := range statements {
		if statement != "" {
			require.NoError(f, s.group.add(newEvent(binlog.Query, 0, nil), queryBody("", statement)))
			continue
		}
		var logged group
		require.NoError(f, s.receiver.next(s.ctx, &logged))
		for events := logged.rows.cursor(); events.more(); {
			kind, body, err := events.next()
			require.NoError(f, err)
			require.NoError(f, s.group.add(newEvent(kind, 0, nil), body))
		}
	}
	require.NoError(f, s.begin())
	item, err := s.part()
	require.NoError(f, err)
	return summarize([]Item{item})
}

func testSavepoints(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, "CREATE TABLE t (id INT)", "CREATE TABLE m (id INT) ENGINE = MyISAM")
	f.run("BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT a", "INSERT INTO t VALUES (2)", "ROLLBACK TO A", "INSERT INTO t VALUES (3)", "COMMIT")
	assert.Equal(t, []string{"+t(1) +t(3)"}, summarize(f.read()))

	// The server cuts rolled-back rows from its log where it can, so groups that keep them are put together here.
	f.config.From = db.Executed(t)
	for i, table := range []string{"t", "t", "m", "t", "t", "t", "t"} {
		f.run(fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, i+1))
	}
	assert.Equal(t, []string{"+t(1) +m(3) +t(5) +t(6)"}, f.replay("BEGIN", "", "SAVEPOINT `Out``er`", "", "SAVEPOINT inner_one", "",
		"ROLLBACK TO `INNER_ONE`", "", "ROLLBACK TO \"out`ER\"", "", "SAVEPOINT again", "", "SAVEPOINT again", "", "ROLLBACK TO again", "COMMIT"))
	assert.Equal(t, []string{"+m(3)"}, f.replay("BEGIN", "", "SAVEPOINT a", "", "ROLLBACK TO a", "", "", "ROLLBACK"))
}

func testDDL(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	f.run("INSERT INTO t VALUES (1, 'a')", "ALTER TABLE t ADD n INT UNSIGNED FIRST", "INSERT INTO t VALUES (4294967295, 2, 'b')",
		"RENAME TABLE t TO u", "CREATE TABLE t SELECT id FROM u ORDER BY id", compress, "CREATE TABLE nothing SELECT id FROM u WHERE FALSE",
		"CREATE TABLE packed SELECT v FROM u WHERE id = 1", "TRUNCATE t", "DROP TABLE u")
	items := f.read()
	require.Equal(t, []string{"+t(1,a)", "alter table", "+t(4294967295,2,b)", "rename table", "create table ...", "+t(1) +t(2)",
		"create table ...", "", "create table ...", "+packed(a)", "truncate table", "drop table"}, summarize(items))
	assert.Nil(t, items[0].Catalog)
	assert.Same(t, items[2].Changes[0].Table, items[1].Catalog.Table(model.Name{Schema: f.schema, Table: "t"}))
	assert.Nil(t, items[11].Catalog.Table(model.Name{Schema: f.schema, Table: "u"}))

	f.config.Skip = db.Executed(t)
	assert.Equal(t, []string{"", "alter table", "", "rename table", "create table ...", "",
		"create table ...", "", "create table ...", "", "truncate table", "drop table"}, summarize(f.read()))
}

func testSessions(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	f.run("SET NAMES latin1", "SET sql_mode = 'ANSI_QUOTES', foreign_key_checks = 0, time_zone = '+03:00', timestamp = 1700000000.25, "+
		"auto_increment_increment = 5, auto_increment_offset = 2, explicit_defaults_for_timestamp = OFF",
		"ALTER TABLE t ADD \"caf\xe9\" VARBINARY(9) DEFAULT _binary'\xe9\\'', ADD at TIMESTAMP(6) DEFAULT '2020-01-01'",
		"CREATE TABLE `\xe9` SELECT 1 AS `\xe8`", "DROP TABLE `\xe9`")
	items := f.read()
	assert.Equal(t, `ALTER TABLE t ADD "café" VARBINARY(9) DEFAULT _binary X'E927', ADD at TIMESTAMP(6) DEFAULT '2020-01-01'`, items[0].DDL.SQL)
	session := items[0].DDL.Session
	assert.EqualValues(t, 1700000000, session.Micros/1e6)
	session.Micros = 0
	assert.NotZero(t, session.Thread)
	assert.Equal(t, model.Session{Thread: session.Thread, Schema: f.schema, SQLMode: sqllex.ANSIQuotes, TimeZone: "+03:00", ConnectionCollation: "latin1_swedish_ci",
		ServerCollation: db.Value(t, "SELECT @@collation_server"), UTF8MB4Collation: "utf8mb4_0900_ai_ci", ImplicitTimestamps: true, NoForeignKeyChecks: true,
		AutoIncrementStep: 5, AutoIncrementOffset: 2}, session)
	require.Equal(t, []string{"alter table", "create table ...", "+é(1)", "drop table"}, summarize(items))
	assert.Equal(t, "è", items[2].Changes[0].Table.Columns[0].Name)
	assert.Equal(t, "é", items[3].DDL.Tables[0].Before.Name.Table)
}

func testLarge(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)")
	const rows, hugeBytes = 9000, 17 << 20
	for i, setting := range []string{"DO 0", compress} {
		f.config.From = db.Executed(t)
		f.run(append([]string{setting}, fill(i*rows+1, (i+1)*rows)...)...)
		items := f.read()
		assert.Len(t, items, 3)
		requireFilled(t, items, i*rows+1, (i+1)*rows)

		f.config.From = db.Executed(t)
		f.run(setting, fmt.Sprintf("INSERT INTO t VALUES (%d, REPEAT('x', %d))", -i, hugeBytes))
		assert.Equal(t, hugeBytes, len(f.read()[0].Changes[0].After[1].Text))
	}
}

// withFullMetadata runs statements while the server logs the columns' names.
func (f *fixture) withFullMetadata(statements ...string) {
	f.run(slices.Concat([]string{"SET GLOBAL binlog_row_metadata = FULL"}, statements, []string{"SET GLOBAL binlog_row_metadata = MINIMAL"})...)
}

func testUndefined(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	f.withFullMetadata("INSERT INTO t VALUES (1, 'a')")
	defined := f.config.Catalog
	f.config.Catalog = nil
	items := f.read()
	assert.Equal(t, []string{"+t(1,a)"}, summarize(items))
	assert.Equal(t, "v", items[0].Catalog.Tables()[0].Columns[1].Name)

	f.config.From = db.Executed(t)
	f.run("SET sql_log_bin = 0", "ALTER TABLE t DROP v", "SET sql_log_bin = 1", "INSERT INTO t VALUES (2)")
	_, err := f.tryRead()
	assert.ErrorContains(t, err, "undefined.t, whose definition is not known")
	f.config.Catalog = defined
	_, err = f.tryRead()
	assert.ErrorContains(t, err, "do not fit the table's definition")
}

func testBookkeeping(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	f.run("CREATE DATABASE binraft", "CREATE TABLE binraft.progress (id INT)", "INSERT INTO binraft.progress VALUES (1)",
		"BEGIN", "INSERT INTO binraft.progress VALUES (2)", "INSERT INTO t VALUES (1, 'a')", "COMMIT", "ANALYZE TABLE t")
	items := f.read()
	require.Equal(t, []string{"", "", "", "+t(1,a)", ""}, summarize(items))
	for i, want := range []bool{true, true, true, false, false} {
		assert.Equal(t, want, items[i].Bookkeeping, i)
	}
}

func testClosing(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db)
	s := Open(t.Context(), f.config)
	ended := make(chan error)
	go func() {
		_, err := s.Next()
		ended <- err
	}()
	testbed.Eventually(t, "the stream to register", func() error {
		if !slices.ContainsFunc(db.Query(t, "SHOW REPLICAS"), func(row testbed.Row) bool { return row["Server_Id"] == fmt.Sprint(s.receiver.serverID) }) {
			return errors.New("not yet")
		}
		return nil
	})
	s.Close()
	assert.ErrorIs(t, testbed.Receive(t, "the end of Next", ended), context.Canceled)
}
