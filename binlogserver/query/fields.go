package query

import (
	"bytes"
	"math/bits"
)

// fields reads the fields of an event in order. Past the end it reads zeros
// and sets short, so that a caller checks once.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) bytes(size uint64) []byte {
	if size > uint64(len(f.rest)) {
		f.rest, f.short = nil, true
		return nil
	}
	taken := f.rest[:size]
	f.rest = f.rest[size:]
	return taken
}

// uint reads a little-endian integer of up to eight bytes.
func (f *fields) uint(size uint64) (n uint64) {
	for i, b := range f.bytes(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// counted reads a text that follows its one-byte length.
func (f *fields) counted() []byte { return f.bytes(f.uint(1)) }

func (f *fields) skipPastNUL() { _, f.rest, _ = bytes.Cut(f.rest, []byte{0}) }

// packed reads the client protocol's length-encoded integer.
func (f *fields) packed() uint64 {
	switch first := f.uint(1); first {
	case 0xfc:
		return f.uint(2)
	case 0xfd:
		return f.uint(3)
	case 0xfe:
		return f.uint(8)
	default:
		return first
	}
}

// varint reads the integer of tagged GTID events, in which the low one bits of
// the first byte count the bytes that follow.
func (f *fields) varint() uint64 {
	first := f.uint(1)
	more := uint64(bits.TrailingZeros8(^uint8(first)))
	if more == 8 {
		return f.uint(8)
	}
	return (first | f.uint(more)<<8) >> (more + 1)
}
