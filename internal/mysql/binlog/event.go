// Package binlog reads and builds MySQL's binlog events as far as a log needs to: headers, checksums, GTIDs,
// the parts of a query event, and where transactions begin and end. It decodes no rows.
package binlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// Sizes of the fixed parts of a binlog, in bytes.
const (
	HeaderSize   = 19
	ChecksumSize = 4
	// FirstOffset is where a file's first event starts, after Magic.
	FirstOffset = 4
	// MaxEventSize is MySQL's largest packet, and the headers that it allows on top.
	MaxEventSize = 1<<30 + 1<<20
)

// Magic opens every binlog file.
const Magic = "\xfebin"

// Type is an event's type code.
type Type byte

// The types that framing depends on.
const (
	Query             Type = 2
	Stop              Type = 3
	Rotate            Type = 4
	IntVar            Type = 5
	Rand              Type = 13
	UserVar           Type = 14
	FormatDescription Type = 15
	XID               Type = 16
	Incident          Type = 26
	Heartbeat         Type = 27
	GTID              Type = 33
	AnonymousGTID     Type = 34
	PreviousGTIDs     Type = 35
	XAPrepare         Type = 38
	Payload           Type = 40
	HeartbeatV2       Type = 41
	TaggedGTID        Type = 42
)

const (
	flagInUse      = 0x01
	flagThread     = 0x04
	flagArtificial = 0x20
	flagIgnorable  = 0x80
)

// Event is an event from its header on. It holds at least the header, and all
// of the event where a method says so.
type Event []byte

// Time is the event's timestamp, in Unix seconds.
func (e Event) Time() uint32 { return binary.LittleEndian.Uint32(e) }

// Type is the event's type code.
func (e Event) Type() Type { return Type(e[4]) }

// ServerID is the server on which the event began.
func (e Event) ServerID() uint32 { return binary.LittleEndian.Uint32(e[5:]) }

// Size is the length of the whole event, checksum included.
func (e Event) Size() int { return int(binary.LittleEndian.Uint32(e[9:])) }

// LogPos is the offset of the event's end in its file, modulo 4 GiB.
func (e Event) LogPos() uint32 { return binary.LittleEndian.Uint32(e[13:]) }

// SetLogPos leaves the checksum stale.
func (e Event) SetLogPos(end uint64) { binary.LittleEndian.PutUint32(e[13:], uint32(end)) }

func (e Event) flags() uint16 { return binary.LittleEndian.Uint16(e[17:]) }

// ThreadSpecific tells a statement whose outcome depends on its session, as when it uses a temporary table.
func (e Event) ThreadSpecific() bool { return e.flags()&flagThread != 0 }

// Ignorable tells an event that a reader may drop if it does not know the type.
func (e Event) Ignorable() bool { return e.flags()&flagIgnorable != 0 }

// OpensTransaction tells the events that carry a GTID.
func (e Event) OpensTransaction() bool { return e.Type() == GTID || e.Type() == TaggedGTID }

// Seal writes the checksum of a whole event.
func (e Event) Seal() {
	body := len(e) - ChecksumSize
	binary.LittleEndian.PutUint32(e[body:], crc32.ChecksumIEEE(e[:body]))
}

// Intact checks the checksum of a whole event.
func (e Event) Intact() bool {
	body := len(e) - ChecksumSize
	return body >= HeaderSize && binary.LittleEndian.Uint32(e[body:]) == crc32.ChecksumIEEE(e[:body])
}

// body returns what follows the header, less the checksum if e holds it.
func (e Event) body(checksum bool) []byte {
	end := e.Size()
	if checksum {
		end -= ChecksumSize
	}
	return e[HeaderSize:max(HeaderSize, min(end, len(e)))]
}

func malformed(e Event) error {
	return fmt.Errorf("a binlog event of type %d and %d bytes is malformed", e.Type(), e.Size())
}

const filePrefix = "binraft-bin."

// FileName is the name of the cluster's file with the given number.
func FileName(number uint64) string { return fmt.Sprintf("%s%06d", filePrefix, number) }

// FileNumber is the inverse of FileName.
func FileNumber(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(name, filePrefix), 10, 64)
	return number, err == nil && number > 0 && FileName(number) == name
}
