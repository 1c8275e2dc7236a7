package binlog

import (
	"encoding/binary"
	"hash/crc32"
)

// Mover gives consecutive events their place in another file.
type Mover struct {
	// Offset is the end of the last event that has begun.
	Offset   uint64
	Checksum bool

	left int // of that event
	crc  uint32
}

// Move rewrites log_pos and the checksum in an event, or in the next piece of
// one. The first piece must hold the header, and the last all of the checksum.
func (m *Mover) Move(piece []byte) {
	if m.left == 0 {
		m.left, m.crc = Event(piece).Size(), 0
		m.Offset += uint64(m.left)
		Event(piece).SetLogPos(m.Offset)
	}
	m.left -= len(piece)
	if m.Checksum && m.left > 0 {
		m.crc = crc32.Update(m.crc, crc32.IEEETable, piece)
	} else if body := len(piece) - ChecksumSize; m.Checksum {
		binary.LittleEndian.PutUint32(piece[body:], crc32.Update(m.crc, crc32.IEEETable, piece[:body]))
	}
}
