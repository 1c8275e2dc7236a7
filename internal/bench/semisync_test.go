//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/testbed"
)

func startSemiSyncSource(t *testing.T) *testbed.MySQL {
	t.Helper()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true, SemiSync: testbed.SourcePlugins()})
	prepareSysbench(t, source)
	return source
}

// requireAlwaysWaited requires that no commit has returned without an ACK.
func requireAlwaysWaited(t *testing.T, source *testbed.MySQL) {
	t.Helper()
	require.Equal(t, "0", source.SemiSyncStatus(t, "no_tx"))
	require.NotEqual(t, "0", source.SemiSyncStatus(t, "yes_tx"))
}

func measureSemiSync(t *testing.T, results *table) {
	targets := []struct {
		threads int
		ratio   float64
	}{{1, 1}, {16, 2}}
	// Each side gets a source of its own, in the same state.
	withReplica, withCluster := startSemiSyncSource(t), startSemiSyncSource(t)
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true, SemiSync: testbed.SourcePlugins(), Flags: []string{"--sync-relay-log=1"}})
	withReplica.RequireSemiSyncAcks(t)
	replica.SendSemiSyncAcks(t)
	pointReceiver(t, replica, withReplica)
	receive(t, replica, withReplica.Executed(t))
	followLosslessly(t, startCluster(t), withCluster)
	rate := func(source *testbed.MySQL, threads int) float64 {
		return commitsPerSecond(t, sysbench(t, source, "oltp_update_non_index", "run", fmt.Sprint("--threads=", threads), "--time=2"))
	}
	rate(withReplica, 16) // to warm up
	rate(withCluster, 16)
	const turns = 5
	for _, target := range targets {
		var ours, peer []float64
		for range turns { // so that a slow spell of the machine hits both
			peer, ours = append(peer, rate(withReplica, target.threads)), append(ours, rate(withCluster, target.threads))
		}
		t.Logf("commits/s with %d threads and the cluster: %.0f, the replica: %.0f", target.threads, ours, peer)
		results.add(result{
			measure: fmt.Sprintf("Semi-sync commits, threads: %d", target.threads),
			unit:    "/s", ours: median(ours), peer: median(peer), peerName: "a replica with sync_relay_log=1",
			target: fmt.Sprintf("at least %g×", target.ratio), holds: median(ours) >= target.ratio*median(peer),
		})
	}
	requireAlwaysWaited(t, withReplica)
	requireAlwaysWaited(t, withCluster)
}

// measureStalls reports the worst of each fault's rounds: the longest time for
// which a lone writer saw no commit return.
func measureStalls(t *testing.T, results *table) {
	source := startSemiSyncSource(t)
	growLog(t, source, 900*megabyte)
	cluster := startCluster(t)
	followLosslessly(t, cluster, source)
	writer := testbed.StartWriters(t, source, 1, time.Millisecond)

	for _, fault := range []struct {
		name  string
		limit time.Duration
		cause func(leader *testbed.Member)
	}{
		{"the leader is killed", 2 * time.Second, (*testbed.Member).Kill},
		{"the leader stops cleanly", time.Second / 2, func(leader *testbed.Member) { leader.Stop(t) }},
		{"leadership is handed over", time.Second / 2, func(leader *testbed.Member) {
			_, err := leader.API.TransferLeader(t.Context(), cluster.Others(leader)[0].Name)
			require.NoError(t, err)
		}},
	} {
		var stalls []time.Duration
		for range rounds {
			leader := cluster.Leader(t)
			writer.WaitForMore(t, 100)
			first := len(writer.Acknowledged()) - 1
			fault.cause(leader)
			writer.WaitForMore(t, 200)
			stalls = append(stalls, longestGap(writer.Acknowledged()[first:]))
			require.NotEqual(t, leader.Name, cluster.Leader(t).Name)
			cluster.Start(t)
			cluster.WaitFor(t, source.Executed(t))
		}
		t.Logf("when %s: %v", fault.name, stalls)
		worst := slices.Max(stalls)
		results.add(result{
			measure: "Longest commit stall when " + fault.name, unit: "ms", ours: milliseconds(worst),
			target: fmt.Sprintf("under %d ms", fault.limit.Milliseconds()), holds: worst < fault.limit,
		})
	}
	writer.Stop(t)
	requireAlwaysWaited(t, source)
	require.Len(t, source.Query(t, "SHOW BINARY LOGS"), 1, "the 900 MB must be in the source's current file")
}

func longestGap(commits []testbed.Commit) (longest time.Duration) {
	for i := 1; i < len(commits); i++ {
		longest = max(longest, commits[i].Returned.Sub(commits[i-1].Returned))
	}
	return longest
}
