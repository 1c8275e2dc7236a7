package migration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// bare adds an account with nothing but the given grants, and returns its URL.
func bare(t *testing.T, server *testbed.MySQL, user string, grants ...string) string {
	t.Helper()
	account := testbed.Account{User: user, Password: "bare-Secret"}
	url := server.CreateAccount(t, account)
	for _, grant := range grants {
		server.Exec(t, "SET sql_log_bin = 0", "GRANT "+grant+" TO "+account.Name())
	}
	return url
}

// paste runs the GRANT statements that a refusal has for a server.
func paste(t *testing.T, server *testbed.MySQL, refusal string) {
	t.Helper()
	block := regexp.MustCompile(`run on ` + regexp.QuoteMeta(server.Addr) + `:((?:\n +GRANT .*;)+)`).FindStringSubmatch(refusal)
	require.NotNil(t, block, refusal)
	server.Exec(t, append([]string{"SET sql_log_bin = 0"}, strings.Split(block[1], "\n")[1:]...)...)
}

const jobBetween = "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['%[1]s.*']\ntarget: {url: %[4]q}\n"

func testOneReport(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE lacking", "CREATE TABLE lacking.t (id INT PRIMARY KEY, v INT)", "CREATE TABLE lacking.hidden LIKE lacking.t",
		"CREATE TABLE lacking.full LIKE lacking.t", "INSERT INTO lacking.hidden VALUES (1, 1)")
	b.target.Exec(t, "CREATE DATABASE lacking", "CREATE TABLE lacking.full (id INT PRIMARY KEY, v INT)", "INSERT INTO lacking.full VALUES (1, 1)", "SET GLOBAL read_only = ON")
	defer b.target.Exec(t, "SET GLOBAL read_only = OFF")
	job := testbed.NewJob(t, jobBetween, "lacking", bare(t, b.source, "lacking", "SELECT ON lacking.t", "SELECT ON lacking.full"),
		b.cluster.BinlogURL(), bare(t, b.target, "lacking", "SELECT ON lacking.*"))
	before := b.target.Executed(t)
	said := job.Fails(t, "GRANT SELECT, LOCK TABLES, SHOW VIEW, TRIGGER ON `lacking`.*", "ON `binraft`.*", "is read-only", "lacking.full", "already has rows")
	require.Equal(t, before, b.target.Executed(t))
	b.target.Exec(t, "SET GLOBAL read_only = OFF", "TRUNCATE lacking.full")
	paste(t, b.source, said)
	paste(t, b.target, said)
	b.finish(t, job, "lacking")
	b.source.Exec(t, "ALTER TABLE lacking.t ADD w INT", "DROP TABLE lacking.full")
	b.finish(t, job, "lacking")

	t.Log("a runner that is refused does not displace the one that works")
	job.Start(t)
	job.AwaitLog(t, "following the log", 3)
	testbed.NewJob(t, jobBetween, "lacking", b.source.URL(), b.cluster.BinlogURL(), bare(t, b.target, "resuming", "ALL ON binraft.*", "SELECT, INSERT ON lacking.*")).
		Fails(t, "GRANT UPDATE, DELETE, TRIGGER,")
	b.source.Exec(t, "INSERT INTO lacking.t VALUES (5, 5, 5)")
	b.awaitValue(t, job, "SELECT COUNT(*) FROM lacking.t", "1")
}

func testUnseenSchemas(t *testing.T, b *bed) {
	for i := range 2 {
		b.source.Exec(t, fmt.Sprint("CREATE DATABASE seen", i), fmt.Sprintf("CREATE TABLE seen%d.t (id INT PRIMARY KEY)", i), fmt.Sprintf("INSERT INTO seen%d.t VALUES (1)", i))
	}
	b.source.Exec(t, "CREATE PROCEDURE seen0.p() DO 0")
	job := testbed.NewJob(t, "name: seen\nsource: {url: %q}\ntables: ['seen*.*']\ntarget: {url: %q}",
		bare(t, b.source, "seen", "SELECT ON seen0.*"), b.writer(t, "seen0", "seen1"))
	paste(t, b.source, job.Fails(t, "SHOW DATABASES", "SHOW_ROUTINE"))
	paste(t, b.source, job.Fails(t, "ON `seen1`.*"))
	job.Start(t)
	require.Zero(t, job.Wait(t))
	require.Equal(t, b.source.Checksums(t, "seen0", "seen1"), b.target.Checksums(t, "seen0", "seen1"))
	b.target.Exec(t, "CALL seen0.p()")
}

func testHiddenTriggers(t *testing.T, b *bed) {
	const create = "CREATE TRIGGER fired.doubles BEFORE INSERT ON fired.t FOR EACH ROW SET NEW.v = NEW.v * 2"
	for _, server := range []*testbed.MySQL{b.source, b.target} {
		server.Exec(t, "CREATE DATABASE fired", "CREATE TABLE fired.t (id INT PRIMARY KEY, v INT)")
	}
	b.source.Exec(t, "INSERT INTO fired.t VALUES (1, 1)")
	b.target.Exec(t, create)
	job := testbed.NewJob(t, jobBetween, "fired", b.reader(t, "fired"), b.cluster.BinlogURL(),
		bare(t, b.target, "blind", "ALL ON binraft.*", "TRIGGER ON another.*", "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX ON fired.*"))
	paste(t, b.target, job.Fails(t, "GRANT TRIGGER"))
	job.Fails(t, "has the trigger doubles")
	b.target.Exec(t, "DROP TRIGGER fired.doubles")
	b.finish(t, job, "fired")

	t.Log("one that is created while the job runs, or rests")
	job.Start(t)
	b.source.Exec(t, "INSERT INTO fired.t VALUES (2, 2)")
	b.awaitValue(t, job, "SELECT COUNT(*) FROM fired.t", "2")
	b.target.Exec(t, create)
	testbed.Eventually(t, "the job to stop", func() error {
		if b.source.Exec(t, "UPDATE fired.t SET v = v + 1"); job.Running() {
			return fmt.Errorf("it runs")
		}
		return nil
	})
	require.Contains(t, job.Log(), "has the trigger doubles")
	job.Fails(t, "cannot run", "has the trigger doubles")
}

func testKeylessWithoutTransactions(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE plain", "CREATE TABLE plain.heap (v INT) ENGINE = MyISAM", "INSERT INTO plain.heap VALUES (1)",
		"CREATE TABLE plain.brief (id INT PRIMARY KEY) ENGINE = MEMORY")
	job := b.job(t, "plain", "")
	job.Fails(t, "plain.heap", "neither transactions nor a key", "ENGINE = InnoDB", "plain.brief", "MEMORY")
	b.target.Exec(t, "CREATE DATABASE plain", "CREATE TABLE plain.heap (v INT) ENGINE = InnoDB", "CREATE TABLE plain.brief (id INT PRIMARY KEY)")
	b.finish(t, job, "plain")

	t.Log("one that the log brings, before another table's error")
	b.source.Exec(t, "CREATE TABLE plain.t (id INT PRIMARY KEY)", "CREATE TABLE plain.late (v INT) ENGINE = MyISAM")
	b.finish(t, job, "plain")
	b.target.Exec(t, "INSERT INTO plain.t VALUES (1)")
	b.source.Exec(t, "INSERT INTO plain.late VALUES (1)", "INSERT INTO plain.t VALUES (1)")
	job.Fails(t, "plain.late", "no key", "ENGINE = InnoDB")
	b.target.Exec(t, "ALTER TABLE plain.late ENGINE = InnoDB")
	job.Fails(t, "key collision")
	b.target.Exec(t, "DELETE FROM plain.t")
	b.finish(t, job, "plain")
	require.Equal(t, "1", b.target.Value(t, "SELECT COUNT(*) FROM plain.late"))
}

func testCounters(t *testing.T, b *bed) {
	for i, highest := range []int{50, 90} {
		b.source.Exec(t, fmt.Sprint("CREATE DATABASE counted", i), fmt.Sprint("USE counted", i), "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)",
			"SELECT auto_increment FROM information_schema.tables WHERE table_schema = DATABASE()",
			fmt.Sprintf("INSERT INTO t VALUES (%d), (%d)", i+1, highest), "DELETE FROM t WHERE id > 2")
	}
	job := testbed.NewJob(t, "name: counted\nsource: {url: %q}\ntables: [counted0.t, counted1.t]\ntarget: {url: '%s/counted'}\nmode: full\nrules: [{table: '*.t', columns: {id: null, n: id}}]",
		b.reader(t, "counted0", "counted1"), b.writer(t, "counted"))
	b.target.Exec(t, "CREATE DATABASE counted", "CREATE TABLE counted.t (n INT AUTO_INCREMENT PRIMARY KEY)")
	job.Start(t)
	require.Zero(t, job.Wait(t))
	b.target.Exec(t, "INSERT INTO counted.t VALUES ()")
	require.Equal(t, "1,2,91", b.target.Value(t, "SELECT GROUP_CONCAT(n ORDER BY n) FROM counted.t"))
}

// MySQL answers so for a moment of its shutdown, which a changed password imitates. It may then come up read-only.
func testRefusedLogin(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE relogin", "CREATE TABLE relogin.t (id INT PRIMARY KEY)")
	account := testbed.Account{User: "relogin", Password: "good-Secret", Grants: []string{"job-target"}, Schemas: []string{"relogin"}}
	job := testbed.NewJob(t, jobBetween, "relogin", b.reader(t, "relogin"), b.cluster.BinlogURL(), b.target.CreateAccount(t, account))
	job.Start(t)
	job.AwaitLog(t, "following the log", 1)
	b.target.Exec(t, "ALTER USER "+account.Name()+" IDENTIFIED BY 'another'")
	for _, session := range b.target.Query(t, "SELECT id AS id FROM information_schema.processlist WHERE user = 'relogin'") {
		_ = b.target.TryExec("KILL " + session["id"]) // the job may have closed it
	}
	job.AwaitLog(t, "1045", 2)
	b.target.Exec(t, "ALTER USER "+account.Name()+" IDENTIFIED BY 'good-Secret'", "SET GLOBAL read_only = ON")
	defer b.target.Exec(t, "SET GLOBAL read_only = OFF")
	b.source.Exec(t, "INSERT INTO relogin.t VALUES (2)")
	job.AwaitLog(t, "read-only", 1)
	b.target.Exec(t, "SET GLOBAL read_only = OFF")
	b.source.Exec(t, "INSERT INTO relogin.t VALUES (1)")
	b.awaitValue(t, job, "SELECT COUNT(*) FROM relogin.t", "2")
}

// testBinlogFilters restarts the source, and so comes last.
func testBinlogFilters(t *testing.T, b *bed) {
	b.source.Exec(t, "CREATE DATABASE unlogged", "CREATE TABLE unlogged.t (id INT PRIMARY KEY)")
	reader := bare(t, b.source, "unlogged", "SELECT ON unlogged.*")
	job := testbed.NewJob(t, jobBetween, "unlogged", reader, b.cluster.BinlogURL(), b.writer(t, "unlogged"))
	job.Start(t)
	job.AwaitLog(t, "following the log", 1)
	b.source.RestartWith(t, "--binlog-ignore-db=unlogged")
	require.NotZero(t, job.Wait(t))
	require.Contains(t, job.Log(), "logs no changes of unlogged")
	job.Fails(t, "logs no changes of unlogged", "--repair")
	testbed.MustRun(t, testbed.Command(t, "job", "reset", job.Path))
	job.Fails(t, "binlog-ignore-db=unlogged", "logs no changes of unlogged")
}
