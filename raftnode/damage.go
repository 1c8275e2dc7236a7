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
func (n *Node) waitsForRepair(index uint64, err error) bool {
	if _, damaged := errors.AsType[*storage.DamageError](err); !damaged || index > n.applied {
		return false
	}
	now := time.Now()
	if now.Sub(n.damaged.latest) > n.config.ElectionTimeout {
		n.damaged.since = now
	}
	n.damaged.latest = now
	return true
}

// leaveIfDamaged hands over when damage that nobody repairs keeps a follower from catching up.
func (n *Node) leaveIfDamaged() {
	if n.damaged.latest.Sub(n.damaged.since) > stalledWriteTimeouts*n.config.ElectionTimeout {
		if n.damaged.since = n.damaged.latest; time.Since(n.damaged.latest) < n.config.ElectionTimeout {
			n.raft.TransferLeader(n.successor())
		}
	}
}

// takeTermFailure tells, once, whether the last read of a term met damage.
func (d *damagedReads) takeTermFailure() bool {
	failed := d.term
	d.term = false
	return failed
}
