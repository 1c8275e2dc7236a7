//go:build chaos

package autofailover

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestRepeatSettingUpInstances(t *testing.T) {
	t.Parallel()
	f := &fixture{ReplicaSet: testbed.NewReplicaSet(t, testbed.ReplicaSetOptions{MySQL: testbed.MySQLOptions{Supervised: true}})}
	f.Instances[0].Exec(t, "CREATE TABLE app.notes (body VARCHAR(40) PRIMARY KEY)", "INSERT INTO app.notes VALUES ('first')")
	step(t, "a replica is added before the policy, and the source never", f.testReplicaBeforePolicy)
	step(t, "what cannot be an instance is refused", f.testRefusals)
	step(t, "an empty server is filled by a clone", f.testFillingByClone)
	step(t, "the replicas' lists follow the members", f.testMemberLists)
	step(t, "a member's ports outlast its restart", f.testRouterSetting)
	step(t, "a changed password shows before a failover needs it", f.testChangedPassword)
	step(t, "no reply has a password", func(t *testing.T) { requireNoPassword(t, f.ReplicaSet) })
}

func (f *fixture) testReplicaBeforePolicy(t *testing.T) {
	source, replica := f.Instances[0], f.Instances[1]
	cli(t, f.ReplicaSet, "instance", "add", replica.Name, "--mysql-addr", replica.Addr)
	waitForProblem(t, f.ReplicaSet, replica, types.InstanceBroken, "--admin-user")
	require.Contains(t, testbed.MustCall(t, f.Cluster, (*apiclient.Client).Policy).ReadyReason, "automatic failover is off")

	printed := cli(t, f.ReplicaSet, "failover", "policy", "--auto", "--admin-user", testbed.OperatorUser, "--admin-password", testbed.OperatorPassword)
	require.NotContains(t, printed, testbed.OperatorPassword)
	f.WaitUntilReady(t)
	testbed.RequireEqual(t, source.MySQL, replica.MySQL)
	sources := func() (names []string) {
		for _, instance := range testbed.MustCall(t, f.Cluster, (*apiclient.Client).Instances) {
			if instance.Role == types.RoleSource && instance.ServerUUID == source.UUID {
				names = append(names, instance.Name)
			}
		}
		return names
	}
	require.Len(t, sources(), 1, "the cluster adds the source by itself")
	f.Add(t, source)
	require.Equal(t, []string{source.Name}, sources(), "the operator's name replaces the cluster's")
}

func (f *fixture) testRefusals(t *testing.T) {
	replica, spare := f.Instances[1], f.Instances[2]
	refused := func(name string, request types.InstanceRequest, reason string) {
		t.Helper()
		err := f.TrySetInstance(t, name, request)
		require.Error(t, err)
		t.Log(err)
		assert.ErrorContains(t, err, reason)
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusConflict, http.StatusBadGateway}, types.StatusOf(err), err)
		assert.NotContains(t, err.Error(), testbed.OperatorPassword)
	}
	at := func(addr string) types.InstanceRequest { return types.InstanceRequest{MySQLAddr: addr} }
	refused("db9", at(""), "mysql_addr")
	refused("db9", at(testbed.FreeAddr(t)), "refused")
	refused("db9", at(replica.Addr), replica.Name)
	refused("db9", at(f.Members[0].MySQLAddr), "member")
	for _, m := range f.Members {
		refused("db9", at(m.WriteAddr), "write port or read port of the member "+m.Name)
		_, err := f.Members[0].API.StartSyncer(t.Context(), types.SyncerRequest{MySQLAddr: &m.ReadAddr})
		require.ErrorContains(t, err, "write port or read port of the member "+m.Name)
	}
	refused("db9", types.InstanceRequest{MySQLAddr: spare.Addr, Priority: new(101)}, "100")
	refused("db'9", at(spare.Addr), "name")

	operator := testbed.Account{User: testbed.OperatorUser}.Name()
	for _, fault := range []struct{ cause, cure, reason string }{
		{fmt.Sprint("SET GLOBAL server_id = ", replica.ServerID), fmt.Sprint("SET GLOBAL server_id = ", spare.ServerID), "server_id"},
		{"SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = ON", "gtid_mode"},
		{"REVOKE REPLICATION_SLAVE_ADMIN ON *.* FROM " + operator, "GRANT REPLICATION_SLAVE_ADMIN ON *.* TO " + operator, "GRANT REPLICATION_SLAVE_ADMIN"},
		{"ALTER USER " + operator + " ACCOUNT LOCK", "ALTER USER " + operator + " ACCOUNT UNLOCK", "locked"},
	} {
		spare.Exec(t, "SET sql_log_bin = 0", fault.cause)
		refused(spare.Name, at(spare.Addr), fault.reason)
		spare.Exec(t, "SET sql_log_bin = 0", fault.cure)
	}
	unlogged := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--log-replica-updates=OFF"}})
	unlogged.CreateAccount(t, testbed.Account{User: testbed.OperatorUser, Password: testbed.OperatorPassword, Grants: []string{"instances"}})
	refused("db9", at(unlogged.Addr), "restart it with log_replica_updates")
	require.Len(t, testbed.MustCall(t, f.Cluster, (*apiclient.Client).Instances), 2)
	require.Equal(t, "0", spare.Value(t, "SELECT @@read_only"), "a refusal changes nothing")
}

func (f *fixture) testFillingByClone(t *testing.T) {
	empty, mark := f.Instances[2], f.LastEventID(t)
	// Only a clone can bring what the binlog never had.
	for _, donor := range f.Except(empty) {
		testbed.Eventually(t, "a write on "+donor.Name, func() error {
			return donor.TryExec("SET sql_log_bin = 0", "SET @was = @@super_read_only", "SET GLOBAL super_read_only = OFF",
				"REPLACE INTO app.notes VALUES ('not in the binlog')", "SET GLOBAL super_read_only = @was")
		})
	}
	cli(t, f.ReplicaSet, "instance", "add", empty.Name, "--mysql-addr", empty.Addr, "--clone")
	require.Equal(t, empty.Name, f.WaitForEvent(t, mark, types.EventCloneDone).Instance)
	f.Source(t).Exec(t, "INSERT INTO app.notes VALUES ('after the clone')")
	f.RequireEqual(t)
	f.requireOnlyWritable(t, f.Instances[0])
}

func (f *fixture) testMemberLists(t *testing.T) {
	waitForLists := func(members []*testbed.Member) {
		var want []string
		for _, m := range members {
			want = append(want, m.MySQLAddr)
		}
		slices.Sort(want)
		for _, replica := range f.Instances[1:] {
			testbed.Eventually(t, replica.Name+" to list "+fmt.Sprint(want), func() error {
				var got []string
				for _, row := range replica.Query(t, "SELECT CONCAT(host, ':', port) AS addr FROM performance_schema.replication_asynchronous_connection_failover ORDER BY 1") {
					got = append(got, row["addr"])
				}
				if !slices.Equal(want, got) {
					return fmt.Errorf("it lists %v", got)
				}
				return nil
			})
		}
	}
	first := slices.Clone(f.Members)
	waitForLists(first)
	joined := f.Join(t)
	waitForLists(f.Members)
	waitForPort(t, joined.WriteAddr, f.Instances[0])
	testbed.MustRun(t, first[0].CLI(t, "member", "remove", joined.Name))
	waitForLists(first)
}

func (f *fixture) testRouterSetting(t *testing.T) {
	m, addr := f.Follower(t), testbed.FreeAddr(t)
	_, err := m.API.SetRouter(t.Context(), types.RouterRequest{WriteAddr: &addr, ReadAddr: new("")})
	require.NoError(t, err)
	for range 2 {
		waitForPort(t, addr, f.Instances[0])
		for _, closed := range []string{m.WriteAddr, m.ReadAddr} {
			_, err := testbed.Dial(closed, testbed.AppLogin())
			require.ErrorContains(t, err, "connection refused")
		}
		m.Restart(t) // with its old flags
	}
}

func (f *fixture) testChangedPassword(t *testing.T) {
	f.WaitUntilReady(t)
	f.Instances[0].Exec(t, "ALTER USER "+testbed.Account{User: testbed.OperatorUser}.Name()+" IDENTIFIED BY 'another-Secret-2'")
	waitForProblem(t, f.ReplicaSet, f.Instances[1], types.InstanceBroken, "--admin-password-file")
	f.SetPolicy(t, types.PolicyRequest{AdminPassword: new("another-Secret-2")})
	f.WaitForState(t, types.InstanceOK, f.Instances[:2]...)
	f.WaitUntilReady(t)
}
