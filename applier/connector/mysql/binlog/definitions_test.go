package binlog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func (f *fixture) table(name string) *model.Table {
	return f.config.Catalog.Table(model.Name{Schema: f.schema, Table: name})
}

func testEarlierStart(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable, "CREATE TABLE idle (id INT)", "CREATE TABLE replaced (id INT)",
		"CREATE TABLE described (id INT)", "CREATE TABLE unselected (id INT)")
	from := db.Executed(t)
	f.run("INSERT INTO t VALUES (1, 'a')", "TRUNCATE t", "CREATE TABLE IF NOT EXISTS t (other DATE)", "INSERT INTO t VALUES (2, 'b')",
		"CREATE TABLE made (id INT)", "INSERT INTO made VALUES (3)", "ALTER TABLE made ADD n INT",
		"ALTER TABLE idle ADD n INT", "INSERT INTO unselected VALUES (4)", "DROP TABLE unselected",
		"DROP TABLE replaced", "CREATE TABLE replaced (v TEXT)", "INSERT INTO replaced VALUES ('c')")
	f.withFullMetadata("INSERT INTO described VALUES (5)", "ALTER TABLE described ADD n INT", "INSERT INTO described VALUES (6, 7)")
	require.NoError(t, f.define(&from))
	assert.True(t, f.config.From.Equal(from))
	assert.Nil(t, f.table("made"))
	assert.Len(t, f.table("t").Columns, 2)
	assert.NotEmpty(t, f.table("idle").Unknown)
	assert.Subset(t, summarize(f.read()), []string{"+t(1,a)", "+t(2,b)", "+made(3)", "+replaced(c)", "+described(5)", "+described(6,7)"})
}

func testRefusedStart(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	from := db.Executed(t)
	rows := f.run("INSERT INTO t VALUES (1, 'a')")
	ddl := f.run("ALTER TABLE t MODIFY id INT UNSIGNED")
	err := f.define(&from)
	for _, part := range []string{"refused_start.t", rows.String(), ddl.String(), "binlog_row_metadata=FULL"} {
		assert.ErrorContains(t, err, part)
	}

	const future = "99999999-2222-3333-4444-555555555555:1"
	assert.ErrorContains(t, f.define(new(from.Union(testbed.ParseSet(t, future)))), "has not executed "+future)
}

func testEarlierDatabases(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	from := db.Executed(t)
	f.run("CREATE DATABASE defaults_2 CHARSET latin1", "CREATE TABLE IF NOT EXISTS defaults_2.n (v TEXT)", "INSERT INTO defaults_2.n VALUES ('a')",
		"ALTER DATABASE defaults_2 CHARSET utf8mb4", "ALTER TABLE defaults_2.n CONVERT TO CHARSET ascii",
		"CREATE TABLE early (v TEXT)", "ALTER DATABASE defaults CHARSET latin1", "INSERT INTO t VALUES (1, 'b')")
	require.NoError(t, f.define(&from))
	items := f.read()
	assert.Equal(t, "latin1", items[2].Changes[0].Table.Columns[0].Charset)
	assert.Equal(t, "+t(1,b)", summarize(items)[7])

	// The default that this table was made with is lost, and must not be guessed.
	f.run("INSERT INTO early VALUES ('c')")
	assert.ErrorContains(t, f.define(&from), "defaults.early")
}

func testDefinitionsUnderDDL(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	start := db.Executed(t)
	var statements []string
	for i := range 30 {
		statements = append(statements, fmt.Sprintf("ALTER TABLE busy.t ADD c%d INT", i))
	}
	done := make(chan error, 1)
	go func() { done <- db.TryExec(statements...) }()
	for running := true; running; {
		running = len(done) == 0
		require.NoError(t, f.define(nil))
		require.Len(t, f.table("t").Columns, 2+int(f.config.From.Subtract(start).Count()))
	}
	require.NoError(t, <-done)
}
