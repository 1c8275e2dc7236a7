package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// errBinlogUnavailable is MySQL's error 1236, on which a replica gives up.
const errBinlogUnavailable = 1236

// errReadOnly is the error of a server that is read-only, which a cutover's guard gives too.
const errReadOnly = 1290

const (
	createNotes = "CREATE TABLE app.notes (id INT AUTO_INCREMENT PRIMARY KEY, body LONGBLOB)"
	insertNote  = "INSERT INTO app.notes (body) VALUES ('note')"
)

// startServers starts n MySQL servers. The first is the source, and has the
// table that the insert functions write to.
func startServers(t *testing.T, n int) []*testbed.MySQL {
	t.Helper()
	servers := testbed.StartMySQLs(t, n, testbed.MySQLOptions{})
	servers[0].Exec(t, "CREATE DATABASE app", createNotes)
	return servers
}

func startSource(t *testing.T) *testbed.MySQL {
	t.Helper()
	return startServers(t, 1)[0]
}

func startPair(t *testing.T) (source, replica *testbed.MySQL) {
	t.Helper()
	servers := startServers(t, 2)
	return servers[0], servers[1]
}

// startSingle starts a cluster of one, for tests that do not concern Raft.
func startSingle(t *testing.T) (*testbed.Cluster, *testbed.Member) {
	t.Helper()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
	return cluster, cluster.Members[0]
}

// insert commits n rows of size bytes, one a transaction, and returns their GTIDs.
func insert(t *testing.T, source *testbed.MySQL, n, size int) gtid.Set {
	t.Helper()
	statements := make([]string, n)
	for i := range statements {
		statements[i] = fmt.Sprintf("INSERT INTO app.notes (body) VALUES (RPAD(UUID(), %d, 'abcdefg'))", size)
	}
	return source.Commit(t, statements...)
}

// insertFew commits three small rows.
func insertFew(t *testing.T, source *testbed.MySQL) gtid.Set {
	t.Helper()
	return insert(t, source, 3, 40)
}

// requireFlowing requires new writes to reach every live member.
func requireFlowing(t *testing.T, source *testbed.MySQL, cluster *testbed.Cluster) {
	t.Helper()
	cluster.WaitFor(t, insertFew(t, source))
}

// requireRefusal requires an HTTP error whose message holds each part.
func requireRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	require.Error(t, err)
	require.GreaterOrEqual(t, types.StatusOf(err), 400, "not a refusal: %v", err)
	for _, part := range parts {
		require.ErrorContains(t, err, part)
	}
	require.NotContains(t, err.Error(), testbed.Password)
}

// requireSyncerStops waits for the syncer to give up with a message that holds part.
func requireSyncerStops(t *testing.T, cluster *testbed.Cluster, part string) {
	t.Helper()
	cluster.WaitForSyncer(t, "to stop and say "+part, func(status types.SyncerStatus) bool {
		return status.Status == types.StatusStopped && strings.Contains(status.LastError, part)
	})
}

// requireMissing requires a reader that holds has to get error 1236 naming missing.
func requireMissing(t *testing.T, m *testbed.Member, has, missing gtid.Set) {
	t.Helper()
	err := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{Has: has}).WaitForEnd(t)
	require.Equal(t, errBinlogUnavailable, testbed.ErrorCode(err), "complete: %v", err)
	require.ErrorContains(t, err, missing.String())
}

// readerOf waits until m lists a reader with that server id, and returns it.
func readerOf(t *testing.T, m *testbed.Member, serverID uint32) types.Slave {
	t.Helper()
	var found types.Slave
	m.WaitForStatus(t, fmt.Sprint("to list reader ", serverID), func(status types.ServerStatus) bool {
		for _, found = range status.Slaves {
			if found.ServerID == serverID {
				return true
			}
		}
		return false
	})
	return found
}

// requireIdlesConnected requires the replica to get heartbeats from m, over one
// connection and without an error.
func requireIdlesConnected(t *testing.T, replica *testbed.MySQL, m *testbed.Member) {
	t.Helper()
	heartbeats := func() int {
		n, err := strconv.Atoi(replica.Value(t, "SELECT count_received_heartbeats FROM performance_schema.replication_connection_status"))
		require.NoError(t, err)
		return n
	}
	connection := readerOf(t, m, replica.ServerID).ConnectionID
	want := heartbeats() + 3
	testbed.Eventually(t, "heartbeats", func() error {
		status := replica.ReplicaStatus(t)
		require.Equal(t, "Yes", status["Replica_IO_Running"], status["Last_IO_Error"])
		require.Empty(t, status["Last_IO_Error"]+status["Last_SQL_Error"])
		if got := heartbeats(); got < want {
			return fmt.Errorf("%d more to come", want-got)
		}
		return nil
	})
	require.Equal(t, connection, readerOf(t, m, replica.ServerID).ConnectionID, "the replica had to connect again")
}

// appliedIndex returns how many Raft entries the leader has applied.
func appliedIndex(t *testing.T, cluster *testbed.Cluster) uint64 {
	t.Helper()
	var highest uint64
	for _, m := range testbed.MustCall(t, cluster, (*apiclient.Client).Cluster) {
		highest = max(highest, m.AppliedIndex)
	}
	return highest
}

func requireNoPassword(t *testing.T, text string) {
	t.Helper()
	require.NotContains(t, text, testbed.Password)
	require.NotContains(t, text, testbed.AdminPassword)
}

// runJSON runs a command of the CLI that must succeed, and decodes what it prints.
func runJSON[T any](t *testing.T, m *testbed.Member, args ...string) (reply T) {
	t.Helper()
	output := testbed.MustRun(t, m.CLI(t, append(args, "--json")...))
	requireNoPassword(t, output)
	require.NoError(t, json.Unmarshal([]byte(output), &reply), output)
	return reply
}
