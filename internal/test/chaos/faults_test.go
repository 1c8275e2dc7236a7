package chaos

import (
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/chaos/disk"
	"binraft/internal/test/testbed"
)

func (r *run) resolve(who target) []*testbed.Member {
	switch who {
	case nobody:
		return nil
	case everyone:
		return slices.Clone(r.members)
	}
	return []*testbed.Member{r.members[who]}
}

func (r *run) do(s step) {
	targets := r.resolve(s.target)
	switch s.action {
	case heal:
		r.heal()
	case powerCut:
		r.stallSyncs(targets)
		fallthrough
	case kill, bounce:
		r.kill(targets)
		r.afflict(s, targets)
	case cutSource:
		r.links[r.source].Cut()
	case stallStandby:
		r.standby.Exec(r.t, "STOP REPLICA IO_THREAD")
		r.upstream = nil
	case tear:
		r.links[r.source].CutAfter(testbed.ToClient, largeBytes*3/4)
		r.writeLarge(s.amount)
	case large:
		r.writeLarge(s.amount)
	case transfer:
		r.transfer(targets[0])
	case join:
		r.join()
	case remove:
		r.remove(targets[0])
	case replace:
		r.replace(targets[0])
	case purge:
		r.purge(s.amount)
	case switchOver, crashSource:
		r.failOver(s.action == crashSource)
	default:
		r.afflict(s, targets)
	}
}

func (r *run) writeLarge(rows int) {
	ended := r.load.writeLarge(r.source, rows)
	r.pending = append(r.pending, func() { testbed.Receive(r.t, "a large transaction to end", ended) })
}

// stallSyncs lets a few writes gather that are not synced.
func (r *run) stallSyncs(members []*testbed.Member) {
	for _, m := range members {
		if !r.absent[m] {
			require.NoError(r.t, disk.Of(m.DataDir).StallSyncs())
		}
	}
	time.Sleep(2 * writerRest)
}

// kill freezes all its victims first, so that they die at the same moment.
func (r *run) kill(victims []*testbed.Member) {
	for _, m := range victims {
		r.requireNoCrash(m)
		if m.Process().Running() {
			_ = syscall.Kill(m.Process().PID(), syscall.SIGSTOP) // one that is being removed may have just left
		}
	}
	for _, m := range victims {
		m.Kill()
		r.killed[m] = true
	}
}

// requireNoCrash lets a member exit by itself only cleanly, as a removed one does.
func (r *run) requireNoCrash(m *testbed.Member) {
	if !r.killed[m] && !m.Process().Running() {
		require.Zero(r.t, m.Process().Wait(r.t), "the exit code of %s, which nothing killed", m)
	}
}

func (r *run) afflict(s step, targets []*testbed.Member) {
	for _, m := range targets {
		if r.absent[m] {
			continue
		}
		switch s.action {
		case kill:
		case bounce:
			r.revive(m)
		case powerCut:
			lost, err := disk.Of(m.DataDir).LoseUnsynced(r.random, s.amount)
			require.NoError(r.t, err)
			r.sectorsLost += lost
		case pause:
			if m.Live() {
				m.Pause(r.t)
			}
		case fillDisk:
			require.NoError(r.t, disk.Of(m.DataDir).Fill())
		case split:
			r.spoilLinks(s, m, r.members[(slices.Index(r.members, m)+1)%len(r.members)])
		default:
			for _, other := range r.cluster.Others(m) {
				r.spoilLinks(s, m, other)
			}
		}
	}
}

func (r *run) spoilLinks(s step, m, other *testbed.Member) {
	out, in := r.cluster.Link(r.t, m, other), r.cluster.Link(r.t, other, m)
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
		r.t.Fatalf("%q is no fault", s.action)
	}
}

// revive gives a member its space back first, as it may refuse to start without.
func (r *run) revive(m *testbed.Member) {
	require.NoError(r.t, disk.Of(m.DataDir).Free())
	if r.killed[m] {
		m.LaunchProgram(r.t, r.program)
		delete(r.killed, m)
	} else if m.Process().Running() && !m.Live() {
		m.Resume(r.t)
	}
}

func (r *run) endFaults() {
	for _, m := range r.members {
		r.requireNoCrash(m)
		if !r.absent[m] {
			r.revive(m)
		}
	}
	r.cluster.Heal()
	for _, link := range r.links {
		link.Heal()
	}
}
