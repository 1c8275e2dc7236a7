package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestFailoverByHand(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	source, candidate, untouched := servers[0], servers[1], servers[2]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFrom(t, cluster.Members[0].MySQLAddr)
	untouched.ReplicateFrom(t, cluster.Members[1].MySQLAddr)

	writers := testbed.StartWriters(t, source, 4, 5*time.Millisecond)
	writers.WaitForMore(t, 50)
	candidate.WaitFor(t, source.Executed(t))
	connection := readerOf(t, cluster.Members[1], untouched.ServerID).ConnectionID

	// The candidate falls behind, so only the cluster can give it the rest.
	candidate.Control(t, "STOP REPLICA")
	writers.WaitForMore(t, 50)
	cluster.WaitFor(t, source.Executed(t))
	source.Kill()
	writers.Abort()
	cluster.WaitForSyncer(t, "to lose the source", func(status types.SyncerStatus) bool { return !status.Connected && status.LastError != "" })
	cluster.StopSyncer(t)
	held := cluster.Leader(t).Executed(t)
	// The login is left out: it stays as it was.
	repoint := types.SyncerRequest{MySQLAddr: &candidate.Addr}

	_, err := cluster.TryStartSyncer(t, repoint)
	requireRefusal(t, err, held.Subtract(candidate.Executed(t)).String())

	candidate.Control(t, "START REPLICA")
	candidate.WaitFor(t, held)
	_, err = cluster.TryStartSyncer(t, repoint)
	requireRefusal(t, err, "replicating from this cluster", "STOP REPLICA")

	candidate.Promote(t)
	require.Equal(t, candidate.UUID, cluster.StartSyncer(t, repoint).SourceUUID)
	writers = testbed.StartWriters(t, candidate, 4, 5*time.Millisecond)
	writers.WaitForMore(t, 50)
	writers.Stop(t)

	testbed.RequireEqual(t, candidate, untouched)
	writers.RequireOn(t, untouched)
	testbed.RequireSameHistory(t, candidate, held, cluster.Members...)
	require.Equal(t, connection, readerOf(t, cluster.Members[1], untouched.ServerID).ConnectionID, "the untouched replica had to connect again")
}

func TestRepointingToASourceThatLacksTransactions(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFrom(t, member.MySQLAddr)
	testbed.RequireEqual(t, source, candidate)
	candidate.Promote(t)
	lost := insertFew(t, source)
	cluster.WaitFor(t, lost)

	request := testbed.SourceRequest(candidate.Addr)
	_, err := cluster.TryStartSyncer(t, request)
	requireRefusal(t, err, lost.String(), "accept_missing")
	require.Equal(t, source.Addr, cluster.SyncerStatus(t).MySQLAddr, "a refusal must change nothing")

	request.AcceptMissing = new(lost.String())
	cluster.StartSyncer(t, request)
	requireFlowing(t, candidate, cluster)
	all := candidate.Executed(t).Union(lost)
	require.Len(t, testbed.History(t, member.MySQLAddr, gtid.Set{}, all), int(all.Count()))

	// A stream by GTID that follows a snapshot must not bring the lost rows back.
	conn := testbed.Connect(t, member.MySQLAddr, allowPassthrough(t, cluster, testbed.AdminUser, testbed.AdminPassword))
	require.Equal(t, all.String(), testbed.ParseSet(t, testbed.Query(t, conn, "SHOW BINARY LOG STATUS")[0]["Executed_Gtid_Set"]).String())
	require.Equal(t, all.String(), testbed.ParseSet(t, testbed.Value(t, conn, "SELECT @@GLOBAL.gtid_executed")).String())
}

func TestStartFromASetTypedCarelessly(t *testing.T) {
	t.Parallel()
	const other = "0c7d3f6a-9b21-4e58-a0d4-5f6e7d8c9bab"
	source := startSource(t)
	source.Exec(t, "SET gtid_next = '"+other+":7'", "BEGIN", "COMMIT")
	skipped := source.Executed(t)
	insertFew(t, source)
	cluster, member := startSingle(t)

	request := testbed.SourceRequest(source.Addr)
	request.StartFrom = new(strings.ToUpper("  " + source.UUID + ":2:1 ,\n\t" + other + ":7\n"))
	cluster.StartSyncer(t, request)

	testbed.RequireSameHistory(t, source, skipped, member)
	require.Equal(t, skipped.String(), member.Status(t).PurgedGTIDSet)
}
