package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

func TestSourceChecksNameTheFix(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster, _ := startSingle(t)
	refused := func(t *testing.T, change func(*types.SyncerRequest), parts ...string) {
		t.Helper()
		request := testbed.SourceRequest(source.Addr)
		change(&request)
		_, err := cluster.TryStartSyncer(t, request)
		requireRefusal(t, err, parts...)
		require.Equal(t, types.StatusStopped, cluster.SyncerStatus(t).Status)
		require.NotContains(t, err.Error(), *request.MySQLPassword)
	}

	t.Run("nothing listens", func(t *testing.T) {
		addr := testbed.FreeAddr(t)
		refused(t, func(r *types.SyncerRequest) { r.MySQLAddr = &addr }, addr)
	})
	t.Run("wrong password", func(t *testing.T) {
		refused(t, func(r *types.SyncerRequest) { r.MySQLPassword = new("a-wrong-guess") }, "Access denied")
	})
	for user, held := range map[string]string{"nothing": "USAGE", "slave": "REPLICATION SLAVE", "client": "REPLICATION CLIENT"} {
		t.Run("an account with only "+held, func(t *testing.T) {
			account := user + "_only@'127.0.0.1'"
			source.Exec(t, "CREATE USER "+account+" IDENTIFIED BY '"+testbed.Password+"'", "GRANT "+held+" ON *.* TO "+account)
			refused(t, func(r *types.SyncerRequest) { r.MySQLUser = new(user + "_only") }, "GRANT", "REPLICATION SLAVE", "REPLICATION CLIENT")
		})
	}
	t.Run("the source's own server id", func(t *testing.T) {
		refused(t, func(r *types.SyncerRequest) { r.SyncerID = &source.ServerID }, fmt.Sprint(source.ServerID), "syncer_id")
	})
	t.Run("a replica's server id", func(t *testing.T) {
		replica.ReplicateFromMySQL(t, source)
		replica.WaitFor(t, source.Executed(t))
		refused(t, func(r *types.SyncerRequest) { r.SyncerID = &replica.ServerID }, fmt.Sprint(replica.ServerID), "syncer_id")
		replica.WaitFor(t, insertFew(t, source))
		replica.Promote(t)
	})
	t.Run("GTID mode off", func(t *testing.T) {
		replica.Exec(t, "SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = OFF_PERMISSIVE", "SET GLOBAL gtid_mode = OFF")
		refused(t, func(r *types.SyncerRequest) { r.MySQLAddr = &replica.Addr }, "gtid_mode=ON")
	})
	t.Run("a dry run starts nothing", func(t *testing.T) {
		request := testbed.SourceRequest(source.Addr)
		request.DryRun = true
		require.Empty(t, cluster.StartSyncer(t, request).Warnings)
		require.Equal(t, types.StatusStopped, cluster.SyncerStatus(t).Status)
	})
	t.Run("sync_binlog is only a warning", func(t *testing.T) {
		source.Exec(t, "SET GLOBAL sync_binlog = 0")
		status := cluster.StartSyncer(t, testbed.SourceRequest(source.Addr))
		require.Contains(t, strings.Join(status.Warnings, "\n"), "sync_binlog")
		requireFlowing(t, source, cluster)
	})
}

func TestSyncerUsesTheIdentityThatItIsGiven(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster, _ := startSingle(t)
	request := testbed.SourceRequest(source.Addr)
	request.SyncerID, request.SyncerUUID = new(uint32(4242)), new(uuid.NewString())
	cluster.StartSyncer(t, request)

	listed := source.Row(t, "SHOW REPLICAS")
	require.Equal(t, "4242", listed["Server_Id"])
	require.Equal(t, *request.SyncerUUID, listed["Replica_UUID"])
}

func TestSilentSourceIsNoticed(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	link := testbed.StartProxy(t, source.Addr)
	cluster, member := startSingle(t)
	cluster.Follow(t, link.Addr)
	requireFlowing(t, source, cluster)

	// An idle source is not a silent one: its heartbeats outlast the timeout of 5 s.
	connections := link.Accepted()
	for range 6 {
		passed := link.Passed(testbed.ToClient)
		testbed.Eventually(t, "a heartbeat", func() error {
			if link.Passed(testbed.ToClient) == passed {
				return fmt.Errorf("the link has carried only %d bytes", passed)
			}
			return nil
		})
	}
	require.True(t, cluster.SyncerStatus(t).Connected)
	require.Equal(t, connections, link.Accepted(), "the syncer left an idle source")

	link.Blackhole(testbed.ToClient)
	link.Blackhole(testbed.ToServer)
	unseen := insertFew(t, source)
	status := cluster.WaitForSyncer(t, "to notice", func(s types.SyncerStatus) bool { return !s.Connected && s.LastError != "" })
	require.Equal(t, types.StatusRunning, status.Status)

	link.Heal()
	cluster.WaitFor(t, unseen)
	cluster.WaitForSyncer(t, "to clear its error", func(s types.SyncerStatus) bool { return s.Connected && s.LastError == "" })
	testbed.RequireSameHistory(t, source, gtid.Set{}, member)
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	const rowBytes = 100 << 10
	source := startSource(t)
	twoSecondsWorth := insert(t, source, 2, rowBytes)
	// At the limit, the rest would take longer than any wait of this test.
	rest := insert(t, source, 120, rowBytes)
	cluster, member := startSingle(t)

	request := testbed.SourceRequest(source.Addr)
	request.BytesPerSecond = new(units.Size(rowBytes))
	start := time.Now()
	require.EqualValues(t, rowBytes, cluster.StartSyncer(t, request).BytesPerSecond)
	cluster.WaitFor(t, twoSecondsWorth)
	fetched := member.Executed(t).Intersect(rest.Union(twoSecondsWorth)).Count() * rowBytes
	const burst = 1 << 20
	require.LessOrEqual(t, float64(fetched), time.Since(start).Seconds()*rowBytes+burst)

	cluster.StartSyncer(t, types.SyncerRequest{BytesPerSecond: new(units.Size(0))})
	testbed.RequireSameHistory(t, source, gtid.Set{}, member)
}

func TestStopOutlastsElectionsAndRestarts(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	held := source.Executed(t)
	cluster.StopSyncer(t)
	insertFew(t, source)

	cluster.Kill()
	cluster.Start(t)
	status := cluster.SyncerStatus(t)
	require.Equal(t, types.StatusStopped, status.Status)
	require.Equal(t, source.Addr, status.MySQLAddr)
	require.Equal(t, held.String(), status.ExecutedGTIDSet)

	// A follower passes the call on, and the settings are remembered.
	_, err := cluster.Follower(t).API.StartSyncer(t.Context(), types.SyncerRequest{})
	require.NoError(t, err)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}
