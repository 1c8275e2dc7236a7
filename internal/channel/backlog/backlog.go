// Package backlog tells how far a position is behind the member's log. It is the lag of
// a job or a subscription that cannot measure its own, because it does not run or nobody consumes it.
package backlog

import (
	"context"
	"sync"
	"time"

	"binraft/internal/channel/history"
	"binraft/internal/mysql/gtid"
)

const (
	// searchTimeout bounds a search that has to read the archive.
	searchTimeout = 500 * time.Millisecond
	maxRemembered = 256
)

// Meter is safe for concurrent use.
type Meter struct {
	history history.History

	mutex sync.Mutex
	// next caches the commit time of the first transaction after each position, as a job that is behind often stands still.
	next map[string]time.Time
}

// NewMeter returns a meter of the given log.
func NewMeter(log history.History) *Meter {
	return &Meter{history: log, next: map[string]time.Time{}}
}

// LagSeconds is the age of the oldest transaction that position lacks, and 0 if it lacks none.
// It is nil if that is unknown, as when the transaction has been purged, or when only the rows of a copy are lacking.
func (m *Meter) LagSeconds(ctx context.Context, position gtid.Set, copying bool) *float64 {
	if caughtUp := m.CaughtUp(position); caughtUp && copying {
		return nil
	} else if caughtUp {
		return new(0.0)
	}
	key := position.String()
	m.mutex.Lock()
	committed, known := m.next[key]
	m.mutex.Unlock()
	if !known {
		ctx, cancel := context.WithTimeout(ctx, searchTimeout)
		defer cancel()
		at, err := m.history.FirstOutside(ctx, position)
		if err != nil || at.Time.IsZero() {
			return nil
		}
		committed = at.Time
		m.mutex.Lock()
		if len(m.next) >= maxRemembered {
			clear(m.next)
		}
		m.next[key] = committed
		m.mutex.Unlock()
	}
	return new(max(time.Since(committed), 0).Round(time.Millisecond).Seconds())
}

// CaughtUp tells whether position has all of the log.
func (m *Meter) CaughtUp(position gtid.Set) bool {
	return position.ContainsSet(m.history.State.Progress().Executed)
}
