package e2e

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestLargeEventsPastAStalledReader(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, source.Addr)
	leader := cluster.Leader(t)
	replica.ReplicateFrom(t, leader.MySQLAddr)
	const stalledID = 77
	stalled := testbed.Dump(t, leader.MySQLAddr, testbed.DumpOptions{ServerID: stalledID})
	readerOf(t, leader, stalledID)

	insertEvent := func(bodyBytes int) (eventBytes int) {
		before := source.Executed(t)
		return testbed.History(t, source.Addr, before, insert(t, source, 1, bodyBytes))[0].LargestEvent
	}
	overhead := insertEvent(1000) - 1000
	// With its OK byte this event fills a packet, so an empty packet must follow.
	const fillsAPacket = mysql.MaxPayloadLen - 1
	require.Equal(t, fillsAPacket, insertEvent(fillsAPacket-overhead))

	// No socket buffer holds that much, so the member cannot write to the reader.
	requireFlowing(t, source, cluster)
	replica.WaitFor(t, source.Executed(t))
	require.Positive(t, readerOf(t, leader, stalledID).LagBytes, "the reader did not stall")
	soFar := source.Executed(t)
	require.Equal(t, testbed.History(t, source.Addr, gtid.Set{}, soFar), stalled.ReadThrough(t, soFar))
	stalled.Close()

	insert(t, source, 1, 40_000_000)
	insertFew(t, source)
	testbed.RequireEqual(t, source, replica)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Others(leader)...)
}

func TestDumpRequests(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: []string{"--binlog-file-size", "4KiB"}})
	member := cluster.Members[0]
	cluster.Follow(t, source.Addr)
	insert(t, source, 30, 500)
	source.Exec(t, "SET gtid_next = 'AUTOMATIC:late'", "INSERT INTO app.notes (body) VALUES (1)", "INSERT INTO app.notes (body) VALUES (2)")
	all := source.Executed(t)
	cluster.WaitFor(t, all)

	for name, has := range map[string]string{
		"a prefix":             ":1-17",
		"holes":                ":1-3:5:9-20:31",
		"no prefix":            ":20-32",
		"a part of a tag":      ":1-32:late:1",
		"a hole in a tag":      ":1-30:late:2",
		"all but the very end": ":1-31:late:1-2",
	} {
		t.Run("a reader that holds "+name, func(t *testing.T) {
			testbed.RequireSameHistory(t, source, testbed.ParseSet(t, source.UUID+has), member)
		})
	}
	t.Run("a reader that holds another server's transactions", func(t *testing.T) {
		testbed.RequireSameHistory(t, source, testbed.ParseSet(t, uuid.NewString()+":1-9"), member)
	})

	t.Run("1236 for GTIDs of the cluster's own UUID", func(t *testing.T) {
		own := testbed.Value(t, testbed.Connect(t, member.MySQLAddr, testbed.Login{}), "SELECT @@GLOBAL.SERVER_UUID")
		err := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{Has: testbed.ParseSet(t, own+":1")}).WaitForEnd(t)
		require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), err)
	})
	t.Run("1236 for an unknown file", func(t *testing.T) {
		err := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{File: "elsewhere.000001"}).WaitForEnd(t)
		require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), err)
	})
	for name, twin := range map[string]testbed.DumpOptions{"UUID": {UUID: uuid.NewString()}, "server id": {ServerID: 55}} {
		t.Run("1236 for the older of two readers with one "+name, func(t *testing.T) {
			older := testbed.Dump(t, member.MySQLAddr, twin)
			want := older.ReadThrough(t, all)
			newer := testbed.Dump(t, member.MySQLAddr, twin)
			err := older.WaitForEnd(t)
			require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), err)
			require.Equal(t, want, newer.ReadThrough(t, all))
		})
	}
	t.Run("a reader that hangs up while idle is forgotten", func(t *testing.T) {
		reader := testbed.Dump(t, member.MySQLAddr, testbed.DumpOptions{Has: all, ServerID: 66, Heartbeat: 10 * testbed.Patience})
		require.Equal(t, testbed.User, readerOf(t, member, 66).User)
		reader.Close()
		member.WaitForStatus(t, "to list no reader", func(s types.ServerStatus) bool { return len(s.Slaves) == 0 })
	})
}
