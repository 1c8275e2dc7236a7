//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// measureApply has each side catch up the same backlog, on its own copy of the same target.
func measureApply(t *testing.T, results *table) {
	before, after := largeTables(t)
	source := startCopy(t, after, testbed.MySQLOptions{Stock: true})
	cluster := startFilledCluster(t, source)
	end, want := source.Executed(t), source.Checksums(t)
	var changes float64
	// speed times the function that prepare returns.
	speed := func(name string, prepare func(t *testing.T, target *testbed.MySQL) (apply func())) (rate float64) {
		require.True(t, t.Run(name, func(t *testing.T) {
			target := startCopy(t, before, testbed.MySQLOptions{Stock: true})
			changes = float64(changesPerTransaction * end.Subtract(target.Executed(t)).Count())
			apply := prepare(t, target)
			warm(t, target)
			rate = perSecond(changes, apply)
			t.Logf("%.0f changes/s", rate)
			require.Equal(t, want, target.Checksums(t))
		}))
		return rate
	}

	var peer float64
	var peerName string
	for _, workers := range []int{4, 16, 32} {
		rate := speed(fmt.Sprintf("%d workers", workers), func(t *testing.T, replica *testbed.MySQL) func() {
			pointReceiver(t, replica, source)
			receive(t, replica, end.Subtract(replica.Executed(t)))
			replica.Exec(t, "STOP REPLICA", fmt.Sprint("SET GLOBAL replica_parallel_workers = ", workers))
			return func() { applyRelayLog(t, replica, end) }
		})
		if rate > peer {
			peer, peerName = rate, fmt.Sprintf("MySQL's applier, %d workers", workers)
		}
	}
	for _, mode := range []struct {
		consistency string
		ratio       float64
	}{{"transaction", 2.5}, {"row", 3}} {
		var merged float64
		ours := speed(mode.consistency, func(t *testing.T, target *testbed.MySQL) func() {
			job := newJob(t, source, cluster, target.URL()+withoutTLS,
				"mode: incremental", "consistency: "+mode.consistency, fmt.Sprintf("start_from: %q", target.Executed(t)))
			return func() {
				runJob(t, job, "--until", end.String())
				var applied float64
				applied, merged = changeCounts(t, job)
				require.InDelta(t, changes, applied, 0, "the changes that the job counted")
			}
		})
		row := result{
			measure: fmt.Sprintf("Catch up %.0f changes in `%s` (%.0f merged away)", changes, mode.consistency, merged),
			unit:    "changes/s", ours: ours, peer: peer, peerName: peerName,
			target: fmt.Sprintf("at least %g×", mode.ratio), holds: ours >= mode.ratio*peer,
		}
		if mode.consistency == "transaction" {
			row.aim, row.reached = "at least 3×", ours >= 3*peer
		}
		results.add(row)
	}
}

func applyRelayLog(t *testing.T, replica *testbed.MySQL, end gtid.Set) {
	t.Helper()
	conn := replica.Connect(t)
	testbed.Query(t, conn, "START REPLICA SQL_THREAD")
	for start := time.Now(); testbed.Value(t, conn, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 5)", end)) != "0"; {
		require.Empty(t, testbed.Query(t, conn, "SHOW REPLICA STATUS")[0]["Last_SQL_Error"])
		require.Less(t, time.Since(start), longRun, "the replica does not catch up")
	}
}
