package storage

import (
	"bytes"
	"errors"
	"math"
	"runtime/debug"
)

const (
	// maxHole bounds the memory that a repair takes. With its index, a segment has no hole beyond one interval and a frame.
	maxHole = 32 << 20
	// unknownOffset is the end of a stretch that has nothing after it.
	unknownOffset = math.MaxInt64
)

var errNoEnd = errors.New("nothing after the damage shows how many entries it held")

// hole is a stretch of a segment that must be written anew: one frame whose header is sound,
// or else all up to the next place where a frame is known to start.
type hole struct {
	from position
	// to is the next entry and its frame. In a sealed segment's last hole its offset is unknown.
	to position
	// header is that of the one frame that fills the hole, or nil.
	header *frame
	// nearest is the first sound header at or after the hole, or nil.
	nearest *frame
}

// findHole measures the hole whose first frame is at p. It ends at limit or before.
func (m *segmentRepair) findHole(p, limit position) (hole, error) {
	h := hole{from: p, to: limit}
	if f := m.headerAt(p.offset); f != nil && f.first == p.index {
		h.nearest = f
		// A truncation can end a segment inside a frame. No member has the entries after that.
		if f.next()-1 <= m.last {
			h.header, h.to = f, position{f.next(), f.end()}
		}
		return h, nil
	}
	h.nearest = m.nextHeader(p)
	if f := h.nearest; f != nil && f.offset < limit.offset && f.first-1 <= m.last {
		h.to = position{f.first, f.offset}
	}
	if h.to.offset == unknownOffset && !m.sealed {
		return h, errNoEnd
	}
	return h, nil
}

// headerAt returns the sound frame header at offset, or nil. The file may end before the frame does.
func (m *segmentRepair) headerAt(offset int64) *frame {
	f := &frame{}
	parse := func() (err error) {
		defer catchFault(debug.SetPanicOnFault(true), &err, m.segment.fault)
		return f.parse(m.segment.data, offset, m.segment.salt)
	}
	if err := parse(); err != nil && !errors.Is(err, errFrameLength) {
		return nil
	}
	return f
}

// nextHeader returns the first sound header after the frame at p, or nil.
func (m *segmentRepair) nextHeader(p position) *frame {
	salt := le.AppendUint64(nil, m.segment.salt)
	end := min(p.offset+maxHole, m.end)
	// A page at a time, as the disk may be unable to read some.
	for at := p.offset + frameHeaderSize; at < end; {
		found, err := m.search(salt, at, min(at+pageSize+int64(len(salt))-1, end))
		if err != nil || found < 0 {
			at += pageSize - at%pageSize
		} else if f := m.headerAt(at + found); f != nil && f.first >= p.index {
			return f
		} else {
			at += found + 1
		}
	}
	return nil
}

func (m *segmentRepair) search(pattern []byte, from, to int64) (_ int64, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, m.segment.fault)
	return int64(bytes.Index(m.segment.data[from:to], pattern)), nil
}
