package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// heldCutover has passed its check, and waits at the start of its pause for a transaction to end.
type heldCutover struct {
	*testbed.Process
	transaction *client.Conn
	logPath     string
}

// holdCutover starts a cutover, and a transaction with an insert into one of the job's tables.
func (b checkBed) holdCutover(t *testing.T, file, table, values string, flags ...string) heldCutover {
	t.Helper()
	// The check cannot end while this lock lasts, and the guards come before it.
	blocker := b.to.Connect(t)
	testbed.Query(t, blocker, "LOCK TABLES "+table+" WRITE")
	h := heldCutover{transaction: b.from.Connect(t), logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(h.logPath)
	require.NoError(t, err)
	defer log.Close()
	cmd := testbed.Command(t, append([]string{"job", "cutover", file}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	h.Process = testbed.StartProcess(t, cmd)
	h.await(t, "the check", b.to, "SELECT 1 FROM information_schema.processlist WHERE state = 'Waiting for table metadata lock'")
	require.ErrorContains(t, b.from.TryExec("SET sql_log_bin = 0", "INSERT INTO "+table+" VALUES "+values), "no write with sql_log_bin = 0")
	testbed.Query(t, h.transaction, "BEGIN")
	testbed.Query(t, h.transaction, "INSERT INTO "+table+" VALUES "+values)
	testbed.Query(t, blocker, "UNLOCK TABLES")
	h.await(t, "the pause", b.from, gateLocks+"'PENDING'")
	return h
}

const gateLocks = "SELECT 1 FROM performance_schema.metadata_locks WHERE object_name LIKE 'gate%' AND lock_type = 'SHARED_NO_READ_WRITE' AND lock_status = "

func (h heldCutover) log() string {
	text, _ := os.ReadFile(h.logPath)
	return string(text)
}

func (h heldCutover) await(t *testing.T, what string, server *testbed.MySQL, query string) {
	t.Helper()
	testbed.Eventually(t, what, func() error {
		require.True(t, h.Running(), h.log())
		if len(server.Query(t, query)) == 0 {
			return errors.New("it has not begun")
		}
		return nil
	})
}

// end lets the cutover go on, and requires its exit code and a part of its output.
func (h heldCutover) end(t *testing.T, exitCode int, says string) {
	t.Helper()
	testbed.Query(t, h.transaction, "COMMIT")
	require.Equal(t, exitCode, h.Wait(t), h.log())
	require.Contains(t, h.log(), says)
}

// stallInPause stops the job's runner, and returns a cutover that has frozen the tables and waits for it.
func (b checkBed) stallInPause(t *testing.T, runner *testbed.Job, table, values string, flags ...string) *testbed.Process {
	t.Helper()
	h := b.holdCutover(t, runner.Path, table, values, flags...)
	runner.Signal(t, syscall.SIGSTOP)
	testbed.Query(t, h.transaction, "COMMIT")
	h.await(t, "the freeze", b.from, gateLocks+"'GRANTED'")
	return h.Process
}

func (b checkBed) testChangesAfterCheck(t *testing.T) {
	testbed.Long(t)
	b.from.Exec(t, "CREATE DATABASE lists", "CREATE TABLE lists.colours (id INT PRIMARY KEY, name TEXT)",
		"CREATE TABLE lists.homes (id INT PRIMARY KEY)", "INSERT INTO lists.homes VALUES (1), (2)",
		"CREATE TABLE lists.owners (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES lists.homes (id) ON DELETE CASCADE)", "INSERT INTO lists.owners VALUES (1), (2)",
		"CREATE DATABASE looks", "USE looks", "CREATE TABLE hold (id INT PRIMARY KEY)", "CREATE TABLE sizes (id INT PRIMARY KEY, name TEXT)",
		"CREATE TABLE items (id INT PRIMARY KEY)", "INSERT INTO items VALUES (1), (2)",
		"CREATE TABLE pets (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES lists.owners (id) ON DELETE CASCADE)", "INSERT INTO pets VALUES (1), (2)")
	runner := b.job(t, "looks", `source: {url: "FROM", binlog: "LOG"}
target: {url: "TO"}
tables: [looks.*]
accept: [lost_cascades]
rules:
  - table: looks.items
    columns: {size: 'lookup("looks.sizes", "name", {"id": id})', colour: 'lookup("lists.colours", "name", {"id": id})'}`)
	file := startRunner(t, runner)

	h := b.holdCutover(t, file, "looks.hold", "(1)", "--max-pause", "60s")
	testbed.Query(t, h.transaction, "INSERT INTO looks.sizes VALUES (1, 'small')")
	b.from.Exec(t, "DELETE FROM lists.homes WHERE id = 2")
	h.end(t, 1, "looks.items: changed (id = 1)")
	require.Contains(t, h.log(), "looks.pets: extra (id = 2)", "a cascade through a table outside the job, which the job cannot repeat")
	requireVerdict(t, 0, file, "--repair")

	h = b.holdCutover(t, file, "looks.hold", "(2)", "--max-pause", "60s")
	b.from.Exec(t, "INSERT INTO lists.colours VALUES (2, 'red')")
	b.to.Exec(t, "DELETE FROM looks.hold WHERE id = 1")
	h.end(t, 1, "looks.items: changed (id = 2)")
	require.Contains(t, h.log(), "looks.hold: missing (id = 1)", "a write to the target")
	requireVerdict(t, 0, file, "--repair")

	h = b.holdCutover(t, file, "looks.hold", "(3)", "--max-pause", "60s")
	b.from.Exec(t, "CREATE PROCEDURE looks.late() DO 0")
	h.end(t, 1, "DDL changed the job's tables or objects")

	// This cutover is stopped while its switch succeeds. The source must refuse writes, and not take them again at --max-pause.
	marks := t.TempDir()
	process := testbed.StartProcess(t, testbed.Command(t, "job", "cutover", file, "--max-pause", "60s",
		"--switch", "cd '"+marks+"' && touch begun && until [ -f go ]; do sleep 0.02; done"))
	testbed.Eventually(t, "the switch to begin", func() error {
		require.True(t, process.Running())
		_, err := os.Stat(filepath.Join(marks, "begun"))
		return err
	})
	process.Signal(t, syscall.SIGSTOP)
	require.NoError(t, os.WriteFile(filepath.Join(marks, "go"), nil, 0o600))
	require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("INSERT INTO looks.hold VALUES (4)")))
	process.Signal(t, syscall.SIGCONT)
	require.Zero(t, process.Wait(t))
	b.to.Exec(t, "CALL looks.late()")
}
