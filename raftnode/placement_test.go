package raftnode

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func hostsOf(ids ...uint64) (cluster Membership) {
	for _, id := range ids {
		cluster.Members = append(cluster.Members, Member{ID: id, Name: fmt.Sprint("n", id%10), PeerURL: fmt.Sprint("http://n", id%10)})
	}
	return cluster
}

func TestAMoveGivesUpNoCopyBeforeAllNewOnesAreWhole(t *testing.T) {
	cluster := hostsOf(1, 2, 3, 4)
	group := FoundingOf("g", Placement{Cluster: cluster, Wanted: []uint64{1, 2}}.Founders())
	move := Placement{Cluster: cluster, Wanted: []uint64{3, 4}}
	leader, _ := group.ByHost(1)
	for range 2 {
		_, givesUp := move.GivesUp(group, leader.ID)
		require.False(t, givesUp)
		group, _ = move.next(group, leader.ID)
	}
	require.Len(t, group.Members, 4)
	for _, host := range move.Wanted {
		require.False(t, move.Due(group, leader.ID), "n%d has not caught up", host)
		arrived, _ := group.ByHost(host)
		arrived.Learner, arrived.Promote = false, false
		group = group.with(arrived)
	}
	group, givesUp := move.GivesUp(group, leader.ID)
	require.True(t, givesUp)
	_, handOver := move.next(group, leader.ID)
	require.True(t, handOver, "the leader goes last, and not by its own hand")

	leader, _ = group.ByHost(3)
	group, _ = move.next(group, leader.ID)
	require.False(t, move.Due(group, leader.ID))
	require.False(t, slices.ContainsFunc(group.Members, func(m Member) bool { return m.Host < 3 }))
}

func TestACopyThatIsBroughtToARecoveredClusterBelongsToItsNamesake(t *testing.T) {
	group := FoundingOf("g", Placement{Cluster: hostsOf(4), Wanted: []uint64{4}}.Founders())
	recovered := Placement{Cluster: hostsOf(1, 14), Wanted: []uint64{14}}
	next, handOver := recovered.next(group, group.Members[0].ID)
	require.False(t, handOver)
	require.False(t, group.sameContent(next))
	require.EqualValues(t, 14, next.Members[0].Host)
	require.False(t, recovered.Due(next, group.Members[0].ID))
}
