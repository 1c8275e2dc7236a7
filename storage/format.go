package storage

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"go.etcd.io/raft/v3/raftpb"
)

// The byte layouts are in docs/formats.md. Integers are little-endian.
const (
	formatVersion = 1

	segmentMagic = "BRAFTLOG"
	indexMagic   = "BRAFTIDX"
	smallMagic   = "BRAFTDAT"

	fileHeaderSize   = 32
	frameHeaderSize  = 56
	recordHeaderSize = 4

	recordTypeShift  = 30
	recordLengthMask = 1<<recordTypeShift - 1
	maxRecordType    = 3

	// maxFramePayload bounds what a reader checksums to get at one entry. Only a lone entry, or a repaired frame, exceeds it.
	maxFramePayload = 256 << 10
)

// MaxEntrySize is the most data that one entry may hold. It keeps every frame inside the window
// that recovery searches.
const MaxEntrySize = 15 << 20

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian

	errNoFrame     = errors.New("no frame starts here")
	errHeaderCRC   = errors.New("the frame's header fails its checksum")
	errFrameLength = errors.New("the frame runs past the end of the segment")
	errPayloadCRC  = errors.New("the frame's payload fails its checksum")
	errRecords     = errors.New("the frame's records do not match its header")
	errUnreadable  = errors.New("the disk cannot read it, or the file was cut short")
	errSequence    = errors.New("the frame does not follow the one before it")
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// fileHeader opens a segment and its index file.
type fileHeader struct {
	salt  uint64 // random and never zero: tells this segment's frames from zeros and from payload
	first uint64
}

func (h fileHeader) encode(magic string) []byte {
	b := le.AppendUint32([]byte(magic), formatVersion)
	b = le.AppendUint64(b, h.salt)
	b = le.AppendUint64(b, h.first)
	return le.AppendUint32(b, checksum(b))
}

// checkMagic checks the magic and version that every file starts with, in a header of headerSize.
func checkMagic(path string, b []byte, magic string, headerSize int) error {
	if len(b) < headerSize || string(b[:len(magic)]) != magic {
		return &DamageError{File: path, Reason: "the file does not start with a " + magic + " header"}
	}
	if version := le.Uint32(b[8:]); version != formatVersion {
		return versionError(path, version)
	}
	return nil
}

func fileHeaderIntact(b []byte) bool {
	return len(b) >= fileHeaderSize && le.Uint32(b[28:]) == checksum(b[:28])
}

func parseFileHeader(path string, b []byte, magic string) (fileHeader, error) {
	// The checksum goes first, or a damaged version would pass for a newer one.
	if !fileHeaderIntact(b) {
		return fileHeader{}, &DamageError{File: path, Reason: "the file's header fails its checksum"}
	}
	if err := checkMagic(path, b, magic, fileHeaderSize); err != nil {
		return fileHeader{}, err
	}
	return fileHeader{salt: le.Uint64(b[12:]), first: le.Uint64(b[20:])}, nil
}

// frame is a frame's header and its place in the segment.
type frame struct {
	offset     int64
	payloadCRC uint32
	length     uint32 // of the payload
	count      uint32 // 0 in a frame that only records commit and synced
	first      uint64
	term       uint64
	commit     uint64 // commit < first+count
	synced     int64  // the segment was durable up to here when the frame was written; synced <= offset
}

func (f *frame) end() int64   { return f.offset + frameHeaderSize + int64(f.length) }
func (f *frame) next() uint64 { return f.first + uint64(f.count) }

// encode appends the frame that holds entries to buf, and fills in count, length and payloadCRC.
func (f *frame) encode(buf []byte, salt uint64, entries []*raftpb.Entry) []byte {
	start := len(buf)
	buf = append(buf, make([]byte, frameHeaderSize)...)
	for _, e := range entries {
		buf = le.AppendUint32(buf, uint32(len(e.Data))|uint32(e.GetType())<<recordTypeShift)
		buf = append(buf, e.Data...)
	}
	header, payload := buf[start:start+frameHeaderSize], buf[start+frameHeaderSize:]
	f.count, f.length, f.payloadCRC = uint32(len(entries)), uint32(len(payload)), checksum(payload)
	le.PutUint64(header, salt)
	le.PutUint32(header[12:], f.payloadCRC)
	le.PutUint32(header[16:], f.length)
	le.PutUint32(header[20:], f.count)
	le.PutUint64(header[24:], f.first)
	le.PutUint64(header[32:], f.term)
	le.PutUint64(header[40:], f.commit)
	le.PutUint64(header[48:], uint64(f.synced))
	le.PutUint32(header[8:], checksum(header[12:]))
	return buf
}

// parse reads the header at offset in a segment's data. It leaves the payload unchecked.
func (f *frame) parse(data []byte, offset int64, salt uint64) error {
	if offset > int64(len(data))-frameHeaderSize || le.Uint64(data[offset:]) != salt {
		return errNoFrame
	}
	header := data[offset : offset+frameHeaderSize]
	if le.Uint32(header[8:]) != checksum(header[12:]) {
		return errHeaderCRC
	}
	*f = frame{
		offset:     offset,
		payloadCRC: le.Uint32(header[12:]),
		length:     le.Uint32(header[16:]),
		count:      le.Uint32(header[20:]),
		first:      le.Uint64(header[24:]),
		term:       le.Uint64(header[32:]),
		commit:     le.Uint64(header[40:]),
		synced:     int64(le.Uint64(header[48:])),
	}
	if f.end() > int64(len(data)) {
		return errFrameLength
	}
	return nil
}

func (f *frame) records(data []byte) []byte {
	return data[f.offset+frameHeaderSize : f.end() : f.end()]
}

// payload returns the frame's records once they have passed their checksum.
func (f *frame) payload(data []byte) ([]byte, error) {
	records := f.records(data)
	if checksum(records) != f.payloadCRC {
		return nil, errPayloadCRC
	}
	return records, nil
}

// check is payload, and also walks the records.
func (f *frame) check(data []byte) error {
	records, err := f.payload(data)
	if err != nil {
		return err
	}
	for range f.count {
		if len(records) < recordHeaderSize || int(le.Uint32(records)&recordLengthMask) > len(records)-recordHeaderSize {
			return errRecords
		}
		_, _, records = NextRecord(records)
	}
	if len(records) != 0 {
		return errRecords
	}
	return nil
}

// NextRecord splits the first entry off a Batch's records. normal is true for raftpb.EntryNormal.
// It is small enough to be inlined, which the serving loop relies on.
func NextRecord(records []byte) (data []byte, normal bool, rest []byte) {
	header := binary.LittleEndian.Uint32(records)
	end := recordHeaderSize + header&recordLengthMask
	return records[recordHeaderSize:end], header <= recordLengthMask, records[end:]
}

func skipRecords(records []byte, n uint64) []byte {
	for range n {
		_, _, records = NextRecord(records)
	}
	return records
}
