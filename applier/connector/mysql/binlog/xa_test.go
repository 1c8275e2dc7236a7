package binlog

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// prepare leaves an XA transaction prepared, and returns its GTID.
func (f *fixture) prepare(xid string, statements ...string) gtid.Set {
	return f.run(slices.Concat([]string{"XA START " + xid}, statements, []string{"XA END " + xid, "XA PREPARE " + xid})...)
}

func testXA(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	f.run("XA START 'one'", "INSERT INTO t VALUES (1, 'a')", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
	first := f.prepare("'x', 'branch', 7", "INSERT INTO t VALUES (2, 'b')")
	f.run(compress, "XA START 'x'", "INSERT INTO t VALUES (3, 'c')", "XA END 'x'", "XA PREPARE 'x'")
	f.run("INSERT INTO t VALUES (4, 'd')", "XA ROLLBACK 'x'", compress, "XA COMMIT 'x', 'branch', 7")
	items := f.read()
	require.Equal(t, []string{"+t(1,a)", "prepared", "prepared", "+t(4,d)", "", "+t(2,b)"}, summarize(items))
	assert.Equal(t, []gtid.GTID{{}, items[2].GTID, items[1].GTID}, []gtid.GTID{items[0].Prepare, items[4].Prepare, items[5].Prepare})

	f.config.Skip = first
	assert.Equal(t, []string{"+t(1,a)", "prepared", "prepared", "+t(4,d)", "", ""}, summarize(f.read()))
}

func testXASearch(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	const nextFile = "FLUSH BINARY LOGS"
	f.prepare("'x'", "INSERT INTO t VALUES (1, 'earlier')")
	f.run("XA COMMIT 'x'", nextFile)
	wanted := f.prepare("'x'", "INSERT INTO t VALUES (2, 'wanted')")
	f.prepare("'lost'", "INSERT INTO t VALUES (3, 'lost')")
	f.run(nextFile, nextFile)
	f.prepare("'near'", "INSERT INTO t VALUES (4, 'near')")
	f.prepare("'undone'", "INSERT INTO t VALUES (5, 'undone')")
	require.NoError(t, f.define(nil))
	f.run("XA COMMIT 'x'", "XA ROLLBACK 'undone'", "XA COMMIT 'near'")
	f.prepare("'x'", "INSERT INTO t VALUES (6, 'later')")
	f.run("XA COMMIT 'x'")
	items := f.read()
	require.Equal(t, []string{"+t(2,wanted)", "", "+t(4,near)", "prepared", "+t(6,later)"}, summarize(items))
	assert.Equal(t, wanted.String(), items[0].Prepare.String())

	db.PurgeAll(t)
	require.NoError(t, f.define(nil))
	commit := f.run("XA COMMIT 'lost'")
	items = f.read()
	require.Equal(t, []string{"?t"}, summarize(items))
	assert.Contains(t, items[0].Unlogged[0].Cause, "no longer holds")
	f.config.Skip = commit
	assert.Equal(t, []string{""}, summarize(f.read()))
}

func testXAMemory(t *testing.T, db *testbed.MySQL) {
	f := newFixture(t, db, createTable)
	const transactions, rows = 3, 3500
	for i := range transactions {
		f.prepare(fmt.Sprintf("'%d'", i), fill(i*rows, (i+1)*rows-1)...)
	}
	s := Open(patient(t), f.config)
	defer s.Close()
	next := func() Item {
		item, err := s.Next()
		require.NoError(t, err)
		return item
	}
	for range transactions {
		require.True(t, next().Prepared)
	}
	assert.LessOrEqual(t, s.prepares.bytes, int64(mostPreparedBytes))
	for i := range transactions {
		f.run(fmt.Sprintf("XA COMMIT '%d'", i))
		requireFilled(t, []Item{next()}, i*rows, (i+1)*rows-1)
	}
	assert.Zero(t, s.prepares.bytes)
}
