package chaos

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// pair is a source and its standby, which serve one run after another.
type pair []*testbed.MySQL

// startPairs returns a pool of n pairs.
func startPairs(t *testing.T, n int) chan pair {
	return poolOf[pair](2, testbed.StartMySQLs(t, 2*n, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins(), Flags: []string{
		// kill -9 spares the page cache. Parallel appliers would take a minute to stop inside a transaction.
		"--sync-binlog=0", "--replica-parallel-workers=0", "--skip-replica-start",
	}}))
}

func poolOf[Set ~[]*testbed.MySQL](size int, servers Set) chan Set {
	pool := make(chan Set, len(servers)/size)
	for set := range slices.Chunk(servers, size) {
		pool <- set
	}
	return pool
}

// borrow returns servers with an empty table and no history, whatever the run before left.
func borrow[Set ~[]*testbed.MySQL](t *testing.T, pool chan Set) Set {
	servers := <-pool
	t.Cleanup(func() {
		if t.Failed() { // one may be frozen, or have commits that wait
			for _, server := range servers {
				server.Kill()
			}
		}
		pool <- servers
	})
	for _, server := range servers {
		if !server.Running() {
			server.Start(t)
		}
		server.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF", "STOP REPLICA", "RESET REPLICA ALL", "RESET PERSIST")
		endDumps(t, server)
		server.Exec(t, "SET GLOBAL read_only = OFF", "SET sql_log_bin = 0", "CREATE DATABASE IF NOT EXISTS chaos", "DROP TABLE IF EXISTS chaos.written",
			"CREATE TABLE chaos.written (name VARCHAR(32), part INT, payload LONGBLOB, PRIMARY KEY (name, part))", "RESET BINARY LOGS AND GTIDS")
	}
	return servers
}

func endDumps(t *testing.T, server *testbed.MySQL) {
	for _, dump := range server.Query(t, "SELECT id AS id FROM performance_schema.processlist WHERE command LIKE 'Binlog Dump%'") {
		_ = server.TryExec("KILL " + dump["id"]) // it may have ended by itself
	}
}

// rowsOn returns the names of the commits whose rows the server has.
func rowsOn(t *testing.T, server *testbed.MySQL) map[string]bool {
	rows := map[string]bool{}
	for _, row := range server.Query(t, "SELECT name FROM chaos.written WHERE part = 0") {
		rows[row["name"]] = true
	}
	return rows
}

// noteWriters returns a visitor for promise.ParseFile, which notes the transaction that wrote each row.
func noteWriters(writerOf map[string]gtid.GTID) func(gtid.GTID, []byte) {
	return func(id gtid.GTID, change []byte) {
		if at := bytes.Index(change, []byte(rowPrefix)); at >= 0 {
			writerOf[string(change[at:at+len(rowName(0))])] = id
		}
	}
}

// sourcePeriod is one server's time as the source.
type sourcePeriod struct {
	server *testbed.MySQL
	// through holds its last transaction that counts. Any after that died with it, unacknowledged.
	through gtid.Set
}

// readBinlogs reads the sources' own files. It returns the history that clients
// should see, and the transaction that wrote each row, even one that was lost.
func readBinlogs(t *testing.T, periods []sourcePeriod) (history []promise.Transaction, writerOf map[string]gtid.GTID) {
	writerOf = map[string]gtid.GTID{}
	var earlier gtid.Set
	for _, period := range periods {
		paths, err := filepath.Glob(filepath.Join(period.server.DataDir, "binlog.[0-9]*"))
		require.NoError(t, err)
		counted := len(history)
		for _, path := range paths {
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			logged, err := promise.ParseFile(file, noteWriters(writerOf))
			require.NoError(t, err, path)
			for _, tx := range logged {
				if !strings.HasPrefix(tx.GTID.String(), period.server.UUID) || earlier.Contains(tx.GTID) {
					continue
				}
				if history = append(history, tx); period.through.Contains(tx.GTID) {
					counted = len(history)
				}
			}
		}
		history = history[:counted]
		for _, tx := range history {
			earlier.Add(tx.GTID)
		}
	}
	return history, writerOf
}
