package storage

import (
	"bytes"
	"sort"
)

const (
	indexRecordSize = 20
	// indexInterval is the least distance between indexed frames, and so bounds a look-up's walk.
	indexInterval = 256 << 10
)

// position is where a frame starts, and the index of its first entry.
type position struct {
	index  uint64
	offset int64
}

// sparseIndex is the content of an index file: a file header, then checksummed positions in
// rising order. The segment's first frame needs none. Which frames get one depends only on the
// frames, so a rebuilt index equals the original.
type sparseIndex []byte

func newSparseIndex(h fileHeader) sparseIndex { return h.encode(indexMagic) }

// parseIndex returns the sound prefix of an index file, without positions past the entry last.
// It is empty when the file does not belong to the segment that h heads.
func parseIndex(path string, file []byte, h fileHeader, last uint64) (sparseIndex, error) {
	if !bytes.HasPrefix(file, newSparseIndex(h)) {
		if fileHeaderIntact(file) && bytes.HasPrefix(file, []byte(indexMagic)) {
			return nil, checkMagic(path, file, indexMagic, fileHeaderSize)
		}
		return nil, nil
	}
	x := sparseIndex(file)
	n, previous := 0, position{h.first, fileHeaderSize}
	for ; n < x.len(); n++ {
		p := x.at(n)
		if !x.intact(n) || p.index < previous.index || p.index > last || p.offset <= previous.offset {
			break
		}
		previous = p
	}
	return x.prefix(n), nil
}

func (x sparseIndex) len() int { return (len(x) - fileHeaderSize) / indexRecordSize }

// prefix returns the first n positions; adding to them does not change x.
func (x sparseIndex) prefix(n int) sparseIndex {
	size := fileHeaderSize + n*indexRecordSize
	return x[:size:size]
}

func (x sparseIndex) record(n int) []byte { return x[fileHeaderSize+n*indexRecordSize:] }

// at returns the nth position, or the segment's start for n = -1.
func (x sparseIndex) at(n int) position {
	if n < 0 {
		return position{le.Uint64(x[20:]), fileHeaderSize}
	}
	r := x.record(n)
	return position{le.Uint64(r), int64(le.Uint64(r[8:]))}
}

func (x sparseIndex) final() position { return x.at(x.len() - 1) }

// sum mixes in the salt, so that a record of another segment does not pass.
func (x sparseIndex) sum(record []byte) uint32 { return checksum(record[:16]) ^ le.Uint32(x[12:]) }

func (x sparseIndex) intact(n int) bool {
	r := x.record(n)
	return le.Uint32(r[16:]) == x.sum(r)
}

// add records f if it is due a position. Frames that are already covered are ignored.
func (x sparseIndex) add(f *frame) sparseIndex {
	if f.count == 0 || f.offset < x.final().offset+indexInterval {
		return x
	}
	x = le.AppendUint64(x, f.first)
	x = le.AppendUint64(x, uint64(f.offset))
	return le.AppendUint32(x, x.sum(x[len(x)-16:]))
}

// floor returns the last position at or before the entry index. It passes over records that have
// gone bad since Open, which costs a longer walk and nothing else.
func (x sparseIndex) floor(index uint64) position {
	n := sort.Search(x.len(), func(n int) bool { return x.at(n).index > index }) - 1
	for n >= 0 && !x.intact(n) {
		n--
	}
	return x.at(n)
}

// floorOffset returns the last position at or before offset, or else the segment's start.
func (x sparseIndex) floorOffset(offset int64) position {
	return x.at(sort.Search(x.len(), func(n int) bool { return x.at(n).offset > offset }) - 1)
}
