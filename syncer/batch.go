package syncer

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/state"
)

const (
	maxBatchBytes   = 512 << 10
	maxBatchEntries = 4096
	// entrySlack covers an entry's kind, a checksum beyond a full piece, and a trailer.
	entrySlack = 64
)

// batch gathers entries until it is full or the source has nothing more to
// read. Raft copies what it is given, so one arena serves every batch.
type batch struct {
	// propose returns the index of the last entry.
	propose func(entries []*raftpb.Entry, bytes int) (uint64, error)
	// acks is nil without semi-sync.
	acks  *acks
	limit int

	arena   []byte
	used    int
	slab    []raftpb.Entry
	entries []*raftpb.Entry
	bytes   int

	// whole counts the entries up to the last end of a transaction, and
	// wholeIndex is the last such entry that was proposed.
	whole      int
	wholeIndex uint64
	wanted     *ack
}

func newBatch(limit int, acks *acks, propose func([]*raftpb.Entry, int) (uint64, error)) *batch {
	return &batch{propose: propose, acks: acks, limit: limit, arena: make([]byte, max(limit, state.MaxPiece)+entrySlack)}
}

// reserve returns space for the next entry, with room to append a trailer. It
// stays valid across a flush, which may come while the entry is being read.
func (b *batch) reserve(size int) ([]byte, error) {
	if b.used+size > b.limit || len(b.entries) >= maxBatchEntries {
		if err := b.flush(); err != nil {
			return nil, err
		}
	}
	if len(b.entries) == 0 {
		b.used = 0
	}
	return b.arena[b.used : b.used+size], nil
}

// add takes the entry that reserve made room for.
func (b *batch) add(data []byte) {
	b.used += len(data)
	b.addOwned(data)
}

// addOwned takes an entry that has memory of its own.
func (b *batch) addOwned(data []byte) {
	if len(b.entries) == len(b.slab) {
		b.slab = append(b.slab, raftpb.Entry{})
	}
	entry := &b.slab[len(b.entries)]
	entry.Data = data
	b.entries, b.bytes = append(b.entries, entry), b.bytes+len(data)
}

// flushIfFull bounds a batch of owned entries, which take no room in the arena.
func (b *batch) flushIfFull() error {
	if b.bytes < b.limit {
		return nil
	}
	return b.flush()
}

func (b *batch) markWhole() { b.whole = len(b.entries) }

// ack asks for a position to be acknowledged once all whole transactions so far have committed.
func (b *batch) ack(file string, offset uint64) {
	if b.acks != nil {
		b.wanted = &ack{file: file, offset: offset}
	}
}

func (b *batch) flush() error {
	if len(b.entries) > 0 {
		if b.wanted != nil && b.whole > 0 && b.acks.observe != nil {
			b.wanted.proposed = time.Now()
		}
		last, err := b.propose(b.entries, b.bytes)
		if err != nil {
			return err
		}
		if b.whole > 0 {
			b.wholeIndex = last - uint64(len(b.entries)-b.whole)
		}
		for _, entry := range b.entries {
			entry.Data = nil // the slab would keep an owned one
		}
		b.entries, b.bytes, b.whole = b.entries[:0], 0, 0
	}
	if b.wanted != nil {
		b.wanted.index = b.wholeIndex
		b.acks.push(*b.wanted)
		b.wanted = nil
	}
	return nil
}
