package subscription

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"
)

// startBytes is what a process is taken to need, for startTime, until it is known to need more.
const startBytes, startTime = 24 << 20, 2 * time.Second

// budget is the memory of all subscriptions' processes together.
//
// A process starts only if there is room. To make room, and when the processes have grown past the
// ceiling, those that make no progress are evicted; failing that, in the second case, the largest are.
type budget struct {
	limit int64
	// maxProcesses keeps the pipes and sockets of processes from the descriptors that the log needs.
	maxProcesses int

	mutex  sync.Mutex
	shares map[*share]struct{}
}

// share is one process's part. Its fields are under the budget's mutex.
type share struct {
	used, reserved int64
	began          time.Time
	// yieldAt is from when it may be evicted to make room for others, or zero while it makes progress.
	yieldAt time.Time
	leaving bool
	// evict ends the process, and must not block. Unless it is urgent, the process may save first.
	evict func(used int64, urgent bool)
}

// Memory is one budget for the subscriptions of all of a member's channels.
type Memory struct{ budget *budget }

// NewMemory takes the bytes for the processes of all subscriptions together.
func NewMemory(limit int64) Memory { return Memory{newBudget(limit, affordableProcesses())} }

func newBudget(limit int64, maxProcesses int) *budget {
	return &budget{limit: limit, maxProcesses: maxProcesses, shares: map[*share]struct{}{}}
}

// affordableProcesses is how many fit in a sixteenth of the member's descriptors, which its ports leave free.
func affordableProcesses() int {
	const descriptorsEach, least = 10, 2
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return least
	}
	return max(int(min(limit.Cur, 1<<30))/16/descriptorsEach, least)
}

// ceiling leaves room for what processes allocate between two of their reports.
func (b *budget) ceiling() int64 { return b.limit / 8 * 7 }

// processLimit is where a process ends itself, so that one alone cannot crowd out the rest.
func (b *budget) processLimit() int64 { return b.limit / 2 }

func (s *share) counted() int64 {
	if time.Since(s.began) < startTime {
		return max(s.used, s.reserved)
	}
	return s.used
}

func (s *share) yields() bool { return !s.yieldAt.IsZero() && !time.Now().Before(s.yieldAt) }

// sum returns what all shares count for, and what of that is on its way out.
func (b *budget) sum(size func(*share) int64) (total, leaving int64) {
	for s := range b.shares {
		if total += size(s); s.leaving {
			leaving += size(s)
		}
	}
	return total, leaving
}

// admit returns a share, or nil if there is no room yet. It has then begun to make what room it can.
func (b *budget) admit(need int64, evict func(used int64, urgent bool)) *share {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	need = max(need, startBytes)
	total, leaving := b.sum((*share).counted)
	if total+need > b.ceiling() {
		b.evict(total-leaving+need-b.ceiling(), false)
		return nil
	} else if len(b.shares) >= b.maxProcesses {
		b.evict(1-leaving, false)
		return nil
	}
	s := &share{reserved: need, began: time.Now(), evict: evict}
	b.shares[s] = struct{}{}
	return s
}

// atProcessLimit tells that no more processes may start, whatever memory is free.
func (b *budget) atProcessLimit() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return len(b.shares) >= b.maxProcesses
}

// mostlyFree tells that memory is no longer short.
func (b *budget) mostlyFree() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	total, _ := b.sum((*share).counted)
	return total < b.limit/4 && len(b.shares) <= b.maxProcesses/4
}

// use records what a process holds.
func (b *budget) use(s *share, bytes int64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	s.used = bytes
	total, leaving := b.sum(func(s *share) int64 { return s.used })
	b.evict(total-leaving-b.ceiling(), true)
}

func (b *budget) usedBy(s *share) int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return s.used
}

func (b *budget) setYield(s *share, at time.Time) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	s.yieldAt = at
}

// release is called once the process has ended.
func (b *budget) release(s *share) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	delete(b.shares, s)
}

// evict frees at least bytes if it is urgent, and otherwise evicts only processes that are past their yieldAt.
func (b *budget) evict(bytes int64, urgent bool) {
	if bytes <= 0 {
		return
	}
	largestFirst := slices.SortedFunc(maps.Keys(b.shares), func(x, y *share) int { return cmp.Compare(y.used, x.used) })
	for _, forced := range []bool{false, urgent} {
		for _, s := range largestFirst {
			if bytes > 0 && !s.leaving && (forced || s.yields()) {
				s.leaving, bytes = true, bytes-s.used
				s.evict(s.used, urgent)
			}
		}
	}
}
