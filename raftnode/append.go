package raftnode

import (
	"fmt"
	"slices"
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

// runAppends is the log's only writer. Votes and acknowledgements leave only
// after the fsync of all that came before them.
func (n *Node) runAppends() {
	commit := n.config.Log.HardState().Commit
	flush := time.NewTicker(commitFlushDelay)
	defer flush.Stop()
	for {
		var err error
		n.writeRounds.Add(1)
		select {
		case <-n.appends.ready:
			commit, err = n.persist(n.appends.take(), commit)
		case <-flush.C:
			if commit, err = n.persist(n.appends.take(), commit); err == nil {
				err = n.flushCommit(commit)
			}
		case <-n.ctx.Done():
			if err := n.flushCommit(commit); err != nil {
				n.config.Logger.WithError(err).Warn("could not save the commit index; the leader will send it again")
			}
			return
		}
		if err != nil {
			n.stop(fmt.Errorf("the disk failed, so this member stops: %w", err))
			return
		}
	}
}

// queueAppend wakes the writer, unless the message only moves the commit
// index, which the next entries or the next flush carry to the disk.
func (n *Node) queueAppend(m *raftpb.Message) {
	m.Responses = slices.DeleteFunc(m.Responses, n.repeatsAck)
	sameVote := m.GetTerm() == 0 || m.GetTerm() == n.queuedTerm && m.GetVote() == n.queuedVote
	if m.GetTerm() != 0 {
		n.queuedTerm, n.queuedVote = m.GetTerm(), m.GetVote()
	}
	if len(m.Entries) == 0 && len(m.Responses) == 0 && m.Snapshot == nil && sameVote {
		n.appends.pushQuietly(m)
	} else {
		n.appends.push(m)
	}
}

// repeatsAck tells a follower's answer to the bare news of a commit, which
// says what it said a moment ago. If the first was lost, a heartbeat brings another.
func (n *Node) repeatsAck(m *raftpb.Message) bool {
	if m.GetType() != raftpb.MsgAppResp || m.GetReject() || m.GetTo() == n.id {
		return false
	}
	if m.GetTerm() == n.lastAck.GetTerm() && m.GetIndex() == n.lastAck.GetIndex() && time.Since(n.lastAckAt) < n.config.HeartbeatInterval/4 {
		return true
	}
	n.lastAck, n.lastAckAt = m, time.Now()
	return false
}

// flushCommit lets a member that restarts without a quorum serve all that it knew to be committed.
func (n *Node) flushCommit(commit uint64) error {
	if commit <= n.config.Log.HardState().Commit {
		return nil
	}
	return n.write(func() error { return n.config.Log.Append(nil, commit) })
}

func (n *Node) persist(batch []*raftpb.Message, commit uint64) (uint64, error) {
	wrote := false
	for _, m := range batch {
		if m.GetTerm() != 0 {
			if err := n.write(func() error { return n.config.Log.SaveVote(m.GetTerm(), m.GetVote()) }); err != nil {
				return commit, err
			}
		}
		if !raft.IsEmptySnap(m.GetSnapshot()) {
			if err := n.installSnapshot(m.GetSnapshot()); err != nil {
				return commit, err
			}
		}
		commit = max(commit, m.GetCommit())
		if len(m.Entries) > 0 {
			wrote = true
			if err := n.write(func() error { return n.config.Log.Append(m.Entries, commit) }); err != nil {
				return commit, err
			}
		}
	}
	if wrote {
		if err := n.config.Log.Sync(); err != nil {
			return commit, err
		}
	}
	held := min(commit, n.config.Log.LastIndex()) // committed and synced, so it stays
	n.deliverResponses(batch, n.ownHello().mark(n.config.Log.HardState().Term, held))
	return commit, nil
}

func (n *Node) deliverResponses(batch []*raftpb.Message, saved mark) {
	_ = n.step(func() error {
		n.witness.note(saved)
		for _, m := range batch {
			for _, response := range m.Responses {
				if response.GetTo() == n.id {
					_ = n.raft.Step(response) // fails only once this member is removed
				} else {
					n.send(response)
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
