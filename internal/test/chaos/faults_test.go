package chaos

import (
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/chaos/disk"
	"binraft/internal/test/testbed"
)

func (c *faultyCluster) resolve(who target) []*testbed.Member {
	switch who {
	case nobody:
		return nil
	case everyone:
		return slices.Clone(c.members)
	}
	return []*testbed.Member{c.members[who]}
}

// doToMembers carries out a step that needs no MySQL server.
func (c *faultyCluster) doToMembers(s step) {
	targets := c.resolve(s.target)
	switch s.action {
	case transfer:
		c.transfer(targets[0])
		return
	case powerCut:
		c.stallSyncs(targets)
		fallthrough
	case kill, bounce:
		c.kill(targets)
	}
	c.afflict(s, targets)
}

// stallSyncs lets a few writes gather that are not synced.
func (c *faultyCluster) stallSyncs(members []*testbed.Member) {
	for _, m := range members {
		if !c.absent[m] {
			require.NoError(c.t, disk.Of(m.DataDir).StallSyncs())
		}
	}
	time.Sleep(2 * writerRest)
}

// kill freezes all its victims first, so that they die at the same moment.
func (c *faultyCluster) kill(victims []*testbed.Member) {
	for _, m := range victims {
		c.requireNoCrash(m)
		if m.Process().Running() {
			_ = syscall.Kill(m.Process().PID(), syscall.SIGSTOP) // one that is being removed may have just left
		}
	}
	for _, m := range victims {
		m.Kill()
		c.killed[m] = true
	}
}

// requireNoCrash lets a member exit by itself only cleanly, as a removed one does.
func (c *faultyCluster) requireNoCrash(m *testbed.Member) {
	if !c.killed[m] && !m.Process().Running() {
		require.Zero(c.t, m.Process().Wait(c.t), "the exit code of %s, which nothing killed", m)
	}
}

func (c *faultyCluster) afflict(s step, targets []*testbed.Member) {
	for _, m := range targets {
		if c.absent[m] {
			continue
		}
		switch s.action {
		case kill:
		case bounce:
			c.revive(m)
		case powerCut:
			lost, err := disk.Of(m.DataDir).LoseUnsynced(c.random, s.amount)
			require.NoError(c.t, err)
			c.sectorsLost += lost
		case pause:
			if m.Live() {
				m.Pause(c.t)
			}
		case fillDisk:
			require.NoError(c.t, disk.Of(m.DataDir).Fill())
		case split:
			c.spoilLinks(s, m, c.members[(slices.Index(c.members, m)+1)%len(c.members)])
		default:
			for _, other := range c.cluster.Others(m) {
				c.spoilLinks(s, m, other)
			}
		}
	}
}

func (c *faultyCluster) spoilLinks(s step, m, other *testbed.Member) {
	out, in := c.cluster.Link(c.t, m, other), c.cluster.Link(c.t, other, m)
	switch s.action {
	case isolate, split:
		out.Blackhole(testbed.ToServer)
		in.Blackhole(testbed.ToServer)
	case mute:
		out.Blackhole(testbed.ToServer)
	case deafen:
		in.Blackhole(testbed.ToServer)
	case disconnect:
		out.Cut()
		in.Cut()
	case slow:
		for _, link := range []*testbed.Link{out, in} {
			link.Delay(testbed.ToServer, time.Duration(s.amount)*time.Millisecond)
			link.Throttle(testbed.ToServer, 2<<20)
		}
	default:
		c.t.Fatalf("%q is no fault", s.action)
	}
}

// revive gives a member its space back first, as it may refuse to start without.
func (c *faultyCluster) revive(m *testbed.Member) {
	require.NoError(c.t, disk.Of(m.DataDir).Free())
	if c.killed[m] {
		m.LaunchProgram(c.t, c.program)
		delete(c.killed, m)
	} else if m.Process().Running() && !m.Live() {
		m.Resume(c.t)
	}
}

func (c *faultyCluster) endFaults() {
	for _, m := range c.members {
		c.requireNoCrash(m)
		if !c.absent[m] {
			c.revive(m)
		}
	}
	c.cluster.Heal()
}
