package raftnode

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

var errMembershipMoved = errors.New("the membership changed meanwhile; repeat the request")

func (n *Node) runApplies() {
	for {
		select {
		case <-n.applies.ready:
		case <-n.ctx.Done():
			return
		}
		for _, m := range n.applies.take() {
			if err := n.apply(m); err != nil {
				n.stop(err)
				return
			}
		}
	}
}

func (n *Node) apply(m *raftpb.Message) error {
	if m.GetSnapshot() != nil {
		return n.restore(m.GetSnapshot())
	}
	// Membership first: a checkpoint of the machine must never pass a change that is not saved.
	var outdated []uint64
	for _, entry := range m.Entries {
		if entry.GetType() != raftpb.EntryConfChange {
			continue
		}
		if err := n.applyMembership(entry); errors.Is(err, errMembershipMoved) {
			outdated = append(outdated, entry.GetIndex())
		} else if err != nil {
			return err
		}
	}
	refused, err := n.config.Machine.Apply(m.Entries)
	if err != nil {
		return err
	}
	for _, index := range outdated {
		if refused == nil {
			refused = map[uint64]error{}
		}
		refused[index] = errMembershipMoved
	}
	applied := m.Entries[len(m.Entries)-1].GetIndex()
	n.config.Log.Release(applied)
	return n.step(func() error {
		n.applied = applied
		n.proposals.finish(applied, refused)
		return n.raft.Step(m.Responses[0])
	})
}

func (n *Node) applyMembership(entry *raftpb.Entry) error {
	var change raftpb.ConfChange
	var next Membership
	if err := errors.Join(proto.Unmarshal(entry.Data, &change), json.Unmarshal(change.Context, &next)); err != nil {
		return fmt.Errorf("unreadable membership change at index %d: %w", entry.GetIndex(), err)
	}
	err := n.step(func() error {
		if next.Version != n.membership.Version+1 {
			return errMembershipMoved
		}
		changes := n.membership.changesTo(next)
		n.setMembership(next)
		for _, change := range changes {
			n.raft.ApplyConfChange(change)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := n.saveMembership(); err != nil {
		return err
	}
	if _, stays := next.ByID(n.id); !stays {
		return ErrRemoved
	}
	return nil
}

func (n *Node) setMembership(next Membership) {
	n.membership = next
	n.transport.connectPeers()
	n.announce()
}

func (n *Node) saveMembership() error {
	n.saving.Lock()
	defer n.saving.Unlock()
	return n.write(func() error {
		identity := n.config.Identity
		identity.Membership = n.Status().Membership
		return identity.Save(n.config.Log)
	})
}
