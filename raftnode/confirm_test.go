package raftnode

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConfirmingLeadershipWritesNothing(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		c := startCluster(t, size)
		leader, term := c.leader()
		last := leader.log.LastIndex()
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { assert.NoError(t, leader.node.ConfirmLeading(t.Context(), term)) })
		}
		callers.Wait()
		assert.Equal(t, last, leader.log.LastIndex())
		require.ErrorIs(t, leader.node.ConfirmLeading(t.Context(), term+1), ErrNotLeader)
		for _, follower := range c.without(leader) {
			require.ErrorIs(t, follower.node.ConfirmLeading(t.Context(), term), ErrNotLeader)
		}
	}
}

func TestALeaderWithoutAQuorumIsNotConfirmed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, term := c.leader()
	for _, follower := range c.without(leader) {
		require.NoError(t, follower.stop())
	}
	brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.Error(t, leader.node.ConfirmLeading(brief, term))
	require.ErrorIs(t, leader.node.ConfirmLeading(t.Context(), term), ErrNotLeader)
}

func TestADeposedLeaderIsNotConfirmed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	deposed, term := c.leader()
	require.NoError(t, deposed.node.ConfirmLeading(t.Context(), term))

	// Its mutex stops it as a pause of the process would, so it wakes up still taking itself for the leader.
	deposed.node.mu.Lock()
	c.without(deposed).commit("by its successor")
	stillLeading := deposed.node.leading
	deposed.node.mu.Unlock()
	require.Equal(t, term, stillLeading)
	require.ErrorIs(t, deposed.node.ConfirmLeading(t.Context(), term), ErrNotLeader)
}
