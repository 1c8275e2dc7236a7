package migration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// following returns a job that has copied a schema with the table t, and has stopped.
func (b *bed) following(t *testing.T, schema, more string) *testbed.Job {
	t.Helper()
	b.source.Exec(t, "CREATE DATABASE "+schema, "CREATE TABLE "+schema+".t (id INT PRIMARY KEY, v INT)", "INSERT INTO "+schema+".t VALUES (1, 1), (2, 2)")
	job := b.job(t, schema, more)
	b.finish(t, job, schema)
	return job
}

func TestFaults(t *testing.T) {
	t.Parallel()
	b := startBed(t, 1)
	for name, test := range map[string]func(*testing.T, *bed){
		"refusals before the copy": testRefusals, "missing rows": testMissingRows, "collisions": testCollisions,
		"statements and strange DDL": testSkips, "takeover": testTakeover, "large transaction": testLargeTransaction,
		"prepared XA": testPreparedXA, "thin images during the copy": testThinImages, "outside checkpoint": testOutsideCheckpoint,
		"colliding shards": testCollidingShards, "target outage": testOutage, "restricting child": testRestrictingChild,
		"all that is missing at once": testOneReport, "schemas out of sight": testUnseenSchemas, "hidden triggers": testHiddenTriggers,
		"no key and no transactions": testKeylessWithoutTransactions, "id counters": testCounters, "a refused login": testRefusedLogin,
		"statements elsewhere": testStatementsElsewhere, "statements on the job": testStatementsOnTheJob,
		"a resumed copy of cascading tables": testResumedCascades,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
	t.Run("binlog filters", func(t *testing.T) { testBinlogFilters(t, b) })
}

func testRefusals(t *testing.T, b *bed) {
	for _, server := range []*testbed.MySQL{b.source, b.target} {
		server.Exec(t, "CREATE DATABASE taken", "CREATE TABLE taken.t (id INT PRIMARY KEY, v INT)", "INSERT INTO taken.t VALUES (1, @@server_id % 1000)")
	}
	b.target.Exec(t, "CREATE USER weak IDENTIFIED BY 'weak-Secret'", "GRANT ALL ON binraft.* TO weak", "GRANT SELECT, INSERT ON taken.* TO weak")
	const file = "name: taken\nsource: {url: %q, binlog: %q}\ntables: ['taken.*']\ntarget: {url: %q}\n"
	testbed.NewJob(t, file, b.source.URL(), b.cluster.BinlogURL(), "mysql://weak:weak-Secret@"+b.target.Addr).Fails(t, "DELETE", "GRANT")
	testbed.NewJob(t, file, b.source.URL(), b.cluster.BinlogURL(), b.source.URL()).Fails(t, "also reads")
	job := b.job(t, "taken", "")
	job.Fails(t, "taken.t", "already has rows", "existing_rows")
	job.Add(t, "accept: [existing_rows]")
	b.finish(t, job, "taken")
}

func testMissingRows(t *testing.T, b *bed) {
	for _, consistency := range []string{"transaction", "row"} {
		schema := "missing_" + consistency
		job := b.following(t, schema, "consistency: "+consistency)
		b.target.Exec(t, "DELETE FROM "+schema+".t WHERE id = 1")
		b.source.Exec(t, "UPDATE "+schema+".t SET v = v + 1")
		b.finish(t, job, schema)
		require.Contains(t, job.Log(), "(id = 1)")

		job.Add(t, "on_missing_row: stop")
		b.target.Exec(t, "DELETE FROM "+schema+".t WHERE id = 2")
		update := b.source.Commit(t, "UPDATE "+schema+".t SET v = v + 1")
		for range 2 {
			job.Fails(t, schema+".t", "(id = 2)", update.String(), "missing")
		}
		b.target.Exec(t, "INSERT INTO "+schema+".t VALUES (2, 0)")
		b.finish(t, job, schema)
	}
}

func testCollisions(t *testing.T, b *bed) {
	job := b.following(t, "narrow", "")
	b.target.Exec(t, "INSERT INTO narrow.t VALUES (3, 0)", "ALTER TABLE narrow.t ADD CONSTRAINT small CHECK (v < 100)")
	insert := b.source.Commit(t, "INSERT INTO narrow.t VALUES (3, 3)")
	b.source.Exec(t, "INSERT INTO narrow.t VALUES (4, 1000)")
	job.Fails(t, "key collision", "narrow.t", "(id = 3)", insert.String())
	b.target.Exec(t, "DELETE FROM narrow.t WHERE id = 3")
	job.Fails(t, "(id = 4)", "small")
	b.target.Exec(t, "ALTER TABLE narrow.t DROP CHECK small")
	b.finish(t, job, "narrow")
}

func testSkips(t *testing.T, b *bed) {
	job := b.following(t, "spoken", "resync_limit: 0")
	statement := b.source.Commit(t, "SET binlog_format = STATEMENT", "UPDATE spoken.t SET v = 9")
	b.source.Exec(t, "CREATE DATABASE elsewhere", "CREATE TABLE elsewhere.u (id INT PRIMARY KEY)")
	job.Fails(t, statement.String(), "binlog_format", "skip")
	job.Add(t, "skip: "+statement.String())
	b.source.Exec(t, "DELETE FROM spoken.t")
	b.finish(t, job, "spoken")

	job = b.following(t, "adopted", "resync_limit: 0")
	rename := b.source.Commit(t, "RENAME TABLE elsewhere.u TO adopted.u")
	job.Fails(t, rename.String(), "elsewhere.u", "skip")
	b.target.Exec(t, "CREATE TABLE adopted.u (id INT PRIMARY KEY)")
	job.Add(t, "skip: "+rename.String())
	b.source.Exec(t, "INSERT INTO adopted.t VALUES (7, 7)")
	b.finish(t, job, "adopted")
}

func testTakeover(t *testing.T, b *bed) {
	job := b.following(t, "fenced", "")
	b.source.Exec(t, "CREATE TABLE fenced.heap (v INT)")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) FROM fenced.heap", "0")
	paused := job.Process
	defer paused.Kill()
	paused.Signal(t, syscall.SIGSTOP)
	b.source.Exec(t, "INSERT INTO fenced.heap VALUES (1)")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) FROM fenced.heap", "1")
	paused.Signal(t, syscall.SIGCONT)
	require.NotZero(t, paused.Wait(t))
	require.Contains(t, job.Log(), "taken this job over")
	b.finish(t, job, "fenced")

	testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
	job.Fails(t, "already has rows")
}

func testLargeTransaction(t *testing.T, b *bed) {
	job := b.following(t, "large", "")
	b.source.Exec(t, "CREATE TABLE large.heap (n INT, pad VARCHAR(500))")
	b.finish(t, job, "large")
	b.source.Exec(t, "BEGIN", "INSERT INTO large.heap SELECT n, REPEAT('x', 500) FROM "+numbers(20_000), "UPDATE large.t SET v = 5", "COMMIT")
	// The lock holds the transaction's last part back.
	blocker := b.target.Connect(t)
	testbed.Query(t, blocker, "BEGIN")
	testbed.Query(t, blocker, "SELECT * FROM large.t FOR UPDATE")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) FROM performance_schema.data_lock_waits", "1")
	job.Kill()
	require.Equal(t, "0", b.target.Value(t, "SELECT COUNT(*) FROM large.heap"))
	testbed.Query(t, blocker, "ROLLBACK")
	b.finish(t, job, "large")
}

func testPreparedXA(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE branch", "CREATE TABLE branch.t (id INT PRIMARY KEY)",
		"XA START 'early'", "INSERT INTO branch.t VALUES (1)", "XA END 'early'", "XA PREPARE 'early'")
	job := b.job(t, "branch", "")
	b.finish(t, job, "branch")
	b.source.Exec(t, "XA START 'late'", "INSERT INTO branch.t VALUES (2)", "XA END 'late'", "XA PREPARE 'late'", "INSERT INTO branch.t VALUES (3)")
	b.finish(t, job, "branch")
	b.source.Exec(t, "XA COMMIT 'late'", "XA COMMIT 'early'")
	b.finish(t, job, "branch")
	require.Equal(t, "3", b.target.Value(t, "SELECT COUNT(*) FROM branch.t"))
}

func testThinImages(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE thin", "CREATE TABLE thin.t (id INT PRIMARY KEY, v INT)", "INSERT INTO thin.t SELECT n, n FROM "+numbers(15_000))
	job := b.job(t, "thin", "workers: 1\nlimit: {rows_per_second: 10000}")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) > 0 FROM thin.t", "1")
	job.Kill()
	// The row moves from where the copy has not been to where it has.
	b.source.Exec(t, "SET binlog_row_image = MINIMAL", "UPDATE thin.t SET id = -1 WHERE id = 14999")
	b.finish(t, job, "thin")
	require.Contains(t, job.Log(), "starts over")
}

func testOutsideCheckpoint(t *testing.T, b *bed) {
	job := b.following(t, "proxied", "consistency: row\ncheckpoint: file://"+filepath.Join(t.TempDir(), "state"))
	b.source.Exec(t, "UPDATE proxied.t SET id = id + 10", "ALTER TABLE proxied.t ADD w INT", "INSERT INTO proxied.t VALUES (3, 3, 3)")
	b.finish(t, job, "proxied")
	if b.target.TryExec("SELECT 1 FROM binraft.checkpoints") == nil {
		require.Empty(t, b.target.Query(t, "SELECT 1 FROM binraft.checkpoints WHERE job = 'proxied'"))
	}
	b.source.Exec(t, "CREATE TABLE proxied.heap (v INT)")
	job.Fails(t, "proxied.heap", "no key")
}

func testCollidingShards(t *testing.T, b *bed) {
	for i := range 2 {
		b.source.Exec(t, fmt.Sprint("CREATE DATABASE part_", i), fmt.Sprintf("CREATE TABLE part_%d.t (id INT PRIMARY KEY, v INT)", i),
			fmt.Sprintf("INSERT INTO part_%d.t VALUES (%[1]d, 0), (7, %[1]d)", i))
	}
	job := testbed.NewJob(t, "name: parts\nsources: [{url: '%s/part_0', binlog: %q}, {url: '%[1]s/part_1', binlog: %[2]q}]\ntables: ['*.t']\ntarget: {url: '%s/whole'}",
		b.reader(t, "part_0", "part_1"), b.cluster.BinlogURL(), b.writer(t, "whole"))
	job.Fails(t, "key collision", "(id = 7)", "part_0.t", "part_1.t")
	b.source.Exec(t, "UPDATE part_1.t SET id = 8 WHERE id = 7")
	job.RunUntil(t, b.source.Executed(t))
	requireSameRows(t, b.source, "SELECT CONCAT(id, ' ', v) AS r FROM "+union("part_%d.t", 2), b.target, "SELECT CONCAT(id, ' ', v) AS r FROM whole.t")
	job.Add(t, "consistency: row")
	b.source.Exec(t, "ALTER TABLE part_0.t FORCE", "INSERT INTO part_0.t VALUES (9, 0), (10, 0)", "INSERT INTO part_1.t VALUES (9, 1), (10, 1)")
	for range 2 {
		job.Fails(t, "key collision", "(id = 9)")
	}
}

// The copy has a child whose parent the log has yet to delete and bring back.
func testRestrictingChild(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE kin", "USE kin", "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1)",
		"CREATE TABLE follows (p INT PRIMARY KEY, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)", "INSERT INTO follows VALUES (1)",
		"CREATE TABLE restricts (p INT PRIMARY KEY, FOREIGN KEY (p) REFERENCES p (id))",
		"CREATE TABLE filler (id INT PRIMARY KEY)", "INSERT INTO filler SELECT n FROM "+numbers(1000))
	slow := b.job(t, "kin", "workers: 1\nlimit: {rows_per_second: 10}")
	slow.Start(t)
	b.awaitValue(t, slow, "SELECT COUNT(*) > 20 FROM kin.filler", "1")
	slow.Kill()
	b.source.Exec(t, "USE kin", "DELETE FROM p", "INSERT INTO p VALUES (1)", "INSERT INTO restricts VALUES (1)")
	b.finish(t, b.job(t, "kin", ""), "kin")
}

func testOutage(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE cut", "CREATE TABLE cut.heap (v INT)")
	proxy := testbed.StartProxy(t, b.target.Addr)
	job := testbed.NewJob(t, "name: cut\nsource: {url: %q, binlog: %q}\ntables: ['cut.*']\ntarget: {url: %q}",
		b.reader(t, "cut"), b.cluster.BinlogURL(), regexp.MustCompile("@.*").ReplaceAllString(b.writer(t, "cut"), "@"+proxy.Addr))
	job.Start(t)
	// The link breaks at ever later points of a write, its commit among them.
	for i := range 8 {
		job.AwaitLog(t, "following the log", i+1)
		cut := proxy.CutAfter(testbed.ToClient, int64(20+40*i))
		b.source.Exec(t, "INSERT INTO cut.heap VALUES (1)")
		testbed.Receive(t, "the link to break", cut)
	}
	b.awaitValue(t, job, "SELECT COUNT(*) FROM cut.heap", "8")
	b.finish(t, job, "cut")
}

func TestThroughAWaitingCommitAndAFailover(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	servers := testbed.StartMySQLs(t, 3, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	b, next := &bed{source: servers[0], target: servers[1], cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}, servers[2]
	b.source.Exec(t, "CREATE DATABASE app", "CREATE TABLE app.t (id INT PRIMARY KEY)", "INSERT INTO app.t VALUES (1)")
	b.cluster.Follow(t, b.source.Addr)
	next.ReplicateFrom(t, b.cluster.Members[0].MySQLAddr)

	// The cluster has the commit and sends no ACK, so the copy cannot see it.
	b.source.RequireSemiSyncAcks(t)
	committed := b.source.StartWaitingCommit(t, "INSERT INTO app.t VALUES (2)")
	job := b.job(t, "app", "")
	job.Start(t)
	b.awaitValue(t, job, "SELECT COUNT(*) FROM app.t", "2")
	b.source.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	require.NoError(t, testbed.Receive(t, "the commit", committed))

	_, err := b.cluster.TryFailover(t, testbed.FailoverRequest(next))
	require.NoError(t, err)
	next.Exec(t, "ALTER TABLE app.t ADD v INT", "INSERT INTO app.t VALUES (3, 3)")
	b.awaitValue(t, job, "SELECT COUNT(*) FROM app.t", "3")

	late := testbed.NewJob(t, "name: late\nsource: {url: %q, binlog: %q}\ntables: ['app.*']\ntarget: {url: '%s/late'}", b.source.URL(), b.cluster.BinlogURL(), b.writer(t, "late"))
	late.Fails(t, "failover")
	b.source.Kill()
	b.source = next
	b.finish(t, job, "app")
}
