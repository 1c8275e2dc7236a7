package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestReplicaMovesBetweenMembersByItself(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, replica := startPair(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true, Flags: []string{"--reader-grace", "2s"}})
	cluster.Follow(t, source.Addr)
	for _, m := range cluster.Members {
		host, port := testbed.SplitAddr(t, m.MySQLAddr)
		replica.Exec(t, fmt.Sprintf("SELECT asynchronous_connection_failover_add_source('', '%s', %s, '', 50)", host, port))
	}
	replica.ReplicateFrom(t, cluster.Members[0].MySQLAddr)
	replica.Control(t, "STOP REPLICA",
		"CHANGE REPLICATION SOURCE TO SOURCE_CONNECTION_AUTO_FAILOVER = 1, SOURCE_RETRY_COUNT = 2, SOURCE_CONNECT_RETRY = 1", "START REPLICA")
	// attached writes rows, and returns the member through which they have reached the replica.
	attached := func(t *testing.T) *testbed.Member {
		written := insertFew(t, source)
		testbed.Eventually(t, "the replica to get new rows", func() error {
			if !replica.Executed(t).ContainsSet(written) {
				return fmt.Errorf("its status is %v", replica.ReplicaStatus(t))
			}
			return nil
		})
		port := replica.ReplicaStatus(t)["Source_Port"]
		for _, m := range cluster.Members {
			if strings.HasSuffix(m.MySQLAddr, ":"+port) {
				return m
			}
		}
		require.FailNow(t, "the replica is attached to no member", port)
		return nil
	}

	t.Run("when its member is killed", func(t *testing.T) {
		m := attached(t)
		m.Kill()
		require.NotSame(t, m, attached(t))
	})
	cluster.Start(t)
	t.Run("when its member is cut off from the quorum", func(t *testing.T) {
		m := attached(t)
		cluster.Isolate(t, m)
		require.NotSame(t, m, attached(t))
		cluster.Heal()
	})
	testbed.RequireEqual(t, source, replica)
}
