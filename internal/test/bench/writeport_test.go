//go:build bench

package bench

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// measureWritePort compares two ways to one lossless source: a follower's write port, and the source's own.
func measureWritePort(t *testing.T, results *table) {
	source := startSemiSyncSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Stock: true, Ports: true})
	followLosslessly(t, cluster, source)
	// With automatic failover the port also holds replies whenever the leader's news of the source is stale.
	_, err := cluster.Leader(t).API.SetPolicy(t.Context(), types.PolicyRequest{Auto: new(true), AdminUser: new(testbed.AdminUser), AdminPassword: new(testbed.AdminPassword)})
	require.NoError(t, err)
	port := cluster.Follower(t).WriteAddr
	rate := func(addr string) float64 {
		return commitsPerSecond(t, testbed.MustRun(t, sysbenchCommand(t, addr, "oltp_update_non_index", "run", "--threads=16", "--time=2")))
	}
	rate(port) // to warm up
	var relayed, direct []float64
	for range max(scaled(t, 9), 1) { // in turns, so that a slow spell of the machine hits both
		relayed, direct = append(relayed, rate(port)), append(direct, rate(source.Addr))
	}
	t.Logf("commits/s through the write port: %.0f, and directly: %.0f", relayed, direct)
	requireAlwaysWaited(t, source)
	results.add(result{
		measure: "Commits through the write port, threads: 16", unit: "/s", ours: median(relayed), peer: median(direct), peerName: "directly",
		target: "at least 0.85×", holds: median(relayed) >= 0.85*median(direct),
	})
}
