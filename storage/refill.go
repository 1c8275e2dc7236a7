package storage

import (
	"context"
	"errors"
	"fmt"
	"math"

	"go.etcd.io/raft/v3/raftpb"
)

var errOtherEntries = errors.New("its entries are not the ones that were damaged")

// refill returns the bytes that take a hole's place. They are the lost ones if the frame's header
// is sound. Otherwise they are the same entries in the same number of bytes, in other frames.
func (m *segmentRepair) refill(ctx context.Context, h hole) ([]byte, error) {
	entries, err := m.entries(ctx, h.from.index, h.to.index)
	if err != nil {
		return nil, err
	}
	if h.header != nil && h.from.index > m.snapshot.Index {
		return m.sameFrame(h.header, entries)
	}
	if err := m.checkSameLog(ctx, h); err != nil {
		return nil, err
	}
	final := entries
	if len(entries) == 0 {
		// Frames without entries have the term of the entry before them.
		if final, err = m.entries(ctx, h.from.index-1, h.from.index); err != nil {
			return nil, err
		}
	}
	return m.newFrames(h, entries, final[len(final)-1].GetTerm())
}

// entries returns the entries lo..hi-1. Purged ones, which nobody reads or can fetch, are empty.
func (m *segmentRepair) entries(ctx context.Context, lo, hi uint64) (entries []*raftpb.Entry, err error) {
	for ; lo < hi && lo <= m.snapshot.Index; lo++ {
		entries = append(entries, &raftpb.Entry{Index: new(lo), Term: &m.snapshot.Term})
	}
	var size int64
	for lo < hi {
		fetched, err := m.fetch(ctx, lo, hi)
		if err != nil {
			return nil, err
		}
		if len(fetched) == 0 || uint64(len(fetched)) > hi-lo {
			return nil, errOtherEntries
		}
		for _, e := range fetched {
			if e.GetIndex() != lo {
				return nil, errOtherEntries
			}
			lo, size = lo+1, size+recordSize(e)
		}
		if entries = append(entries, fetched...); size > maxHole {
			return nil, fmt.Errorf("more than %d MiB are lost in one piece, with their index", maxHole>>20)
		}
	}
	return entries, nil
}

func (m *segmentRepair) sameFrame(header *frame, entries []*raftpb.Entry) ([]byte, error) {
	f := *header
	encoded := f.encode(nil, m.segment.salt, entries)
	if f != *header || fitFrame(entries, math.MaxInt64) < len(entries) || entries[0].GetTerm() != f.term {
		return nil, errOtherEntries
	}
	return encoded, nil
}

// checkSameLog proves that the hole held the entries that are committed, and not a deposed leader's.
// Raft logs that agree on an entry's term agree on all before it.
func (m *segmentRepair) checkSameLog(ctx context.Context, h hole) error {
	last := h.to.index - 1
	if last <= m.commit || h.nearest != nil && last <= h.nearest.commit {
		return nil
	}
	if h.nearest == nil {
		return errors.New("nothing shows that the damaged entries were committed")
	}
	index := min(h.nearest.next()-1, max(last, h.nearest.first))
	entries, err := m.entries(ctx, index, index+1)
	if err == nil && entries[0].GetTerm() != h.nearest.term {
		err = errOtherEntries
	}
	return err
}

// newFrames gives each term one frame, and fills up with frames that have no entries. It takes no more
// frames than were lost, so entries that leave over anything but whole headers are not the lost ones.
func (m *segmentRepair) newFrames(h hole, entries []*raftpb.Entry, finalTerm uint64) ([]byte, error) {
	var out []byte
	add := func(first, term uint64, entries []*raftpb.Entry) {
		f := frame{first: first, term: term, commit: min(m.commit, first+uint64(len(entries))-1), synced: h.from.offset}
		out = f.encode(out, m.segment.salt, entries)
	}
	addEntries := func() {
		out = out[:0]
		for rest := entries; len(rest) > 0; {
			count := fitFrame(rest, math.MaxInt64)
			add(rest[0].GetIndex(), rest[0].GetTerm(), rest[:count])
			rest = rest[count:]
		}
	}
	if addEntries(); h.to.offset == unknownOffset {
		return out, nil
	}
	spare := func() int64 { return h.to.offset - h.from.offset - int64(len(out)) }
	if len(entries) > 0 && h.from.index <= m.snapshot.Index && spare() > 0 {
		entries[0].Data = make([]byte, spare()) // it stands for all that the purged entries held
		addEntries()
	}
	for spare() >= frameHeaderSize && spare()%frameHeaderSize == 0 {
		add(h.to.index, finalTerm, nil)
	}
	if spare() != 0 {
		return nil, errOtherEntries
	}
	return out, nil
}
