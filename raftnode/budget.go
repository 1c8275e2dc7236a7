package raftnode

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"binraft/internal/clock"
)

const (
	// DefaultBudget gives up to four busy groups their whole windows.
	DefaultBudget = 512 << 20
	// queuesEach is how many queues of a group can be full at once: its proposals, its disk's, and two followers'.
	queuesEach    = 4
	minQueueBytes = 2 * maxMessageBytes
	// floodBytes is the least batch that tells of a backlog: one that is not behind is sent before it has grown so large.
	floodBytes = maxMessageBytes / 2
	// busyTime is how long a group counts as busy, urgent or flooding after it was last seen so.
	busyTime = time.Second
)

// Budget is what the groups of one member share: the memory of their queues, in equal parts among the busy ones,
// and a rate for all backlogs together, which holds while another group has commits that somebody waits for.
type Budget struct {
	bytes   int
	backlog *rate.Limiter // nil for no limit
	// busy and urgent count groups.
	busy, urgent atomic.Int64
}

// NewBudget takes 0 for no limit on backlogs.
func NewBudget(bytes, backlogBytesPerSecond int64) *Budget {
	b := &Budget{bytes: int(bytes)}
	if backlogBytesPerSecond > 0 {
		b.backlog = rate.NewLimiter(rate.Limit(backlogBytesPerSecond), 2*maxMessageBytes)
	}
	return b
}

// share is one group's part in a Budget. The node's mutex guards all but the atomic fields.
type share struct {
	budget *Budget
	// flooded is when it last had a batch of floodBytes, in Unix nanoseconds.
	flooded atomic.Int64
	urgent  atomic.Bool
	busy    bool
	// moved tells that entries have passed since the last tick, and movedAt when they last did.
	moved   bool
	movedAt time.Time
}

// queueBytes is what each of the group's queues may hold now.
func (s *share) queueBytes() int {
	return max(s.budget.bytes/queuesEach/int(max(s.budget.busy.Load(), 1)), minQueueBytes)
}

// pace holds a batch of a backlog back for as long as other groups' commits need the disk and the processors.
// It waits no longer than most, if that is set.
func (s *share) pace(ctx context.Context, bytes int, most time.Duration) error {
	if bytes < floodBytes {
		return nil
	}
	s.flooded.Store(time.Now().UnixNano())
	if s.budget.backlog == nil || s.budget.urgent.Load() <= count(s.urgent.Load()) {
		return nil
	}
	turn := s.budget.backlog.ReserveN(time.Now(), min(bytes, s.budget.backlog.Burst()))
	if most > 0 && turn.Delay() > most {
		turn.Cancel()
		return clock.Sleep(ctx, most)
	}
	return clock.Sleep(ctx, turn.Delay())
}

// tick tells the budget what has changed. waitedFor may be nil.
func (s *share) tick(now time.Time, waitedFor func() bool) {
	if s.moved {
		s.moved, s.movedAt = false, now
	}
	busy := now.Sub(s.movedAt) < busyTime
	s.set(busy, busy && now.UnixNano()-s.flooded.Load() > int64(busyTime) && waitedFor != nil && waitedFor())
}

func (s *share) set(busy, urgent bool) {
	if busy != s.busy || urgent != s.urgent.Load() {
		s.budget.busy.Add(count(busy) - count(s.busy))
		s.budget.urgent.Add(count(urgent) - count(s.urgent.Swap(urgent)))
		s.busy = busy
	}
}

func (s *share) leave() { s.set(false, false) }

func count(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
