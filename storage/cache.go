package storage

import (
	"slices"
	"sort"
	"sync"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	maxCacheBytes = 16 << 20
	// cachedEntryOverhead is about what an entry takes on the heap beside its data.
	cachedEntryOverhead = 128
)

// entryCache holds the newest entries until they are applied, so that applying decodes nothing.
type entryCache struct {
	mu      sync.Mutex
	batches []cachedBatch // without gaps
	bytes   int           // bytes <= maxCacheBytes
}

type cachedBatch struct {
	first   uint64
	entries []*raftpb.Entry // never empty, never changed
	bytes   int
}

func (b *cachedBatch) next() uint64 { return b.first + uint64(len(b.entries)) }

// add caches entries, which follow those cached, and evicts the oldest to make room.
func (c *entryCache) add(entries []*raftpb.Entry, dataBytes int) {
	b := cachedBatch{entries[0].GetIndex(), slices.Clone(entries), dataBytes + len(entries)*cachedEntryOverhead}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batches = append(c.batches, b)
	c.bytes += b.bytes
	for c.bytes > maxCacheBytes {
		c.dropOldest()
	}
}

func (c *entryCache) dropOldest() {
	c.bytes -= c.batches[0].bytes
	c.batches[0] = cachedBatch{}
	c.batches = c.batches[1:]
}

// release drops the batches that hold nothing after applied.
func (c *entryCache) release(applied uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.batches) > 0 && c.batches[0].next()-1 <= applied {
		c.dropOldest()
	}
}

func (c *entryCache) cutAfter(last uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := len(c.batches) - 1; n >= 0 && c.batches[n].next()-1 > last; n-- {
		b := &c.batches[n]
		if b.first <= last {
			b.entries = b.entries[:last+1-b.first]
			return
		}
		c.bytes -= b.bytes
		*b = cachedBatch{}
		c.batches = c.batches[:n]
	}
}

// get returns the entries of lo..hi-1 that fit in budget, or nil unless it has them all.
func (c *entryCache) get(lo, hi uint64, budget sizeBudget) []*raftpb.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.batches) == 0 || lo < c.batches[0].first || hi > c.batches[len(c.batches)-1].next() {
		return nil
	}
	var result []*raftpb.Entry
	n := sort.Search(len(c.batches), func(n int) bool { return c.batches[n].next() > lo })
	for ; lo < hi; n++ {
		b := &c.batches[n]
		run := b.entries[lo-b.first : min(hi, b.next())-b.first]
		for i, e := range run {
			if !budget.take(len(e.Data)) {
				return append(result, run[:i]...)
			}
		}
		result, lo = append(result, run...), b.next()
	}
	return result
}
