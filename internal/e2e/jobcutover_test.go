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
	"binraft/internal/testbed"
)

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
func startHangingCutover(t *testing.T, file string) (process *testbed.Process, child int) {
	t.Helper()
	mark := filepath.Join(t.TempDir(), "pid")
	process = testbed.StartProcess(t, testbed.Command(t, "job", "cutover", file, "--max-pause", "80s", "--switch", "sleep 80 & echo $! > '"+mark+"'; wait"))
	testbed.Eventually(t, "the switch to begin", func() error {
		require.True(t, process.Running(), "the cutover has ended")
		text, err := os.ReadFile(mark)
		if err == nil {
			child, err = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		return err
	})
	return process, child
}

func TestJobCutover(t *testing.T) {
	t.Parallel()
	b := startCheckBed(t)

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

		cluster, _ := startSingle(t)
		cluster.Follow(t, b.to.Addr)
		back := checkBed{from: b.to, to: b.from, cluster: cluster}
		b.from.Exec(t, "DROP TRIGGER writers.shout")
		reverse := back.file(t, "back", `source: {url: "FROM", binlog: "LOG"}
target: {url: "TO"}
tables: [writers.*]
mode: incremental
start_from: "`+result.Targets[0].ExecutedGTIDSet+`"`)
		// It has no runner, so the cutover runs it.
		returned := testbed.Run(t, testbed.Command(t, "job", "cutover", reverse, "--max-pause", "60s"))
		require.Zero(t, returned.ExitCode, returned.Stderr)
		require.NotContains(t, returned.Stdout, "Warning")
		require.NotContains(t, returned.Stderr, "passes the guards", "the first job is cut over")
		b.requireSameRows(t, "SELECT * FROM writers.notes")
		require.Equal(t, "shout", triggersIn(t, b.from, "writers"))
		b.from.Exec(t, "INSERT INTO writers.notes (body) VALUES ('home')")
		require.Equal(t, errReadOnly, testbed.ErrorCode(b.to.TryExec("DELETE FROM writers.notes")))
		b.from.Exec(t, "DROP DATABASE writers")
		b.to.Exec(t, "DROP DATABASE writers")
	})

	t.Run("a failure thaws", func(t *testing.T) {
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
			process, child := startHangingCutover(t, file)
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
		t.Run("a user without the grants", func(t *testing.T) {
			b.from.Exec(t, "CREATE USER reader IDENTIFIED BY 'pw'", "GRANT SELECT ON *.* TO reader")
			requireNoCutover(t, "LOCK TABLES on binraft.*", b.file(t, "thaws",
				`source: {url: "mysql://reader:pw@`+b.from.Addr+`", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+"\ntables: [writers.*]"))
		})
		t.Run("a source that the cluster does not follow", func(t *testing.T) {
			requireNoCutover(t, "point source.url at the primary", b.file(t, "wrong", `source: {url: "TO", binlog: "LOG"}`+"\n"+`target: {url: "FROM"}`+"\ntables: [writers.*]"))
		})
		writers.Stop(t)

		t.Run("kill -9", func(t *testing.T) {
			process, child := startHangingCutover(t, file)
			process.Kill()
			_ = syscall.Kill(child, syscall.SIGKILL)
			require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("INSERT INTO writers.notes VALUES (2, 1)")))
			testbed.MustRun(t, testbed.Command(t, "job", "cutover", file, "--thaw"))
			b.from.Exec(t, "INSERT INTO writers.notes VALUES (2, 1)")
			require.Equal(t, "bump", triggersIn(t, b.from, "writers"))
			require.Empty(t, triggersIn(t, b.to, "writers"))
		})
		requireVerdict(t, 0, file)
		writers.RequireOn(t, b.to)
	})

	t.Run("objects that the job left out", b.testLeftOutObjects)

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
		requireNoCutover(t, "grown_2: the target's tables are not the source's", file)
		result := requireCutOver(t, file, "--leave-out", "part_0.v")
		require.Len(t, result.Targets, 3)
		require.Len(t, result.LeftOut, 3)
		for _, schema := range []string{"part_0", "part_1"} {
			require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("DELETE FROM "+schema+".t")))
		}
		b.from.Exec(t, "INSERT INTO grown_0.t (n) VALUES (7)")
		require.Equal(t, "1", b.from.Value(t, "SELECT id > 41 FROM grown_0.t WHERE n = 7"))
		require.Equal(t, "14", b.from.Value(t, "SELECT COUNT(*) FROM grown_2.t"))
	})
}

// testLeftOutObjects starts with accounts that have only the grants that tables need.
func (b checkBed) testLeftOutObjects(t *testing.T) {
	const tableGrants = "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, REFERENCES, TRIGGER, LOCK TABLES ON "
	b.onBoth(t, "CREATE USER mover IDENTIFIED BY 'pw'", tableGrants+"shop.* TO mover", tableGrants+"binraft.* TO mover")
	b.from.Exec(t, "GRANT SHOW VIEW ON shop.* TO mover", "SET GLOBAL log_bin_trust_function_creators = 1",
		"CREATE DATABASE shop", "USE shop", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 2)",
		"CREATE VIEW early AS SELECT id FROM t", "CREATE VIEW unwanted AS SELECT 1", "CREATE VIEW altered AS SELECT 1 AS n",
		"CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 7", "GRANT EVENT ON shop.* TO mover",
		"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DO 0")
	runner := b.job(t, "objects", fmt.Sprintf("source: {url: 'mysql://mover:pw@%s', binlog: 'LOG'}\ntarget: {url: 'mysql://mover:pw@%s'}\ntables: [shop.*]", b.from.Addr, b.to.Addr))
	file := startRunner(t, runner)
	b.to.Exec(t, "CREATE VIEW shop.altered AS SELECT 1 AS n")
	b.from.Exec(t, "USE shop", "CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n", "CREATE DEFINER = mover VIEW late AS SELECT n FROM t",
		"ALTER VIEW altered AS SELECT 2 AS n", "INSERT INTO t VALUES (2, 0)")
	runner.AwaitLog(t, "a change to view shop.altered", 1)
	require.Regexp(t, "left out: view shop.late, .*account CREATE VIEW", runner.Log())
	require.Regexp(t, "left out: function shop.twice, .*account CREATE ROUTINE", runner.Log())

	refusedFor := func(causes ...string) {
		t.Helper()
		said := requireNoCutover(t, "--leave-out", file).Stderr
		require.NotContains(t, said, "freezing")
		for _, cause := range causes {
			require.Regexp(t, cause, said)
		}
		require.Empty(t, triggersIn(t, b.to, "shop"))
	}
	refusedFor("- view shop.early ", "- view shop.late .*CREATE VIEW", "- view shop.altered .*older form", "- function shop.twice .*SHOW_ROUTINE",
		"- trigger shop.stamp .*log_bin_trust_function_creators = 1", "may have routines that its account does not see")
	requireNoCutover(t, `"shop.unwnated" names no view`, file, "--leave-out", "shop.unwnated")

	b.from.Exec(t, "GRANT SHOW_ROUTINE ON *.* TO mover")
	b.to.Exec(t, "GRANT CREATE VIEW, SHOW VIEW, CREATE ROUTINE ON shop.* TO mover", "SET GLOBAL log_bin_trust_function_creators = 1", "DROP VIEW shop.altered")
	refusedFor("- trigger shop.stamp .*SET_ANY_DEFINER", "- function shop.twice .*SET_ANY_DEFINER", "created the view shop.late")

	b.to.Exec(t, "GRANT SET_ANY_DEFINER, SYSTEM_USER ON *.* TO mover")
	result := requireCutOver(t, file, "--leave-out", "shop.unwanted")
	require.Equal(t, []string{"function shop.twice", "view shop.altered", "view shop.early"}, result.Created)
	require.Equal(t, []string{"view shop.unwanted: --leave-out names it", "event shop.nightly: create it after the cutover"}, result.LeftOut)
	require.Equal(t, "stamp", triggersIn(t, b.to, "shop"))
	b.requireSameRows(t, "SELECT shop.twice(id), late.n, altered.n FROM shop.early, shop.late, shop.altered ORDER BY 1, 2")
	require.Empty(t, b.to.Query(t, "SHOW TABLES FROM shop LIKE 'unwanted'"))
}
