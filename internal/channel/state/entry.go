package state

import (
	"encoding/binary"

	"binraft/internal/mysql/binlog"
)

// Kind is the first byte of an entry's data. It is KindCommand, followed by
// JSON, or any mix of the other flags, followed by an event. An event over
// MaxPiece bytes is split over several entries.
type Kind byte

// The kinds of entries.
const (
	// KindOpens marks the first entry of a transaction.
	KindOpens Kind = 1 << iota
	// KindCloses marks the last, which ends in a Trailer.
	KindCloses
	// KindContinues marks a later piece of a split event.
	KindContinues

	KindCommand Kind = 0x80
)

// MaxPiece is about the most bytes of an event that one entry holds.
const MaxPiece = 1 << 20

// PieceSize is the length of the next piece of an event that has left bytes to go. The last holds all of the checksum.
func PieceSize(left int) int {
	if left <= MaxPiece+binlog.ChecksumSize {
		return left
	}
	return MaxPiece
}

const trailerSize = 16

// Trailer says where a transaction ended in its source's file, and what its bytes were there.
type Trailer struct{ SourceEnd, Digest uint64 }

// Append adds the trailer to an entry's data.
func (t Trailer) Append(data []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(data, t.SourceEnd), t.Digest)
}

func trailerOf(data []byte) Trailer {
	tail := data[len(data)-trailerSize:]
	return Trailer{SourceEnd: binary.LittleEndian.Uint64(tail), Digest: binary.LittleEndian.Uint64(tail[8:])}
}

// Piece returns the binlog bytes in a normal entry's data, which are none for a command.
func Piece(data []byte) []byte {
	switch {
	case len(data) == 0 || Kind(data[0]) >= KindCommand:
		return nil
	case Kind(data[0])&KindCloses != 0:
		return data[1:max(1, len(data)-trailerSize)]
	default:
		return data[1:]
	}
}
