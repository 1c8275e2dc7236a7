// Package repair rewrites damaged parts of a member's log with the committed entries of the other members:
// at start, and whenever a read or the daily scrub meets some. Messages and metrics call that mending.
package repair

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/internal/clock"
	"binraft/storage"
)

const (
	retryDelay = 2 * time.Second
	// readerWait is how long a read waits for a repair, before its client is sent elsewhere.
	readerWait = 3 * time.Second

	scrubBytesPerSecond = 16 << 20
	// The first scrub waits until a restarted member has its clients back.
	firstScrubDelay, scrubInterval = time.Minute, 24 * time.Hour
)

// Status is what a Repairer has done since its process began.
type Status struct {
	// Count is the number of places repaired, and Last describes the latest.
	Count int64
	Last  string
	// Problem is the first damage that remains, or nil.
	Problem error
}

// Repairer looks after one log.
type Repairer struct {
	log    *storage.Log
	logger *logrus.Entry

	mu     sync.Mutex
	status Status // Problem is why the latest round failed
	// roundEnded closes when the next attempt on all known damage is over.
	roundEnded chan struct{}
}

// Run repairs what reads find, until ctx ends.
func (r *Repairer) Run(ctx context.Context, peers Peers) {
	var retry <-chan time.Time
	for {
		if retry = nil; !r.repairAll(ctx, peers) {
			retry = time.After(retryDelay)
		}
		select {
		case <-r.log.DamageFound():
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// Scrub reads the whole log now and then, so that damage is found while other members still have good copies.
// The logs of one member take turns.
func (r *Repairer) Scrub(ctx context.Context, turns *semaphore.Weighted) {
	for delay := firstScrubDelay; clock.Sleep(ctx, delay) == nil; delay = scrubInterval {
		if turns.Acquire(ctx, 1) == nil {
			_ = r.log.Scrub(ctx, scrubBytesPerSecond) // Run hears of what it finds
			turns.Release(1)
		}
	}
}

// repairAll tries each known damage once, and tells whether all is repaired.
func (r *Repairer) repairAll(ctx context.Context, peers Peers) bool {
	var problem error
	for _, damage := range r.log.Damage() {
		written, from, err := peers.try(func(fetch storage.Fetch) (int, error) { return r.log.Repair(ctx, damage, fetch) })
		if err == nil && written > 0 {
			r.record(damage, from)
		} else if err != nil && problem == nil {
			problem = unrepaired(damage, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if problem != nil && r.status.Problem == nil && ctx.Err() == nil {
		r.logger.WithError(problem).Error("the log is damaged, and this member keeps trying to mend it")
	}
	r.status.Problem = problem
	close(r.roundEnded)
	r.roundEnded = make(chan struct{})
	return problem == nil
}

func unrepaired(damage, cause error) error {
	return fmt.Errorf("%w. It cannot be mended (%v). Start a member that has those entries, or replace this one with `binraft member replace`", damage, cause)
}

// record logs and counts a repair. from is the member that gave the entries, or "" if none was needed.
func (r *Repairer) record(damage *storage.DamageError, from string) {
	from = cmp.Or(from, "its own files")
	r.logger.WithField("damage", damage.Error()).Warnf("mended the log from %s; check this member's disk", from)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Count++
	r.status.Last = fmt.Sprintf("%s at offset %d, from %s, at %s", damage.File, damage.Offset, from, time.Now().UTC().Format(time.RFC3339))
}

// Status reports what is repaired, and what is not.
func (r *Repairer) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	if damage := r.log.Damage(); len(damage) == 0 {
		status.Problem = nil
	} else if status.Problem == nil {
		status.Problem = fmt.Errorf("%w. It is being mended", damage[0])
	}
	return status
}

// Await returns when the known damage is repaired, or it is not worth waiting for that.
func (r *Repairer) Await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readerWait)
	defer cancel()
	for ctx.Err() == nil {
		r.mu.Lock()
		failing, roundEnded := r.status.Problem != nil, r.roundEnded
		r.mu.Unlock()
		if failing || len(r.log.Damage()) == 0 {
			return
		}
		select {
		case <-roundEnded:
		case <-ctx.Done():
		}
	}
}
