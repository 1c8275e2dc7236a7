package raftnode

import (
	"context"

	"go.etcd.io/raft/v3"
)

// step runs input under the mutex, and passes on whatever raft has to do next.
func (n *Node) step(input func() error) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return context.Cause(n.ctx)
	}
	defer func() {
		// raft's only way to report a failed read is to panic.
		if value := recover(); value != nil {
			failure, ok := value.(readFailure)
			if !ok {
				panic(value)
			}
			err = failure.err
			n.stop(err)
		}
	}()
	err = input()
	for n.raft.HasReady() {
		n.dispatch(n.raft.Ready())
	}
	return err
}

func (n *Node) dispatch(ready raft.Ready) {
	leader, term := n.leader, n.term
	if ready.SoftState != nil {
		leader = ready.Lead
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		term, n.commit = ready.GetTerm(), ready.GetCommit()
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		n.lastIndex = ready.Snapshot.GetMetadata().GetIndex()
		// Raft has just restored its configuration from the snapshot, which admitSnapshot wrote.
		data, _ := openSnapshot(ready.Snapshot)
		n.setMembership(data.Membership)
	}
	if count := len(ready.Entries); count > 0 {
		n.lastIndex, n.share.moved = ready.Entries[count-1].GetIndex(), true
	}
	if leader != n.leader || term != n.term {
		n.leader, n.term = leader, term
		n.announceRole()
	}
	// The goroutine that is woken last runs first, so the order is that of rising
	// urgency: the local disk, which then blocks its thread, the peers, and what is committed.
	for _, m := range ready.Messages {
		if m.GetTo() == raft.LocalAppendThread {
			n.writer.enqueue(m)
		}
	}
	for _, m := range ready.Messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
		case raft.LocalApplyThread:
			n.applies.push(m)
		default:
			n.transport.send(m)
		}
	}
	n.confirmations.finish(ready.ReadStates, n.raft)
}

func (n *Node) announceRole() {
	leading := uint64(0)
	if n.leader == n.id && n.diskFull == nil {
		leading = n.term
	}
	if leading != n.leading {
		n.leading = leading
		n.proposals.abandon()
		n.confirmations.abandon()
	}
	if leader, known := n.membership.ByID(n.leader); known {
		n.config.Logger.WithField("term", n.term).Infof("the leader is %s", leader.Name)
	}
	n.announce()
}

func (n *Node) announce() {
	close(n.changed)
	n.changed = make(chan struct{})
}
