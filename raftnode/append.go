package raftnode

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
)

const (
	// commitFlushDelay is how long a commit index may wait for entries to carry it to the disk.
	commitFlushDelay = 50 * time.Millisecond
	diskRetryDelay   = 500 * time.Millisecond
)

// writer is the only goroutine that appends to the log.
type writer struct {
	node    *Node
	log     *storage.Log
	appends *queue
	// writeRounds stands still only while a disk write hangs.
	writeRounds atomic.Uint64

	// The node's mutex guards the rest. The next four describe what was last queued.
	queuedTerm, queuedVote uint64
	lastAck                *raftpb.Message
	lastAckAt              time.Time
	// seenRounds is writeRounds as a tick last saw it change, at roundSeen.
	seenRounds uint64
	roundSeen  time.Time
}

// stalledFor is how long the present write has hung, as far as its calls, one for each tick, have seen.
func (w *writer) stalledFor() time.Duration {
	if rounds := w.writeRounds.Load(); rounds != w.seenRounds {
		w.seenRounds, w.roundSeen = rounds, time.Now()
	}
	return time.Since(w.roundSeen)
}

// run writes what is queued. Votes and acknowledgements leave only
// after the fsync of all that came before them.
func (w *writer) run() {
	commit := w.log.HardState().Commit
	flush := time.NewTicker(commitFlushDelay)
	defer flush.Stop()
	for {
		var err error
		w.writeRounds.Add(1)
		select {
		case <-w.appends.ready:
			commit, err = w.persist(w.appends.take(), commit)
		case <-flush.C:
			if commit, err = w.persist(w.appends.take(), commit); err == nil {
				err = w.flushCommit(commit)
			}
		case <-w.node.ctx.Done():
			if err := w.flushCommit(commit); err != nil {
				w.node.config.Logger.WithError(err).Warn("could not save the commit index; the leader will send it again")
			}
			return
		}
		if err != nil {
			w.node.stop(fmt.Errorf("the disk failed, so this member stops: %w", err))
			return
		}
	}
}

// enqueue wakes the writer, unless the message only moves the commit
// index, which the next entries or the next flush carry to the disk.
func (w *writer) enqueue(m *raftpb.Message) {
	m.Responses = slices.DeleteFunc(m.Responses, w.repeatsAck)
	sameVote := m.GetTerm() == 0 || m.GetTerm() == w.queuedTerm && m.GetVote() == w.queuedVote
	if m.GetTerm() != 0 {
		w.queuedTerm, w.queuedVote = m.GetTerm(), m.GetVote()
	}
	if len(m.Entries) == 0 && len(m.Responses) == 0 && m.Snapshot == nil && sameVote {
		w.appends.pushQuietly(m)
	} else {
		w.appends.push(m)
	}
}

// repeatsAck tells whether m acknowledges the same index as a moment ago, which happens when the leader
// sends only a new commit index. It can be dropped: if the first was lost, a heartbeat brings another.
func (w *writer) repeatsAck(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgAppResp || m.GetReject() || m.GetTo() == w.node.id {
		return false
	}
	if m.GetTerm() == w.lastAck.GetTerm() && m.GetIndex() == w.lastAck.GetIndex() && time.Since(w.lastAckAt) < w.node.config.HeartbeatInterval/4 {
		return true
	}
	w.lastAck, w.lastAckAt = m, time.Now()
	return false
}

// flushCommit lets a member that restarts without a quorum serve all that it knew to be committed.
func (w *writer) flushCommit(commit uint64) error {
	if commit <= w.log.HardState().Commit {
		return nil
	}
	return w.node.write(func() error { return w.log.Append(nil, commit) })
}

func (w *writer) persist(batch []*raftpb.Message, commit uint64) (uint64, error) {
	wrote := false
	for _, m := range batch {
		if m.GetTerm() != 0 {
			if err := w.node.write(func() error { return w.log.SaveVote(m.GetTerm(), m.GetVote()) }); err != nil {
				return commit, err
			}
		}
		if !raft.IsEmptySnap(m.GetSnapshot()) {
			if err := w.installSnapshot(m.GetSnapshot()); err != nil {
				return commit, err
			}
		}
		commit = max(commit, m.GetCommit())
		if len(m.Entries) > 0 {
			wrote = true
			if err := w.node.write(func() error { return w.log.Append(m.Entries, commit) }); err != nil {
				return commit, err
			}
		}
	}
	if wrote {
		if err := w.log.Sync(); err != nil {
			return commit, err
		}
	}
	held := min(commit, w.log.LastIndex()) // committed and synced, so it stays
	w.deliverResponses(batch, w.node.ownHello().mark(w.log.HardState().Term, held))
	return commit, nil
}

func (w *writer) deliverResponses(batch []*raftpb.Message, saved mark) {
	_ = w.node.step(func() error {
		w.node.witness.note(saved)
		for _, m := range batch {
			for _, response := range m.Responses {
				if response.GetTo() == w.node.id {
					_ = w.node.raft.Step(response) // fails only once this member is removed
				} else {
					w.node.transport.send(response)
				}
			}
		}
		return nil
	})
}

// write repeats a write that found the disk full until there is space.
// Meanwhile the member stays out of Raft, and serves what it has.
func (n *Node) write(write func() error) error {
	err := write()
	if !storage.IsNoSpace(err) {
		return err
	}
	n.setDiskFull(fmt.Errorf("the disk is full, so this member takes no part in the cluster until there is space: %w", err))
	for storage.IsNoSpace(err) {
		select {
		case <-time.After(diskRetryDelay):
			err = write()
		case <-n.ctx.Done():
			return err
		}
	}
	n.setDiskFull(nil)
	return err
}

func (n *Node) setDiskFull(cause error) {
	if cause != nil {
		n.config.Logger.Error(cause)
	} else {
		n.config.Logger.Info("the disk has space again, so this member rejoins the cluster")
	}
	_ = n.step(func() error {
		// The append and apply goroutines can both be waiting.
		if cause == nil {
			if n.fullWrites--; n.fullWrites == 0 {
				n.diskFull = nil
			}
		} else {
			n.fullWrites++
			n.diskFull = cause
			if n.leading != 0 {
				n.raft.TransferLeader(n.successor())
			}
			_ = n.raft.ForgetLeader()
		}
		n.announceRole()
		return nil
	})
}
