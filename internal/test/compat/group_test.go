//go:build compat

package compat

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// MySQL 8.0 logs a view change when a member joins, and each member gives it a commit time of its own.
func TestRepointingWithinAGroupAfterAViewChange(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 3, testbed.MySQLOptions{Version: testbed.MySQL80, Flags: []string{
		"--plugin-load-add=group_replication.so", "--group-replication-group-name=" + uuid.NewString(), "--group-replication-start-on-boot=OFF",
		"--group-replication-ip-allowlist=127.0.0.1", "--group-replication-recovery-get-public-key=ON", "--report-host=127.0.0.1",
	}})
	seed := testbed.FreeAddr(t)
	for i, server := range servers {
		local := seed
		if i > 0 {
			local = testbed.FreeAddr(t)
		}
		server.Exec(t, fmt.Sprintf("SET GLOBAL group_replication_local_address = '%s', group_replication_group_seeds = '%s', group_replication_bootstrap_group = %t", local, seed, i == 0),
			fmt.Sprintf("START GROUP_REPLICATION USER = '%s', PASSWORD = '%s'", testbed.User, testbed.Password))
		testbed.Eventually(t, server.String()+" to join", func() error {
			if state := server.Value(t, "SELECT member_state FROM performance_schema.replication_group_members WHERE member_id = @@server_uuid"); state != "ONLINE" {
				return errors.New("it is " + state)
			}
			return nil
		})
	}
	all := servers[2].Executed(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
	cluster.Follow(t, servers[0].Addr)
	cluster.WaitFor(t, all)
	servers[1].WaitFor(t, all)
	require.Equal(t, servers[1].UUID, cluster.StartSyncer(t, testbed.SourceRequest(servers[1].Addr)).SourceUUID)
	cluster.WaitFor(t, servers[0].Commit(t, "CREATE DATABASE app"))
	servers[2].WaitFor(t, servers[0].Executed(t))
	require.Equal(t, servers[2].UUID, cluster.StartSyncer(t, testbed.SourceRequest(servers[2].Addr)).SourceUUID)
}
