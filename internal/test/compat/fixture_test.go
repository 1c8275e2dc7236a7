package compat

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// errBinlogUnavailable is MySQL's error 1236, on which a replica gives up.
const errBinlogUnavailable = 1236

// topology is a source, the cluster that follows it, and the cluster's replicas.
type topology struct {
	source   *testbed.MySQL
	cluster  *testbed.Cluster
	replicas []*testbed.MySQL
}

// follow starts a cluster of that size on source, and creates the table that insert writes to.
func follow(t *testing.T, source *testbed.MySQL, size int) *topology {
	t.Helper()
	top := &topology{source: source, cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: size})}
	top.cluster.Follow(t, source.Addr)
	top.commit(t, "CREATE DATABASE app", "CREATE TABLE app.notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(40))")
	return top
}

// addReplica starts a replica of the next member in turn.
func (top *topology) addReplica(t *testing.T, version string) {
	t.Helper()
	replica := testbed.StartMySQL(t, testbed.MySQLOptions{Version: version})
	replica.ReplicateFrom(t, top.cluster.Members[len(top.replicas)%len(top.cluster.Members)].MySQLAddr)
	top.replicas = append(top.replicas, replica)
}

// commit runs statements on the source, and waits for every member to hold all that it has.
func (top *topology) commit(t *testing.T, statements ...string) gtid.Set {
	t.Helper()
	gained := top.source.Commit(t, statements...)
	top.cluster.WaitFor(t, top.source.Executed(t))
	return gained
}

// insert commits three rows, one a transaction.
func (top *topology) insert(t *testing.T) gtid.Set {
	t.Helper()
	const statement = "INSERT INTO app.notes (body) VALUES (UUID())"
	return top.commit(t, statement, statement, statement)
}

// rotate starts a new file, with rows in it.
func (top *topology) rotate(t *testing.T) gtid.Set {
	t.Helper()
	top.source.Exec(t, "FLUSH BINARY LOGS")
	return top.insert(t)
}

func (top *topology) requireEqual(t *testing.T) {
	t.Helper()
	testbed.RequireEqual(t, top.source, top.replicas...)
}

// makeLossless makes the source's commits wait for the cluster.
func (top *topology) makeLossless(t *testing.T) {
	t.Helper()
	top.cluster.StartSyncer(t, types.SyncerRequest{SemiSync: new(true)})
	top.source.RequireSemiSyncAcks(t)
	top.cluster.WaitUntilLossless(t)
}

// reconnectReplicas makes each replica ask for a new dump.
func (top *topology) reconnectReplicas(t *testing.T) {
	t.Helper()
	for _, replica := range top.replicas {
		replica.Control(t, "STOP REPLICA IO_THREAD", "START REPLICA IO_THREAD")
	}
}

// inOrder lists the transactions of set in the order of the server's own log.
func inOrder(t *testing.T, server *testbed.MySQL, set gtid.Set) (ids []string) {
	t.Helper()
	for _, transaction := range testbed.History(t, server.Addr, server.Executed(t).Subtract(set), set) {
		ids = append(ids, transaction.GTID.String())
	}
	require.NotEmpty(t, ids)
	return ids
}

// position is a place in the cluster's files.
type position struct {
	file   string
	offset uint32
}

func (p position) String() string { return fmt.Sprint(p.file, ":", p.offset) }

func parsePosition(t *testing.T, file, offset string) position {
	t.Helper()
	number, err := strconv.ParseUint(offset, 10, 32)
	require.NoError(t, err)
	return position{file, uint32(number)}
}

// fileEnds returns the end of each of the member's files, oldest first.
func fileEnds(t *testing.T, m *testbed.Member) (ends []position) {
	t.Helper()
	for _, row := range testbed.Query(t, testbed.Connect(t, m.MySQLAddr, testbed.Login{}), "SHOW BINARY LOGS") {
		ends = append(ends, parsePosition(t, row["Log_name"], row["File_size"]))
	}
	return ends
}

func logStart(t *testing.T, m *testbed.Member) position {
	t.Helper()
	return position{fileEnds(t, m)[0].file, 4}
}

func logEnd(t *testing.T, m *testbed.Member) position {
	t.Helper()
	ends := fileEnds(t, m)
	return ends[len(ends)-1]
}
