package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// operator has the manual's grants for a failover.
var operator = testbed.Account{User: "operator", Password: "operator-Secret-1", Grants: []string{"failover"}}

func createOperator(t *testing.T, servers ...*testbed.MySQL) {
	t.Helper()
	for _, server := range servers {
		server.CreateAccount(t, operator)
	}
}

func failoverTo(candidate *testbed.MySQL) types.FailoverRequest {
	return types.FailoverRequest{MySQLAddr: candidate.Addr, AdminUser: operator.User, AdminPassword: operator.Password}
}

func persisted(t *testing.T, server *testbed.MySQL) map[string]string {
	t.Helper()
	variables := map[string]string{}
	for _, row := range server.Query(t, "SELECT variable_name AS name, variable_value AS value FROM performance_schema.persisted_variables") {
		variables[row["name"]] = row["value"]
	}
	return variables
}

// requireInNoFile searches all that the members have written, their logs too.
func requireInNoFile(t *testing.T, cluster *testbed.Cluster, secret string) {
	t.Helper()
	require.NotEmpty(t, secret)
	for _, m := range cluster.Members {
		require.NotContains(t, m.Log(t), secret)
		require.NoError(t, filepath.WalkDir(m.DataDir, func(path string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && !entry.IsDir() {
				content, err = os.ReadFile(path)
			}
			require.False(t, bytes.Contains(content, []byte(secret)), "%s holds the password", path)
			if errors.Is(err, fs.ErrNotExist) {
				return nil // a temporary file
			}
			return err
		}))
	}
}

func tryFailover(t *testing.T, cluster *testbed.Cluster, request types.FailoverRequest) (types.FailoverStatus, error) {
	t.Helper()
	status, err := cluster.TryFailover(t, request)
	requireNoPassword(t, fmt.Sprint(status, err))
	require.NotContains(t, fmt.Sprint(status, err), operator.Password)
	return status, err
}

func requireFailover(t *testing.T, cluster *testbed.Cluster, request types.FailoverRequest) types.FailoverStatus {
	t.Helper()
	status, err := tryFailover(t, cluster, request)
	require.NoError(t, err)
	require.Equal(t, types.FailoverDone, status.State)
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
	return fmt.Sprint(persisted(t, server),
		server.Query(t, "SHOW GLOBAL VARIABLES WHERE variable_name IN ('read_only', 'super_read_only') OR variable_name LIKE 'rpl_semi_sync%'"),
		server.Query(t, "SELECT channel_name, host, port, user FROM performance_schema.replication_connection_configuration"),
		server.Query(t, "SELECT channel_name, service_state FROM performance_schema.replication_applier_status"))
}

func TestNoAcknowledgedRowIsLostWithTheSourceAndTheLeader(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	source, candidate, replica := servers[0], servers[1], servers[2]
	createOperator(t, source, candidate)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	makeLossless(t, cluster, source)
	leader := cluster.Leader(t)
	// The candidate's member dies too, so the failover has to point it at another.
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

	status := requireFailover(t, cluster, failoverTo(candidate))
	require.Contains(t, fmt.Sprint(status.Warnings), "it was lossless")
	writers.RequireOn(t, candidate)
	cluster.WaitUntilLossless(t)
	insertFew(t, candidate)
	testbed.RequireEqual(t, candidate, replica)
	writers.RequireOn(t, replica)
	require.Empty(t, candidate.ReplicaStatus(t))
	require.Len(t, runJSON[[]types.User](t, cluster.Leader(t), "user", "list"), 1, "the failover's own account is left")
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
	createOperator(t, first, second)
	second.WaitFor(t, createEvents(t, first))
	events := describeEvents(t, first)
	failover := func(t *testing.T, candidate *testbed.MySQL, flags ...string) types.FailoverStatus {
		args := []string{"failover", "--mysql-addr", candidate.Addr, "--admin-user", operator.User, "--admin-password", operator.Password}
		return runJSON[types.FailoverStatus](t, cluster.Follower(t), append(args, flags...)...)
	}
	switchOver := func(t *testing.T, from, to *testbed.MySQL) {
		writers := testbed.StartWriters(t, from, 4, 5*time.Millisecond)
		writers.WaitForMore(t, 50)
		status := failover(t, to)
		require.Equal(t, types.FailoverDone, status.State)
		require.Empty(t, status.Warnings)
		require.Equal(t, errReadOnly, testbed.ErrorCode(writers.Err()), "%v", writers.Err())
		writers.Abort()
		requireFenced(t, from)
		writers.RequireOn(t, to)
		cluster.WaitUntilLossless(t)
		insertFew(t, to)
		requireEventsRun(t, to, events)
		from.ReplicateFrom(t, cluster.Members[2].MySQLAddr)
		testbed.RequireEqual(t, to, from, replica)
		require.Empty(t, from.Query(t, "SELECT event_name FROM information_schema.events WHERE status = 'ENABLED'"), "they would run on both")
		require.Equal(t, connection, readerOf(t, cluster.Members[1], replica.ServerID).ConnectionID, "the other replica had to connect again")
	}

	t.Run("installing the plugin takes one more grant", func(t *testing.T) {
		second.Exec(t, "SET sql_log_bin = 0", "REVOKE CONNECTION_ADMIN ON *.* FROM "+operator.Name())
		_, err := tryFailover(t, cluster, failoverTo(second))
		requireRefusal(t, err, "run on "+second.Addr, "CONNECTION_ADMIN on *.*, to install", "GRANT CONNECTION_ADMIN ON *.* TO "+operator.Name()+";")
	})
	createOperator(t, second)
	first.Exec(t, "SET PERSIST read_only = OFF")
	second.Exec(t, "SET PERSIST super_read_only = ON", "SET GLOBAL event_scheduler = OFF")
	t.Run("a dry run changes nothing", func(t *testing.T) {
		observe := func() []any {
			return []any{configuration(t, first), configuration(t, second), cluster.SyncerStatus(t).MySQLAddr}
		}
		before := observe()
		status := failover(t, second, "--dry-run")
		require.Equal(t, types.FailoverDryRun, status.State)
		require.Contains(t, fmt.Sprint(status.Plan), "set super_read_only on "+first.Addr)
		require.Equal(t, before, observe())
		require.Equal(t, types.FailoverNone, runJSON[types.FailoverStatus](t, cluster.Leader(t), "failover", "status").State)
	})
	t.Run("under load", func(t *testing.T) { switchOver(t, first, second) })
	t.Run("the plugin is installed and the settings are persisted", func(t *testing.T) {
		require.Equal(t, "rpl_semi_sync_source", second.Value(t, "SELECT name FROM mysql.plugin"))
		require.Equal(t, "ON", persisted(t, second)["rpl_semi_sync_source_enabled"])
		require.Equal(t, "1000000000", persisted(t, second)["rpl_semi_sync_source_timeout"])
		require.Equal(t, "ON", persisted(t, second)["super_read_only"], "the operator's own setting")
		require.Equal(t, "ON", persisted(t, first)["super_read_only"])
		require.Equal(t, "OFF", persisted(t, first)["rpl_semi_sync_source_enabled"])
	})
	t.Run("and back", func(t *testing.T) {
		switchOver(t, second, first)
		require.NotContains(t, persisted(t, first), "super_read_only", "the fence outlasts the promotion")
		require.NotContains(t, persisted(t, first), "read_only")
	})
	t.Run("a promoted source that crashes starts read-only, and joins as the manual says", func(t *testing.T) {
		first.Options.SemiSync = testbed.SemiSyncPlugins{} // the plugin is installed
		steps := readReturnSteps(t)
		steps.kill(t, first)
		requireFailover(t, cluster, failoverTo(second))
		requireEventsRun(t, second, events)
		steps.start(t, first)
		requireFenced(t, first)
		require.Empty(t, steps.compare(t, first, second))
		steps.rejoin(t, first)
		first.ReplicateFrom(t, cluster.Members[2].MySQLAddr)
		testbed.RequireEqual(t, second, first, replica)
	})
}

func TestFailoverRefusals(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	createOperator(t, source, candidate)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFromMySQL(t, source)
	candidate.WaitFor(t, insertFew(t, source))
	refused := func(t *testing.T, request types.FailoverRequest, parts ...string) string {
		before := configuration(t, candidate)
		_, err := tryFailover(t, cluster, request)
		requireRefusal(t, err, parts...)
		require.Equal(t, before, configuration(t, candidate))
		require.Equal(t, source.Addr, cluster.SyncerStatus(t).MySQLAddr)
		return err.Error()
	}

	t.Run("the present source", func(t *testing.T) { refused(t, failoverTo(source), "is the present source") })
	t.Run("missing grants", func(t *testing.T) {
		request := types.FailoverRequest{MySQLAddr: candidate.Addr, Force: true, DryRun: true}
		candidate.Exec(t, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 60")
		refusal := refused(t, request, "delayed replica", "GRANT SYSTEM_VARIABLES_ADMIN, EVENT ON", "REPLICATION_SLAVE_ADMIN, RELOAD")
		candidate.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0", "START REPLICA")
		for _, server := range []*testbed.MySQL{source, candidate} {
			pasted := regexp.MustCompile("run on " + server.Addr + `:\s+(GRANT .*);`).FindStringSubmatch(refusal)
			require.NotNil(t, pasted, refusal)
			server.Exec(t, "SET sql_log_bin = 0", pasted[1])
		}
		_, err := tryFailover(t, cluster, request)
		require.NoError(t, err, "one reply did not name all")
	})
	t.Run("a wrong password", func(t *testing.T) {
		request := failoverTo(candidate)
		request.AdminPassword += "-wrong"
		require.NotContains(t, refused(t, request, "Access denied"), "force")
	})
	t.Run("force does not cover an old source that refuses a login", func(t *testing.T) {
		for _, account := range []testbed.Account{operator, {User: testbed.User, Password: testbed.Password}} {
			source.Exec(t, "SET sql_log_bin = 0", "ALTER USER "+account.Name()+" IDENTIFIED BY 'changed'")
			request := failoverTo(candidate)
			require.NotContains(t, refused(t, request, "Access denied", source.Addr), "force")
			request.Force = true
			refused(t, request, "Access denied", source.Addr)
			source.Exec(t, "SET sql_log_bin = 0", "ALTER USER "+account.Name()+" IDENTIFIED BY '"+account.Password+"'")
		}
	})
	t.Run("a candidate that lacks an enabled event", func(t *testing.T) {
		source.Exec(t, "SET sql_log_bin = 0", "CREATE EVENT app.unlogged ON SCHEDULE EVERY 1 DAY DO SET @a = 1")
		refused(t, failoverTo(candidate), "lacks scheduled events", "`app`.`unlogged`")
		source.Exec(t, "SET sql_log_bin = 0", "DROP EVENT app.unlogged")
	})
	t.Run("a candidate whose options leave changes out", func(t *testing.T) {
		candidate.WaitFor(t, source.Commit(t, "CREATE EVENT app.daily ON SCHEDULE EVERY 1 DAY DO SET @a = 1"))
		candidate.Options.Flags = []string{"--binlog-ignore-db=reports", "--replica-skip-errors=1062", "--event-scheduler=DISABLED"}
		candidate.Restart(t)
		request := failoverTo(candidate)
		refused(t, request, "binlog-ignore-db=reports", "replica_skip_errors=1062", "event_scheduler=DISABLED")
		request.Force = true
		refused(t, request, "binlog-ignore-db=reports")
		candidate.Options.Flags = nil
		candidate.Restart(t)
	})
	t.Run("a filtered or delayed candidate", func(t *testing.T) {
		candidate.Exec(t, "STOP REPLICA", "CHANGE REPLICATION FILTER REPLICATE_IGNORE_DB = (reports)")
		refused(t, failoverTo(candidate), "replication filters")
		candidate.Exec(t, "CHANGE REPLICATION FILTER REPLICATE_IGNORE_DB = ()", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 60")
		refused(t, failoverTo(candidate), "delayed replica")
		candidate.Exec(t, "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0", "START REPLICA")
	})
	t.Run("an old source that is itself a replica", func(t *testing.T) {
		source.ReplicateFrom(t, testbed.FreeAddr(t))
		refused(t, failoverTo(candidate), "read-only does not stop")
		source.Promote(t)
	})
	t.Run("errant transactions", func(t *testing.T) {
		errant := candidate.Commit(t, "CREATE DATABASE errant")
		refused(t, failoverTo(candidate), "errant", errant.String())
	})
	t.Run("a dead source that was not lossless needs force", func(t *testing.T) {
		// The candidate replicates straight from the source, and gets ahead of the cluster.
		cluster.StopSyncer(t)
		candidate.WaitFor(t, insertFew(t, source))
		source.Kill()
		request := failoverTo(candidate)
		refused(t, request, "cannot be reached", "was not lossless", "force")
		request.Force = true
		require.Contains(t, fmt.Sprint(requireFailover(t, cluster, request).Warnings), "forced")
		member.WaitFor(t, candidate.Executed(t)) // with the errant transaction
		requireFlowing(t, candidate, cluster)
	})
}

func TestInterruptedFailover(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, candidate := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	createOperator(t, source, candidate)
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
			_, err := api.Failover(t.Context(), failoverTo(candidate))
			replied <- err
		}()
		awaitFailover(t, types.FailoverRunning, "fence")
		testbed.Query(t, reader, "LOCK TABLES app.notes READ")
		testbed.Query(t, writer, insertNote)
		testbed.Query(t, writer, "UNLOCK TABLES")
		awaitFailover(t, types.FailoverRunning, "catch_up")
		requireFenced(t, source)
		return replied, func() { testbed.Query(t, reader, "UNLOCK TABLES") }
	}

	t.Run("an abort puts both servers back", func(t *testing.T) {
		before := configuration(t, source) + configuration(t, candidate)
		reply, release := startStalled(t)
		_, err := cluster.TryStartSyncer(t, testbed.SourceRequest(source.Addr))
		requireRefusal(t, err, "failover", "under way")
		status := runJSON[types.FailoverStatus](t, cluster.Follower(t), "failover", "abort")
		require.Equal(t, types.FailoverAborted, status.State)
		require.Empty(t, status.Warnings)
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step catch_up")
		release()
		require.Equal(t, before, configuration(t, source)+configuration(t, candidate))
		cluster.WaitUntilLossless(t)
		requireFlowing(t, source, cluster)
		testbed.RequireEqual(t, source, candidate)
	})

	t.Run("an applier that stays blocked aborts it", func(t *testing.T) {
		reply, release := startStalled(t)
		defer release()
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step catch_up", "has applied nothing")
		requireFlowing(t, source, cluster)
	})

	t.Run("a grant that is lost on the way aborts it", func(t *testing.T) {
		reply, release := startStalled(t)
		unlogged := func(statement string) {
			candidate.Exec(t, "SET sql_log_bin = 0", "SET GLOBAL super_read_only = OFF", statement)
		}
		unlogged("REVOKE INSERT ON mysql.plugin FROM " + operator.Name())
		release()
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step semi_sync", "INSERT command denied")
		requireFlowing(t, source, cluster)
		unlogged("GRANT INSERT ON mysql.plugin TO " + operator.Name())
	})

	t.Run("a commit on the candidate while it gets the plugin aborts it", func(t *testing.T) {
		candidate.WaitFor(t, source.Commit(t, "CREATE TABLE app.stray (id INT AUTO_INCREMENT PRIMARY KEY)"))
		reply, release := startStalled(t)
		// The lock holds INSTALL PLUGIN, for which super_read_only is off, until the row is in.
		locker := candidate.Connect(t)
		testbed.Query(t, locker, "LOCK TABLES mysql.plugin READ")
		release()
		testbed.Eventually(t, "a privileged write to pass", func() error { return candidate.TryExec("INSERT INTO app.stray VALUES ()") })
		testbed.Query(t, locker, "UNLOCK TABLES")
		stray := candidate.UUID + ":1"
		requireRefusal(t, testbed.Receive(t, "the reply", reply), "aborted at step repoint", "errant", stray)
		require.Empty(t, persisted(t, candidate))
		require.Equal(t, "0 10000", candidate.Value(t, "SELECT CONCAT(@@rpl_semi_sync_source_enabled, ' ', @@rpl_semi_sync_source_timeout)"))
		source.Exec(t, "SET gtid_next = '"+stray+"'", "INSERT INTO app.stray VALUES (1)")
		requireFlowing(t, source, cluster)
	})

	t.Run("the next leader carries it on, and no member keeps a password", func(t *testing.T) {
		candidate.WaitFor(t, source.Executed(t))
		// The failover then makes its own account.
		candidate.ReplicateFrom(t, testbed.FreeAddr(t))
		insertFew(t, source)
		reader, api := candidate.Connect(t), cluster.Leader(t).API
		testbed.Query(t, reader, "LOCK TABLES app.notes READ")
		var calling sync.WaitGroup
		defer calling.Wait()
		calling.Go(func() { _, _ = api.Failover(t.Context(), failoverTo(candidate)) }) // its member dies
		var temporary string
		testbed.Eventually(t, "the failover's own channel", func() error {
			rows := candidate.Query(t, `SELECT user_password AS password FROM mysql.slave_master_info JOIN performance_schema.replication_connection_status s
				ON s.channel_name = user_name COLLATE utf8mb3_bin WHERE user_name = 'binraft_failover' AND received_transaction_set <> ''`)
			if len(rows) == 0 {
				return errors.New("it has received nothing")
			}
			temporary = rows[0]["password"]
			return nil
		})
		cluster.Kill()
		cluster.Start(t)
		dead := cluster.Leader(t)
		dead.Kill()
		testbed.Query(t, reader, "UNLOCK TABLES")
		awaitFailover(t, types.FailoverDone, "")
		dead.Start(t)
		testbed.Eventually(t, "the key to be deleted", func() error {
			for _, m := range cluster.Members {
				if _, err := os.Stat(filepath.Join(m.DataDir, "failover.meta")); err == nil {
					return fmt.Errorf("%s has it", m)
				}
			}
			return nil
		})
		requireInNoFile(t, cluster, operator.Password)
		requireInNoFile(t, cluster, temporary)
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
		status := runJSON[types.FailoverStatus](t, cluster.Leader(t), "failover", "status")
		require.Contains(t, fmt.Sprint(status.Warnings), "opened for writes after the fence")
		require.Equal(t, "ON", source.Row(t, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_source_status'")["Value"], "durable: commits there would return")
	})

	t.Run("an abort releases no commit that waits on the candidate", func(t *testing.T) {
		source, candidate = candidate, source
		candidate.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
		candidate.Options.SemiSync = testbed.SourcePlugins()
		candidate.ReplicateFrom(t, cluster.Leader(t).MySQLAddr)
		_, release := startStalled(t)
		// Without the syncer's login the failover stays at repoint, where the candidate has semi-sync on.
		candidate.Exec(t, "SET sql_log_bin = 0", "SET GLOBAL super_read_only = OFF", "ALTER USER repl@'127.0.0.1' ACCOUNT LOCK")
		release()
		awaitFailover(t, types.FailoverRunning, "repoint")
		returned := make(chan error, 1)
		go func() {
			for { // each try of the step closes it again
				if err := candidate.TryExec("SET GLOBAL read_only = OFF", insertNote); testbed.ErrorCode(err) != errReadOnly {
					returned <- err
					return
				}
			}
		}()
		testbed.Eventually(t, "a commit to wait", func() error {
			if candidate.SemiSyncStatus(t, "wait_sessions") != "1" {
				return errors.New("none does")
			}
			return nil
		})
		status := runJSON[types.FailoverStatus](t, cluster.Leader(t), "failover", "abort")
		candidate.Kill()
		require.Error(t, testbed.Receive(t, "the commit to end", returned), "durable: a commit that only the candidate has returned")
		require.Contains(t, fmt.Sprint(status.Warnings), "commits wait on it")
		requireFlowing(t, source, cluster)
	})
}
