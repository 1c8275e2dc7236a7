package syncer

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

// eventSource is a dump, as events reads it.
type eventSource interface {
	Next(header binlog.Event) (wantsAck bool, err error)
	Read(p []byte) error
}

// events reads a dump piece by piece. It verifies checksums, and follows the
// source's coordinates and the transaction boundaries.
type events struct {
	dump       eventSource
	boundaries binlog.Boundaries
	buffer     []byte

	// The source's file. offset is the end of the last event read, or skipped by the source.
	file       string
	offset     uint64
	format     binlog.Format
	formatTime uint32
	checksum   bool

	// The current event.
	header        binlog.Event
	left          int // unread bytes; the header counts until the first piece is read
	crc           uint32
	wantsAck      bool
	opens, closes bool

	// The current transaction.
	transaction binlog.Transaction
	digest      uint64
}

func newEvents(dump eventSource) *events {
	return &events{dump: dump, header: make(binlog.Event, binlog.HeaderSize), checksum: true}
}

// next moves to the next event, of which it reads only the header.
func (e *events) next() (err error) {
	if e.wantsAck, err = e.dump.Next(e.header); err != nil {
		return err
	}
	e.left, e.crc, e.opens, e.closes = e.header.Size(), 0, !e.boundaries.Inside(), false
	if e.checksum && e.left < binlog.HeaderSize+binlog.ChecksumSize {
		return fmt.Errorf("the source sent an event of %d bytes, too short for its checksum", e.left)
	}
	return nil
}

// inTransaction tells the events that the cluster keeps from those that only steer the dump.
func (e *events) inTransaction() bool {
	switch e.header.Type() {
	case binlog.Heartbeat, binlog.HeartbeatV2:
		return false
	case binlog.Rotate, binlog.FormatDescription, binlog.PreviousGTIDs, binlog.Stop:
		return e.boundaries.Inside() // where read refuses a change of file
	default:
		return e.boundaries.Inside() || e.header.OpensTransaction() || !e.header.Ignorable()
	}
}

func (e *events) pieceSize() int { return state.PieceSize(e.left) }

func (e *events) scratch() []byte {
	e.buffer = slices.Grow(e.buffer[:0], e.pieceSize())[:e.pieceSize()]
	return e.buffer
}

// read fills piece, which has pieceSize bytes, with the next part of a transaction's event.
func (e *events) read(piece []byte) (err error) {
	first := e.left == e.header.Size()
	if err := e.readChecked(piece); err != nil {
		return err
	}
	if first {
		if e.closes, err = e.boundaries.Next(piece, e.checksum); err != nil {
			return err
		}
		if e.opens {
			e.transaction, e.digest = binlog.Transaction{}, 0
			if e.header.OpensTransaction() {
				e.transaction, err = binlog.Event(piece).Transaction()
			}
		}
	}
	if e.left == 0 {
		const fnvPrime = 1099511628211
		e.digest = (e.digest ^ uint64(e.crc)) * fnvPrime
		e.advance()
	}
	return err
}

func (e *events) advance() {
	if e.header.LogPos() != 0 || uint32(e.offset)+uint32(e.header.Size()) == 0 { // else it is in no file
		e.offset = binlog.Widen(e.offset+uint64(e.header.Size()), e.header.LogPos())
	}
}

func (e *events) readChecked(piece []byte) error {
	unread := piece
	if e.left == e.header.Size() {
		unread = piece[copy(piece, e.header):]
	}
	if err := e.dump.Read(unread); err != nil {
		return err
	}
	e.left -= len(piece)
	if e.left > 0 || !e.checksum {
		e.crc = crc32.Update(e.crc, crc32.IEEETable, piece)
		return nil
	}
	body := len(piece) - binlog.ChecksumSize
	if e.crc = crc32.Update(e.crc, crc32.IEEETable, piece[:body]); e.crc != binary.LittleEndian.Uint32(piece[body:]) {
		return e.corrupt()
	}
	return nil
}

func (e *events) corrupt() error {
	return fmt.Errorf("the event after %s:%d fails its checksum; if this repeats, the source's binlog is damaged", e.file, e.offset)
}

// readControl reads an event that is part of no transaction, and returns its type.
func (e *events) readControl() (kind binlog.Type, err error) {
	kind = e.header.Type()
	if kind == binlog.FormatDescription {
		e.checksum = false // it says for itself whether it has one
	}
	var event binlog.Event
	for e.left > 0 {
		if event = e.scratch(); len(event) != e.header.Size() && kind != binlog.PreviousGTIDs {
			return kind, fmt.Errorf("the source sent an event of type %d with an impossible %d bytes", kind, e.header.Size())
		}
		if err := e.readChecked(event); err != nil {
			return kind, err
		}
	}
	switch kind {
	case binlog.Rotate:
		e.file, e.offset, err = event.RotateTarget(e.checksum)
	case binlog.Heartbeat, binlog.HeartbeatV2:
		err = e.followHeartbeat(event)
	case binlog.FormatDescription:
		err = e.adoptFormat(event)
	default:
		e.advance()
	}
	return kind, err
}

func (e *events) followHeartbeat(event binlog.Event) error {
	file, offset, err := event.HeartbeatPosition(e.checksum, e.offset)
	if err == nil && file == e.file {
		e.offset = offset
	}
	return err
}

func (e *events) adoptFormat(event binlog.Event) error {
	format, err := binlog.ParseFormat(slices.Clone(event))
	if err != nil {
		return err
	}
	if format.Checksum() && !event.Intact() {
		return e.corrupt()
	}
	e.format, e.formatTime, e.checksum = format, event.Time(), format.Checksum()
	e.advance()
	return nil
}
