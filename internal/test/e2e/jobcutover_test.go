package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/cutover"
	"binraft/internal/test/testbed"
)

// stoppedPause is a --max-pause that a test waits out, and in which a busy machine still reaches the switch.
const stoppedPause = "5s"

func requireCutOver(t *testing.T, file string, flags ...string) (result cutover.Result) {
	t.Helper()
	printed := testbed.MustRun(t, testbed.Command(t, append([]string{"job", "cutover", file, "--json", "--max-pause", "60s"}, flags...)...))
	require.NoError(t, json.Unmarshal([]byte(printed), &result))
	require.Empty(t, result.Warnings)
	return result
}

func requireNoCutover(t *testing.T, message, file string, flags ...string) testbed.Result {
	t.Helper()
	result := testbed.Run(t, testbed.Command(t, append([]string{"job", "cutover", file}, flags...)...))
	require.Equal(t, 1, result.ExitCode, result.Stdout)
	require.Contains(t, result.Stderr, message)
	return result
}

func triggersIn(t *testing.T, server *testbed.MySQL, schema string) string {
	t.Helper()
	return server.Value(t, "SELECT GROUP_CONCAT(trigger_name) FROM information_schema.triggers WHERE trigger_schema = '"+schema+"'")
}

// startHangingCutover returns a cutover whose switch has begun and does not end, and the id of that switch's child.
func startHangingCutover(t *testing.T, file, maxPause string) (process *testbed.Process, child int) {
	t.Helper()
	mark := filepath.Join(t.TempDir(), "pid")
	// Job control puts the child in a process group of its own.
	process = testbed.StartProcess(t, testbed.Command(t, "job", "cutover", file, "--max-pause", maxPause, "--switch", `bash -c 'set -m; sleep 300 & echo $! > "$0"; wait' '`+mark+"'"))
	return process, awaitPID(t, process, mark)
}

// awaitPID returns the process id that a cutover's switch writes to a file.
func awaitPID(t *testing.T, process *testbed.Process, mark string) (child int) {
	t.Helper()
	testbed.Eventually(t, "the switch to begin", func() error {
		require.True(t, process.Running(), "the cutover has ended")
		text, err := os.ReadFile(mark)
		if err == nil {
			child, err = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		return err
	})
	return child
}

// startCutoverBed gives both servers one account with the manual's grants for either role, as the way back needs. Jobs log in with it.
func startCutoverBed(t *testing.T) checkBed {
	t.Helper()
	b := startCheckBed(t)
	b.onBoth(t, "SET GLOBAL log_bin_trust_function_creators = 1")
	account := testbed.Account{User: "migrate", Password: "pw", Grants: []string{"job-source", "cutover-source", "job-target", "cutover-target"},
		Schemas: []string{"writers", "feed", "part_0", "part_1", "grown_0", "grown_1", "grown_2", "ruled", "a.b:c", "looks", "lists", "hidden", "apart", "racing", "timed", "tenants", "noted", "again"}}
	b.fromURL, b.toURL = b.from.CreateAccount(t, account), b.to.CreateAccount(t, account)
	return b
}

func TestJobCutover(t *testing.T) {
	t.Parallel()
	b := startCutoverBed(t)

	t.Run("under load, and back", func(t *testing.T) {
		writers := testbed.StartWriters(t, b.from, 4, 2*time.Millisecond)
		b.from.Exec(t, "CREATE TABLE writers.notes (id INT AUTO_INCREMENT PRIMARY KEY, body TEXT)",
			"CREATE TRIGGER writers.shout BEFORE INSERT ON writers.notes FOR EACH ROW SET NEW.body = CONCAT(NEW.body, '!')",
			"INSERT INTO writers.notes VALUES (1, 'a'), (500, 'b')", "DELETE FROM writers.notes WHERE id = 500",
			"CREATE DATABASE bystander", "CREATE TABLE bystander.t (id INT PRIMARY KEY)")
		runner := b.plain(t, "writers", "writers")
		file := startRunner(t, runner)
		straggler := b.from.Connect(t)
		testbed.Query(t, straggler, "START TRANSACTION WITH CONSISTENT SNAPSHOT")

		// The switch shows that the pause stops neither reads nor other tables.
		host, port := testbed.SplitAddr(t, b.from.Addr)
		result := requireCutOver(t, file, "--switch", fmt.Sprintf("MYSQL_PWD=%s '%s' --no-defaults -h%s -P%s -u%s -e 'INSERT INTO bystander.t SELECT 1; SELECT * FROM writers.chain'",
			testbed.AdminPassword, testbed.Tool(t, testbed.MySQL84, "mysql"), host, port, testbed.AdminUser))
		require.Equal(t, "1", b.from.Value(t, "SELECT COUNT(*) FROM bystander.t"))
		require.Equal(t, []string{"writers.shout"}, result.Triggers)
		require.Zero(t, runner.Wait(t))

		testbed.Eventually(t, "a writer to be refused", func() error {
			if code := testbed.ErrorCode(writers.Err()); code != errReadOnly {
				return fmt.Errorf("its error is %v", writers.Err())
			}
			return nil
		})
		writers.Abort()
		writers.RequireOn(t, b.to)
		for _, statement := range []string{"INSERT IGNORE INTO writers.notes VALUES (9, '')", "UPDATE writers.notes SET body = ''", "DELETE FROM writers.notes"} {
			_, err := straggler.Execute(statement)
			require.Equal(t, errReadOnly, testbed.ErrorCode(err), statement)
		}
		testbed.Query(t, straggler, "ROLLBACK")
		b.requireSameRows(t, "SELECT * FROM writers.chain, (SELECT COUNT(*) FROM writers.written) AS written")
		requireNoCutover(t, "--thaw", file)

		b.to.Exec(t, "INSERT INTO writers.notes (body) VALUES ('new')")
		require.Equal(t, "new!", b.to.Value(t, "SELECT body FROM writers.notes WHERE id = 501"))

		for _, server := range []string{"FROM", "TO"} {
			b.onBoth(t, "CREATE DATABASE IF NOT EXISTS feed", "CREATE TABLE IF NOT EXISTS feed.notes LIKE writers.notes", "INSERT IGNORE INTO feed.notes VALUES (8, '')")
			b.job(t, "feed_"+server, `source: {url: "`+server+`"}`+"\n"+`target: {url: "FROM/writers"}`+"\ntables: [feed.notes]\naccept: [existing_rows, target_triggers]").
				Fails(t, "This table is read-only")
		}
		require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("SET @binraft_job = 'any'", "DELETE FROM writers.notes")))

		cluster, _ := startSingle(t)
		cluster.Follow(t, b.to.Addr)
		back := checkBed{from: b.to, to: b.from, cluster: cluster, fromURL: b.toURL, toURL: b.fromURL}
		b.from.Exec(t, "DROP TRIGGER writers.shout")
		reverse := back.file(t, "back", `source: {url: "FROM", binlog: "LOG"}
target: {url: "TO"}
tables: [writers.*]
mode: incremental
start_from: "`+result.Targets[0].ExecutedGTIDSet+`"`)
		// It has no runner, so each cutover runs it. The first is killed after it has opened the old source.
		killed, _ := startHangingCutover(t, reverse, "80s")
		killed.Kill()
		testbed.MustRun(t, testbed.Command(t, "job", "cutover", reverse, "--thaw"))
		require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("DELETE FROM writers.notes")))
		// A failover may retire the server in source.url.
		text, err := os.ReadFile(reverse)
		require.NoError(t, err)
		b.to.Exec(t, "INSERT INTO writers.notes (body) VALUES ('from a retired address')")
		testbed.NewJob(t, "%s", strings.Replace(string(text), b.to.Addr, testbed.FreeAddr(t), 1)).RunUntil(t, b.to.Executed(t))
		b.requireSameRows(t, "SELECT * FROM writers.notes")
		returned := testbed.Run(t, testbed.Command(t, "job", "cutover", reverse, "--max-pause", "60s"))
		require.Zero(t, returned.ExitCode, returned.Stderr)
		require.NotContains(t, returned.Stdout, "Warning")
		b.requireSameRows(t, "SELECT * FROM writers.notes")
		require.Equal(t, "shout", triggersIn(t, b.from, "writers"))
		b.from.Exec(t, "INSERT INTO writers.notes (body) VALUES ('home')")
		require.Equal(t, errReadOnly, testbed.ErrorCode(b.to.TryExec("DELETE FROM writers.notes")))
		b.from.Exec(t, "DROP DATABASE writers")
		b.to.Exec(t, "DROP DATABASE writers")
	})

	t.Run("a failure thaws", func(t *testing.T) {
		testbed.Long(t)
		writers := testbed.StartWriters(t, b.from, 2, 5*time.Millisecond)
		b.from.Exec(t, "CREATE TABLE writers.notes (id INT PRIMARY KEY, n INT)", "INSERT INTO writers.notes VALUES (1, 1)",
			"CREATE TRIGGER writers.bump BEFORE INSERT ON writers.notes FOR EACH ROW SET NEW.n = NEW.n + 1")
		runner := b.plain(t, "thaws", "writers")
		file := startRunner(t, runner)
		requireAsBefore := func(t *testing.T) {
			t.Helper()
			require.Equal(t, "bump", triggersIn(t, b.from, "writers"))
			require.Empty(t, triggersIn(t, b.to, "writers"))
			writers.WaitForMore(t, 5)
			require.True(t, runner.Running())
		}

		t.Run("a difference", func(t *testing.T) {
			b.to.Exec(t, "UPDATE writers.notes SET n = 0")
			require.Contains(t, requireNoCutover(t, "differs", file).Stdout, "changed (id = 1)")
			b.to.Exec(t, "UPDATE writers.notes SET n = 1")
			requireAsBefore(t)
		})
		t.Run("a switch that fails", func(t *testing.T) {
			requireNoCutover(t, "exit status 3", file, "--switch", "exit 3")
			requireAsBefore(t)
		})
		t.Run("a switch that does not exist", func(t *testing.T) {
			require.NotContains(t, requireNoCutover(t, "no such file", file, "--switch", "./absent.sh db2").Stderr, "freezing")
		})
		t.Run("a switch that is slow", func(t *testing.T) {
			requireNoCutover(t, "past --max-pause", file, "--max-pause", "1s", "--switch", "sleep 80")
			requireAsBefore(t)
		})
		t.Run("an interrupt", func(t *testing.T) {
			old := b.from.Connect(t)
			testbed.Query(t, old, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
			process, child := startHangingCutover(t, file, "80s")
			written := make(chan error, 1)
			go func() {
				_, err := old.Execute("INSERT INTO writers.notes VALUES (77, 0)")
				if err == nil {
					_, err = old.Execute("COMMIT")
				}
				written <- err
			}()
			testbed.Eventually(t, "a transaction older than the guards to wait", func() error {
				if b.from.Value(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'INSERT%(77, 0)' AND state LIKE 'Waiting%'") == "0" {
					return errors.New("it does not")
				}
				return nil
			})
			process.Signal(t, syscall.SIGINT)
			require.NoError(t, testbed.Receive(t, "its commit", written))
			require.Equal(t, 1, process.Wait(t))
			requireAsBefore(t)
			testbed.AwaitExit(t, child)
		})
		t.Run("a cutover that is stopped in its switch", func(t *testing.T) {
			process, child := startHangingCutover(t, file, stoppedPause)
			process.Signal(t, syscall.SIGSTOP)
			b.from.Exec(t, "INSERT INTO writers.notes VALUES (78, 0)")
			testbed.AwaitExit(t, child)
			requireVerdict(t, 0, file)
			require.Empty(t, triggersIn(t, b.to, "writers"))
			testbed.MustRun(t, testbed.Command(t, "job", "cutover", file, "--thaw"))
			process.Signal(t, syscall.SIGCONT)
			require.Equal(t, 1, process.Wait(t))
			requireAsBefore(t)
		})
		t.Run("a cutover that is stopped while the job drains", func(t *testing.T) {
			mark := filepath.Join(t.TempDir(), "switched")
			process := b.stallInPause(t, runner, "writers.notes", "(79, 0)", "--max-pause", stoppedPause, "--switch", "touch '"+mark+"'")
			process.Signal(t, syscall.SIGSTOP)
			runner.Signal(t, syscall.SIGCONT)
			b.from.Exec(t, "INSERT INTO writers.notes VALUES (80, 0)")
			process.Signal(t, syscall.SIGCONT)
			require.Equal(t, 1, process.Wait(t))
			require.NoFileExists(t, mark)
			requireAsBefore(t)
		})
		t.Run("a user without the grants", func(t *testing.T) {
			b.from.Exec(t, "CREATE USER onlooker IDENTIFIED BY 'pw'", "GRANT SELECT ON *.* TO onlooker")
			defer b.from.Exec(t, "DROP USER onlooker")
			b.to.Exec(t, "CREATE USER nothing IDENTIFIED BY 'pw'")
			said := requireNoCutover(t, "LOCK TABLES ON `binraft`.*", b.file(t, "thaws",
				`source: {url: "mysql://onlooker:pw@`+b.from.Addr+`", binlog: "LOG"}`+"\n"+`target: {url: "mysql://nothing:pw@`+b.to.Addr+`"}`+"\ntables: [writers.*]")).Stderr
			require.Regexp(t, "GRANT .*INSERT.* ON `writers`.\\* TO 'nothing'", said)
		})
		t.Run("a source that the cluster does not follow", func(t *testing.T) {
			requireNoCutover(t, "point source.url at the primary", b.file(t, "wrong", `source: {url: "TO", binlog: "LOG"}`+"\n"+`target: {url: "FROM"}`+"\ntables: [writers.*]"))
		})
		writers.Stop(t)

		t.Run("kill -9", func(t *testing.T) {
			process, child := startHangingCutover(t, file, "80s")
			process.Signal(t, syscall.SIGKILL)
			testbed.AwaitExit(t, child)
			require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("INSERT INTO writers.notes VALUES (2, 1)")))
			testbed.MustRun(t, testbed.Command(t, "job", "cutover", file, "--thaw"))
			b.from.Exec(t, "INSERT INTO writers.notes VALUES (2, 1)")
			require.Equal(t, "bump", triggersIn(t, b.from, "writers"))
			require.Empty(t, triggersIn(t, b.to, "writers"))
		})
		requireVerdict(t, 0, file)
		writers.RequireOn(t, b.to)

		t.Run("a switch that succeeds while its machine stands still", func(t *testing.T) {
			mark := filepath.Join(t.TempDir(), "pid")
			process := testbed.StartProcess(t, testbed.Command(t, "job", "cutover", file, "--max-pause", stoppedPause, "--switch", "kill -STOP $PPID; echo $PPID > '"+mark+"'"))
			supervisor := awaitPID(t, process, mark)
			process.Signal(t, syscall.SIGSTOP)
			b.from.Exec(t, "INSERT INTO writers.notes VALUES (3, 1)")
			require.NoError(t, syscall.Kill(supervisor, syscall.SIGCONT))
			process.Signal(t, syscall.SIGCONT)
			require.Equal(t, 3, process.Wait(t))
			require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("INSERT INTO writers.notes VALUES (4, 1)")))
			require.Equal(t, "bump", triggersIn(t, b.to, "writers"))
			b.requireSameRows(t, "SELECT * FROM writers.notes")
		})
	})

	t.Run("objects, with the grants that the preflight names", b.testObjects)
	t.Run("objects beside a rule", b.testObjectsBesideRule)
	t.Run("a left-out change in a schema with an odd name", b.testLeftOutChange)
	t.Run("changes after the check", b.testChangesAfterCheck)
	t.Run("a checkpoint elsewhere", b.testCheckpointElsewhere)
	t.Run("DDL during the switch", b.testDDLDuringSwitch)
	t.Run("events run on one side", b.testEventsRunOnOneSide)
	t.Run("ids from several columns", b.testIDsFromSeveralColumns)
	t.Run("notes without data", b.testNotesWithoutData)
	t.Run("accounts", b.testAccounts)
	t.Run("resyncs and online schema changes", b.testResyncs)

	t.Run("two sources into shards on the same server", func(t *testing.T) {
		for i, schema := range []string{"part_0", "part_1"} {
			b.from.Exec(t, "CREATE DATABASE "+schema, "USE "+schema, "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)",
				"CREATE TRIGGER one BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 1", fmt.Sprintf("INSERT INTO t SELECT n * 2 + %d, 0 FROM %s s", i, countTo(20)))
		}
		b.from.Exec(t, "CREATE VIEW part_0.v AS SELECT id FROM part_0.t")
		file := b.file(t, "grow", `sources: [{url: "FROM/part_0", binlog: "LOG"}, {url: "FROM/part_1", binlog: "LOG"}]
target: {shards: ["FROM/grown_0", "FROM/grown_1", "FROM/grown_2"]}
tables: ["*.t"]
rules: [{table: "*.t", shard_by: id % 3}]`)
		said := requireNoCutover(t, "grown_2: the target's tables are not the source's", file).Stderr
		require.Contains(t, said, "trigger part_1.one")
		require.Contains(t, said, "the same AUTO_INCREMENT ids in t")
		require.Empty(t, b.from.Query(t, "SHOW DATABASES LIKE 'grown%'"), "nothing is copied before the preflight")
		requireNoCutover(t, "--allow-same-ids", file, "--leave-out", "part_0.*,part_1.one")
		result := requireCutOver(t, file, "--leave-out", "part_0.*,part_1.one", "--allow-same-ids")
		require.Len(t, result.Targets, 3)
		require.Len(t, result.LeftOut, 3)
		for _, schema := range []string{"part_0", "part_1"} {
			require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("DELETE FROM "+schema+".t")))
		}
		b.from.Exec(t, "INSERT INTO grown_0.t (n) VALUES (7)")
		require.Equal(t, "1", b.from.Value(t, "SELECT id > 41 FROM grown_0.t WHERE n = 7"))
		require.Equal(t, "14", b.from.Value(t, "SELECT COUNT(*) FROM grown_2.t"))
	})

	t.Run("a source that keeps the tables out of its log", b.testFilteredLog)
}
