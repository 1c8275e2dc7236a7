package binlog

import (
	"encoding/binary"
	"time"

	"binraft/internal/mysql/fields"
	"binraft/internal/mysql/gtid"
)

// Fields of a second-version heartbeat.
const (
	heartbeatEnd    = 0
	heartbeatFile   = 1
	heartbeatOffset = 2
)

// RotateTarget returns the file and offset that a whole rotate event names.
func (e Event) RotateTarget(checksum bool) (file string, offset uint64, err error) {
	body := e.body(checksum)
	if len(body) <= 8 {
		return "", 0, malformed(e)
	}
	return string(body[8:]), binary.LittleEndian.Uint64(body), nil
}

// HeartbeatPosition returns the file and offset in a whole heartbeat. The first
// version has only the offset's low 32 bits, and gives the one nearest to known.
func (e Event) HeartbeatPosition(checksum bool, known uint64) (file string, offset uint64, err error) {
	if e.Type() == Heartbeat {
		return string(e.body(checksum)), Widen(known, e.LogPos()), nil
	}
	r := fields.Reader{Rest: e.body(checksum)}
	for field := r.Fixed(1); field != heartbeatEnd; field = r.Fixed(1) {
		switch value := (fields.Reader{Rest: r.Take(r.Packed())}); field {
		case heartbeatFile:
			file = string(value.Rest)
		case heartbeatOffset:
			offset = value.Packed()
		}
	}
	if file == "" || offset == 0 {
		return "", 0, malformed(e)
	}
	return file, offset, nil
}

// Widen returns the offset nearest to known whose low 32 bits are logPos. Of two that are equally near it takes the
// lower, since an ACK beyond the end of a source's log would release commits that it has not sent.
func Widen(known uint64, logPos uint32) uint64 {
	if nearest := int64(known) + int64(int32(logPos-uint32(known))); nearest >= 0 {
		return uint64(nearest)
	}
	return uint64(logPos)
}

// PreviousSet returns the set in a whole previous-GTIDs event.
func (e Event) PreviousSet(checksum bool) (gtid.Set, error) { return gtid.Decode(e.body(checksum)) }

// Transaction is what a GTID event says.
type Transaction struct {
	GTID gtid.GTID
	// CommitMicros is when it committed on the server that logged it, and
	// OriginMicros on the one where it began. MySQL 5.7 logs neither.
	CommitMicros, OriginMicros uint64
}

// Transaction decodes a whole event for which OpensTransaction holds.
func (e Event) Transaction() (Transaction, error) {
	var t Transaction
	if e.Type() == TaggedGTID {
		t = taggedTransaction(&fields.Reader{Rest: e[HeaderSize:]})
	} else {
		t = plainTransaction(e[HeaderSize:])
	}
	// What is let through here goes into checkpoints as text, which must parse again.
	if t.GTID.Number <= 0 || t.GTID.Number > gtid.MaxNumber {
		return t, malformed(e)
	}
	return t, nil
}

// Time is when the transaction that e opens committed. MySQL 5.7 gives only the second.
func (t Transaction) Time(e Event) time.Time {
	if t.CommitMicros == 0 {
		return time.Unix(int64(e.Time()), 0).UTC()
	}
	return time.UnixMicro(int64(t.CommitMicros)).UTC()
}

// plainTransaction reads flags (1 byte), the UUID (16), the number (8), the
// logical clock (17) and one or two timestamps (7 each), of which 5.7 has none.
func plainTransaction(body []byte) (t Transaction) {
	const number, clock, stamps, stampSize, hasOrigin = 17, 25, 42, 7, 1 << 55
	if len(body) < clock {
		return t
	}
	t.GTID = gtid.GTID{SID: gtid.SID{UUID: [16]byte(body[1:number])}, Number: int64(binary.LittleEndian.Uint64(body[number:]))}
	if len(body) < stamps+stampSize {
		return t
	}
	stamp := binary.LittleEndian.Uint64(body[stamps-1:]) >> 8
	t.CommitMicros, t.OriginMicros = stamp&^hasOrigin, stamp
	if stamp&hasOrigin != 0 {
		if len(body) < stamps+2*stampSize {
			return Transaction{}
		}
		t.OriginMicros = binary.LittleEndian.Uint64(body[stamps+stampSize-1:]) >> 8
	}
	return t
}

// taggedTransaction reads MySQL's serialization format: a version, a size and
// a field count, then each field's number and value, all as varints.
func taggedTransaction(r *fields.Reader) (t Transaction) {
	const flags, uuid, number, tag, lastCommitted, sequence, commitTime, originTime = 0, 1, 2, 3, 4, 5, 6, 7
	r.Varint()
	r.Varint()
	r.Varint()
	for !r.Failed {
		switch r.Varint() {
		case flags, lastCommitted, sequence:
			r.Varint()
		case uuid:
			for i := range t.GTID.SID.UUID {
				t.GTID.SID.UUID[i] = byte(r.Varint())
			}
		case number:
			zigzag := r.Varint()
			t.GTID.Number = int64(zigzag>>1) ^ -int64(zigzag&1)
		case tag:
			t.GTID.SID.Tag = string(r.Take(r.Varint()))
			r.Failed = r.Failed || !gtid.ValidTag(t.GTID.SID.Tag)
		case commitTime:
			t.CommitMicros = r.Varint()
			t.OriginMicros = t.CommitMicros
		case originTime:
			t.OriginMicros = r.Varint()
		default:
			return t
		}
	}
	return Transaction{}
}
