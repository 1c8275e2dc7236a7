package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestReplicasEndEqualThroughCrashesAndMoves(t *testing.T) {
	t.Parallel()
	servers := startServers(t, 3)
	source, staying, moving := servers[0], servers[1], servers[2]
	link := testbed.StartProxy(t, source.Addr)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Flags: []string{"--binlog-file-size", "1MiB"}})
	cluster.Follow(t, link.Addr)
	first := cluster.Leader(t)
	staying.ReplicateFrom(t, first.MySQLAddr)
	moving.ReplicateFrom(t, cluster.Others(first)[0].MySQLAddr)

	writers := testbed.StartWriters(t, source, 4, 20*time.Millisecond)
	scripts, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	for _, script := range scripts {
		source.ExecFile(t, script)
	}

	interruptLargeTransaction(t, source, link, cluster, 1, func() { cluster.CrashLeader(t) })
	writers.WaitForMore(t, 50)

	cluster.Kill()
	cluster.Start(t)
	writers.WaitForMore(t, 50)

	moving.ReplicateFrom(t, cluster.Others(first)[1].MySQLAddr)
	for _, m := range cluster.Members {
		m.Restart(t)
		m.WaitReady(t)
		writers.WaitForMore(t, 20)
	}
	writers.Stop(t)

	testbed.RequireEqual(t, source, staying, moving)
	writers.RequireOn(t, moving)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
	require.Equal(t, "4", staying.Value(t, "SELECT COUNT(*) FROM performance_schema.replication_applier_status_by_worker"))
}

func TestLargeTransactionArrivesOnceAndWhole(t *testing.T) {
	t.Parallel()
	testLargeTransaction(t, func(link *testbed.Proxy, _ *testbed.Cluster) { link.Drop() })
}

// testLargeTransaction has a fault interrupt one transaction twice.
func testLargeTransaction(t *testing.T, fault func(*testbed.Proxy, *testbed.Cluster)) {
	source, replica := startPair(t)
	link := testbed.StartProxy(t, source.Addr)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	cluster.Follow(t, link.Addr)
	replica.ReplicateFrom(t, cluster.Follower(t).MySQLAddr)

	interruptLargeTransaction(t, source, link, cluster, 2, func() { fault(link, cluster) })
	testbed.RequireEqual(t, source, replica)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}

// interruptLargeTransaction commits 20,000 rows at once. So many times over,
// it lets a part of them into the Raft log and then calls fault.
func interruptLargeTransaction(t *testing.T, source *testbed.MySQL, link *testbed.Proxy, cluster *testbed.Cluster, times int, fault func()) {
	t.Helper()
	// The transaction has about 6 MB, in events of 8 kB.
	const partBytes, partEntries = 2 << 20, 100

	// On connecting, the syncer fetches its last transaction again. This one is small.
	requireFlowing(t, source, cluster)
	// The source draws the GTID, so that other writers may go on beside it.
	const tag = "large"
	before := source.Executed(t)
	var large gtid.Set

	for round := range times {
		start := appliedIndex(t, cluster)
		held := link.BlackholeAfter(testbed.ToClient, partBytes)
		if round == 0 {
			source.Exec(t, "SET cte_max_recursion_depth = 20000, gtid_next = 'AUTOMATIC:"+tag+"'", `INSERT INTO app.notes (body)
				WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 20000)
				SELECT RPAD(n, 290, '.') FROM counted`)
			large = source.Executed(t).Subtract(before).Intersect(testbed.ParseSet(t, source.UUID+":"+tag+":1-1000"))
			require.EqualValues(t, 1, large.Count())
		}
		testbed.Receive(t, "a part of the transaction to pass", held)
		// The dump that fetches the last transaction again runs on into this one until
		// the syncer hangs up, and can use up the part. Then a little more may pass.
		seen, moved := start, time.Now()
		testbed.Eventually(t, "that part to be committed", func() error {
			got := appliedIndex(t, cluster)
			if got >= start+partEntries {
				return nil
			} else if got != seen {
				seen, moved = got, time.Now()
			} else if time.Since(moved) > time.Second {
				testbed.Receive(t, "more of it to pass", link.BlackholeAfter(testbed.ToClient, partBytes/4))
				moved = time.Now()
			}
			return fmt.Errorf("the log went from entry %d to %d", start, got)
		})
		for _, m := range cluster.Members {
			require.False(t, m.Executed(t).ContainsSet(large), "atomic: %s counts a transaction that it has only a part of", m)
		}
		fault()
		link.Drop() // with the bytes that it holds for a syncer that is gone
	}
	link.Heal()
	cluster.WaitFor(t, large)
}
