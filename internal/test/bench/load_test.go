//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const backlogBytes = 200 * megabyte

// sysbench runs one command of a sysbench workload, and returns its report.
func sysbench(t *testing.T, source *testbed.MySQL, workload, command string, flags ...string) string {
	t.Helper()
	return testbed.MustRun(t, sysbenchCommand(t, source.Addr, workload, command, flags...))
}

func sysbenchCommand(t *testing.T, addr, workload, command string, flags ...string) *exec.Cmd {
	t.Helper()
	host, port := testbed.SplitAddr(t, addr)
	args := []string{
		workload, "--db-driver=mysql", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-db=sbtest",
		"--mysql-user=" + testbed.AdminUser, "--mysql-password=" + testbed.AdminPassword,
		"--tables=4", "--table-size=10000", "--rand-type=uniform",
		// With the seed of an earlier run, updates would change nothing, and so neither be logged nor wait for an ACK.
		fmt.Sprint("--rand-seed=", 1+rand.Int32N(1<<30)),
	}
	return exec.Command("sysbench", append(append(args, flags...), command)...)
}

func prepareSysbench(t *testing.T, source *testbed.MySQL) {
	t.Helper()
	source.Exec(t, "CREATE DATABASE sbtest")
	sysbench(t, source, "oltp_write_only", "prepare")
}

// commitsPerSecond reads the rate from a sysbench report.
func commitsPerSecond(t *testing.T, report string) float64 {
	t.Helper()
	match := regexp.MustCompile(`transactions:\s+\d+\s+\(([\d.]+) per sec`).FindStringSubmatch(report)
	require.NotNil(t, match, report)
	return number(t, match[1])
}

// startBacklogSource starts a source whose binlog holds backlogBytes of
// oltp_write_only transactions, and nothing else.
func startBacklogSource(t *testing.T) *testbed.MySQL {
	t.Helper()
	size := float64(scaled(t, backlogBytes))
	backlog := testbed.Cached(t, fmt.Sprintf("bench-write-only-%s-%.0fMB", testbed.MySQL84, size/megabyte), func(dir string) {
		t.Log("generating the backlog, which later runs reuse")
		source := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{
			"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--innodb-buffer-pool-size=256M",
			"--innodb-redo-log-capacity=256M", "--performance-schema=OFF",
		}})
		prepareSysbench(t, source)
		source.Exec(t, "RESET BINARY LOGS AND GTIDS")
		for binlogBytes(t, source) < size {
			sysbench(t, source, "oltp_write_only", "run", "--threads=4", "--events=5000", "--time=0")
		}
		source.Stop(t)
		testbed.CopyDir(t, source.DataDir, dir)
	})
	return testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true, Data: func(dir string) { testbed.CopyDir(t, backlog, dir) }})
}

// growLog commits transactions of 20 kB until the source's binlog has size bytes.
func growLog(t *testing.T, source *testbed.MySQL, size float64) {
	t.Helper()
	const rows, batch = 20, 1000
	source.Exec(t, createSink, "DROP PROCEDURE IF EXISTS sbtest.fill",
		fmt.Sprintf("CREATE PROCEDURE sbtest.fill(n INT) WHILE n > 0 DO %s WHERE id > n * 9 LIMIT %d; SET n = n - 1; END WHILE", fillSink, rows),
		"SET GLOBAL sync_binlog = 0")
	for binlogBytes(t, source) < size {
		source.Exec(t, fmt.Sprintf("CALL sbtest.fill(%d)", batch))
	}
	source.Exec(t, "SET GLOBAL sync_binlog = 1")
}

// commitHugeTransaction commits one transaction of at least size bytes.
func commitHugeTransaction(t *testing.T, source *testbed.MySQL, size float64) {
	t.Helper()
	const rowBytes = 8 * 119
	before := binlogBytes(t, source)
	source.Exec(t, createSink)
	committed := source.Commit(t, fmt.Sprintf("%s JOIN (SELECT 1 FROM sbtest.sbtest2 LIMIT 1000) AS copies LIMIT %.0f", fillSink, size/rowBytes))
	require.EqualValues(t, 1, committed.Count())
	require.GreaterOrEqual(t, binlogBytes(t, source)-before, size)
}

// Bulk rows, of about 1 kB, go to a BLACKHOLE table: they cost the source their
// binlog events and nothing more.
const (
	createSink = "CREATE TABLE IF NOT EXISTS sbtest.sink (body VARBINARY(1000)) ENGINE = BLACKHOLE"
	fillSink   = "INSERT INTO sbtest.sink SELECT REPEAT(c, 8) FROM sbtest.sbtest1"
)

func binlogBytes(t *testing.T, source *testbed.MySQL) (total float64) {
	t.Helper()
	for _, file := range source.Query(t, "SHOW BINARY LOGS") {
		total += number(t, file["File_size"])
	}
	return total
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return value
}
