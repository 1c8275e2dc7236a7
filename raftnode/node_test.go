package raftnode

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage/storagetest"
)

func TestOneMemberCommitsAndRestarts(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.commit("a", "b")
	require.NoError(t, c[0].stop())
	c[0].start()
	c.commit("c")
	c.awaitLines("a", "b", "c")
}

func TestAnotherMemberTakesOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	old, oldTerm := c.leader()
	_, err := c.without(old)[0].node.Commit(t.Context(), oldTerm, []byte("forwarded"))
	require.ErrorIs(t, err, ErrNotLeader)

	require.NoError(t, old.stop())
	next, term := c.leader()
	require.Greater(t, term, oldTerm)
	_, err = next.node.Commit(t.Context(), oldTerm, []byte("stale"))
	require.ErrorIs(t, err, ErrNotLeader)

	c.commit("b")
	old.start()
	c.awaitLines("a", "b")
	require.Eventually(t, func() bool { return next.node.TransferLeadership(t.Context(), old.name) == nil }, patience, poll)
	leader, _ := c.leader()
	assert.Equal(t, old.name, leader.name)
}

func TestNothingCommitsBeforeAQuorumHasSynced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	c.awaitLines("a")
	leader, term := c.leader()
	followers := c.without(leader)
	var openings []func()
	for _, m := range followers {
		m.disk.gate.Lock()
		open := sync.OnceFunc(m.disk.gate.Unlock)
		defer open()
		openings = append(openings, open)
	}
	index, err := leader.node.Propose(t.Context(), term, []*raftpb.Entry{{Data: []byte("b")}})
	require.NoError(t, err)
	for _, m := range followers {
		require.Eventually(t, func() bool { return m.disk.syncing.Load() > 0 }, patience, poll)
		// A stream keeps its order, so an early acknowledgement would precede these answers to heartbeats.
		for range 3 {
			since := time.Now()
			require.Eventually(t, func() bool {
				leader.node.mu.Lock()
				defer leader.node.mu.Unlock()
				return leader.node.transport.peers[m.node.id].heard.After(since)
			}, patience, poll)
		}
	}
	require.Less(t, leader.node.Status().Commit, index)

	openings[0]()
	cluster{leader, followers[0]}.awaitLines("a", "b")
	assert.Equal(t, []string{"a"}, followers[1].journal.read())
}

func TestCommittedEntriesSurvivePowerCuts(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	c := startCluster(t, 3)
	var committed []string
	for round := range 5 {
		leader, term := c.leader()
		for _, m := range c {
			m.disk.CrashAt(5 + random.IntN(60))
		}
		for i := 0; ; i++ {
			line := fmt.Sprint(round, "-", i, strings.Repeat(".", random.IntN(6000)))
			if _, err := leader.node.Commit(t.Context(), term, []byte(line)); err != nil {
				break
			}
			committed = append(committed, line)
		}
		for _, m := range c {
			left := m.disk.Crash(random.Uint64())
			_ = m.stop()
			m.disk = &gatedDisk{FS: left}
		}
		// The others alone must have all that the leader reported.
		for _, m := range c.without(leader) {
			m.start()
		}
		successor, _ := c.leader()
		held := successor.journal.read()
		require.GreaterOrEqual(t, len(held), len(committed), "durable")
		require.Equal(t, strings.Join(committed, "\n"), strings.Join(held[:len(committed)], "\n"), "durable")
		committed = held
		leader.start()
		c.awaitLines(committed...)
	}
	assert.NotEmpty(t, committed)
}

func TestUncommittedEntriesAreReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	old, term := c.leader()
	for _, m := range c.without(old) {
		require.NoError(t, m.stop())
	}
	index, err := old.node.Commit(t.Context(), term, []byte("orphan"))
	require.ErrorIs(t, err, ErrOutcomeUnknown)
	require.Eventually(t, func() bool { return old.log.LastIndex() == index }, patience, poll)
	require.NoError(t, old.stop())

	for _, m := range c.without(old) {
		m.start()
	}
	c.commit("b")
	old.start()
	c.awaitLines("a", "b")
	require.NoError(t, old.stop())
	old.start()
	c.awaitLines("a", "b")
}

func TestLateJoinerTakesASnapshotAndIsPromoted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	purged := c.commit("a", "b")
	snapshot, err := json.Marshal(c[0].journal.read())
	require.NoError(t, err)
	c.commit("c")
	require.NoError(t, c[0].log.Compact(purged, snapshot))

	joiner := newTestMember(t, "joiner")
	require.NoError(t, c[0].node.AddMember(t.Context(), joiner.name, joiner.url, "", false))
	joiner.first = c[0].node.Status().Membership
	require.Len(t, joiner.first.Voters(), 1)
	joiner.start()
	c = append(c, joiner)
	c.awaitLines("a", "b", "c")
	assert.True(t, joiner.journal.restored)
	require.Eventually(t, func() bool { return len(joiner.node.Status().Membership.Voters()) == 2 }, patience, poll)

	require.NoError(t, joiner.stop())
	joiner.start()
	c.commit("d")
	c.awaitLines("a", "b", "c", "d")
}

func TestRemovalKeepsTheQuorumAndStopsTheMember(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, _ := c.leader()
	down, up := c.without(leader)[0], c.without(leader)[1]
	downID := down.node.id
	require.NoError(t, down.stop())
	require.Eventually(t, func() bool {
		leader.node.mu.Lock()
		defer leader.node.mu.Unlock()
		return !leader.node.transport.reachable(downID)
	}, patience, poll)

	require.ErrorContains(t, leader.node.RemoveMember(t.Context(), up.name), "would lose the quorum")
	require.NoError(t, leader.node.RemoveMember(t.Context(), down.name))
	down.start()
	require.ErrorIs(t, down.awaitFailure(), ErrRemoved)
}

func TestEmptyDiskIsRefusedUntilReplaced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	leader, _ := c.leader()
	wiped := c.without(leader)[0]
	require.NoError(t, wiped.stop())
	wiped.disk = &gatedDisk{FS: storagetest.NewFS()}
	wiped.start()
	var lost *LostDataError
	require.ErrorAs(t, wiped.awaitFailure(), &lost)

	require.NoError(t, leader.node.ReplaceMember(t.Context(), wiped.name))
	wiped.first = leader.node.Status().Membership
	replacement, _ := wiped.first.ByName(wiped.name)
	require.Zero(t, replacement.KnownVersion, "it may come with another build")
	wiped.start()
	c.awaitLines("a")
}
