package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	mysqlcluster "binraft/applier/connector/mysql/cluster"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func endpointAt(addr string) client.Endpoint {
	return client.Endpoint{Addr: addr, User: testbed.User, Password: testbed.Password}
}

func describeLog(t *testing.T, members []client.Endpoint) endpoint.LogInfo {
	t.Helper()
	info, err := mysqlcluster.Describe(t.Context(), members)
	require.NoError(t, err)
	return info.LogInfo
}

func endpointsOf(members ...*testbed.Member) (endpoints []client.Endpoint) {
	for _, m := range members {
		endpoints = append(endpoints, endpointAt(m.MySQLAddr))
	}
	return endpoints
}

// requireHold registers a position as a job does: again after each error that may pass.
func requireHold(t *testing.T, members []client.Endpoint, name string, position gtid.Set) {
	t.Helper()
	testbed.Eventually(t, "the hold to be taken", func() error {
		err := mysqlcluster.NewHold(members, name).Take(t.Context(), endpoint.HoldOwner{}, position)
		require.True(t, err == nil || endpoint.IsRetryable(err), "%v", err)
		return err
	})
}

func holdsOf(t *testing.T, cluster *testbed.Cluster) []types.Hold {
	t.Helper()
	return testbed.MustCall(t, cluster, (*apiclient.Client).Holds)
}

func waitForRetentionWarning(t *testing.T, cluster *testbed.Cluster, part string) {
	t.Helper()
	cluster.WaitForSyncer(t, "to warn of "+part, func(status types.SyncerStatus) bool {
		return strings.Contains(strings.Join(status.Warnings, "\n"), part)
	})
}

func TestHolds(t *testing.T) {
	t.Parallel()
	testHolds(t, "")
}

func testHolds(t *testing.T, token string) {
	const name = `it's a/job\`
	ctx, source := t.Context(), startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: smallFiles(), Token: token})
	cluster.Follow(t, source.Addr)
	cluster.WaitFor(t, insertMebibytes(t, source, 2))
	position, all := source.Executed(t), endpointsOf(cluster.Members...)

	t.Log("a follower describes the cluster and passes a hold on, and a repeat costs no entry")
	viaFollower := append([]client.Endpoint{endpointAt(testbed.FreeAddr(t))}, endpointsOf(cluster.Follower(t))...)
	info, err := mysqlcluster.Describe(ctx, viaFollower)
	require.NoError(t, err)
	require.Equal(t, []any{true, source.UUID, source.Addr, position.String()}, []any{info.Binraft, info.SourceUUID, info.SourceAddr, info.Executed.String()})
	requireHold(t, viaFollower, name, position)
	before := appliedIndex(t, cluster)
	for range 10 {
		requireHold(t, viaFollower, name, position)
	}
	require.Less(t, appliedIndex(t, cluster)-before, uint64(5))

	t.Log("start_from")
	between := time.Now()
	cluster.WaitFor(t, insertMebibytes(t, source, 3))
	start, err := mysqlcluster.Start(ctx, viaFollower, between.Format(time.RFC3339Nano))
	require.NoError(t, err)
	require.Equal(t, position.String(), start.String())
	_, err = mysqlcluster.Start(ctx, all, "yesterday")
	require.ErrorContains(t, err, "want now, earliest")

	t.Log("a purge and retention stop at the hold")
	files := sameFiles(t, cluster, anyFiles)
	purge := runJSON[types.PurgeResult](t, cluster.Follower(t), "binlog", "purge", "--to", files[len(files)-1].Name)
	require.NotEmpty(t, purge.Files)
	require.Contains(t, purge.KeptBecause, fmt.Sprintf("the hold %q", name))
	runJSON[types.Retention](t, cluster.Follower(t), "binlog", "retention", "--retain-size", "1MiB", "--hard-cap", "100MiB")
	waitForRetentionWarning(t, cluster, "is kept beyond the retention settings")
	require.NoError(t, describeLog(t, all).Serves(position))
	start, err = mysqlcluster.Start(ctx, endpointsOf(cluster.Leader(t)), "earliest")
	require.NoError(t, err)
	require.Equal(t, purge.PurgedGTIDSet, start.String())

	t.Log("a hold outlives its entry, a leader and a restart, and reaches a new member in a snapshot")
	later := source.Executed(t)
	requireHold(t, all, "idle", source.Executed(t).Union(testbed.ParseSet(t, source.UUID+":1-40")))
	requireHold(t, all, name, later)
	insertMebibytes(t, source, 4)
	position = source.Executed(t)
	cluster.WaitFor(t, insertMebibytes(t, source, 2))
	killed := cluster.Leader(t)
	killed.Kill()
	requireHold(t, all, name, position)
	sameFiles(t, cluster, func(files []types.BinlogFile, _ int64) bool {
		return testbed.ParseSet(t, files[0].PreviousGTIDSet).Count() > later.Count()+8
	})
	want := holdsOf(t, cluster)
	require.Len(t, want, 2)
	cluster.Kill()
	cluster.Start(t)
	joined := cluster.Join(t)
	testbed.Eventually(t, "the new member to lead", func() error {
		_, err := joined.API.TransferLeader(ctx, joined.Name)
		return err
	})
	require.Equal(t, want, holdsOf(t, cluster))
	testbed.RequireSameHistory(t, source, position, joined)

	t.Log("the hard cap wins, with a warning, and the job learns what it has lost")
	runJSON[types.Retention](t, joined, "binlog", "retention", "--hard-cap", "1MiB")
	waitForRetentionWarning(t, cluster, "history is gone that 2 of the holds need")
	sameFiles(t, cluster, func(_ []types.BinlogFile, bytes int64) bool { return bytes <= mebibyte })
	var purged *endpoint.PurgedError
	require.ErrorAs(t, describeLog(t, all).Serves(position), &purged)
	require.Equal(t, purged.Missing.String(), holdsOf(t, cluster)[1].Missing)
	require.ErrorContains(t, purged, "binraft job reset")

	t.Log("holds go by release and by command")
	require.NoError(t, mysqlcluster.NewHold(all, name).Release(ctx, endpoint.HoldOwner{}))
	require.NoError(t, mysqlcluster.NewHold(all, name).Release(ctx, endpoint.HoldOwner{}))
	require.Empty(t, runJSON[[]types.Hold](t, cluster.Follower(t), "hold", "delete", "idle"))
	requireRefusal(t, joined.API.DeleteHold(ctx, "idle"), "no hold named")

	t.Log("bad input is refused for good")
	err = mysqlcluster.NewHold(all, strings.Repeat("n", 201)).Take(ctx, endpoint.HoldOwner{}, position)
	require.ErrorContains(t, err, "1 to 200 bytes")
	require.False(t, endpoint.IsRetryable(err))
	requireRefusal(t, joined.API.SetHold(ctx, "h", "nonsense"), "GTID set")
	requireRefusal(t, joined.API.SetHold(ctx, "h", strings.Repeat(position.String()+",", 2000)), "64 KiB")
	requireRefusal(t, joined.API.SetHold(ctx, "subscription:h", ""), "belong to subscriptions")
	stranger := endpointAt(joined.MySQLAddr)
	stranger.Password = "wrong"
	err = mysqlcluster.NewHold([]client.Endpoint{stranger}, "h").Take(ctx, endpoint.HoldOwner{}, position)
	require.ErrorContains(t, err, "refused the login")
	require.False(t, endpoint.IsRetryable(err))

	t.Log("a plain server holds nothing, and a cluster that is down may come back")
	plain := []client.Endpoint{endpointAt(source.Addr)}
	require.NoError(t, mysqlcluster.NewHold(plain, name).Take(ctx, endpoint.HoldOwner{}, position))
	require.NoError(t, mysqlcluster.NewHold(plain, name).Release(ctx, endpoint.HoldOwner{}))
	info, err = mysqlcluster.Describe(ctx, plain)
	require.NoError(t, err)
	require.Equal(t, []any{false, source.UUID, source.Executed(t).String()}, []any{info.Binraft, info.SourceUUID, info.Executed.String()})
	cluster.Kill()
	require.True(t, endpoint.IsRetryable(mysqlcluster.NewHold(all, name).Take(ctx, endpoint.HoldOwner{}, position)))
}
