package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// testCheckpointElsewhere has a job that marks none of its writes, so that the target's log cannot tell them from others.
// It accepts triggers on the target, so only the cutover keeps it from firing them.
func (b checkBed) testCheckpointElsewhere(t *testing.T) {
	testbed.Long(t)
	b.from.Exec(t, "CREATE DATABASE apart", "USE apart", "CREATE TABLE a (id INT PRIMARY KEY, n INT)", "CREATE TABLE b LIKE a", "INSERT INTO a VALUES (1, 0)",
		"CREATE TRIGGER bump_a BEFORE INSERT ON a FOR EACH ROW SET NEW.n = NEW.n + 1", "CREATE TRIGGER bump_b BEFORE INSERT ON b FOR EACH ROW SET NEW.n = NEW.n + 1")
	file := startRunner(t, b.job(t, "apart", `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+
		"\ntables: [apart.*]\naccept: [target_triggers]\nconsistency: row\ncheckpoint: file://"+filepath.Join(t.TempDir(), "state")))

	t.Run("a recheck that does not fit into the pause", func(t *testing.T) {
		said := requireNoCutover(t, "keeps its checkpoint elsewhere", file, "--max-pause", "2ms").Stderr
		require.Contains(t, said, "allow --max-pause")
		require.NotContains(t, said, "freezing")
	})
	t.Run("a write to the target after the check", func(t *testing.T) {
		h := b.holdCutover(t, file, "apart.b", "(1, 0)", "--max-pause", "60s")
		b.to.Exec(t, "UPDATE apart.a SET n = 9")
		h.end(t, 1, "apart.a: changed (id = 1)")
		b.to.Exec(t, "UPDATE apart.a SET n = 0")
	})
	t.Run("a trigger that outlasts the pause", func(t *testing.T) {
		process, _ := startHangingCutover(t, file, stoppedPause)
		process.Signal(t, syscall.SIGSTOP)
		// The target cannot drop the first trigger while its table is open, and so keeps the second too.
		reader := b.to.Connect(t)
		testbed.Query(t, reader, "BEGIN")
		testbed.Query(t, reader, "SELECT * FROM apart.a")
		b.from.Exec(t, "INSERT INTO apart.b VALUES (2, 0)")
		testbed.Eventually(t, "the job to reach the row", func() error {
			if len(b.to.Query(t, "SELECT 1 FROM apart.b WHERE id = 2 UNION SELECT 1 FROM information_schema.processlist WHERE state = 'User lock' AND info LIKE '%binraft:%'")) == 0 {
				return errors.New("it neither waits nor has written it")
			}
			return nil
		})
		testbed.Query(t, reader, "ROLLBACK")
		requireVerdict(t, 0, file)
		process.Signal(t, syscall.SIGCONT)
		require.Equal(t, 1, process.Wait(t))
	})
	requireCutOver(t, file)
}

func (b checkBed) testDDLDuringSwitch(t *testing.T) {
	testbed.Long(t)
	b.from.Exec(t, "CREATE DATABASE racing", "CREATE TABLE racing.t (id INT PRIMARY KEY)")
	marks := t.TempDir()
	process := testbed.StartProcess(t, testbed.Command(t, "job", "cutover", b.plain(t, "racing", "racing").Path, "--max-pause", "60s",
		"--switch", "cd '"+marks+"' && echo $$ > pid && until [ -f go ]; do sleep 0.02; done"))
	awaitPID(t, process, filepath.Join(marks, "pid"))
	b.from.Exec(t, "CREATE TABLE racing.late (id INT PRIMARY KEY)")
	require.NoError(t, os.WriteFile(filepath.Join(marks, "go"), nil, 0o600))
	require.Equal(t, 3, process.Wait(t))
	require.Equal(t, errReadOnly, testbed.ErrorCode(b.from.TryExec("INSERT INTO racing.t VALUES (1)")))
}

func (b checkBed) testEventsRunOnOneSide(t *testing.T) {
	const event = "CREATE EVENT %s ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' %s DO DELETE FROM t"
	b.from.Exec(t, "CREATE DATABASE timed", "USE timed", "CREATE TABLE t (id INT PRIMARY KEY)",
		fmt.Sprintf(event, "carried", ""), fmt.Sprintf(event, "local", ""), fmt.Sprintf(event, "paused", "DISABLE"), fmt.Sprintf(event, "there", ""))
	file := startRunner(t, b.plain(t, "timed", "timed"))
	// This is how the way back finds an event.
	b.to.Exec(t, "USE timed", fmt.Sprintf(event, "there", "DISABLE"))
	const all = "SELECT event_name, definer, time_zone, sql_mode, collation_connection, starts, status FROM information_schema.events WHERE event_schema = 'timed' ORDER BY 1"
	const enabled = "SELECT GROUP_CONCAT(event_name ORDER BY event_name) FROM information_schema.events WHERE event_schema = 'timed' AND status = 'ENABLED'"
	before := b.from.Query(t, all)

	requireCutOver(t, file, "--leave-out", "timed.local")
	require.Equal(t, "local", b.from.Value(t, enabled))
	require.Equal(t, "carried,there", b.to.Value(t, enabled))
	testbed.MustRun(t, testbed.Command(t, "job", "cutover", file, "--thaw"))
	require.Equal(t, before, b.from.Query(t, all))
}

func (b checkBed) testIDsFromSeveralColumns(t *testing.T) {
	b.from.Exec(t, "CREATE DATABASE tenants", "CREATE TABLE tenants.t (id INT AUTO_INCREMENT PRIMARY KEY, tenant INT NOT NULL)",
		"INSERT INTO tenants.t VALUES (1, 7), (2, 3), (50, 7)", "DELETE FROM tenants.t WHERE id = 50")
	requireCutOver(t, b.file(t, "tenants", `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+
		"\ntables: [tenants.*]\nrules: [{table: tenants.t, columns: {id: id * 10 + tenant}}]"))
	b.to.Exec(t, "INSERT INTO tenants.t (tenant) VALUES (0)")
	require.Equal(t, "508", b.to.Value(t, "SELECT id FROM tenants.t WHERE tenant = 0"))
}

// testNotesWithoutData has a checkpoint that says only in words what the job has left out.
func (b checkBed) testNotesWithoutData(t *testing.T) {
	testbed.Long(t)
	b.from.Exec(t, "CREATE DATABASE noted", "USE noted", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE VIEW v AS SELECT n FROM t",
		"CREATE PROCEDURE p() DO 1", "CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 7", "CREATE EVENT e ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 0")
	runner := b.plain(t, "noted", "noted")
	runner.RunUntil(t, b.from.Executed(t))
	const progress = " WHERE job = 'noted' AND name = 'progress'"
	b.to.Exec(t, "UPDATE binraft.documents SET body = JSON_REMOVE(CONVERT(body USING utf8mb4), '$.omitted', '$.recorded')"+progress)
	require.Contains(t, b.to.Value(t, "SELECT body FROM binraft.documents"+progress), `"left_out"`)
	b.to.Exec(t, "DROP VIEW IF EXISTS noted.v", "CREATE VIEW noted.v AS SELECT id AS n FROM noted.t")
	requireNoCutover(t, "older form", runner.Path)
	b.to.Exec(t, "USE noted", "ALTER VIEW v AS SELECT n FROM t")
	requireCutOver(t, runner.Path)
	b.requireSameObjects(t, "noted")
}
