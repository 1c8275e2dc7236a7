package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestOldSourceThatHasDivergedIsRefused(t *testing.T) {
	t.Parallel()
	old, promoted := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, old.Addr)
	member := cluster.Follower(t)
	promoted.ReplicateFrom(t, member.MySQLAddr)
	promoted.WaitFor(t, old.Executed(t))
	promoted.Promote(t)
	cluster.StopSyncer(t)
	extra := insert(t, old, 1, 40)

	t.Log("a reader may be ahead of the cluster, but not of its source")
	ahead := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{Has: old.Executed(t)})
	_, err := ahead.Next()
	require.NoError(t, err)
	unwritten := testbed.ParseSet(t, old.UUID+":1000")
	requireMissing(t, member, old.Executed(t).Union(unwritten), unwritten)

	t.Log("once the source is another, it is ahead for good")
	cluster.Follow(t, promoted.Addr)
	err = ahead.WaitForEnd(t)
	require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), "%v", err)
	require.ErrorContains(t, err, extra.String())

	written := promoted.Commit(t, "CREATE DATABASE later")
	old.ReplicateFrom(t, member.MySQLAddr)
	refusal := old.WaitForReceiverError(t)
	require.Contains(t, refusal, "1236")
	require.Contains(t, refusal, extra.String())
	require.False(t, old.Executed(t).ContainsSet(written))
	require.Contains(t, fmt.Sprint(requireWarning(t, cluster, "("+old.UUID+") is refused").Warnings), extra.String())

	t.Log("transactions of a server that was never the source are no concern")
	foreign := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{Has: testbed.ParseSet(t, uuid.NewString()+":1-9")})
	foreign.ReadThrough(t, written)

	t.Log("an empty transaction on the source accepts the difference")
	promoted.Exec(t, fmt.Sprintf("SET gtid_next = '%s'", extra), "BEGIN", "COMMIT")
	old.Control(t, "START REPLICA")
	old.WaitFor(t, written)
	cluster.WaitForSyncer(t, "to drop the warning", func(s types.SyncerStatus) bool {
		return !strings.Contains(fmt.Sprint(s.Warnings), "("+old.UUID+")")
	})
	cluster.WaitFor(t, extra)
	old.Promote(t)
	cluster.Follow(t, old.Addr)
}

func TestGroupBootstrappedAgainWithoutItsTail(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	group := uuid.NewString()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Flags: []string{
		"--plugin-load-add=group_replication.so", "--group-replication-group-name=" + group, "--group-replication-start-on-boot=OFF",
	}})
	first, second := servers[0], servers[1]
	bootstrap := func(server *testbed.MySQL) {
		server.Exec(t, fmt.Sprintf("SET GLOBAL group_replication_local_address = '%s', group_replication_ip_allowlist = '127.0.0.1', group_replication_bootstrap_group = ON",
			testbed.FreeAddr(t)), "START GROUP_REPLICATION")
		testbed.Eventually(t, "the primary to take writes", func() error {
			if server.Value(t, "SELECT @@super_read_only") != "0" {
				return errors.New("it is read-only")
			}
			return nil
		})
	}
	bootstrap(first)
	first.Exec(t, "CREATE DATABASE app", createNotes)
	cluster, member := startSingle(t)
	cluster.Follow(t, first.Addr)
	second.ReplicateFrom(t, member.MySQLAddr)
	second.WaitFor(t, first.Executed(t))
	second.Promote(t)
	lost := insert(t, first, 2, 40)
	require.Contains(t, lost.String(), group)
	cluster.WaitFor(t, lost)
	first.Kill()
	bootstrap(second)

	repoint := testbed.SourceRequest(second.Addr)
	repoint.AcceptMissing, repoint.DryRun = new(lost.String()), true
	_, err := cluster.TryStartSyncer(t, repoint)
	requireRefusal(t, err, lost.String(), "would reuse those GTIDs")

	require.Equal(t, lost.String(), insert(t, second, 2, 40).String())
	_, err = cluster.TryStartSyncer(t, testbed.SourceRequest(second.Addr))
	requireRefusal(t, err, "has another transaction under "+group)
}
