package syncer

import (
	"context"
	"errors"
	"sync"
	"time"

	"binraft/internal/channel/state"
)

var errRunEnded = errors.New("the cluster ended this run")

// ack is a position in the source's binlog that is safe once the entry at index is part of the log.
type ack struct {
	index  uint64
	file   string
	offset uint64
	// proposed is when its batch was, and zero for a heartbeat or when nobody observes.
	proposed time.Time
}

// acks are the positions that wait for their commit, in order.
type acks struct {
	mu      sync.Mutex
	waiting []ack
	pushed  chan struct{}
	observe func(time.Duration) // may be nil
}

func newAcks() *acks { return &acks{pushed: make(chan struct{}, 1)} }

func (a *acks) push(next ack) {
	a.mu.Lock()
	// An ACK covers all before it, so one for each index is enough.
	if last := len(a.waiting) - 1; last >= 0 && a.waiting[last].index == next.index {
		next.proposed = a.waiting[last].proposed
		a.waiting[last] = next
	} else {
		a.waiting = append(a.waiting, next)
	}
	a.mu.Unlock()
	select {
	case a.pushed <- struct{}{}:
	default:
	}
}

// due removes the positions that are safe at index, and returns the newest.
func (a *acks) due(index uint64) (newest ack, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.waiting) > 0 && a.waiting[0].index <= index {
		newest, found, a.waiting = a.waiting[0], true, a.waiting[1:]
		if !newest.proposed.IsZero() {
			a.observe(time.Since(newest.proposed))
		}
	}
	return newest, found
}

// release sends each ACK when its entry has been applied as part of this run:
// it is then on a quorum's disks, and no later entry can abandon it. It returns when the run ends.
func (a *acks) release(ctx context.Context, replicated *state.State, run uint64, send func(file string, offset uint64) error) error {
	for {
		tail, advanced := replicated.Tail()
		if tail.Run != run {
			return errRunEnded
		}
		if safe, found := a.due(tail.Index); found {
			if err := send(safe.file, safe.offset); err != nil {
				return err
			}
		}
		select {
		case <-advanced:
		case <-a.pushed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
