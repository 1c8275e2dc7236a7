package storage

import (
	"runtime/debug"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// entryOverhead is at least what an entry's protobuf encoding adds to its data.
const entryOverhead = 32

// sizeBudget admits entries up to a total size, and the first one whatever its size.
type sizeBudget struct{ used, limit uint64 }

func (b *sizeBudget) take(dataBytes int) bool {
	size := uint64(dataBytes) + entryOverhead
	if b.used > 0 && b.used+size > b.limit {
		return false
	}
	b.used += size
	return true
}

// acquire returns the segment that holds the entry index. The caller releases it.
func (l *Log) acquire(index uint64) (*segment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkRange(index, index+1); err != nil {
		return nil, err
	}
	s := l.segments[sort.Search(len(l.segments), func(n int) bool { return l.segments[n].first > index })-1]
	s.refs.Add(1)
	return s, nil
}

// checkRange checks that the log holds lo..hi-1. The caller holds mu.
func (l *Log) checkRange(lo, hi uint64) error {
	switch {
	case l.closed:
		return ErrClosed
	case lo < l.FirstIndex():
		return raft.ErrCompacted
	case lo > hi || hi > l.LastIndex()+1:
		return raft.ErrUnavailable
	}
	return nil
}

// Term returns the term of entry i, for FirstIndex-1 <= i <= LastIndex. Outside that range it
// returns raft.ErrCompacted or raft.ErrUnavailable.
func (l *Log) Term(i uint64) (uint64, error) {
	for {
		cuts := l.cuts.Load()
		if term, ok := l.knownTerm(i); ok {
			return term, nil
		}
		s, err := l.acquire(i)
		if err != nil {
			// The log's ends may have moved onto i.
			if term, ok := l.knownTerm(i); ok {
				return term, nil
			}
			return 0, err
		}
		f, err := s.find(i)
		s.release()

		l.mu.Lock()
		raced := cuts != l.cuts.Load()
		if !raced && err == nil && f.term == l.lastTerm {
			// Open knows only of the newest term's end; its start is learned here.
			l.termStart = min(l.termStart, f.first)
		}
		l.mu.Unlock()
		if !raced {
			return f.term, l.damage.note(err)
		}
	}
}

func (l *Log) knownTerm(i uint64) (uint64, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i == l.snapshot.Index {
		return l.snapshot.Term, true
	}
	return l.lastTerm, i > l.snapshot.Index && i >= l.termStart && i <= l.LastIndex()
}

// Entries returns the entries lo..hi-1, or as many as fit in maxSize but at least one, as
// raft.Storage does. The slice is the caller's; the entries must not be changed.
func (l *Log) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	for {
		l.mu.Lock()
		cuts, err := l.cuts.Load(), l.checkRange(lo, hi)
		l.mu.Unlock()
		if err != nil || lo == hi {
			return nil, err
		}
		budget := sizeBudget{limit: maxSize}
		entries := l.cache.get(lo, hi, budget)
		if entries == nil {
			entries, err = l.readEntries(lo, hi, budget)
		}
		if cuts == l.cuts.Load() {
			return slices.Clip(entries), err
		}
	}
}

// Release lets go of the cached entries up to applied.
func (l *Log) Release(applied uint64) { l.cache.release(applied) }

func (l *Log) readEntries(lo, hi uint64, budget sizeBudget) ([]*raftpb.Entry, error) {
	c := Cursor{log: l, index: lo}
	defer c.Close()
	var entries []*raftpb.Entry
	for c.index < hi {
		batch, err := c.Next(hi - 1)
		if err == nil {
			entries, err = c.decode(entries, batch, &budget)
		}
		if err != nil {
			return nil, l.damage.note(err)
		}
		if lo+uint64(len(entries)) < c.index {
			break
		}
	}
	return entries, nil
}

// decode appends copies of those entries of the cursor's latest batch that fit in budget.
func (c *Cursor) decode(entries []*raftpb.Entry, batch Batch, budget *sizeBudget) (_ []*raftpb.Entry, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, c.segment.fault)
	count, rest := 0, batch.Records
	for ; count < batch.Count; count++ {
		data, _, after := NextRecord(rest)
		if !budget.take(len(data)) {
			break
		}
		rest = after
	}
	records := slices.Clone(batch.Records[:len(batch.Records)-len(rest)])
	slab := make([]struct {
		entry       raftpb.Entry
		term, index uint64
		kind        raftpb.EntryType
	}, count)
	entries = slices.Grow(entries, count)
	for i := range slab {
		s := &slab[i]
		s.term, s.index = c.frame.term, batch.First+uint64(i)
		s.kind = raftpb.EntryType(le.Uint32(records) >> recordTypeShift)
		s.entry.Term, s.entry.Index, s.entry.Type = &s.term, &s.index, &s.kind
		var data []byte
		if data, _, records = NextRecord(records); len(data) > 0 {
			s.entry.Data = slices.Clip(data)
		}
		entries = append(entries, &s.entry)
	}
	return entries, nil
}
