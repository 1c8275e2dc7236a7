package syncer

import (
	"context"
	"fmt"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
)

const (
	// Each failed try at a transaction leaves its events in the log until their
	// file is purged. Past both of these limits the syncer stops, before the disks fill.
	maxFailedRuns, maxAbandonedBytes = 5, 1 << 30
	// MaxUnwatched is how long a source may go unwatched and still count as lossless. It covers an
	// election. Commits hang while the cluster is away, so after that someone may turn semi-sync off.
	MaxUnwatched = 10 * time.Second
)

// failures follows the runs that fail one after another.
type failures struct {
	// runs counts those that ended with the log's tail at index. bytes is what the state had applied at the first.
	runs  int
	index uint64
	bytes int64
	// refusedSince is when the source began to answer, and yet could not be watched.
	refusedSince time.Time
}

// classify takes the error that ended a run, and returns an UnsafeError in its place if trying again does harm.
func (f *failures) classify(ctx context.Context, r *run, err error) error {
	replicated := r.syncer.config.State
	if r.sampled || !r.loggedIn && client.ErrorCode(err) == 0 {
		f.refusedSince = time.Time{}
	} else if f.refusedSince.IsZero() {
		f.refusedSince = time.Now()
	} else {
		r.unwatchedSince(ctx, f.refusedSince)
	}

	tail, _ := replicated.Tail()
	_, bytes := replicated.Applied()
	if f.runs == 0 || tail.Index != f.index {
		f.runs, f.index, f.bytes = 0, tail.Index, bytes
	}
	if f.runs++; f.runs > maxFailedRuns && bytes-f.bytes > maxAbandonedBytes {
		return &UnsafeError{Reason: fmt.Sprintf("the next transaction broke off in %d tries running, each of which takes disk space; mend the cause, and start the syncer again: %v", f.runs, err)}
	}
	return err
}

// unwatchedSince withdraws the record that a live source is lossless, once nobody has seen that for too long.
func (r *run) unwatchedSince(ctx context.Context, since time.Time) {
	if current := r.syncer.config.State.Settings(); current.Seen.Safety.Lossless && time.Since(since) > MaxUnwatched {
		// If this fails, the next call repeats it.
		_ = r.observe(ctx, state.Safety{Reason: "the source was alive while the syncer could not watch it", SemiSync: current.Seen.Safety.SemiSync})
	}
}
