package raftnode

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// raftStorage is the log as raft reads it, always under the node's mutex.
type raftStorage struct {
	node     *Node
	ackReads ackReads
	damaged  damagedReads
}

// readFailure carries a failed read through raft to Node.step.
type readFailure struct{ err error }

func raiseIfUnreadable(err error) {
	if err != nil && !errors.Is(err, raft.ErrCompacted) && !errors.Is(err, raft.ErrUnavailable) {
		panic(readFailure{fmt.Errorf("the log cannot be read, so this member stops; at its next start it mends the log from another member: %w", err)})
	}
}

func (s *raftStorage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	hard := s.node.config.Log.HardState()
	return &raftpb.HardState{Term: &hard.Term, Vote: &hard.Vote, Commit: &hard.Commit}, s.node.membership.confState(), nil
}

// ackReads bounds the reads with which raft answers one acknowledgement. Left
// alone it would read a whole window under the mutex, while commits wait.
// Each message brings an acknowledgement, so the window still fills in a few round trips.
type ackReads struct {
	active bool
	reads  int
}

const maxAckReads = 4

// stepAck steps raft with a follower's acknowledgement.
func (s *raftStorage) stepAck(m *raftpb.Message) {
	s.ackReads = ackReads{active: true}
	if s.node.transport.peers[m.GetFrom()].outbox.bytes.Load() > int64(s.node.share.queueBytes()) {
		s.ackReads.reads = maxAckReads
	}
	_ = s.node.raft.Step(m) // fails only for a member that raft does not know
	s.ackReads = ackReads{}
}

func (s *raftStorage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	if s.ackReads.active {
		// Here raft reads only in order to send, and takes no entries as nothing to send yet.
		if s.ackReads.reads++; s.ackReads.reads > maxAckReads {
			return nil, nil
		}
	}
	entries, err := s.node.config.Log.Entries(lo, hi, maxSize)
	if s.waitsForRepair(lo, err) {
		return nil, nil
	}
	raiseIfUnreadable(err)
	return entries, err
}

func (s *raftStorage) Term(index uint64) (uint64, error) {
	term, err := s.node.config.Log.Term(index)
	if s.damaged.term = s.waitsForRepair(index, err); s.damaged.term {
		return 0, raft.ErrUnavailable
	}
	raiseIfUnreadable(err)
	return term, err
}

func (s *raftStorage) FirstIndex() (uint64, error) { return s.node.config.Log.FirstIndex(), nil }
func (s *raftStorage) LastIndex() (uint64, error)  { return s.node.config.Log.LastIndex(), nil }

func (s *raftStorage) Snapshot() (*raftpb.Snapshot, error) {
	stored := s.node.config.Log.Snapshot()
	if stored.Index == 0 || s.damaged.takeTermFailure() {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return snapshotData{Membership: s.node.membership, State: stored.Data}.snapshot(stored.Index, stored.Term)
}
