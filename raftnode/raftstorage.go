package raftnode

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// raftStorage is the log as raft reads it, always under the node's mutex.
type raftStorage struct{ n *Node }

// readFailure carries a failed read through raft to Node.step.
type readFailure struct{ err error }

func raiseIfUnreadable(err error) {
	if err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
		panic(readFailure{fmt.Errorf("the log cannot be read, so this member stops; at its next start it mends the log from another member: %w", err)})
	}
}

func (s raftStorage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	hard := s.n.config.Log.HardState()
	return &raftpb.HardState{Term: &hard.Term, Vote: &hard.Vote, Commit: &hard.Commit}, s.n.membership.confState(), nil
}

// refill bounds the reads with which raft answers one acknowledgement. Left
// alone it would read a whole window under the mutex, while commits wait.
// Each message brings an acknowledgement, so the window still fills in a few round trips.
type refill struct {
	active bool
	reads  int
}

const maxRefillReads = 4

// stepAck steps raft with a follower's acknowledgement.
func (n *Node) stepAck(m *raftpb.Message) {
	n.refill = refill{active: true}
	_ = n.raft.Step(m) // fails only for a member that raft does not know
	n.refill = refill{}
}

func (s raftStorage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	if refill := &s.n.refill; refill.active {
		// Here raft reads only in order to send, and takes no entries as nothing to send yet.
		if refill.reads++; refill.reads > maxRefillReads {
			return nil, nil
		}
	}
	entries, err := s.n.config.Log.Entries(lo, hi, maxSize)
	if s.n.waitsForRepair(lo, err) {
		return nil, nil
	}
	raiseIfUnreadable(err)
	return entries, err
}

func (s raftStorage) Term(index uint64) (uint64, error) {
	term, err := s.n.config.Log.Term(index)
	if s.n.damaged.term = s.n.waitsForRepair(index, err); s.n.damaged.term {
		return 0, raft.ErrUnavailable
	}
	raiseIfUnreadable(err)
	return term, err
}

func (s raftStorage) FirstIndex() (uint64, error) { return s.n.config.Log.FirstIndex(), nil }
func (s raftStorage) LastIndex() (uint64, error)  { return s.n.config.Log.LastIndex(), nil }

func (s raftStorage) Snapshot() (*raftpb.Snapshot, error) {
	stored := s.n.config.Log.Snapshot()
	if stored.Index == 0 || s.n.damaged.takeTermFailure() {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return snapshotData{Membership: s.n.membership, State: stored.Data}.snapshot(stored.Index, stored.Term)
}
