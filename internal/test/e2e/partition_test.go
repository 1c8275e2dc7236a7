package e2e

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestReplicaAheadOfItsMemberWaits(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true, Flags: []string{"--reader-grace", "10m"}})
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	behind := cluster.Follower(t)

	cluster.Isolate(t, behind)
	source.Exec(t, "FLUSH BINARY LOGS")
	unseen := insertFew(t, source)
	replica.ReplicateFrom(t, cluster.Others(behind)[0].MySQLAddr)
	replica.WaitFor(t, unseen)
	replica.ReplicateFrom(t, behind.MySQLAddr)
	requireIdlesConnected(t, replica, behind)
	require.False(t, behind.Executed(t).ContainsSet(unseen))

	cluster.Heal()
	insertFew(t, source)
	testbed.RequireEqual(t, source, replica)
}

func TestMemberCutOffFromTheQuorum(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true, Flags: []string{"--reader-grace", "2s"}})
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)
	held := source.Executed(t)
	history := testbed.History(t, source.Addr, gtid.Set{}, held)

	// The leader is the hard case: it goes on reading what it can never commit.
	member := cluster.Leader(t)
	atTheEnd := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{})
	require.Equal(t, history, atTheEnd.ReadThrough(t, held))
	cluster.Isolate(t, member)
	later := insertFew(t, source)
	cluster.Others(member)[0].WaitFor(t, later)

	t.Run("drops a client at its end", func(t *testing.T) {
		requireDroppedWithNothingMore(t, atTheEnd)
		require.Error(t, member.API.Ready(t.Context()))
		require.NoError(t, member.API.Healthy(t.Context()))
	})
	servesItsHistory := func(t *testing.T) {
		reader := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{})
		require.Equal(t, history, reader.ReadThrough(t, held))
		requireDroppedWithNothingMore(t, reader)
	}
	t.Run("serves its history", servesItsHistory)
	t.Run("mysqlbinlog fails at its end", func(t *testing.T) {
		result := testbed.Run(t, testbed.ClientTool(t, testbed.MySQL84, "mysqlbinlog", member.MySQLAddr, testbed.Login{}, "--read-from-remote-server", "--to-last-log", "binraft-bin.000001"))
		require.Contains(t, result.Stdout, "CREATE TABLE app.notes")
		require.Contains(t, result.Stderr, "the cluster may have more")
		require.NotZero(t, result.ExitCode)
	})
	member.Restart(t)
	member.WaitForLogin(t, testbed.Login{})
	t.Run("serves its history after a restart", servesItsHistory)

	cluster.Heal()
	cluster.WaitFor(t, later)
	member.WaitReady(t)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}

// requireDroppedWithNothingMore requires the dump to end in a way that makes a
// replica try again, and to bring no transaction before that.
func requireDroppedWithNothingMore(t *testing.T, reader *testbed.Reader) {
	t.Helper()
	var end error
	testbed.Eventually(t, "the member to drop the reader", func() error {
		var event testbed.Event
		if event, end = reader.Next(); end != nil {
			return nil
		}
		id, err := event.GTID()
		require.NoError(t, err)
		require.True(t, id.IsZero(), "atomic: %s was served without a quorum", id)
		return errors.New("events keep coming")
	})
	require.ErrorIs(t, end, io.ErrUnexpectedEOF)
}

func TestOneWayPartitionOfTheLeader(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	cluster.Follow(t, source.Addr)
	requireFlowing(t, source, cluster)

	// The others still hear the leader, so only the leader can notice.
	deaf := cluster.Leader(t)
	for _, other := range cluster.Others(deaf) {
		cluster.Link(t, other, deaf).Blackhole(testbed.ToServer)
	}
	written := insertFew(t, source)
	for _, other := range cluster.Others(deaf) {
		other.WaitFor(t, written)
	}
	cluster.Heal()
	cluster.WaitFor(t, written)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}
