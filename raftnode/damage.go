package raftnode

import (
	"errors"
	"time"

	"binraft/storage"
)

// damagedReads tracks raft's reads of applied entries that meet damage. Raft needs those only to
// answer another member, so that member can wait until the damage is repaired.
type damagedReads struct {
	// since and latest span the present series of them.
	since, latest time.Time
	// term tells that the last read of a term failed. Raft would send a snapshot in its place, again and again.
	term bool
}

// waitsForRepair tells whether err is damage that raft can do without for now.
func (s *raftStorage) waitsForRepair(index uint64, err error) bool {
	if _, damaged := errors.AsType[*storage.DamageError](err); !damaged || index > s.node.applied {
		return false
	}
	now := time.Now()
	if now.Sub(s.damaged.latest) > s.node.config.ElectionTimeout {
		s.damaged.since = now
	}
	s.damaged.latest = now
	return true
}

// handOverIfDamaged hands over when damage that nobody repairs keeps a follower from catching up.
func (s *raftStorage) handOverIfDamaged() {
	if timeout := s.node.config.ElectionTimeout; s.damaged.latest.Sub(s.damaged.since) > stalledWriteTimeouts*timeout {
		if s.damaged.since = s.damaged.latest; time.Since(s.damaged.latest) < timeout {
			s.node.raft.TransferLeader(s.node.successor())
		}
	}
}

// takeTermFailure tells, once, whether the last read of a term met damage.
func (d *damagedReads) takeTermFailure() bool {
	failed := d.term
	d.term = false
	return failed
}
