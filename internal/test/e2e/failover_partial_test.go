package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestFailoverToACandidateWithHalfATransaction(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	source, candidate := startPair(t)
	createOperator(t, source, candidate)
	cluster, member := startSingle(t)
	makeLossless(t, cluster, source)
	source.Exec(t, "CREATE TABLE app.wide (id INT AUTO_INCREMENT PRIMARY KEY, filler TEXT)")
	// commitHalfway leaves the candidate's applier inside a statement, where it holds table locks.
	commitHalfway := func(t *testing.T) *testbed.Proxy {
		link := testbed.StartProxy(t, member.MySQLAddr)
		candidate.ReplicateFrom(t, link.Addr)
		candidate.WaitFor(t, source.Executed(t))
		held := link.BlackholeAfter(testbed.ToClient, 100_000)
		source.Exec(t, "INSERT INTO app.wide (filler) SELECT REPEAT('x', 5000) FROM information_schema.collations LIMIT 50")
		testbed.Receive(t, "the link to fall silent", held)
		awaitRow(t, candidate, "SELECT 1 FROM performance_schema.data_locks WHERE object_name = 'wide'")
		return link
	}

	t.Run("its link has fallen silent", func(t *testing.T) {
		commitHalfway(t)
		require.Empty(t, requireFailover(t, cluster, failoverTo(candidate)).Warnings)
		testbed.RequireEqual(t, source, candidate)
	})
	t.Run("its link is cut and the source is dead", func(t *testing.T) {
		source, candidate = candidate, source
		cluster.WaitUntilLossless(t)
		commitHalfway(t).Cut()
		source.Kill()
		requireFailover(t, cluster, failoverTo(candidate))
		require.Equal(t, "100", candidate.Value(t, "SELECT COUNT(*) FROM app.wide"))
		requireFlowing(t, candidate, cluster)
	})
}
