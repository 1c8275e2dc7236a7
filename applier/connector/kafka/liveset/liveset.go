// Package liveset works out which records of a partition are the last of a row that is not deleted.
// Changes wait in a temporary file, in buckets by row, so that only one bucket's rows are in memory at a time.
package liveset

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
)

// NoTransaction is the Producer of a record outside any.
const NoTransaction = -1

const (
	buckets = 256
	// A step is a row's hash, an offset, the hash of an ID, the number of a transaction, and flags.
	stepBytes  = 16 + 8 + 8 + 4 + 1
	chunkBytes = 1024 * stepBytes
)

// The flags of a step.
const (
	goes = 1 << iota
	counted
)

// Change is what one record does.
type Change struct {
	Offset, Producer int64
	// Goes and Comes each identify a row, or are nil.
	Goes, Comes []byte
	// Counted tells that a table may have the same row several times. The ID then tells a message that has come before.
	Counted bool
	ID      string
}

// Log collects the changes between two offsets, in their order.
type Log struct {
	start, end int64
	seed       maphash.Seed
	// open has the number of each producer's transaction, and aborted the outcome by number. Number 0 is for records outside any.
	open    map[int64]uint32
	aborted []bool

	// Each bucket has whole chunks at places in the file, and then a rest.
	file   *os.File
	size   int64
	places [buckets][]int64
	rests  [buckets][]byte
}

// NewLog returns a log that must be closed.
func NewLog(start, end int64) *Log {
	return &Log{start: start, end: end, seed: maphash.MakeSeed(), open: map[int64]uint32{NoTransaction: 0}, aborted: []bool{false}}
}

// Close frees the file.
func (l *Log) Close() {
	if l.file != nil {
		l.file.Close()
	}
}

// End ends a producer's transaction. One that never ends counts as committed.
func (l *Log) End(producer int64, aborted bool) {
	if number := l.open[producer]; number != 0 {
		l.aborted[number] = aborted
		delete(l.open, producer)
	}
}

// Add appends a change.
func (l *Log) Add(c Change) error {
	if c.Goes != nil {
		if err := l.addStep(c, c.Goes, goes); err != nil {
			return err
		}
	}
	if c.Comes != nil {
		return l.addStep(c, c.Comes, 0)
	}
	return nil
}

func (l *Log) addStep(c Change, row []byte, flags byte) error {
	number, open := l.open[c.Producer]
	if !open {
		number = uint32(len(l.aborted))
		l.open[c.Producer], l.aborted = number, append(l.aborted, false)
	}
	if c.Counted {
		flags |= counted
	}
	hash := xxh3.Hash128(row).Bytes()
	rest := append(l.rests[hash[0]], hash[:]...)
	rest = binary.LittleEndian.AppendUint64(rest, uint64(c.Offset))
	rest = binary.LittleEndian.AppendUint64(rest, maphash.String(l.seed, c.ID))
	l.rests[hash[0]] = append(binary.LittleEndian.AppendUint32(rest, number), flags)
	if len(l.rests[hash[0]]) < chunkBytes {
		return nil
	}
	return explain(l.spill(hash[0]))
}

func (l *Log) spill(bucket byte) (err error) {
	if l.file == nil {
		if l.file, err = os.CreateTemp("", "binraft-sweep"); err != nil {
			return err
		} else if err := os.Remove(l.file.Name()); err != nil {
			return err
		}
	}
	_, err = l.file.Write(l.rests[bucket])
	l.places[bucket], l.rests[bucket], l.size = append(l.places[bucket], l.size), l.rests[bucket][:0], l.size+chunkBytes
	return err
}

func explain(err error) error {
	if err != nil {
		return fmt.Errorf("the rows of a topic are sorted in a temporary file, so give TMPDIR room for %d bytes a message: %w", stepBytes, err)
	}
	return nil
}

// Set tells how many rows each offset stands for.
type Set struct {
	start int64
	bits  []uint64
	// more has the counts above 1.
	more map[int64]int
	rows int
}

// Empty tells that no row is left.
func (s *Set) Empty() bool { return s.rows == 0 }

// Count returns how many rows are left whose last record has that offset.
func (s *Set) Count(offset int64) int {
	at := offset - s.start
	return max(int(s.bits[at/64]>>(at%64)&1), s.more[offset])
}

type row struct {
	offset int64
	count  int
}

// Left returns the rows that some consumer has at the end. If some read aborted transactions too, rows come by those, but do not go.
func (l *Log) Left(readAborted bool) (*Set, error) {
	left := &Set{start: l.start, bits: make([]uint64, (l.end-l.start)/64+1), more: map[int64]int{}}
	chunk := make([]byte, chunkBytes)
	for bucket := range buckets {
		rows, removals := map[[16]byte]row{}, map[uint64]bool{}
		for _, place := range l.places[bucket] {
			if _, err := l.file.ReadAt(chunk, place); err != nil {
				return nil, explain(err)
			}
			l.replay(chunk, rows, removals, readAborted)
		}
		l.replay(l.rests[bucket], rows, removals, readAborted)
		for _, r := range rows {
			at := r.offset - l.start
			left.bits[at/64] |= 1 << (at % 64)
			if left.rows++; r.count > 1 {
				left.more[r.offset] = r.count
			}
		}
	}
	return left, nil
}

// replay applies steps to rows. A message that comes again removes no second row, as a consumer may have dropped it.
func (l *Log) replay(steps []byte, rows map[[16]byte]row, removals map[uint64]bool, readAborted bool) {
	for step := range slices.Chunk(steps, stepBytes) {
		hash, offset, id := [16]byte(step), int64(binary.LittleEndian.Uint64(step[16:])), binary.LittleEndian.Uint64(step[24:])
		aborted, flags := l.aborted[binary.LittleEndian.Uint32(step[32:])], step[36]
		r := rows[hash]
		switch {
		case aborted && (flags&goes != 0 || !readAborted):
		case flags == 0:
			r = row{offset, 1}
		case flags == counted:
			r = row{offset, r.count + 1}
		case flags == goes:
			r.count = 0
		case !removals[id]:
			r.count, removals[id] = r.count-1, true
		}
		if r.count > 0 {
			rows[hash] = r
		} else {
			delete(rows, hash)
		}
	}
}
