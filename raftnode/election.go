package raftnode

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"binraft/internal/clock"
)

const (
	// campaignStagger spaces the voters' early campaigns, so that they do not split the vote.
	campaignStagger = 40 * time.Millisecond
	// A leader whose write takes this many election timeouts hands over: it can apply nothing.
	stalledWriteTimeouts = 3
)

func (n *Node) runTicks() {
	// On the beat, the groups of a member tick together, and their heartbeats share a packet.
	timer := time.NewTimer(0)
	defer timer.Stop()
	for stride := 1; ; timer.Reset(clock.UntilBeat(time.Duration(stride) * n.config.HeartbeatInterval)) {
		select {
		case <-timer.C:
		case <-n.ctx.Done():
			return
		}
		_ = n.step(func() (err error) {
			if stride > 1 && n.leading == 0 && n.leader != raft.None {
				stride = min(max(int(time.Since(n.contact)/n.config.HeartbeatInterval), 1), stride) // a heartbeat has made earlier ticks void
			}
			for ; stride > 0 && err == nil; stride-- {
				err = n.tick()
			}
			stride = n.stride()
			return err
		})
	}
}

// stride is how many ticks may wait. An idle leader need wake only for each heartbeat, and its followers before they would campaign.
func (n *Node) stride() int {
	heartbeat := time.Duration(n.heartbeatTicks) * n.config.HeartbeatInterval
	switch {
	case n.heartbeatTicks == 1 || n.leader == raft.None || n.share.busy || time.Since(n.contact) > heartbeat*3/2:
		return 1
	case n.leading != 0:
		return n.heartbeatTicks
	}
	return 2 * n.heartbeatTicks
}

func (n *Node) tick() error {
	now, wasBusy := time.Now(), n.share.busy
	if n.share.tick(now, n.config.Urgent); wasBusy && !n.share.busy {
		wake(n.writer.resting)
	}
	n.ticks++
	if n.diskFull != nil {
		return nil
	}
	n.raft.Tick()
	switch {
	case n.leading != 0:
		n.contact = now
		if n.writer.stalledFor() > stalledWriteTimeouts*n.config.ElectionTimeout {
			n.raft.TransferLeader(n.successor())
		}
		n.storage.handOverIfDamaged()
		if n.confirmations.sent != nil && len(n.membership.Voters()) == 1 {
			n.confirmations.resend(n.raft)
		}
		n.checkUpkeep()
	case n.leader == raft.None && n.campaignsAtOnce():
		return n.raft.Campaign()
	}
	return nil
}

// campaignsAtOnce tells a member that need not wait for the election timeout: the only voter, or the first of a new group.
func (n *Node) campaignsAtOnce() bool {
	voters, role := n.membership.Voters(), n.raft.BasicStatus().RaftState
	return len(voters) == 1 && voters[0].ID == n.id && role == raft.StateFollower || n.config.First && n.term == 0
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// streamEnded starts an election at once when the closed stream was the
// leader's. If the leader lives, the other voters refuse the pre-vote.
func (n *Node) streamEnded(from uint64) {
	_ = n.step(func() error {
		if from != n.leader {
			return nil
		}
		voters := slices.DeleteFunc(n.membership.Voters(), func(m Member) bool { return m.ID == from })
		if rank := slices.IndexFunc(voters, func(m Member) bool { return m.ID == n.id }); rank >= 0 {
			n.workers.Go(func() { n.campaignEarly(rank, len(voters)) })
		}
		return n.raft.ForgetLeader()
	})
}

func (n *Node) campaignEarly(rank, voters int) {
	delay := time.Duration(rank)*campaignStagger + campaignStagger/4
	for range 3 {
		if clock.Sleep(n.ctx, delay) != nil {
			return
		}
		_ = n.step(func() error {
			// A vote cast or asked for in this term means that an election is under way.
			status := n.raft.BasicStatus()
			if n.leader != raft.None || n.diskFull != nil || status.RaftState == raft.StateCandidate || n.lastVote.After(time.Now().Add(-delay)) {
				return nil
			}
			return n.raft.Campaign()
		})
		delay = time.Duration(voters) * campaignStagger * 2
	}
}

// successor is the reachable voter with the longest log, or this member if there is none.
func (n *Node) successor() uint64 {
	best, longest := n.id, uint64(0)
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id != n.id && !progress.IsLearner && n.transport.reachable(id) && progress.Match > longest {
			best, longest = id, progress.Match
		}
	})
	return best
}

// TransferLeadership hands over to the named voter, or to the most current one if name is empty.
func (n *Node) TransferLeadership(ctx context.Context, name string) error {
	var target Member
	err := n.step(func() error {
		if n.leading == 0 {
			return ErrNotLeader
		}
		var found bool
		if name == "" {
			if target, _ = n.membership.ByID(n.successor()); target.ID == n.id {
				return refusef("no other voter is reachable to take over")
			}
		} else if target, found = n.membership.ByName(name); !found {
			return &UnknownMemberError{Name: name}
		}
		if target.Learner {
			return refusef("%s is a learner, and only a voter can lead", name)
		}
		if !n.transport.reachable(target.ID) {
			return refusef("%s does not answer the leader; bring it back first", name)
		}
		n.raft.TransferLeader(target.ID)
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*n.config.ElectionTimeout)
	defer cancel()
	if err := n.await(ctx, func(s Status) bool { return s.Leader == target.ID }); err != nil {
		return fmt.Errorf("%s did not take over, as it is behind or slow; repeat the request once it has caught up: %w", target.Name, err)
	}
	return nil
}
