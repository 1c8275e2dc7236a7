//go:build chaos

package e2e

import (
	"testing"

	"binraft/internal/test/testbed"
)

func TestRepeatCommitsWaitWithTheOlderPlugin(t *testing.T) {
	t.Parallel()
	testCommitsWaitForAQuorum(t, testbed.MasterPlugins())
}

func TestRepeatHoldsWithAToken(t *testing.T) {
	t.Parallel()
	testHolds(t, "token-Secret-1")
}

func TestRepeatJobCheckOnAMillionRows(t *testing.T) {
	t.Parallel()
	startCheckBed(t).testThreeRowsAmong(t, 1_000_000)
}

func TestRepeatLargeTransactionWhileTheLeaderDiesTwice(t *testing.T) {
	t.Parallel()
	testLargeTransaction(t, func(_ *testbed.Proxy, cluster *testbed.Cluster) { cluster.CrashLeader(t) })
}
