package fleet

import (
	"cmp"
	"sync"
	"time"
)

const (
	quotaLife = 200 * time.Millisecond
	// diskMargin stays free for all, as a channel goes on writing for a moment after it has reached its share.
	diskMargin = 512 << 20
)

// quota shares a member's disk. Each channel has a right to half of an equal part, and may use all that no other has a right to.
type quota struct {
	fleet *Fleet

	mu       sync.Mutex
	measured time.Time
	over     map[string]bool
}

// OverQuota implements channel.Fleet.
func (q *quota) OverQuota(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.measured) > quotaLife {
		q.over, q.measured = q.measure(), time.Now()
	}
	return q.over[name]
}

func (q *quota) measure() map[string]bool {
	running, budget := q.fleet.running(), q.fleet.config.Shared.DiskBudget
	used, total, free := map[string]int64{}, int64(0), int64(0)
	for _, h := range running {
		usage, err := h.Log.Usage()
		if err != nil {
			continue // its own report says so
		}
		used[h.Group.Channel], total, free = usage.Bytes, total+usage.Bytes, usage.Free
	}
	// A channel that is alone may fill the disk, which it notices by itself.
	if whole := max(total+free-diskMargin, (total+free)/2); len(running) > 1 {
		budget = min(cmp.Or(budget, whole), whole)
	}
	return overQuota(used, budget)
}

// overQuota takes 0 for no budget.
func overQuota(used map[string]int64, budget int64) map[string]bool {
	if budget == 0 || len(used) == 0 {
		return nil
	}
	right, claimed, over := budget/2/int64(len(used)), int64(0), map[string]bool{}
	for _, bytes := range used {
		claimed += max(bytes, right)
	}
	// Once all is claimed, the rights that are still unused are all that is left.
	for name, bytes := range used {
		over[name] = claimed >= budget && bytes >= right
	}
	return over
}
