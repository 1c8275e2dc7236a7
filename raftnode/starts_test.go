package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStartHistoryContradictsOnlyWhatItNeverHad(t *testing.T) {
	l := startHistory{{Number: 7, Nonce: "a", Term: 2, LastIndex: 10}, {Number: 8, Nonce: "b", Term: 3, LastIndex: 50}}
	for name, c := range map[string]struct {
		mark  mark
		older bool
	}{
		"all that it started with":    {mark{run{Start: 7, Nonce: "a"}, 3, 50}, false},
		"anything in the present run": {mark{run{Start: 8, Nonce: "b"}, 9, 900}, false},
		"a run too old to be kept":    {mark{run{Start: 6, Nonce: "x"}, 1, 1}, false},
		"an entry more":               {mark{run{Start: 7, Nonce: "a"}, 3, 51}, true},
		"a term more":                 {mark{run{Start: 7, Nonce: "a"}, 4, 50}, true},
		"the run of another copy":     {mark{run{Start: 8, Nonce: "c"}, 0, 0}, true},
		"a later run":                 {mark{run{Start: 9, Nonce: "c"}, 0, 0}, true},
	} {
		assert.Equal(t, c.older, l.contradicts(c.mark), name)
	}
	for range 2 * keptStarts {
		l = l.with(start{})
	}
	require.Len(t, l, keptStarts)
	require.EqualValues(t, 8+2*keptStarts, l.current().Number)
}

// copyDisk is a snapshot of the disk, as a backup takes it.
func (m *testMember) copyDisk() *gatedDisk { return &gatedDisk{FS: m.disk.Copy()} }

func (m *testMember) requireRefused() {
	var lost *LostDataError
	require.ErrorAs(m.t, m.awaitFailure(), &lost)
}

func TestAnOlderCopyFormsNoQuorumWithAMemberThatIsBehind(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	c.awaitLines("a")
	leader, _ := c.leader()
	restored, behind := c.without(leader)[0], c.without(leader)[1]
	require.NoError(t, restored.stop())
	backup := restored.copyDisk()
	restored.start()
	require.Eventually(t, func() bool {
		behind.node.mu.Lock()
		defer behind.node.mu.Unlock()
		return behind.node.transport.peers[restored.node.id].hello.Starts.current().Number == 2
	}, patience, poll)
	require.NoError(t, behind.stop())
	c.commit("only on two disks")
	require.NoError(t, leader.stop())
	require.NoError(t, restored.stop())

	restored.disk = backup
	behind.start()
	restored.start()
	restored.requireRefused()

	require.NoError(t, behind.stop())
	require.ErrorAs(t, restored.tryStart(), new(*LostDataError), "with nobody there to know")
	behind.start()
	leader.start()
	c.without(restored).awaitLines("a", "only on two disks")
}

func TestACopyOfARunningMemberIsRefusedAfterAnElection(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	c.awaitLines("a")
	leader, _ := c.leader()
	restored, other := c.without(leader)[0], c.without(leader)[1]
	backup := restored.copyDisk()
	index := c.commit("b")
	require.Eventually(t, func() bool {
		other.node.mu.Lock()
		defer other.node.mu.Unlock()
		return other.node.witness.marks[restored.node.ownHello().mark(0, 0).Run].Index >= index
	}, patience, poll)
	for _, m := range c {
		require.NoError(t, m.stop())
	}

	restored.disk = backup
	other.start()
	restored.start()
	restored.requireRefused()
}
