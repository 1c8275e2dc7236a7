//go:build bench

package bench

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func measureJobMemory(t *testing.T, results *table) {
	for _, stage := range []struct {
		name string
		run  func(*testing.T) (load string, peakBytes float64)
	}{{"transaction", applyHugeTransaction}, {"rows", copyManyRows}, {"stalled", writeToStalledTarget}} {
		t.Run(stage.name, func(t *testing.T) {
			const limit = 512
			load, peak := stage.run(t)
			results.add(result{
				measure: "Peak resident memory of a job: " + load, unit: "MB", ours: peak / megabyte,
				target: fmt.Sprintf("under %d MB", limit), holds: peak/megabyte < limit,
			})
		})
	}
}

// startCheapTarget starts a server that stores rows with the least work.
func startCheapTarget(t *testing.T) *testbed.MySQL {
	t.Helper()
	return testbed.StartMySQL(t, relaxed("--skip-log-bin", "--innodb-redo-log-capacity=1G"))
}

func startLoneMember(t *testing.T, source *testbed.MySQL) *testbed.Cluster {
	t.Helper()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Stock: true})
	cluster.StartSyncer(t, plainRequest(source))
	return cluster
}

func applyHugeTransaction(t *testing.T) (string, float64) {
	const (
		create            = "CREATE TABLE sbtest.huge (id INT PRIMARY KEY, body VARBINARY(1000))"
		rowBytes, perCopy = 8 * 119, 10_000
	)
	source, target := testbed.StartMySQL(t, relaxed()), startCheapTarget(t)
	prepareSysbench(t, source)
	source.Exec(t, create+" ENGINE = BLACKHOLE")
	target.Exec(t, "CREATE DATABASE sbtest", create)
	cluster := startLoneMember(t, source)
	start, before := source.Executed(t), binlogBytes(t, source)
	copies := int(math.Ceil(float64(scaled(t, 2*gigabyte)) / (rowBytes * perCopy)))
	// The ids ascend, which is cheapest for the target.
	inserts := []string{"BEGIN"}
	for i := range copies {
		inserts = append(inserts, fmt.Sprintf("INSERT INTO sbtest.huge SELECT id + %d, REPEAT(c, 8) FROM sbtest.sbtest1", i*perCopy))
	}
	committed := source.Commit(t, append(inserts, "COMMIT")...)
	require.EqualValues(t, 1, committed.Count())
	cluster.WaitFor(t, committed)

	job := newJob(t, source, cluster, target.URL()+withoutTLS, "exclude: [sbtest.sbtest*]", "mode: incremental", fmt.Sprintf("start_from: %q", start))
	peak := peakOfRun(t, job, "--until", source.Executed(t).String())
	require.Equal(t, fmt.Sprint(copies*perCopy), target.Value(t, "SELECT COUNT(*) FROM sbtest.huge"))
	return fmt.Sprintf("a transaction of %s GB", figure((binlogBytes(t, source)-before)/gigabyte)), peak
}

func copyManyRows(t *testing.T) (string, float64) {
	rows := scaled(t, 10*tableRows)
	folder := testbed.Cached(t, fmt.Sprintf("bench-narrow-%s-%d", testbed.MySQL84, rows), func(dir string) {
		t.Log("generating the narrow rows, which later runs reuse")
		server := testbed.StartMySQL(t, relaxed("--skip-log-bin"))
		server.Exec(t, "CREATE DATABASE sbtest", "CREATE TABLE sbtest.narrow (id INT PRIMARY KEY, k INT)", "INSERT INTO sbtest.narrow VALUES (1, 1)")
		for held := 1; held < rows; {
			more := min(held, rows-held, 500_000)
			server.Exec(t, fmt.Sprintf("INSERT INTO sbtest.narrow SELECT id + %d, k + id %% 7 FROM sbtest.narrow WHERE id <= %d", held, more))
			held += more
		}
		server.Stop(t)
		testbed.CopyDir(t, server.DataDir, dir)
	})
	source, target := startCopy(t, folder, relaxed()), startCheapTarget(t)
	peak := peakOfRun(t, newJob(t, source, nil, target.URL()+withoutTLS))
	const digest = "SELECT COUNT(*) AS n, SUM(id * k) AS total FROM sbtest.narrow"
	require.Equal(t, source.Row(t, digest), target.Row(t, digest))
	return fmt.Sprintf("a copy of %d rows", rows), peak
}

// writeToStalledTarget waits for longer than the job would take to read the whole backlog.
func writeToStalledTarget(t *testing.T) (string, float64) {
	source := startBacklogSource(t)
	growLog(t, source, float64(scaled(t, gigabyte)))
	cluster := startLoneMember(t, source)
	cluster.WaitFor(t, source.Executed(t))
	var called atomic.Bool
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		called.Store(true)
		<-t.Context().Done()
	}))
	t.Cleanup(webhook.Close)

	job := newJob(t, source, cluster, webhook.URL, "mode: incremental", "start_from: earliest")
	job.Start(t)
	job.Await(t, "the job to call the webhook", func() error {
		if !called.Load() {
			return errors.New("it has not")
		}
		return nil
	})
	time.Sleep(time.Duration(scaled(t, 20_000)) * time.Millisecond)
	peak := peakResidentBytes(t, job.PID())
	require.True(t, job.Running(), "the job gave up")
	return fmt.Sprintf("a stalled target, with a backlog of %s GB", figure(binlogBytes(t, source)/gigabyte)), peak
}

// peakOfRun runs a job to its end. The peak in a child's rusage would include this process's own.
func peakOfRun(t *testing.T, job *testbed.Job, flags ...string) (peak float64) {
	t.Helper()
	job.Start(t, flags...)
	start := time.Now()
	for ; job.Running(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), longRun, "the job does not end")
		peak = max(peak, peakResidentBytes(t, job.PID()))
	}
	require.Zero(t, job.Wait(t), "the job failed")
	require.Positive(t, peak, "/proc gave no VmHWM")
	t.Logf("the job took %v", time.Since(start).Round(time.Millisecond))
	return peak
}

// peakResidentBytes returns the kernel's record of a process's peak, or 0 once it has ended.
func peakResidentBytes(t *testing.T, pid int) float64 {
	t.Helper()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if match := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status); match != nil {
		return 1024 * number(t, string(match[1]))
	}
	return 0
}
