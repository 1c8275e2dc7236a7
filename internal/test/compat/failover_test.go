//go:build compat

package compat

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/raftnode"
)

func TestFailoverCarriesEventsOnEachVersion(t *testing.T) {
	t.Parallel()
	for _, version := range versions() {
		t.Run(version, func(t *testing.T) {
			servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Version: version})
			first, second := servers[0], servers[1]
			cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
			first.Exec(t, "SET GLOBAL event_scheduler = ON", "CREATE DATABASE app",
				"CREATE EVENT app.runs ON SCHEDULE EVERY 1 DAY DO SET @a = 1", "CREATE EVENT app.rests ON SCHEDULE EVERY 1 DAY DISABLE DO SET @a = 1")
			cluster.Follow(t, first.Addr)
			second.ReplicateFromMySQL(t, first)
			promote := func(candidate *testbed.MySQL, force bool) {
				request := testbed.FailoverRequest(candidate)
				request.Force = force
				status, err := cluster.TryFailover(t, request)
				require.NoError(t, err)
				require.NotContains(t, fmt.Sprint(status.Warnings), "event")
				require.Equal(t, "runs", candidate.Value(t, "SELECT event_name FROM information_schema.events WHERE status = 'ENABLED'"))
				require.Equal(t, "ON", candidate.Value(t, "SELECT @@event_scheduler"))
			}
			promote(second, false)
			first.ReplicateFromMySQL(t, second)
			first.WaitFor(t, second.Executed(t))
			cluster.WaitFor(t, second.Executed(t))
			second.Kill()
			promote(first, true)
		})
	}
}

func TestFailoverDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, candidate := servers[0], servers[1]
	cluster := startReleased(t)
	cluster.Follow(t, source.Addr)
	candidate.ReplicateFromMySQL(t, source)
	candidate.WaitFor(t, source.Commit(t, "CREATE DATABASE app", "CREATE TABLE app.t (n INT)", "CREATE EVENT app.runs ON SCHEDULE EVERY 1 DAY DO SET @a = 1"))
	// The lock keeps each failover at its first step.
	locker := candidate.Connect(t)
	testbed.Query(t, locker, "SET GLOBAL super_read_only = ON")
	testbed.Query(t, locker, "LOCK TABLES app.t READ")
	cluster.WaitFor(t, source.Commit(t, "INSERT INTO app.t VALUES (1)"))

	request := testbed.FailoverRequest(candidate)
	upgrade := func(m *testbed.Member) {
		m.Restart(t)
		m.WaitReady(t)
	}
	lead := func(m *testbed.Member) {
		testbed.Eventually(t, m.String()+" to lead", func() error {
			_, err := cluster.Leader(t).API.TransferLeader(t.Context(), m.Name)
			return err
		})
	}
	await := func(state string) (status types.FailoverStatus) {
		testbed.Eventually(t, "the failover to be "+state, func() error {
			if status = testbed.MustCall(t, cluster, (*apiclient.Client).FailoverStatus); status.State != state {
				return fmt.Errorf("it is %+v", status)
			}
			return nil
		})
		return status
	}
	begin := func() {
		ctx, hangUp := context.WithCancel(t.Context())
		var calling sync.WaitGroup
		defer calling.Wait()
		defer hangUp()
		api := cluster.Leader(t).API
		calling.Go(func() { _, _ = api.Failover(ctx, request) }) // the status tells
		await(types.FailoverRunning)
	}

	upgrade(cluster.Members[0])
	lead(cluster.Members[0])
	testbed.Eventually(t, "the leader to record its version", func() error {
		self, err := cluster.Members[0].Describe(t.Context())
		if err == nil && self.KnownVersion != raftnode.LatestVersion {
			err = fmt.Errorf("it has %d", self.KnownVersion)
		}
		return err
	})
	_, err := cluster.TryFailover(t, request)
	require.ErrorContains(t, err, "would stay in the members' files")
	require.ErrorContains(t, err, "upgrade and start n2, n3")

	t.Log("a released leader logs in with what an upgraded one recorded")
	request.Force = true
	begin()
	lead(cluster.Members[1])
	require.NotContains(t, fmt.Sprint(testbed.MustCall(t, cluster, (*apiclient.Client).AbortFailover).Warnings), "could not")

	t.Log("and the other way round")
	request.Force = false
	begin()
	upgrade(cluster.Members[2])
	upgrade(cluster.Members[1])
	testbed.Query(t, locker, "UNLOCK TABLES")
	require.Contains(t, fmt.Sprint(await(types.FailoverDone).Warnings), "change it")
	require.Equal(t, "ENABLED", candidate.Value(t, "SELECT status FROM information_schema.events"))
	cluster.WaitFor(t, candidate.Commit(t, "INSERT INTO app.t VALUES (2)"))
}
