//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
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

// startAckedSource starts a source whose commits wait for a MySQL replica's receiver.
func startAckedSource(t *testing.T, replicaFlags ...string) *testbed.MySQL {
	t.Helper()
	source := startSemiSyncSource(t)
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true, SemiSync: testbed.SourcePlugins(), Flags: replicaFlags})
	source.RequireSemiSyncAcks(t)
	replica.SendSemiSyncAcks(t)
	pointReceiver(t, replica, source)
	receive(t, replica, source.Executed(t))
	return source
}

func measureSemiSync(t *testing.T, results *table) {
	// Each side gets a source of its own, in the same state.
	withSyncing, withUnsynced, withCluster := startAckedSource(t, "--sync-relay-log=1"), startAckedSource(t), startSemiSyncSource(t)
	followLosslessly(t, startCluster(t), withCluster)
	sides := []*testbed.MySQL{withSyncing, withCluster, withUnsynced}
	rate := func(source *testbed.MySQL, threads int) float64 {
		return commitsPerSecond(t, sysbench(t, source, "oltp_update_non_index", "run", fmt.Sprint("--threads=", threads), "--time=2"))
	}
	for _, source := range sides {
		rate(source, 16) // to warm up
	}
	for _, target := range []struct {
		threads    int
		ratio, aim float64
	}{{1, 1, 0}, {16, 2, 0.9}} {
		const turns = 9
		rates := map[*testbed.MySQL][]float64{}
		for range turns { // so that a slow spell of the machine hits all
			for _, source := range sides {
				rates[source] = append(rates[source], rate(source, target.threads))
			}
		}
		t.Logf("commits/s with %d threads and the cluster: %.0f, a replica that syncs: %.0f, one that does not: %.0f",
			target.threads, rates[withCluster], rates[withSyncing], rates[withUnsynced])
		measure := fmt.Sprintf("Semi-sync commits, threads: %d", target.threads)
		ours, syncing, unsynced := median(rates[withCluster]), median(rates[withSyncing]), median(rates[withUnsynced])
		results.add(result{
			measure: measure, unit: "/s", ours: ours, peer: syncing, peerName: "a replica with sync_relay_log=1",
			target: fmt.Sprintf("at least %g×", target.ratio), holds: ours >= target.ratio*syncing,
		})
		if target.aim > 0 {
			results.add(result{
				measure: measure, unit: "/s", ours: ours, peer: unsynced, peerName: "a replica that does not fsync",
				aim: fmt.Sprintf("at least %g×", target.aim), reached: ours >= target.aim*unsynced,
			})
		}
	}
	for _, source := range sides {
		requireAlwaysWaited(t, source)
	}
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
