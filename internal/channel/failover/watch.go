package failover

import (
	"context"
	"sync"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

// maxUnwatched is how old the last sight of a lossless source may be, for a failover to rely on it. It
// covers an election. Commits hang while the cluster is away, so after that someone may turn semi-sync off.
const maxUnwatched = 10 * time.Second

// watch knows when a leader last saw that the source was lossless. The log says only that one did.
type watch struct {
	peers peers

	mu sync.Mutex
	// seen is zero until this member has seen it, or heard of it, since its start.
	seen time.Time
}

func (w *watch) last() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *watch) saw(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.After(w.seen) {
		w.seen = at
	}
}

func (w *watch) heard(answer peerAnswer) {
	if answer.Unwatched != nil {
		w.saw(answer.asked.Add(-*answer.Unwatched))
	}
}

// followSyncer notes each sample that this member's syncer publishes, until ctx ends.
func (w *watch) followSyncer(ctx context.Context, s Syncer) {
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
func (w *watch) followLeader(ctx context.Context, replicated *state.State) {
	for ctx.Err() == nil {
		replicated.AwaitSettings(ctx, func(s *state.Settings) bool { return s.Seen.Safety.Lossless })
		w.heard(w.peers.askLeader(ctx, peerRequest{}))
		_ = clock.Sleep(ctx, peerInterval)
	}
}

// recent tells whether any member saw the source lossless shortly before the given time, or since.
func (w *watch) recent(ctx context.Context, at time.Time) bool {
	isRecent := func() bool { return at.Sub(w.last()) <= maxUnwatched }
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
