//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// measureCanal gives one program on Canal's Java client the same backlog, from the member's Canal port and from Canal's
// own server. Both read it from that member, as Canal 1.1.7 cannot read MySQL 8.4. Canal has the heap of its
// own start script. The first third of the backlog is not timed, as the JVMs compile their code during that.
func measureCanal(t *testing.T, results *table) {
	source := startBacklogSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Stock: true, Canal: true})
	member := cluster.Members[0]
	source.Exec(t, "SET sql_log_bin = 0", "GRANT SELECT ON *.* TO "+testbed.Account{User: testbed.User}.Name())
	cluster.SetUser(t, testbed.User, types.UserRequest{Passthrough: new(true)})
	cluster.StartSyncer(t, plainRequest(source))
	cluster.WaitFor(t, source.Executed(t))
	rows := changesPerTransaction * source.Executed(t).Count()
	firstFile := testbed.Query(t, testbed.Connect(t, member.MySQLAddr, testbed.Login{}), "SHOW BINARY LOGS")[0]["Log_name"]

	var ours, peer, ourPeaks, peerPeaks []float64
	for range rounds {
		addr := testbed.FreeAddr(t)
		canal := testbed.StartCanalServer(t, testbed.OriginalOptions{
			Addr: member.MySQLAddr, JVM: []string{"-Xms2048m", "-Xmx3072m", "-Xmn1024m"},
			Settings: map[string]string{"canal.instance.master.journal.name": firstFile, "canal.instance.master.position": "4"},
		}, addr, testbed.Login{})
		canal.WaitUntilStreaming(t)
		rate, peak := consumeAsCanalClient(t, addr, canal.PID(), rows)
		peer, peerPeaks = append(peer, rate), append(peerPeaks, peak)
		canal.Kill()

		_, err := member.API.SetSubscription(t.Context(), "example", types.SubscriptionRequest{
			Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"sbtest.*"}, Mode: "incremental", StartFrom: "earliest"})
		require.NoError(t, err)
		rate, peak = consumeAsCanalClient(t, member.CanalAddr, member.Process().PID(), rows)
		ours, ourPeaks = append(ours, rate), append(ourPeaks, peak)
		require.NoError(t, member.API.DeleteSubscription(t.Context(), "example"))
	}
	t.Logf("rows/s from the member: %.0f, from Canal: %.0f", ours, peer)
	results.add(result{
		measure: fmt.Sprintf("Send %d changes to Canal's Java client", rows),
		unit:    "rows/s", ours: median(ours), peer: median(peer), peerName: "Canal's server",
		target: "at least 1.5×", holds: median(ours) >= 1.5*median(peer),
	})
	results.add(result{
		measure: "Peak private memory for that, of the member and the subscription's process together",
		unit:    "MB", ours: median(ourPeaks) / megabyte, peer: median(peerPeaks) / megabyte, peerName: "Canal's server",
		target: "under 0.5×", holds: median(ourPeaks) < median(peerPeaks)/2,
	})
}

// consumeAsCanalClient returns the client's rows a second, and the peak private memory of a server with its children.
func consumeAsCanalClient(t *testing.T, addr string, serverPID int, rows int64) (rate, peakBytes float64) {
	var output bytes.Buffer
	cmd := testbed.CanalClient(t, []string{addr}, testbed.Login{}, "example", "", "count", fmt.Sprint(rows))
	cmd.Stdout = &output
	ctx, stop := context.WithCancel(t.Context())
	var sampling sync.WaitGroup
	var childPeak float64
	sampling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			own, children := privateBytes(serverPID)
			peakBytes, childPeak = max(peakBytes, own+children), max(childPeak, children)
		}
	})
	code := awaitExit(t, testbed.StartLogged(t, "Canal's client", cmd))
	stop()
	sampling.Wait()
	require.Zero(t, code, "the client failed")
	require.Positive(t, peakBytes, "/proc gave no RssAnon")
	t.Logf("peak private memory: %.0f MB, with up to %.0f MB in child processes", peakBytes/megabyte, childPeak/megabyte)
	var got int64
	_, err := fmt.Fscan(&output, &got, &rate)
	require.NoError(t, err)
	require.Equal(t, rows, got, "the rows that the client has counted")
	return rate, peakBytes
}
