package storage

import (
	"runtime/debug"

	"go.etcd.io/raft/v3"
)

// Batch is a run of entries, to be taken apart with NextRecord.
type Batch struct {
	First   uint64
	Count   int
	Records []byte // starts at the entry First, and may extend past Count entries
}

// Cursor reads committed entries in order, straight from the mapping. It belongs to one goroutine.
// It keeps its current segment mapped, and so on the disk, until it moves on or is closed.
type Cursor struct {
	log     *Log
	index   uint64   // the next entry to return
	segment *segment // nil until the first Next
	frame   frame    // the latest frame read; count is 0 if there is none
	records []byte   // frame's checked records, from index on
}

// NewCursor returns a cursor whose first entry is from.
func (l *Log) NewCursor(from uint64) *Cursor { return &Cursor{log: l, index: from} }

// Index returns the index of the entry that Next returns first.
func (c *Cursor) Index() uint64 { return c.index }

// Seek makes index the entry that Next returns first.
func (c *Cursor) Seek(index uint64) {
	if index != c.index {
		c.index, c.frame, c.records = index, frame{}, nil
	}
}

// Close releases the cursor's segment.
func (c *Cursor) Close() {
	if c.segment != nil {
		c.segment.release()
	}
	c.segment, c.frame, c.records = nil, frame{}, nil
}

// Next returns the next entries of one frame, at least one and none past limit, which must be
// committed. The batch is valid until the next call of Next or Close. Next returns
// raft.ErrCompacted if the entries are purged, and raft.ErrUnavailable if there are none.
func (c *Cursor) Next(limit uint64) (Batch, error) {
	if c.index > limit {
		return Batch{}, raft.ErrUnavailable
	}
	for {
		if c.segment != nil && c.index >= c.segment.first && c.index >= c.log.FirstIndex() {
			// last is loaded anew each time: a truncation may have moved it into the current frame.
			if last := c.segment.last.Load(); c.index <= last {
				batch, err := c.read(min(limit, last))
				if err != nil {
					return batch, c.log.damage.note(err)
				}
				return batch, nil
			}
		}
		c.Close()
		var err error
		if c.segment, err = c.log.acquire(c.index); err != nil {
			return Batch{}, err
		}
	}
}

func (c *Cursor) read(limit uint64) (_ Batch, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, c.segment.fault)
	if len(c.records) == 0 {
		if err := c.loadFrame(); err != nil {
			return Batch{}, err
		}
	}
	next := min(limit+1, c.frame.next())
	batch := Batch{First: c.index, Count: int(next - c.index), Records: c.records}
	if next == c.frame.next() {
		c.records = nil
	} else {
		c.records = skipRecords(c.records, next-c.index)
	}
	c.index = next
	return batch, nil
}

// loadFrame finds and checks the frame that holds index. It changes nothing if it fails.
func (c *Cursor) loadFrame() error {
	s := c.segment
	from := position{c.frame.next(), c.frame.end()}
	if c.frame.count == 0 {
		from = s.index.Load().floor(c.index)
	}
	var f frame
	if err := s.walk(&f, from, c.index); err != nil {
		return err
	}
	records, err := c.log.checks.payload(s, &f)
	if err != nil {
		return s.damage(f.offset, err)
	}
	c.records = skipRecords(records, c.index-f.first)
	c.frame = f
	return nil
}
