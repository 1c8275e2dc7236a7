//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// measureMemory takes one cluster through each stage in turn, so whatever a
// stage leaves behind counts in the later ones.
func measureMemory(t *testing.T, results *table) {
	source := startBacklogSource(t)
	cluster := startCluster(t)
	stage := func(name string, work func()) {
		const limit = 256
		peak := peakAnonymousBytes(t, cluster.Members, work) / megabyte
		results.add(result{measure: "Peak anonymous memory of a member: " + name, unit: "MB", ours: peak, target: "under 256 MB", holds: peak < limit})
	}
	// catchUp ingests what the source has gained, and serves it from every member.
	var held gtid.Set
	catchUp := func(readersEach int) {
		cluster.StartSyncer(t, plainRequest(source))
		all := source.Executed(t)
		cluster.WaitFor(t, all)
		for _, m := range cluster.Members {
			drain(t, openReaders(t, m.MySQLAddr, readersEach, held), all.Subtract(held).Count())
		}
		held = all
	}

	stage(fmt.Sprintf("the backlog, and %d readers", catchingUpReaders), func() { catchUp(catchingUpReaders) })

	// The source writes while the syncer is stopped, so that ingest runs at full speed.
	cluster.StopSyncer(t)
	growLog(t, source, 10*binlogBytes(t, source))
	stage("ten times the log, and a stalled reader", func() {
		for _, m := range cluster.Members {
			testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{Has: held})
			m.WaitForStatus(t, "to list the reader", func(status types.ServerStatus) bool { return len(status.Slaves) == 1 })
		}
		catchUp(1)
	})

	cluster.StopSyncer(t)
	commitHugeTransaction(t, source, 2*gigabyte)
	source.Exec(t, fillSink+" LIMIT 1") // a reader that gets this has passed the huge one
	stage("a 2 GB transaction", func() { catchUp(1) })
}

// peakAnonymousBytes returns the highest RssAnon of any member while work runs.
// The kernel keeps no peak of it, so it is sampled.
func peakAnonymousBytes(t *testing.T, members []*testbed.Member, work func()) float64 {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	peak := make(chan int, 1)
	go func() {
		pattern := regexp.MustCompile(`RssAnon:\s+(\d+) kB`)
		highest := 0
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			for _, m := range members {
				// A member that has died fails the work.
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process().PID()))
				if match := pattern.FindSubmatch(status); match != nil {
					kibibytes, _ := strconv.Atoi(string(match[1]))
					highest = max(highest, kibibytes<<10)
				}
			}
		}
		peak <- highest
	}()
	work()
	stop()
	highest := <-peak
	require.Positive(t, highest, "/proc gave no RssAnon")
	return float64(highest)
}

func measureRestart(t *testing.T, results *table) {
	// noise is the spread of a process's start, which says nothing of the log.
	const noiseMilliseconds = 25
	source := startBacklogSource(t)
	cluster := startFilledCluster(t, source)
	small := restartMilliseconds(t, source, cluster)
	growLog(t, source, 10*binlogBytes(t, source))
	large := restartMilliseconds(t, source, cluster)
	results.add(result{
		measure: "Restart after kill -9 until serving, with ten times the log",
		unit:    "ms", ours: large, peer: small, peerName: "with the backlog",
		target: fmt.Sprintf("no longer, within %d ms", noiseMilliseconds), holds: large <= small+noiseMilliseconds,
	})
}

// restartMilliseconds kills each member once, as a second restart would profit
// from the first. It returns the median time from the start of the process
// until a client has logged in and got the newest transaction.
func restartMilliseconds(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster) float64 {
	t.Helper()
	before := source.Executed(t)
	cluster.WaitFor(t, source.Commit(t, "UPDATE sbtest.sbtest1 SET k = k + 1 LIMIT 1"))
	var times []float64
	for _, m := range cluster.Members {
		m.Kill()
		start := time.Now()
		m.Launch(t)
		for { // polls more finely than the test bed's waits
			conn, err := testbed.Dial(m.MySQLAddr, testbed.Login{})
			if err == nil {
				conn.Close()
				break
			}
			require.Less(t, time.Since(start), testbed.Patience, "%s does not serve: %v", m, err)
			time.Sleep(time.Millisecond)
		}
		drain(t, openReaders(t, m.MySQLAddr, 1, before), 1)
		times = append(times, milliseconds(time.Since(start)))
		m.WaitReady(t)
	}
	t.Logf("ms with %.0f MB: %.0f", binlogBytes(t, source)/megabyte, times)
	return median(times)
}
