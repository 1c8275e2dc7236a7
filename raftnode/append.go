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
	// resting has the writer free its buffers.
	resting chan struct{}
	// writingSince is when the present round of writes began, or nil between rounds.
	writingSince atomic.Pointer[time.Time]
	// flushDue tells that flush is running.
	flushDue atomic.Bool
	flush    *time.Timer

	// The node's mutex guards the rest, which describes what was last queued.
	queuedTerm, queuedVote uint64
	lastAck                *raftpb.Message
	lastAckAt              time.Time
}

// stalledFor is how long the present write has hung.
func (w *writer) stalledFor() time.Duration {
	if since := w.writingSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// run writes what is queued. Votes and acknowledgements leave only
// after the fsync of all that came before them.
func (w *writer) run() {
	commit := w.log.HardState().Commit
	defer w.flush.Stop()
	for {
		var flushes bool
		select {
		case <-w.appends.ready:
		case <-w.flush.C:
			flushes = w.flushDue.Swap(false)
		case <-w.resting:
			w.log.Rest()
			continue
		case <-w.node.ctx.Done():
			if err := w.flushCommit(commit); err != nil {
				w.node.config.Logger.WithError(err).Warn("could not save the commit index; the leader will send it again")
			}
			return
		}
		w.writingSince.Store(new(time.Now()))
		var err error
		if commit, err = w.persist(w.appends.take(), commit); err == nil && flushes {
			err = w.flushCommit(commit)
		}
		if w.writingSince.Store(nil); err != nil {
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
	if !w.flushDue.Swap(true) {
		w.flush.Reset(commitFlushDelay)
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
