//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// measureLag compares when a transaction reaches a reader of the source and a
// reader of the server in between, under a steady load that both can bear.
func measureLag(t *testing.T, results *table) {
	lags := func(name string, startBetween func(*testing.T, *testbed.MySQL) (addr string)) (added []time.Duration) {
		require.True(t, t.Run(name, func(t *testing.T) {
			source := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
			prepareSysbench(t, source)
			added = addedLags(t, source, startBetween(t, source))
		}))
		return added
	}
	peer := lags("replica", func(t *testing.T, source *testbed.MySQL) string {
		replica := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
		replica.ReplicateFromMySQL(t, source)
		replica.WaitFor(t, source.Executed(t))
		return replica.Addr
	})
	ours := lags("cluster", func(t *testing.T, source *testbed.MySQL) string {
		// A follower learns of a commit later than the leader does.
		cluster := startFilledCluster(t, source)
		return cluster.Others(cluster.Leader(t))[0].MySQLAddr
	})
	for _, percent := range []int{50, 99} {
		ourLag, peerLag := percentile(ours, percent), percentile(peer, percent)
		results.add(result{
			measure: fmt.Sprintf("Added lag at %d commits/s, p%d", lagCommitsPerSecond, percent),
			unit:    "ms", ours: milliseconds(ourLag), peer: milliseconds(peerLag), peerName: "an intermediate replica",
			target: "at most 1×", holds: ourLag <= peerLag,
		})
	}
}

const lagCommitsPerSecond, lagCommits = 200, 2000

// addedLags returns, for each transaction of a run, how much later it came from
// the server at addr than from the source.
func addedLags(t *testing.T, source *testbed.MySQL, addr string) []time.Duration {
	t.Helper()
	has := source.Executed(t)
	direct, relayed := timeArrivals(t, source.Addr, has), timeArrivals(t, addr, has)
	// The run is a little longer than what is timed, as it may end with commits still queued.
	sysbench(t, source, "oltp_write_only", "run", "--threads=4", "--time=0",
		fmt.Sprint("--rate=", lagCommitsPerSecond), fmt.Sprint("--events=", lagCommits+100))
	early, late := testbed.Receive(t, "the source's reader", direct), testbed.Receive(t, "the other reader", relayed)
	require.Len(t, early, lagCommits)
	require.Len(t, late, lagCommits)
	added := make([]time.Duration, lagCommits)
	for i := range added {
		added[i] = late[i].Sub(early[i])
	}
	return added
}

// timeArrivals sends the times at which the next lagCommits transactions arrived
// whole, or fewer if the dump fails. Every server keeps the source's order.
func timeArrivals(t *testing.T, addr string, has gtid.Set) <-chan []time.Time {
	t.Helper()
	reader := testbed.Dump(t, addr, testbed.DumpOptions{Has: has})
	// The first heartbeat may stand for skipped transactions; by the second the server idles.
	for heartbeats := 0; heartbeats < 2; {
		event, err := reader.Next()
		require.NoError(t, err)
		if event.IsHeartbeat() {
			heartbeats++
		}
	}
	done := make(chan []time.Time, 1)
	go func() {
		var arrivals []time.Time
		for len(arrivals) < lagCommits {
			event, err := reader.Next()
			if err != nil {
				break
			}
			if event.Type() == replication.XID_EVENT {
				arrivals = append(arrivals, time.Now())
			}
		}
		done <- arrivals
	}()
	return done
}
