package node

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	barrierPath = "/member/barrier"
	applyPoll   = 2 * time.Millisecond
)

// Sync waits until this member has applied what the leader has committed.
func (m *member) Sync(ctx context.Context) error {
	status := m.raft.Status()
	leader, known := status.Membership.ByID(status.Leader)
	if !known {
		return errNoLeader
	}
	index, err := m.barrier(ctx, leader)
	if err != nil {
		return err
	}
	return m.awaitApplied(ctx, index)
}

// barrier has the leader commit an empty entry, which a deposed one cannot, and returns its index.
func (m *member) barrier(ctx context.Context, leader raftnode.Member) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*m.config.ElectionTimeout)
	defer cancel()
	if leader.Name == m.config.Name {
		return m.raft.Commit(ctx, m.leading.Load(), nil)
	}
	err = m.raft.Get(ctx, leader.PeerURL, barrierPath, &index)
	return index, err
}

func (m *member) serveBarrier(w http.ResponseWriter, r *http.Request) {
	index, err := m.barrier(r.Context(), raftnode.Member{Name: m.config.Name})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(index)
}

func (m *member) awaitApplied(ctx context.Context, index uint64) error {
	for m.raft.Status().Applied < index {
		select {
		case <-time.After(applyPoll):
		case <-ctx.Done():
			return ctx.Err()
		case <-m.raft.Done():
			return errors.New("this member has stopped")
		}
	}
	return nil
}

// catchUp notes when the member first holds what the leader does.
func (m *member) catchUp(ctx context.Context) {
	for m.Sync(ctx) != nil {
		if clock.Sleep(ctx, m.config.HeartbeatInterval/4) != nil {
			return
		}
	}
	m.caughtUp.Store(true)
}
