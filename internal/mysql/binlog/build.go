package binlog

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/gtid"
)

// Builder makes the events that a server writes itself.
type Builder struct {
	ServerID uint32
	Checksum bool
}

func (b Builder) event(kind Type, time uint32, flags uint16, body []byte) Event {
	size := HeaderSize + len(body)
	if b.Checksum {
		size += ChecksumSize
	}
	e := make(Event, size)
	binary.LittleEndian.PutUint32(e, time)
	e[4] = byte(kind)
	binary.LittleEndian.PutUint32(e[5:], b.ServerID)
	binary.LittleEndian.PutUint32(e[9:], uint32(size))
	binary.LittleEndian.PutUint16(e[17:], flags)
	copy(e[HeaderSize:], body)
	return e
}

func (b Builder) finish(e Event, logPos uint64) Event {
	e.SetLogPos(logPos)
	if b.Checksum {
		e.Seal()
	}
	return e
}

func rotateBody(file string, offset uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, offset), file...)
}

// Rotate is the last event of a file, at offset, which names the next file.
func (b Builder) Rotate(next string, time uint32, offset uint64) Event {
	e := b.event(Rotate, time, 0, rotateBody(next, FirstOffset))
	return b.finish(e, offset+uint64(len(e)))
}

// FakeRotate tells a reader where the events that follow are from.
func (b Builder) FakeRotate(file string, offset uint64) Event {
	return b.finish(b.event(Rotate, 0, flagArtificial, rotateBody(file, offset)), 0)
}

// PreviousGTIDs is a file's second event, at offset.
func (b Builder) PreviousGTIDs(set gtid.Set, time uint32, offset uint64) Event {
	e := b.event(PreviousGTIDs, time, flagIgnorable, set.Encode())
	return b.finish(e, offset+uint64(len(e)))
}

// Heartbeat tells a reader its position. Every reader knows the first version,
// so the second is used only where the first cannot hold the offset.
func (b Builder) Heartbeat(file string, offset uint64, knowsV2 bool) Event {
	if !knowsV2 || offset <= math.MaxUint32 {
		return b.finish(b.event(Heartbeat, 0, 0, []byte(file)), offset)
	}
	body := append([]byte{heartbeatFile}, mysql.PutLengthEncodedString([]byte(file))...)
	body = append(append(body, heartbeatOffset), mysql.PutLengthEncodedString(mysql.PutLengthEncodedInt(offset))...)
	return b.finish(b.event(HeartbeatV2, 0, 0, append(body, heartbeatEnd)), offset)
}

// A format description's body is the binlog version (2 bytes), the server
// version (50), "created" (4), the header length (1), a length for each type,
// the checksum algorithm (1) and, whatever the algorithm, a checksum.
const (
	createdOffset = HeaderSize + 2 + 50
	minFormatSize = createdOffset + 4 + 1 + 1 + ChecksumSize
)

// Format is a whole format description event.
type Format Event

// ParseFormat checks a whole format description event.
func ParseFormat(e Event) (Format, error) {
	if len(e) < minFormatSize || len(e) != e.Size() || e[createdOffset+4] != HeaderSize || e[len(e)-ChecksumSize-1] > 1 {
		return nil, malformed(e)
	}
	return Format(e), nil
}

// Checksum tells whether the file's events end in a CRC32.
func (f Format) Checksum() bool { return f[len(f)-ChecksumSize-1] == 1 }

// Adopt returns a copy that opens one of the given server's files.
func (f Format) Adopt(serverID, time uint32) Format {
	return f.edit(func(e Event) {
		binary.LittleEndian.PutUint32(e, time)
		binary.LittleEndian.PutUint32(e[5:], serverID)
		binary.LittleEndian.PutUint16(e[17:], e.flags()&^flagInUse)
		e.SetLogPos(FirstOffset + uint64(len(e)))
	})
}

// Continued returns a copy that does not mark a server start, at which a replica drops its temporary tables.
func (f Format) Continued() Format {
	return f.edit(func(e Event) { binary.LittleEndian.PutUint32(e[createdOffset:], 0) })
}

// MidFile returns the copy for a dump that starts after it, which must not move the reader's position.
func (f Format) MidFile() Format {
	return f.Continued().edit(func(e Event) { e.SetLogPos(0) })
}

func (f Format) edit(change func(Event)) Format {
	e := Event(slices.Clone(f))
	change(e)
	e.Seal()
	return Format(e)
}
