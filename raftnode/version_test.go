package raftnode

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheClusterVersionRisesWithTheLastMember(t *testing.T) {
	const next = LatestVersion + 1
	c := startCluster(t, 3)
	upgrade := func(m *testMember, version int) {
		require.NoError(t, m.stop())
		m.known = version
		m.start()
	}
	refusal := func() error {
		leader, _ := c.leader()
		return leader.node.Status().Membership.Require(next, "a new feature")
	}
	upgrade(c[0], next)
	upgrade(c[1], next)
	require.Eventually(t, func() bool {
		return refusal().Error() == fmt.Sprintf("a new feature needs cluster version %d, and the cluster is at %d: upgrade and start m2", next, LatestVersion)
	}, patience, poll)

	upgrade(c[2], next)
	for _, m := range c {
		require.Eventually(t, func() bool { return m.node.Status().Membership.InUse() == next }, patience, poll)
	}
	require.NoError(t, refusal())

	require.NoError(t, c[2].stop())
	stored := Identity{Name: "m2", Membership: c[0].node.Status().Membership}
	_, err := Start(Config{Identity: stored})
	require.EqualError(t, err, fmt.Sprintf("member m2 knows cluster version %d, and the cluster is at %d; upgrade its binraft", LatestVersion, next))
}

func TestAnOutdatedMemberCannotJoin(t *testing.T) {
	c := startCluster(t, 1)
	require.NoError(t, c[0].stop())
	c[0].known = LatestVersion + 1
	c[0].start()
	leader, _ := c.leader()
	require.Eventually(t, func() bool { return leader.node.Status().Membership.InUse() == c[0].known }, patience, poll)

	late := newTestMember(t, "late")
	require.NoError(t, leader.node.AddMember(t.Context(), late.name, late.url, "", false))
	// Its own copy of the membership would stop it sooner than the cluster's word.
	late.first = leader.node.Status().Membership
	late.first.ClusterVersion = LatestVersion
	late.start()
	var outdated *OutdatedError
	require.ErrorAs(t, late.awaitFailure(), &outdated)
	require.Equal(t, OutdatedError{Name: "late", Known: LatestVersion, InUse: LatestVersion + 1}, *outdated)
}
