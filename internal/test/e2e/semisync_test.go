package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

// makeLossless loads the plugin into a running source, and makes its commits wait for the cluster.
func makeLossless(t *testing.T, cluster *testbed.Cluster, source *testbed.MySQL) {
	t.Helper()
	source.Exec(t, "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
	source.Options.SemiSync = testbed.SourcePlugins()
	cluster.FollowSemiSync(t, source.Addr)
	source.RequireSemiSyncAcks(t)
	cluster.WaitUntilLossless(t)
}

func requireNotLossless(t *testing.T, cluster *testbed.Cluster, reason string) {
	t.Helper()
	cluster.WaitForSyncer(t, "to say "+reason, func(status types.SyncerStatus) bool {
		return !status.Lossless && strings.Contains(status.LosslessReason, reason)
	})
}

func TestCommitsWaitForAQuorum(t *testing.T) {
	t.Parallel()
	testCommitsWaitForAQuorum(t, testbed.SourcePlugins())
}

func testCommitsWaitForAQuorum(t *testing.T, plugins testbed.SemiSyncPlugins) {
	source := testbed.StartMySQL(t, testbed.MySQLOptions{SemiSync: plugins})
	source.Exec(t, "CREATE DATABASE app", createNotes)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	cluster.FollowSemiSync(t, source.Addr)
	source.RequireSemiSyncAcks(t)
	cluster.WaitUntilLossless(t)

	t.Run("no commit returns while two of three members are paused", func(t *testing.T) {
		leader := cluster.Leader(t)
		for _, m := range cluster.Others(leader) {
			m.Pause(t)
			defer m.Resume(t) // after a failure too
		}
		returned := source.StartWaitingCommit(t, insertNote)
		testbed.Eventually(t, "the leader to give up", func() error {
			if leader.API.Ready(t.Context()) == nil {
				return fmt.Errorf("%s is ready", leader)
			}
			return nil
		})
		require.Never(t, func() bool { return len(returned) > 0 }, time.Second, 20*time.Millisecond, "durable: a commit returned without a quorum")
		for _, m := range cluster.Others(leader) {
			m.Resume(t)
		}
		require.NoError(t, testbed.Receive(t, "the commit", returned))
		cluster.WaitFor(t, source.Executed(t))
	})

	t.Run("a new leader releases a commit whose ACK was lost", func(t *testing.T) {
		path := testbed.StartProxy(t, source.Addr)
		cluster.Follow(t, path.Addr)
		cluster.WaitUntilLossless(t)
		leader, before := cluster.Leader(t), source.Executed(t)
		path.Blackhole(testbed.ToServer)
		returned := source.StartWaitingCommit(t, insertNote)
		for _, m := range cluster.Others(leader) {
			m.WaitForStatus(t, "to hold the commit", func(status types.ServerStatus) bool { return status.ExecutedGTIDSet != before.String() })
		}
		leader.Kill()
		path.Drop()
		path.Heal()
		require.NoError(t, testbed.Receive(t, "the commit", returned))
		cluster.Follow(t, source.Addr)
	})
	cluster.Start(t) // on this test, as a process ends with the test that started it

	t.Run("a new leader releases a commit that only the old one had", func(t *testing.T) {
		cluster.WaitUntilLossless(t)
		leader := cluster.Leader(t)
		cluster.Isolate(t, leader)
		require.NoError(t, source.TryExec(insertNote))
		require.False(t, leader.Executed(t).ContainsSet(source.Executed(t)))
		cluster.Heal()
	})

	cluster.Start(t)
	writers := testbed.StartWriters(t, source, 4, 10*time.Millisecond)
	for _, m := range cluster.Members { // a rolling restart
		m.Restart(t)
		m.WaitReady(t)
		writers.WaitForMore(t, 20)
	}
	writers.Stop(t)

	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
	require.Equal(t, "0", source.SemiSyncStatus(t, "no_tx"), "commits returned without an ACK")
}

func TestStatusSaysWhyItIsNotLossless(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster, _ := startSingle(t)
	set := func(assignment string) { source.Exec(t, "SET GLOBAL rpl_semi_sync_source_"+assignment) }

	requireNotLossless(t, cluster, "not connected")
	cluster.Follow(t, source.Addr)
	requireNotLossless(t, cluster, "semi_sync is off")
	cluster.FollowSemiSync(t, source.Addr)
	requireNotLossless(t, cluster, "no semi-sync plugin")
	source.Exec(t, "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
	requireNotLossless(t, cluster, "rpl_semi_sync_source_enabled=OFF")
	set("enabled = ON")
	requireNotLossless(t, cluster, "timeout of 10000 ms")
	set("timeout = 86400000")
	cluster.WaitUntilLossless(t)

	for _, c := range []struct{ unsafe, reason, safe string }{
		{"timeout = 86399999", "timeout of 86399999 ms", "timeout = 86400000"},
		{"wait_no_replica = OFF", "rpl_semi_sync_source_wait_no_replica=ON", "wait_no_replica = ON"},
		{"wait_point = AFTER_COMMIT", "waits AFTER_COMMIT", "wait_point = AFTER_SYNC"},
	} {
		set(c.unsafe)
		requireNotLossless(t, cluster, c.reason)
		set(c.safe)
		cluster.WaitUntilLossless(t)
	}

	// With no second replica to ACK, the commit times out and the source stays asynchronous.
	set("timeout = 100")
	set("wait_for_replica_count = 2")
	insertFew(t, source)
	set("timeout = 86400000")
	requireNotLossless(t, cluster, "has fallen back")
	set("wait_for_replica_count = 1")
	insertFew(t, source)
	cluster.WaitUntilLossless(t)

	replica.Exec(t, "INSTALL PLUGIN rpl_semi_sync_replica SONAME 'semisync_replica.so'", "SET GLOBAL rpl_semi_sync_replica_enabled = ON")
	replica.ReplicateFromMySQL(t, source)
	requireNotLossless(t, cluster, "another semi-sync replica")

	// That replica ACKs what the throttled cluster has yet to fetch.
	cluster.StartSyncer(t, types.SyncerRequest{BytesPerSecond: new(units.Size(20 << 10))})
	insert(t, source, 1, 4<<20)
	replica.Control(t, "STOP REPLICA")
	requireNotLossless(t, cluster, "does not yet hold")
	cluster.StartSyncer(t, types.SyncerRequest{BytesPerSecond: new(units.Size(0))})
	cluster.WaitUntilLossless(t)
}
