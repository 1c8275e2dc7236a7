package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestSourcePurgedBeforeTheFirstStart(t *testing.T) {
	t.Parallel()
	source, emptyReplica := startPair(t)
	purged := source.Executed(t)
	source.PurgeAll(t)
	insertFew(t, source)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)

	testbed.RequireSameHistory(t, source, purged, member)
	require.Equal(t, purged.String(), cluster.SyncerStatus(t).PurgedGTIDSet)
	requireMissing(t, member, gtid.Set{}, purged)

	emptyReplica.ReplicateFrom(t, member.MySQLAddr)
	refusal := emptyReplica.WaitForReceiverError(t)
	require.Contains(t, refusal, "1236")
	require.Contains(t, refusal, purged.String())
	require.True(t, emptyReplica.Executed(t).Empty(), "complete: the replica got what follows the gap")
}

func TestSourcePurgedWhatTheClusterNeverFetched(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	link := testbed.StartProxy(t, source.Addr)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, link.Addr)
	requireFlowing(t, source, cluster)
	before := source.Executed(t)
	member := cluster.Follower(t)
	connected := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{})
	connected.ReadThrough(t, before)

	link.Cut()
	gap := insertFew(t, source)
	source.PurgeAll(t)
	after := insertFew(t, source)
	link.Heal()

	requireSyncerStops(t, cluster, gap.String())
	require.Equal(t, before.String(), member.Executed(t).String())
	_, err := cluster.TryStartSyncer(t, types.SyncerRequest{})
	requireRefusal(t, err, gap.String(), "accept_missing")

	cluster.StartSyncer(t, types.SyncerRequest{AcceptMissing: new(gap.String())})
	cluster.WaitFor(t, after)
	testbed.RequireSameHistory(t, source, before.Union(gap), cluster.Members...)
	for _, m := range cluster.Members {
		requireMissing(t, m, before, gap)
	}
	err = connected.WaitForEnd(t)
	require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), "complete: a connected reader must not cross the gap: %v", err)
	require.ErrorContains(t, err, gap.String())
}

func TestSourceLosesItsTail(t *testing.T) {
	t.Parallel()
	for name, reusedUnseen := range map[string]bool{"found while it is behind": false, "found after it has written past the loss": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := startSource(t)
			source.Kill()
			olderCopy := t.TempDir()
			testbed.CopyDir(t, source.DataDir, olderCopy)
			source.Start(t)

			link := testbed.StartProxy(t, source.Addr)
			cluster, member := startSingle(t)
			cluster.Follow(t, link.Addr)
			lost := insertFew(t, source)
			cluster.WaitFor(t, lost)
			held := source.Executed(t)
			history := testbed.History(t, member.MySQLAddr, gtid.Set{}, held)

			link.Cut()
			source.Kill()
			require.NoError(t, os.RemoveAll(source.DataDir))
			testbed.CopyDir(t, olderCopy, source.DataDir)
			source.Start(t)
			// Rows of the same size put the new transactions at the old offsets.
			reuse := func() { require.True(t, insert(t, source, 5, 40).ContainsSet(lost)) }
			if reusedUnseen {
				reuse()
				link.Heal()
				requireSyncerStops(t, cluster, "reused")
			} else {
				link.Heal()
				requireSyncerStops(t, cluster, lost.String())
				_, err := cluster.TryStartSyncer(t, types.SyncerRequest{AcceptMissing: new(lost.String())})
				requireRefusal(t, err, lost.String(), "reuse")
				reuse()
			}

			// The source now looks healthy by its GTID set. Neither a restart nor a command may believe it.
			member.Restart(t)
			requireSyncerStops(t, cluster, source.UUID)
			_, err := cluster.TryStartSyncer(t, types.SyncerRequest{})
			requireRefusal(t, err, "reused")
			require.Equal(t, held.String(), member.Executed(t).String())
			require.Equal(t, history, testbed.History(t, member.MySQLAddr, gtid.Set{}, held))
		})
	}
}

func TestSourceThatRestartsIsFollowedAgain(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)

	source.RestartWith(t)
	requireFlowing(t, source, cluster)
	source.Kill()
	source.Start(t)
	requireFlowing(t, source, cluster)
	testbed.RequireSameHistory(t, source, gtid.Set{}, member)
}
