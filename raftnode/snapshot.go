package raftnode

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
)

// snapshotData is a snapshot on the wire: the state at the purge point, with
// the sender's current membership. That names every possible recipient, as
// raft requires, and is committed, so it is safe to hold ahead of the log.
type snapshotData struct {
	Membership Membership `json:"membership"`
	State      []byte     `json:"state"`
}

func (d snapshotData) snapshot(index, term uint64) (*raftpb.Snapshot, error) {
	data, err := json.Marshal(d)
	return &raftpb.Snapshot{
		Data:     data,
		Metadata: &raftpb.SnapshotMetadata{Index: &index, Term: &term, ConfState: d.Membership.confState()},
	}, err
}

func openSnapshot(snapshot *raftpb.Snapshot) (snapshotData, error) {
	var data snapshotData
	if err := json.Unmarshal(snapshot.GetData(), &data); err != nil {
		return data, fmt.Errorf("unreadable snapshot: %w", err)
	}
	return data, nil
}

// admitSnapshot keeps a leader's snapshot from taking the membership backwards.
func (n *Node) admitSnapshot(m *raftpb.Message) error {
	data, err := openSnapshot(m.GetSnapshot())
	if err != nil {
		return err
	}
	if data.Membership.Version < n.membership.Version {
		data.Membership = n.membership
	}
	metadata := m.GetSnapshot().GetMetadata()
	m.Snapshot, err = data.snapshot(metadata.GetIndex(), metadata.GetTerm())
	return err
}

func (w *writer) installSnapshot(snapshot *raftpb.Snapshot) error {
	data, err := openSnapshot(snapshot)
	if err != nil {
		return err
	}
	if err := w.node.saveMembership(); err != nil {
		return err
	}
	stored := storage.Snapshot{Index: snapshot.GetMetadata().GetIndex(), Term: snapshot.GetMetadata().GetTerm(), Data: data.State}
	if err := w.node.write(func() error { return w.log.InstallSnapshot(stored) }); err != nil {
		return err
	}
	// Raft hands out no later entry until it hears of this write, so the queue keeps the order.
	w.node.applies.push(&raftpb.Message{Snapshot: snapshot})
	return nil
}

func (n *Node) restore(snapshot *raftpb.Snapshot) error {
	data, err := openSnapshot(snapshot)
	if err != nil {
		return err
	}
	index := snapshot.GetMetadata().GetIndex()
	if err := n.config.Machine.Restore(index, data.State); err != nil {
		return err
	}
	n.config.Logger.WithField("index", index).Info("took the leader's snapshot, as the log before it is purged")
	return n.step(func() error {
		n.applied = index
		return nil
	})
}
