package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func testStatementFormat(t *testing.T, top *topology, loadDir string) {
	events := eventsOf(t, top, func() { writeInFormat(t, top, "STATEMENT", loadDir) })
	requireEvents(t, events, "User var", "RAND:", "Intvar: INSERT_ID", "Intvar: LAST_INSERT_ID", "CREATE TEMPORARY TABLE",
		"Begin_load_query", "Append_block", "Execute_load_query")
	require.NotContains(t, events, "Write_rows")
}

func testMixedFormat(t *testing.T, top *topology, loadDir string) {
	events := eventsOf(t, top, func() { writeInFormat(t, top, "MIXED", loadDir) })
	requireEvents(t, events, "User var", "Intvar: INSERT_ID", "Write_rows")
}

// writeInFormat runs statements whose effect depends on their session.
func writeInFormat(t *testing.T, top *topology, format, loadDir string) {
	t.Helper()
	var lines strings.Builder
	for i := range 3000 { // more than one block of LOAD DATA
		fmt.Fprintf(&lines, "line %093d\n", i)
	}
	loaded := filepath.Join(loadDir, format+".txt")
	require.NoError(t, os.WriteFile(loaded, []byte(lines.String()), 0o600))

	session, database := top.source.Connect(t), "in_"+strings.ToLower(format)
	execute(t, session, "SET binlog_format = "+format, "CREATE DATABASE "+database, "USE "+database,
		"CREATE TABLE entries (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(200))",
		"SET @word = 'naïve', @amount = 12.50, @nothing = NULL",
		"INSERT INTO entries (body) VALUES (CONCAT_WS(' ', @word, @amount, @nothing))",
		"INSERT INTO entries (body) VALUES (FLOOR(RAND() * 1000000000))",
		"BEGIN", "INSERT INTO entries (body) VALUES ('leaves a hole in the ids')", "ROLLBACK",
		"INSERT INTO entries (body) VALUES (LAST_INSERT_ID())",
		"LOAD DATA INFILE '"+loaded+"' INTO TABLE entries (body)",
		"CREATE TEMPORARY TABLE scratch (body VARCHAR(200))",
		"INSERT INTO scratch VALUES ('from a temporary table')")
	top.requireEqual(t)

	// A replica drops its temporary tables if a format description says that the source has just started.
	top.cluster.CrashLeader(t).WaitReady(t)
	top.source.Exec(t, "FLUSH BINARY LOGS")
	top.reconnectReplicas(t)
	execute(t, session, "INSERT INTO entries (body) SELECT body FROM scratch", "DROP TEMPORARY TABLE scratch")
	top.requireEqual(t)
}

// testLoggedRollbackTo writes a ROLLBACK that does not end its transaction. MySQL
// logs one only after a statement that it cannot undo, and GTID consistency
// forbids most of those. A function that makes a temporary table gets through.
func testLoggedRollbackTo(t *testing.T, top *topology) {
	for _, replica := range top.replicas {
		if replica.Options.Version == testbed.MySQL57 { // in row format it refuses that function
			replica.Control(t, "STOP REPLICA", "SET GLOBAL binlog_format = MIXED", "START REPLICA")
		}
	}
	events := eventsOf(t, top, func() {
		top.commit(t, "SET binlog_format = STATEMENT", "USE app",
			"CREATE FUNCTION lasting() RETURNS INT DETERMINISTIC BEGIN CREATE TEMPORARY TABLE made (n INT); RETURN 1; END",
			"BEGIN", "INSERT INTO notes (body) VALUES ('before the savepoint')", "SAVEPOINT halfway",
			"INSERT INTO notes (body) VALUES (lasting())", "ROLLBACK TO SAVEPOINT halfway",
			"INSERT INTO notes (body) VALUES ('after the savepoint')", "COMMIT", "DROP TEMPORARY TABLE made")
	})
	requireEvents(t, events, "ROLLBACK TO")
	top.requireEqual(t)
}

// eventsOf returns the events that a member gains from write, a line for each.
func eventsOf(t *testing.T, top *topology, write func()) string {
	t.Helper()
	member := top.cluster.Members[0]
	member.WaitFor(t, top.source.Executed(t))
	from := logEnd(t, member)
	write()
	member.WaitFor(t, top.source.Executed(t))

	var events strings.Builder
	conn := testbed.Connect(t, member.MySQLAddr, testbed.Login{})
	for _, end := range fileEnds(t, member) {
		if end.file < from.file {
			continue
		}
		for _, event := range testbed.Query(t, conn, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", end.file, from.offset)) {
			fmt.Fprintf(&events, "%s: %s\n", event["Event_type"], event["Info"])
		}
		from.offset = 4
	}
	return events.String()
}

func requireEvents(t *testing.T, events string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		require.True(t, strings.Contains(events, want), "%q is not among:\n%s", want, events)
	}
}

func execute(t *testing.T, conn *client.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		testbed.Query(t, conn, statement)
	}
}
