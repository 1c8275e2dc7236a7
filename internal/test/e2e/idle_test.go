package e2e

import (
	"testing"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// A replica stops for good on a heartbeat with another file name or a lower
// position than its own. Each stage leaves it at a different kind of place.
func TestIdleReplicaStaysConnected(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, replica := servers[0], servers[1]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	first, second := cluster.Members[0], cluster.Members[1]

	t.Run("before the syncer has ever started", func(t *testing.T) {
		replica.ReplicateFrom(t, first.MySQLAddr)
		requireIdlesConnected(t, replica, first)
	})
	t.Run("before the first transaction", func(t *testing.T) {
		cluster.Follow(t, source.Addr)
		requireIdlesConnected(t, replica, first)
	})
	t.Run("after a rotation", func(t *testing.T) {
		replica.WaitFor(t, source.Commit(t, "CREATE DATABASE app", "CREATE TABLE app.rotated (id INT PRIMARY KEY)"))
		file := first.Status(t).LastBinlogFile
		source.Exec(t, "FLUSH BINARY LOGS")
		requireIdlesConnected(t, replica, first)
		replica.WaitFor(t, source.Commit(t, "INSERT INTO app.rotated VALUES (1)"))
		first.WaitForStatus(t, "to open a new file", func(s types.ServerStatus) bool { return s.LastBinlogFile != file })
	})
	t.Run("after a move to another member", func(t *testing.T) {
		replica.ReplicateFrom(t, second.MySQLAddr)
		requireIdlesConnected(t, replica, second)
	})
	source.Exec(t, "INSERT INTO app.rotated VALUES (2)")
	testbed.RequireEqual(t, source, replica)
}
