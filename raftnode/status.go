package raftnode

import (
	"context"
	"time"
)

// Status is a member's view of the group at one moment.
type Status struct {
	ID     uint64
	Leader uint64 // 0 when none is known
	Term   uint64
	// LeaderAdminURL is empty while the leader has not introduced itself.
	LeaderAdminURL string
	// Leading is the term that this member leads, or 0.
	Leading         uint64
	Applied, Commit uint64
	Membership      Membership
	// CutOff is how long the member has been out of touch with a leader.
	CutOff time.Duration
	// DiskFull says why the member has left Raft until space is back.
	DiskFull error
	// Changed closes when the leader, the term or the membership changes.
	Changed <-chan struct{}
}

// Status reports the member's view of the group.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := Status{
		ID: n.id, Leader: n.leader, Term: n.term, Leading: n.leading, Applied: n.applied, Commit: n.commit,
		Membership: n.membership, CutOff: time.Since(n.contact), DiskFull: n.diskFull, Changed: n.changed,
	}
	if p := n.transport.peers[n.leader]; p != nil {
		status.LeaderAdminURL = p.hello.AdminURL
	} else if n.leading != 0 {
		status.LeaderAdminURL = n.config.AdminURL
	}
	return status
}

// Reaches tells a leader whether messages now pass both ways between it and a member.
func (n *Node) Reaches(id uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.transport.reachable(id)
}

// Lead calls duties for each term that this member leads, once it has applied
// all earlier entries, with a context that ends with the term. It returns when
// ctx ends or the node stops.
func (n *Node) Lead(ctx context.Context, duties func(ctx context.Context, term uint64)) {
	for {
		status := n.Status()
		if status.Leading != 0 {
			n.leadTerm(ctx, status.Leading, duties)
		}
		select {
		case <-status.Changed:
		case <-ctx.Done():
			return
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) leadTerm(ctx context.Context, term uint64, duties func(context.Context, uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = n.await(ctx, func(s Status) bool { return s.Leading != term })
	}()
	if n.awaitOwnEntries(ctx, term) == nil {
		duties(ctx, term)
	}
	<-ctx.Done()
}

// await waits until the leader, the term and the membership satisfy done.
func (n *Node) await(ctx context.Context, done func(Status) bool) error {
	for {
		status := n.Status()
		if done(status) {
			return nil
		}
		select {
		case <-status.Changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return context.Cause(n.ctx)
		}
	}
}
