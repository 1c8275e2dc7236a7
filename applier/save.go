package applier

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/gtid"
)

// lastSavePatience bounds the save at a job's end. Without that save, a little work is repeated.
const lastSavePatience = 3 * time.Second

// saver lets one save serve all who asked before it began.
type saver struct {
	asked atomic.Int64
	// held are the positions of the latest save, from which the clusters must keep their logs.
	held atomic.Pointer[[]gtid.Set]

	mutex   sync.Mutex
	covered int64
	last    time.Time
	// bytes is the size of the last save that had no definitions.
	bytes int
	// definitions tells that a catalog has changed since the last save.
	definitions bool
	// suspended tells that a catalog is ahead of its position, inside a CREATE TABLE ... SELECT.
	suspended bool
}

func (s *saver) age() time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return time.Since(s.last)
}

// due tells whether a save that is made every interval during a copy should be made now. The checkpoint
// then lists every table, so with thousands of them it is saved less often, and a crash repeats more.
func (s *saver) due(interval time.Duration) bool {
	const bytesPerSecond = 128 << 10
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return time.Since(s.last) >= max(interval, time.Duration(s.bytes)*time.Second/bytesPerSecond)
}

// save stores the checkpoint as it is now.
func (r *runner) save(ctx context.Context) error {
	s := &r.saver
	ticket := s.asked.Add(1)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.covered >= ticket || s.suspended {
		return nil
	}
	r.mutex.Lock()
	covers, positions := s.asked.Load(), r.positions()
	documents, err := r.state.Documents(s.definitions)
	r.publish()
	r.mutex.Unlock()
	if err == nil {
		err = r.store.Save(ctx, documents)
	}
	if err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	if !s.definitions {
		s.bytes = 0
		for _, document := range documents {
			s.bytes += len(document)
		}
	}
	s.covered, s.last, s.definitions = covers, time.Now(), false
	s.held.Store(&positions)
	return nil
}

// saveAtEnd reports a failure only for a job that would otherwise have succeeded.
func (r *runner) saveAtEnd(outcome error) error {
	ctx, cancel := context.WithTimeout(r.life, lastSavePatience)
	defer cancel()
	err := r.save(ctx)
	if err == nil && r.state.Scope.Log && !endpoint.IsRetryable(outcome) {
		_ = r.moveHolds(ctx) // a hold that stays behind only keeps more than is needed
	}
	if outcome != nil {
		return nil
	}
	return err
}
