package fleet

import (
	"cmp"
	"sync"
	"time"

	"binraft/api/types"
)

const (
	quotaLife = 200 * time.Millisecond
	// diskMargin stays free for all, as a channel goes on writing for a moment after it has reached its share.
	diskMargin = 512 << 20
	// appetite is how many times the budget's free part a channel may hold.
	appetite = 8
)

// quota shares a member's disk by a dynamic threshold, as a switch shares its buffer: the fuller the disk, the
// smaller the channels that must wait. The largest waits first, and so always leaves room for the others.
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
		q.over, q.measured = q.measure(false), time.Now()
	}
	return q.over[name]
}

// measure takes shared for whether the disk counts as shared even if one channel has it.
func (q *quota) measure(shared bool) map[string]bool {
	running, budget := q.fleet.running(), q.fleet.config.Shared.DiskBudget
	used, total := map[string]int64{}, int64(0)
	for _, h := range running {
		used[h.Group.Channel] = h.Log.Bytes()
		total += used[h.Group.Channel]
	}
	if !shared && len(running) == 1 {
		// A channel that is alone may fill the budget, or else the disk, which it notices by itself.
		return map[string]bool{types.DefaultChannel: budget > 0 && total >= budget}
	}
	disk, err := q.fleet.home.Log.Usage()
	if err != nil {
		return nil // each channel's report says so
	}
	whole := max(total+disk.Free-diskMargin, (total+disk.Free)/2)
	return overQuota(used, min(cmp.Or(budget, whole), whole))
}

// crowded tells that the default channel is alone, and would be over its quota as soon as it has company.
func (q *quota) crowded() bool {
	return len(q.fleet.allSlots()) == 0 && q.measure(true)[types.DefaultChannel]
}

// overQuota spares a channel below half of an equal part even when another's huge transaction has overrun the budget.
func overQuota(used map[string]int64, budget int64) map[string]bool {
	free, over := budget, map[string]bool{}
	for _, bytes := range used {
		free -= bytes
	}
	for name, bytes := range used {
		over[name] = bytes >= appetite*free && bytes >= budget/2/int64(len(used))
	}
	return over
}
