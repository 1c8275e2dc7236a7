//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

const (
	tableRows, sysbenchTables = 1_000_000, 4
	// An oltp_write_only transaction has two updates, a delete and an insert.
	changesPerTransaction = 4
	// longRun bounds a run that is too long for the test bed's patience.
	longRun = 10 * time.Minute
	// withoutTLS ends a MySQL URL. No peer uses TLS either.
	withoutTLS = "?ssl-mode=disabled"
)

// relaxed is for a server whose own speed is not measured.
func relaxed(flags ...string) testbed.MySQLOptions {
	return testbed.MySQLOptions{Stock: true, Flags: append([]string{
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync", "--innodb-doublewrite=0",
		"--innodb-buffer-pool-size=512M", "--innodb-buffer-pool-dump-at-shutdown=OFF", "--performance-schema=OFF",
	}, flags...)}
}

// startCopy starts a server on a copy of a data folder.
func startCopy(t *testing.T, folder string, options testbed.MySQLOptions) *testbed.MySQL {
	t.Helper()
	options.Data = func(dir string) { testbed.CopyDir(t, folder, dir) }
	return testbed.StartMySQL(t, options)
}

// largeTables returns two data folders with tableRows of sysbench's rows: before
// and after a backlog, which is in the binlog of the second.
func largeTables(t *testing.T) (before, after string) {
	t.Helper()
	rows, transactions := scaled(t, tableRows), scaled(t, 40_000)
	folders := testbed.Cached(t, fmt.Sprintf("bench-tables-%s-%d-%d", testbed.MySQL84, rows, transactions), func(dir string) {
		t.Log("generating the large tables, which later runs reuse")
		size := fmt.Sprint("--table-size=", rows/sysbenchTables)
		server := testbed.StartMySQL(t, relaxed())
		server.Exec(t, "CREATE DATABASE sbtest")
		runPipeline(t, sysbenchCommand(t, server.Addr, "oltp_write_only", "prepare", size, "--threads=2"))
		// One transaction gives the first folder a position in the log.
		server.Exec(t, "RESET BINARY LOGS AND GTIDS", "UPDATE sbtest.sbtest1 SET k = k + 1 LIMIT 1")
		server.Stop(t)
		testbed.CopyDir(t, server.DataDir, filepath.Join(dir, "before"))
		require.NoError(t, os.Remove(filepath.Join(dir, "before", "auto.cnf"))) // each copy draws its own UUID
		server.Start(t)
		runPipeline(t, sysbenchCommand(t, server.Addr, "oltp_write_only", "run", size, "--threads=4", "--time=0", fmt.Sprint("--events=", transactions)))
		server.Stop(t)
		testbed.CopyDir(t, server.DataDir, filepath.Join(dir, "after"))
	})
	return filepath.Join(folders, "before"), filepath.Join(folders, "after")
}

func sysbenchTableNames() (names []string) {
	for i := range sysbenchTables {
		names = append(names, fmt.Sprint("sbtest.sbtest", i+1))
	}
	return names
}

// warm reads both indexes of every table, and returns the number of rows.
func warm(t *testing.T, server *testbed.MySQL) (rows float64) {
	t.Helper()
	for _, name := range sysbenchTableNames() {
		server.Exec(t, "SELECT SUM(k) FROM "+name)
		rows += number(t, server.Value(t, "SELECT SUM(c <> '') FROM "+name))
	}
	return rows
}

// newJob writes a job for the schema sbtest. Without a cluster it is a full copy.
func newJob(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster, target string, settings ...string) *testbed.Job {
	t.Helper()
	testbed.Binary(t) // built before any clock starts
	binlog := ""
	if cluster != nil {
		binlog = "\n  binlog: " + cluster.BinlogURL() + withoutTLS
		// A hold belongs to one job, and an earlier one had the same name.
		if err := cluster.Live()[0].API.DeleteHold(t.Context(), "bench"); types.StatusOf(err) != http.StatusNotFound {
			require.NoError(t, err)
		}
	}
	return testbed.NewJob(t, "name: bench\nsource:\n  url: %s%s\ntables: [sbtest.*]\ntarget:\n  url: %s\n%s\n",
		source.URL()+withoutTLS, binlog, target, strings.Join(settings, "\n"))
}

// runJob runs a job to its end.
func runJob(t *testing.T, job *testbed.Job, flags ...string) {
	t.Helper()
	job.Start(t, flags...)
	require.Zero(t, awaitExit(t, job.Process), "the job failed")
}

// changeCounts reads a finished job's summary.
func changeCounts(t *testing.T, job *testbed.Job) (applied, merged float64) {
	t.Helper()
	match := regexp.MustCompile(`(\d+) applied, (\d+) merged`).FindStringSubmatch(job.Log())
	require.NotNil(t, match, "the job printed no summary")
	return number(t, match[1]), number(t, match[2])
}

func awaitExit(t *testing.T, process *testbed.Process) (code int) {
	t.Helper()
	for start := time.Now(); process.Running(); time.Sleep(5 * time.Millisecond) {
		require.Less(t, time.Since(start), longRun, "a process does not end")
	}
	return process.Wait(t)
}

// runPipeline runs commands as a shell's | does, and requires each to succeed.
func runPipeline(t *testing.T, commands ...*exec.Cmd) {
	t.Helper()
	var pipeEnds []*os.File
	for i, next := range commands[1:] {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		commands[i].Stdout, next.Stdin, pipeEnds = writer, reader, append(pipeEnds, reader, writer)
	}
	processes, complaints := make([]*testbed.Process, len(commands)), make([]strings.Builder, len(commands))
	for i, command := range commands {
		command.Stderr = &complaints[i]
		processes[i] = testbed.StartProcess(t, command)
	}
	for _, end := range pipeEnds {
		require.NoError(t, end.Close())
	}
	codes := make([]int, len(commands))
	for i, process := range processes {
		codes[i] = awaitExit(t, process)
	}
	var said strings.Builder
	for i := range complaints {
		said.WriteString(complaints[i].String())
	}
	require.Equal(t, make([]int, len(commands)), codes, "the exit codes of %v:\n%s", commands, &said)
}

// clientCommand returns one of MySQL's client programs, aimed at server.
func clientCommand(t *testing.T, program string, server *testbed.MySQL, args ...string) *exec.Cmd {
	t.Helper()
	host, port := testbed.SplitAddr(t, server.Addr)
	return exec.Command(testbed.Tool(t, testbed.MySQL84, program), append([]string{
		"--no-defaults", "--host=" + host, "--port=" + port, "--user=" + testbed.AdminUser, "--password=" + testbed.AdminPassword,
		"--ssl-mode=DISABLED", "--get-server-public-key",
	}, args...)...)
}

// perSecond times work that handles count things.
func perSecond(count float64, work func()) float64 {
	syscall.Sync() // no side pays for what was written before its turn
	start := time.Now()
	work()
	return count / time.Since(start).Seconds()
}
