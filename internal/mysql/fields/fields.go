// Package fields reads the little-endian fields of MySQL's packets and events.
package fields

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Reader consumes Rest. Past its end it gives zeros and sets Failed, so that a caller checks once.
type Reader struct {
	Rest   []byte
	Failed bool
}

// Take returns the next size bytes.
func (r *Reader) Take(size uint64) []byte {
	if size > uint64(len(r.Rest)) {
		r.Rest, r.Failed = nil, true
		return nil
	}
	taken := r.Rest[:size]
	r.Rest = r.Rest[size:]
	return taken
}

// Fixed reads an integer of up to eight bytes.
func (r *Reader) Fixed(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], r.Take(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// Counted reads a text that follows its one-byte length.
func (r *Reader) Counted() []byte { return r.Take(r.Fixed(1)) }

// SkipPastNUL drops a text that ends in a NUL.
func (r *Reader) SkipPastNUL() { _, r.Rest, _ = bytes.Cut(r.Rest, []byte{0}) }

// Packed reads the client protocol's length-encoded integer.
func (r *Reader) Packed() uint64 {
	switch first := r.Fixed(1); first {
	case 0xfc:
		return r.Fixed(2)
	case 0xfd:
		return r.Fixed(3)
	case 0xfe:
		return r.Fixed(8)
	default:
		return first
	}
}

// Varint reads an integer whose first byte's trailing one bits count the bytes that follow.
func (r *Reader) Varint() uint64 {
	first := r.Fixed(1)
	following := uint64(bits.TrailingZeros64(^first))
	if following == 8 {
		return r.Fixed(8)
	}
	return (first | r.Fixed(following)<<8) >> (following + 1)
}
