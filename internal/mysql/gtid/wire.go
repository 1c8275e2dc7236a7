package gtid

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The wire form, as in COM_BINLOG_DUMP_GTID and previous-GTIDs events, is little-endian:
//
//	untagged: SID count u64,         then for each: uuid,                      intervals
//	tagged:   01, SID count u48, 01, then for each: uuid, 2*len(tag) u8, tag, intervals
//	intervals: count u64, then for each: start u64, exclusive end u64
const (
	taggedFormat = 1
	uuidSize     = 16
	intervalSize = 16
)

// Encode returns the wire form. It is the untagged form, which every MySQL
// version reads, unless the set has tags.
func (s Set) Encode() []byte {
	tagged := s.HasTags()
	data := make([]byte, 8, 8+len(s.intervals)*(uuidSize+8+intervalSize))
	var header uint64
	for rest := s.intervals; len(rest) > 0; header++ {
		sid, count := rest[0].sid, 1
		for count < len(rest) && rest[count].sid == sid {
			count++
		}
		data = append(data, sid.UUID[:]...)
		if tagged {
			data = append(append(data, byte(2*len(sid.Tag))), sid.Tag...)
		}
		data = binary.LittleEndian.AppendUint64(data, uint64(count))
		for _, iv := range rest[:count] {
			data = binary.LittleEndian.AppendUint64(data, uint64(iv.start))
			data = binary.LittleEndian.AppendUint64(data, uint64(iv.end))
		}
		rest = rest[count:]
	}
	if tagged {
		header = taggedFormat<<56 | header<<8 | taggedFormat
	}
	binary.LittleEndian.PutUint64(data, header)
	return data
}

// Decode reads either wire form. The set must fill data exactly.
func Decode(data []byte) (Set, error) {
	if len(data) < 8 {
		return Set{}, fmt.Errorf("invalid encoded GTID set: %d bytes are too few for its header", len(data))
	}
	count, format := binary.LittleEndian.Uint64(data), data[7]
	if format > taggedFormat {
		return Set{}, fmt.Errorf("invalid encoded GTID set: unknown format %d", format)
	}
	if format == taggedFormat {
		count = count << 8 >> 16
	}
	d := decoder{rest: data[8:], tagged: format == taggedFormat}
	for i := range count {
		if err := d.readEntry(); err != nil {
			return Set{}, fmt.Errorf("invalid encoded GTID set: entry %d of %d: %w", i+1, count, err)
		}
	}
	if len(d.rest) > 0 {
		return Set{}, fmt.Errorf("invalid encoded GTID set: %d bytes follow its end", len(d.rest))
	}
	return normalize(d.intervals), nil
}

type decoder struct {
	rest      []byte
	tagged    bool
	intervals []interval
}

func (d *decoder) take(size int) []byte {
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) readSID() (sid SID, err error) {
	if len(d.rest) <= uuidSize {
		return sid, errors.New("it is cut short")
	}
	copy(sid.UUID[:], d.take(uuidSize))
	if !d.tagged {
		return sid, nil
	}
	doubled := int(d.take(1)[0])
	if doubled%2 != 0 || doubled/2 > len(d.rest) {
		return sid, fmt.Errorf("bad tag length byte %#x", doubled)
	}
	if doubled > 0 {
		sid.Tag, err = parseTag(string(d.take(doubled / 2)))
	}
	return sid, err
}

func (d *decoder) readEntry() error {
	sid, err := d.readSID()
	if err != nil {
		return err
	}
	if len(d.rest) < 8 {
		return errors.New("it is cut short")
	}
	count := binary.LittleEndian.Uint64(d.take(8))
	if count > uint64(len(d.rest)/intervalSize) {
		return fmt.Errorf("%d intervals do not fit in %d bytes", count, len(d.rest))
	}
	for range count {
		start := int64(binary.LittleEndian.Uint64(d.take(8)))
		end := int64(binary.LittleEndian.Uint64(d.take(8)))
		if start < 1 || end <= start {
			return fmt.Errorf("bad interval [%d, %d)", start, end)
		}
		d.intervals = append(d.intervals, interval{sid, start, end})
	}
	return nil
}
