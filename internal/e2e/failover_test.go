package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/admin"
	"binraft/internal/testbed"
)

func tryFailover(t *testing.T, cluster *testbed.Cluster, request admin.FailoverRequest) (admin.FailoverStatus, error) {
	t.Helper()
	status, err := cluster.TryFailover(t, request)
	requireNoPassword(t, fmt.Sprint(status, err))
	return status, err
}

func requireFailover(t *testing.T, cluster *testbed.Cluster, request admin.FailoverRequest) admin.FailoverStatus {
	t.Helper()
	status, err := tryFailover(t, cluster, request)
	require.NoError(t, err)
	require.Equal(t, admin.FailoverDone, status.State)
	require.Equal(t, request.MySQLAddr, cluster.SyncerStatus(t).MySQLAddr)
	return status
}

func requireFenced(t *testing.T, server *testbed.MySQL) {
	t.Helper()
	require.Equal(t, errReadOnly, testbed.ErrorCode(server.TryExec(insertNote)), "%s takes writes", server)
}

// configuration sums up all that a failover may change on a server.
func configuration(t *testing.T, server *testbed.MySQL) string {
	t.Helper()
	return fmt.Sprint(
		server.Query(t, "SHOW GLOBAL VARIABLES WHERE variable_name IN ('read_only', 'super_read_only') OR variable_name LIKE 'rpl_semi_sync%'"),
		server.Query(t, "SELECT channel_name, host, port, user FROM performance_schema.replication_connection_configuration"),
		server.Query(t, "SELECT channel_name, service_state FROM performance_schema.replication_applier_status"))
}

func TestNoAcknowledgedRowIsLostWithTheSourceAndTheLeader(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	source, candidate, replica := servers[0], servers[1], servers[2]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	makeLossless(t, cluster, source)
	leader := cluster.Leader(t)
	// The candidate's member dies too, so the failover has to feed it.
	candidate.ReplicateFrom(t, leader.MySQLAddr)
	replica.ReplicateFrom(t, cluster.Others(leader)[0].MySQLAddr)
	writers := testbed.StartWriters(t, source, 8, time.Millisecond)
	writers.WaitForMore(t, 100)
	candidate.Control(t, "STOP REPLICA IO_THREAD")
	writers.WaitForMore(t, 100)

	// A leader that ACKed early would now let commits return that it alone holds.
	// The pause is shorter than an election, after which a successor would fetch them.
	cluster.Isolate(t, leader)
	time.Sleep(400 * time.Millisecond)
	source.Kill()
	leader.Kill()
	writers.Abort()
	candidate.Control(t, "START REPLICA IO_THREAD")

	status := requireFailover(t, cluster, testbed.FailoverRequest(candidate))
	require.Contains(t, fmt.Sprint(status.Warnings), "it was lossless")
	writers.RequireOn(t, candidate)
	cluster.WaitUntilLossless(t)
	insertFew(t, candidate)
	testbed.RequireEqual(t, candidate, replica)
	writers.RequireOn(t, replica)
	require.Empty(t, candidate.ReplicaStatus(t))
	require.Len(t, runJSON[[]admin.User](t, cluster.Leader(t), "user", "list"), 1, "the failover's own account is left")
}

func TestPlannedFailoverAndBack(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	first, second, replica := servers[0], servers[1], servers[2]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	makeLossless(t, cluster, first)
	second.ReplicateFrom(t, cluster.Members[0].MySQLAddr)
	replica.ReplicateFrom(t, cluster.Members[1].MySQLAddr)
	connection := readerOf(t, cluster.Members[1], replica.ServerID).ConnectionID
	for _, server := range servers[:2] {
		server.Exec(t, "SET sql_log_bin = 0", "CREATE USER operator IDENTIFIED BY '"+testbed.AdminPassword+"'",
			"GRANT SYSTEM_VARIABLES_ADMIN, REPLICATION_SLAVE_ADMIN, REPLICATION CLIENT, RELOAD ON *.* TO operator",
			"GRANT INSERT ON mysql.plugin TO operator")
	}
	failover := func(t *testing.T, candidate *testbed.MySQL, flags ...string) admin.FailoverStatus {
		args := []string{"failover", "--mysql-addr", candidate.Addr, "--admin-user", "operator", "--admin-password", testbed.AdminPassword}
		return runJSON[admin.FailoverStatus](t, cluster.Follower(t), append(args, flags...)...)
	}
	switchOver := func(t *testing.T, from, to *testbed.MySQL) {
		writers := testbed.StartWriters(t, from, 4, 5*time.Millisecond)
		writers.WaitForMore(t, 50)
		status := failover(t, to)
		require.Equal(t, admin.FailoverDone, status.State)
		require.Empty(t, status.Warnings)
		require.Equal(t, errReadOnly, testbed.ErrorCode(writers.Err()), "%v", writers.Err())
		writers.Abort()
		requireFenced(t, from)
		writers.RequireOn(t, to)
		cluster.WaitUntilLossless(t)
		insertFew(t, to)
		from.ReplicateFrom(t, cluster.Members[2].MySQLAddr)
		testbed.RequireEqual(t, to, from, replica)
		require.Equal(t, connection, readerOf(t, cluster.Members[1], replica.ServerID).ConnectionID, "the other replica had to connect again")
	}

	t.Run("installing the plugin takes one more grant", func(t *testing.T) {
		_, err := tryFailover(t, cluster, admin.FailoverRequest{MySQLAddr: second.Addr, AdminUser: "operator", AdminPassword: testbed.AdminPassword})
		requireRefusal(t, err, "lacks CONNECTION_ADMIN on "+second.Addr)
	})
	second.Exec(t, "SET sql_log_bin = 0", "GRANT CONNECTION_ADMIN ON *.* TO operator", "SET PERSIST super_read_only = ON")
	t.Run("a dry run changes nothing", func(t *testing.T) {
		observe := func() []any {
			return []any{configuration(t, first), configuration(t, second), cluster.SyncerStatus(t).MySQLAddr}
		}
		before := observe()
		status := failover(t, second, "--dry-run")
		require.Equal(t, admin.FailoverDryRun, status.State)
		require.Contains(t, fmt.Sprint(status.Plan), "set super_read_only on "+first.Addr)
		require.Equal(t, before, observe())
		require.Equal(t, admin.FailoverNone, runJSON[admin.FailoverStatus](t, cluster.Leader(t), "failover", "status").State)
	})
	t.Run("under load", func(t *testing.T) { switchOver(t, first, second) })
	t.Run("the plugin is installed and the settings are persisted", func(t *testing.T) {
		persisted := func(server *testbed.MySQL, name string) string {
			return server.Value(t, "SELECT variable_value FROM performance_schema.persisted_variables WHERE variable_name = '"+name+"'")
		}
		require.Equal(t, "rpl_semi_sync_source", second.Value(t, "SELECT name FROM mysql.plugin"))
		require.Equal(t, "ON", persisted(second, "rpl_semi_sync_source_enabled"))
		require.Equal(t, "1000000000", persisted(second, "rpl_semi_sync_source_timeout"))
		require.Equal(t, "OFF", persisted(second, "super_read_only"))
		require.Equal(t, "ON", persisted(first, "super_read_only"))
		require.Equal(t, "OFF", persisted(first, "rpl_semi_sync_source_enabled"))
	})
	t.Run("and back", func(t *testing.T) { switchOver(t, second, first) })
}

func TestFailoverRefusals(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFromMySQL(t, source)
	candidate.WaitFor(t, insertFew(t, source))
	refused := func(t *testing.T, request admin.FailoverRequest, parts ...string) {
		before := configuration(t, candidate)
		_, err := tryFailover(t, cluster, request)
		requireRefusal(t, err, parts...)
		require.Equal(t, before, configuration(t, candidate))
		require.Equal(t, source.Addr, cluster.SyncerStatus(t).MySQLAddr)
	}

	t.Run("the present source", func(t *testing.T) { refused(t, testbed.FailoverRequest(source), "is the present source") })
	t.Run("missing grants", func(t *testing.T) {
		refused(t, admin.FailoverRequest{MySQLAddr: candidate.Addr}, "lacks SYSTEM_VARIABLES_ADMIN", source.Addr)
		source.Exec(t, "SET sql_log_bin = 0", "GRANT SYSTEM_VARIABLES_ADMIN ON *.* TO repl@'127.0.0.1'")
		refused(t, admin.FailoverRequest{MySQLAddr: candidate.Addr, Force: true}, "REPLICATION_SLAVE_ADMIN, RELOAD", candidate.Addr)
	})
	t.Run("a wrong password", func(t *testing.T) {
		request := testbed.FailoverRequest(candidate)
		request.AdminPassword += "-wrong"
		refused(t, request, "Access denied")
	})
	t.Run("a filtered or delayed candidate", func(t *testing.T) {
		candidate.Exec(t, "STOP REPLICA", "CHANGE REPLICATION FILTER REPLICATE_IGNORE_DB = (reports)")
		refused(t, testbed.FailoverRequest(candidate), "replication filters")
		candidate.Exec(t, "CHANGE REPLICATION FILTER REPLICATE_IGNORE_DB = ()", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 60")
		refused(t, testbed.FailoverRequest(candidate), "delayed replica")
		candidate.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0", "START REPLICA")
	})
	t.Run("an old source that is itself a replica", func(t *testing.T) {
		source.ReplicateFrom(t, testbed.FreeAddr(t))
		refused(t, testbed.FailoverRequest(candidate), "read-only does not stop")
		source.Promote(t)
	})
	t.Run("errant transactions", func(t *testing.T) {
		errant := candidate.Commit(t, "CREATE DATABASE errant")
		refused(t, testbed.FailoverRequest(candidate), "errant", errant.String())
	})
	t.Run("a dead source that was not lossless needs force", func(t *testing.T) {
		// The candidate replicates straight from the source, and gets ahead of the cluster.
		cluster.StopSyncer(t)
		candidate.WaitFor(t, insertFew(t, source))
		source.Kill()
		request := testbed.FailoverRequest(candidate)
		refused(t, request, "cannot be reached", "was not lossless", "force")
		request.Force = true
		require.Contains(t, fmt.Sprint(requireFailover(t, cluster, request).Warnings), "forced")
		member.WaitFor(t, candidate.Executed(t)) // with the errant transaction
		requireFlowing(t, candidate, cluster)
	})
}

func TestInterruptedFailover(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	makeLossless(t, cluster, source)
	candidate.ReplicateFromMySQL(t, source)

	awaitFailover := func(t *testing.T, state, step string) {
		testbed.Eventually(t, "the failover to be "+state+" "+step, func() error {
			status, err := cluster.Leader(t).API.FailoverStatus(t.Context())
			requireNoPassword(t, fmt.Sprint(status, err))
			if status.State != state || status.Step != step {
				return fmt.Errorf("it is %+v (%v)", status, err)
			}
			return nil
		})
	}
	// startStalled holds a failover, with table locks, where the source is fenced and the candidate lacks a row.
	startStalled := func(t *testing.T) (reply <-chan error, release func()) {
		candidate.WaitFor(t, insertFew(t, source))
		writer, reader, api := source.Connect(t), candidate.Connect(t), cluster.Leader(t).API
		testbed.Query(t, writer, "LOCK TABLES app.notes WRITE")
		replied := make(chan error, 1)
		go func() {
			_, err := api.Failover(t.Context(), testbed.FailoverRequest(candidate))
			replied <- err
		}()
		awaitFailover(t, admin.FailoverRunning, "fence")
		testbed.Query(t, reader, "LOCK TABLES app.notes READ")
		testbed.Query(t, writer, insertNote)
		testbed.Query(t, writer, "UNLOCK TABLES")
		awaitFailover(t, admin.FailoverRunning, "catch_up")
		requireFenced(t, source)
		return replied, func() { testbed.Query(t, reader, "UNLOCK TABLES") }
	}

	t.Run("an abort puts both servers back", func(t *testing.T) {
		before := configuration(t, source) + configuration(t, candidate)
		reply, release := startStalled(t)
		_, err := cluster.TryStartSyncer(t, testbed.SourceRequest(source.Addr))
		requireRefusal(t, err, "failover", "under way")
		status := runJSON[admin.FailoverStatus](t, cluster.Follower(t), "failover", "abort")
		require.Equal(t, admin.FailoverAborted, status.State)
		require.Empty(t, status.Warnings)
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step catch_up")
		release()
		require.Equal(t, before, configuration(t, source)+configuration(t, candidate))
		cluster.WaitUntilLossless(t)
		requireFlowing(t, source, cluster)
		testbed.RequireEqual(t, source, candidate)
	})

	t.Run("a grant that is lost on the way aborts it", func(t *testing.T) {
		reply, release := startStalled(t)
		unlogged := func(statement string) {
			candidate.Exec(t, "SET sql_log_bin = 0", "SET GLOBAL super_read_only = OFF", statement)
		}
		unlogged("REVOKE INSERT ON *.* FROM admin@'127.0.0.1'")
		release()
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step semi_sync", "INSERT command denied")
		requireFlowing(t, source, cluster)
		unlogged("UPDATE mysql.user SET insert_priv = 'Y' WHERE user = 'admin'")
		unlogged("FLUSH PRIVILEGES")
	})

	t.Run("the next leader carries it on", func(t *testing.T) {
		_, release := startStalled(t)
		cluster.Leader(t).Kill()
		release()
		awaitFailover(t, admin.FailoverDone, "")
		testbed.RequireEqual(t, source, candidate)
		requireFenced(t, source)
		cluster.WaitUntilLossless(t)
		requireFlowing(t, candidate, cluster)
	})

	t.Run("semi-sync stays on where someone lifted the fence", func(t *testing.T) {
		source, candidate = candidate, source
		candidate.ReplicateFrom(t, cluster.Leader(t).MySQLAddr)
		reply, release := startStalled(t)
		source.Exec(t, "SET GLOBAL read_only = OFF")
		release()
		require.NoError(t, testbed.Receive(t, "the reply", reply))
		status := runJSON[admin.FailoverStatus](t, cluster.Leader(t), "failover", "status")
		require.Contains(t, fmt.Sprint(status.Warnings), "opened for writes after the fence")
		require.Equal(t, "ON", source.Row(t, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_source_status'")["Value"], "durable: commits there would return")
	})
}
