package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
)

// The state machine may be checkpointed at any moment, and a restart replays nothing before its checkpoint.
func TestMembershipIsSavedBeforeTheMachinePassesIt(t *testing.T) {
	t.Parallel()
	m := startCluster(t, 1)[0]
	var saved Identity
	m.journal.mu.Lock()
	m.journal.observe = func(entry *raftpb.Entry) {
		if entry.GetType() == raftpb.EntryConfChange {
			saved, _ = LoadIdentity(m.log)
		}
	}
	m.journal.mu.Unlock()
	require.NoError(t, m.node.AddMember(t.Context(), "learner", newTestMember(t, "learner").url, "", true))
	assert.Equal(t, m.node.Status().Membership, saved.Membership)
}
