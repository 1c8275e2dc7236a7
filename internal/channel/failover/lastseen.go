package failover

import (
	"context"
	"sync"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/syncer"
)

// lastSeen knows when a leader last saw that the source was lossless. The log records that it was, but not when.
type lastSeen struct {
	peers peers

	mu sync.Mutex
	// seen is zero until this member has seen it, or heard of it, since its start.
	seen time.Time
}

func (w *lastSeen) last() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *lastSeen) saw(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.After(w.seen) {
		w.seen = at
	}
}

func (w *lastSeen) heard(answer peerAnswer) {
	if answer.Unwatched != nil {
		w.saw(answer.asked.Add(-*answer.Unwatched))
	}
}

// followSyncer notes each sample that this member's syncer publishes, until ctx ends.
func (w *lastSeen) followSyncer(ctx context.Context, s Syncer) {
	for {
		live, changed := s.Live()
		if live.Lossless {
			w.saw(time.Now())
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// followLeader keeps a follower informed, as the leader may die together with the source.
func (w *lastSeen) followLeader(ctx context.Context, replicated *state.State) {
	for ctx.Err() == nil {
		replicated.AwaitSettings(ctx, func(s *state.Settings) bool { return s.Seen.Safety.Lossless })
		status := w.peers.raft.Status()
		if leader, known := status.Membership.ByID(status.Leader); known && leader.ID != status.ID {
			w.heard(w.peers.ask(ctx, leader, peerRequest{}))
		}
		_ = clock.Sleep(ctx, peerInterval)
	}
}

// recent tells whether any member saw the source lossless shortly before the given time, or since.
func (w *lastSeen) recent(ctx context.Context, at time.Time) bool {
	isRecent := func() bool { return at.Sub(w.last()) <= syncer.MaxUnwatched }
	if isRecent() {
		return true
	}
	for answer := range w.peers.askAll(ctx, peerRequest{}) {
		if w.heard(answer); isRecent() {
			return true
		}
	}
	return false
}
