package promise

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/google/uuid"

	"binraft/internal/mysql/gtid"
)

// Kind is an event's part in the stream.
type Kind int

// Begin, Change and Commit make up transactions. The others stand between them.
const (
	Change Kind = iota
	Begin
	Commit
	Header    // a format description, previous GTIDs or a stop
	Rotate    // real or artificial
	Heartbeat // its End is where the member says that the reader is
)

// Event is what the checkers need to know of a binlog event.
type Event struct {
	Kind Kind
	GTID gtid.GTID // of a Begin
	Next Position  // of a Rotate
	// End is its log_pos, in the file that the last Rotate named. It is 0 in an artificial event.
	End    Position
	Size   uint32
	Digest uint32 // of every byte but log_pos and the checksum
}

func (e Event) inTransaction() bool { return e.Kind <= Commit }

func (e Event) start() Position { return Position{File: e.End.File, Offset: e.End.Offset - e.Size} }

const (
	typeAt, sizeAt, logPosAt, flagsAt, headerSize = 4, 9, 13, 17, 19

	stopType, rotateType, formatType, xidType           = 3, 4, 15, 16
	heartbeatType, gtidType, previousType, heartbeatTwo = 27, 33, 35, 41
)

// Parse sums up one event of the named file.
func Parse(raw []byte, file string) (e Event, err error) {
	le := binary.LittleEndian
	if len(raw) < headerSize+crc32.Size {
		return e, fmt.Errorf("an event of %d bytes is too short", len(raw))
	}
	content := raw[:len(raw)-crc32.Size]
	body := content[headerSize:]
	e.End, e.Size = Position{File: file, Offset: le.Uint32(raw[logPosAt:])}, uint32(len(raw))
	e.Digest = crc32.Update(crc32.ChecksumIEEE(raw[:logPosAt]), crc32.IEEETable, content[flagsAt:])
	switch kind := raw[typeAt]; {
	case kind == gtidType && len(body) >= 25:
		e.Kind = Begin
		e.GTID, err = gtid.ParseGTID(fmt.Sprintf("%s:%d", uuid.UUID(body[1:17]), le.Uint64(body[17:])))
	case kind == rotateType && len(body) > 8:
		e.Kind, e.Next = Rotate, Position{File: string(body[8:]), Offset: le.Uint32(body)}
	case kind == gtidType || kind == rotateType:
		err = fmt.Errorf("an event of type %d and %d bytes is too short", kind, len(raw))
	case kind == xidType:
		e.Kind = Commit
	case kind == heartbeatType || kind == heartbeatTwo:
		e.Kind = Heartbeat
	case kind == formatType || kind == previousType || kind == stopType:
		e.Kind = Header
	}
	return e, err
}

// ParseFile returns the whole transactions of a MySQL binlog file, whose tail
// may be torn. It shows visit the bytes of each change.
func ParseFile(file []byte, visit func(id gtid.GTID, change []byte)) (whole []Transaction, err error) {
	const magicSize = 4
	var open Transaction
	for rest := file[min(magicSize, len(file)):]; len(rest) >= headerSize; {
		size := int64(binary.LittleEndian.Uint32(rest[sizeAt:]))
		if size > int64(len(rest)) {
			break
		}
		e, err := Parse(rest[:size], "")
		if err != nil {
			return nil, err
		}
		switch e.Kind {
		case Begin:
			open = Transaction{GTID: e.GTID, Events: []Event{e}}
		case Change:
			open.Events = append(open.Events, e)
			visit(open.GTID, rest[:size])
		case Commit:
			open.Events = append(open.Events, e)
			whole, open = append(whole, open), Transaction{}
		}
		rest = rest[size:]
	}
	return whole, nil
}
