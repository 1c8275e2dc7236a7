package compat

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestFailoverWithinOneVersion(t *testing.T) {
	t.Parallel()
	testFailover(t, testbed.MySQL84, testbed.MySQL84)
}

// testFailover replaces the source under load, while clients with and without
// GTIDs read on and move between members.
func testFailover(t *testing.T, oldVersion, newVersion string) {
	old := startSemiSyncSource(t, oldVersion)
	top := follow(t, old, 3)
	top.makeLossless(t)
	top.addReplica(t, newVersion)
	top.addReplica(t, newVersion)
	members, candidate := top.cluster.Members, top.replicas[0]
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Version: newVersion})
	replicateFromPosition(t, replica, members[0], logStart(t, members[0]))
	reader := &positionReader{at: logStart(t, members[0])}

	writers := testbed.StartWriters(t, old, 4, 20*time.Millisecond)
	writers.WaitForMore(t, 30)
	replica.WaitFor(t, old.Executed(t))
	heldAtMove := moveByPosition(t, replica, members[1])
	reader.readAcross(t, members)
	writers.WaitForMore(t, 30)

	status, err := top.cluster.TryFailover(t, testbed.FailoverRequest(candidate))
	require.NoError(t, err)
	require.Equal(t, types.FailoverDone, status.State)
	writers.Abort()
	writers.RequireOn(t, candidate)
	top.source, top.replicas = candidate, []*testbed.MySQL{top.replicas[1], replica}
	top.cluster.WaitUntilLossless(t)

	// The first is what a source before 8.3 could not have written.
	written := top.commit(t, "SET gtid_next = 'AUTOMATIC:promoted'", "INSERT INTO app.notes (body) VALUES ('tagged')").Union(top.insert(t))
	top.requireEqual(t)
	requireReceivedOnlyTheRest(t, replica, heldAtMove)

	heldAtMove = moveByPosition(t, replica, members[2])
	top.reconnectReplicas(t)
	written = written.Union(top.insert(t))
	top.requireEqual(t)
	requireReceivedOnlyTheRest(t, replica, heldAtMove)

	reader.readAcross(t, members)
	require.Equal(t, append(inOrder(t, old, old.Executed(t)), inOrder(t, candidate, written)...), reader.gtids)
	unbroken := &positionReader{at: logStart(t, members[0])}
	require.True(t, unbroken.read(t, members[0], len(reader.events)+1))
	require.Equal(t, unbroken.events, reader.events, "resumable: the events of a reader that moved")
	require.Equal(t, logEnd(t, members[0]), reader.at)
}

func replicateFromPosition(t *testing.T, replica *testbed.MySQL, m *testbed.Member, at position) {
	t.Helper()
	host, port := testbed.SplitAddr(t, m.MySQLAddr)
	replica.Control(t, "STOP REPLICA", fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, "+
		"SOURCE_USER = '%s', SOURCE_PASSWORD = '%s', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_AUTO_POSITION = 0, SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d",
		host, port, testbed.User, testbed.Password, at.file, at.offset), "START REPLICA")
}

// moveByPosition points a replica at m from where it has got to, and returns what it then held.
func moveByPosition(t *testing.T, replica *testbed.MySQL, m *testbed.Member) gtid.Set {
	t.Helper()
	replica.Control(t, "STOP REPLICA")
	status, held := replica.ReplicaStatus(t), replica.Executed(t)
	replicateFromPosition(t, replica, m, parsePosition(t, status["Relay_Source_Log_File"], status["Exec_Source_Log_Pos"]))
	return held
}

// requireReceivedOnlyTheRest looks at the receiver, as the applier would skip a repeat in silence.
func requireReceivedOnlyTheRest(t *testing.T, replica *testbed.MySQL, held gtid.Set) {
	t.Helper()
	received := testbed.ParseSet(t, replica.ReplicaStatus(t)["Retrieved_Gtid_Set"])
	require.Equal(t, replica.Executed(t).Subtract(held).String(), received.String(), "unique: what came after the move")
}

// positionReader remembers nothing but a file and an offset between its dumps.
type positionReader struct {
	at     position
	events [][]byte // those of transactions
	gtids  []string
}

// readAcross reads to where the log ends now, as it may be slower than the writers. It
// moves to the next member every few events, so most of its dumps start inside a transaction.
func (r *positionReader) readAcross(t *testing.T, members []*testbed.Member) {
	t.Helper()
	end := logEnd(t, members[0])
	for turn := 0; r.at.file < end.file || r.at.file == end.file && r.at.offset < end.offset; turn++ {
		r.read(t, members[turn%len(members)], 23)
	}
}

// read takes up to limit events of transactions, and reports whether the log ended first.
func (r *positionReader) read(t *testing.T, m *testbed.Member, limit int) (ended bool) {
	t.Helper()
	dump := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{File: r.at.file, Position: r.at.offset, NonBlocking: true})
	defer dump.Close()
	for checksumKnown := false; limit > 0; {
		event, err := dump.Next()
		if errors.Is(err, io.EOF) {
			return true
		}
		require.NoError(t, err, "from %s on %s", r.at, m)
		switch event.Type() {
		case replication.FORMAT_DESCRIPTION_EVENT:
			checksumKnown = true
		case replication.ROTATE_EVENT:
			if checksumKnown { // the first one only repeats the request
				r.at = position{string(event.Body()[8:]), binary.LittleEndian.Uint32(event.Body())}
			}
		case replication.PREVIOUS_GTIDS_EVENT, replication.HEARTBEAT_EVENT:
		default:
			id, err := event.GTID()
			require.NoError(t, err)
			if !id.IsZero() {
				r.gtids = append(r.gtids, id.String())
			}
			r.events, r.at.offset = append(r.events, event.Raw), event.LogPos()
			limit--
		}
	}
	return false
}

func TestImpossiblePositions(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	top, replica := follow(t, servers[0], 3), servers[1]
	top.rotate(t)
	ends := fileEnds(t, top.cluster.Members[0])
	closed, open := ends[0], ends[len(ends)-1]
	for name, at := range map[string]position{
		"a file of the source":          {"binlog.000001", 4},
		"a file to come":                {"binraft-bin.000099", 4},
		"inside the magic number":       {closed.file, 2},
		"inside the format description": {closed.file, 5},
		"inside an event":               {open.file, open.offset - 1},
		"past the end of a closed file": {closed.file, closed.offset + 1},
		"past the end of the log":       {open.file, open.offset + 1},
	} {
		t.Run(name, func(t *testing.T) {
			for _, m := range top.cluster.Members {
				_, err := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{File: at.file, Position: at.offset}).Next()
				require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), "%s on %s: %v", at, m, err)
			}
		})
	}
	t.Run("a replica gives up", func(t *testing.T) {
		replicateFromPosition(t, replica, top.cluster.Members[0], position{open.file, open.offset + 1})
		require.Regexp(t, "error 1236.*impossible position", replica.WaitForReceiverError(t))
	})
}
