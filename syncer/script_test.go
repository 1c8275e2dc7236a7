package syncer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const (
	tableMap  binlog.Type = 19
	writeRows binlog.Type = 30
	// shapeCount is the number of cases in script.transaction.
	shapeCount = 11
)

var errCut = errors.New("the connection broke")

func sourceUUID() uuid.UUID { return uuid.UUID{0: 0x11, 15: 0x22} }

// script is a source's binlog.
type script struct {
	random *rand.Rand
	files  []*scriptFile
	count  int64
}

type scriptFile struct {
	name         string
	checksum     bool
	format       binlog.Event
	size         uint64
	transactions []scriptTransaction
}

type scriptTransaction struct {
	id     gtid.GTID
	end    uint64
	events []binlog.Event
}

func makeEvent(kind binlog.Type, body []byte, checksum bool, start uint64) binlog.Event {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	if checksum {
		event = append(event, 0, 0, 0, 0)
	}
	binary.LittleEndian.PutUint32(event, 1_700_000_000)
	event[4], event[5] = byte(kind), 1
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	event.SetLogPos(start + uint64(len(event)))
	if checksum {
		event.Seal()
	}
	return event
}

func newScript(seed uint64) *script { return &script{random: rand.New(rand.NewPCG(seed, 0))} }

func (s *script) rotate(checksum bool) *scriptFile {
	body := make([]byte, 2+50+4+1+41+1)
	body[0], body[56] = 4, binlog.HeaderSize
	if checksum {
		body[len(body)-1] = 1
	}
	format := makeEvent(binlog.FormatDescription, body, true, binlog.FirstOffset)
	file := &scriptFile{name: fmt.Sprintf("binlog.%06d", len(s.files)+1), checksum: checksum, format: format, size: uint64(format.LogPos())}
	s.files = append(s.files, file)
	return file
}

// transaction appends one of the given shape, whose data is in events with bodies of bodyBytes.
func (s *script) transaction(shape, bodyBytes int) scriptTransaction {
	file := s.files[len(s.files)-1]
	s.count++
	t := scriptTransaction{id: gtid.GTID{SID: gtid.SID{UUID: sourceUUID()}, Number: s.count}}
	add := func(kind binlog.Type, body []byte) {
		event := makeEvent(kind, body, file.checksum, file.size)
		t.events, file.size = append(t.events, event), file.size+uint64(len(event))
	}
	queries := func(texts ...string) {
		for _, text := range texts {
			add(binlog.Query, append(make([]byte, 14), text...))
		}
	}
	data := make([]byte, bodyBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(s.random.Uint32())}).Read(data)

	if shape == 0 {
		t.id.SID.Tag = "tag"
		add(binlog.TaggedGTID, taggedBody(t.id))
	} else {
		add(binlog.GTID, slices.Concat([]byte{0}, t.id.SID.UUID[:], binary.LittleEndian.AppendUint64(nil, uint64(s.count)), make([]byte, 17)))
	}
	switch shape {
	case 0, 1:
		queries("BEGIN")
		add(tableMap, []byte("table"))
		add(writeRows, data)
		add(binlog.XID, make([]byte, 8))
	case 2:
		queries("CREATE TABLE t (a INT) -- " + string(data))
	case 3:
		add(binlog.IntVar, make([]byte, 9))
		add(binlog.UserVar, data)
		queries("ALTER TABLE t ADD b INT")
	case 4:
		queries("BEGIN", "COMMIT")
	case 5:
		queries("BEGIN", "SAVEPOINT `s`", "ROLLBACK TO `s`", "ROLLBACK")
	case 6:
		queries("XA START X'61',X'',1", "INSERT INTO t VALUES (1)", "XA END X'61',X'',1")
		add(binlog.XAPrepare, make([]byte, 14))
	case 7:
		queries("XA COMMIT X'61',X'',1")
	case 8:
		add(binlog.Payload, data)
	case 9:
		queries("BEGIN", "CREATE TABLE u (a INT) START TRANSACTION")
		add(writeRows, data)
		add(binlog.XID, make([]byte, 8))
	default:
		add(binlog.Incident, []byte{1, 0, 0})
	}
	t.end = file.size
	file.transactions = append(file.transactions, t)
	return t
}

func taggedBody(id gtid.GTID) (body []byte) {
	put := func(values ...uint64) {
		for _, value := range values {
			body = binary.LittleEndian.AppendUint16(body, uint16(value<<2|1)) // a two-byte varint
		}
	}
	put(1, 60, 0, 1)
	for _, b := range id.SID.UUID {
		put(uint64(b))
	}
	put(2, uint64(id.Number)<<1, 3, uint64(len(id.SID.Tag)))
	body = append(body, id.SID.Tag...)
	put(8, 100)
	return body
}

// randomScript has every shape in files with and without checksums, an empty file, and an event around the size of a piece.
func randomScript(seed uint64) *script {
	s := newScript(seed)
	for i, checksum := range []bool{seed%2 == 0, true, false, true} {
		if s.rotate(checksum); i == 1 {
			continue
		}
		for _, shape := range s.random.Perm(shapeCount) {
			s.transaction(shape, s.random.IntN(700))
		}
		if i == 0 {
			s.transaction([]int{1, 2, 8}[seed%3], state.MaxPiece-binlog.HeaderSize+s.random.IntN(12))
		}
	}
	return s
}

// dump answers a request by GTID set. Like a server, it begins with the last file that has one of the set.
func (s *script) dump(have gtid.Set) *scriptedDump {
	first := 0
	for i, file := range s.files {
		if len(file.transactions) > 0 && have.Contains(file.transactions[0].id) {
			first = i
		}
	}
	d, builder := &scriptedDump{cutAt: -1}, binlog.Builder{ServerID: 1, Checksum: true}
	for i, file := range s.files[first:] {
		if i > 0 {
			d.events = append(d.events, builder.Rotate(file.name, 1, s.files[first+i-1].size))
		}
		d.events = append(d.events, builder.FakeRotate(file.name, binlog.FirstOffset), file.format)
		builder.Checksum = file.checksum
		for _, t := range file.transactions {
			if have.Contains(t.id) {
				d.events = append(d.events, builder.Heartbeat(file.name, t.end, true))
			} else {
				d.events = append(d.events, t.events...)
			}
		}
	}
	return d
}

// scriptedDump breaks at the read numbered cutAt, or after its last event.
type scriptedDump struct {
	events []binlog.Event
	unread []byte
	cutAt  int
	// idle runs before each read, where a socket may run dry.
	idle func() error
}

func (d *scriptedDump) Next(header binlog.Event) (bool, error) {
	if len(d.events) == 0 {
		return false, errCut
	}
	d.unread, d.events = d.events[0], d.events[1:]
	return true, d.Read(header)
}

func (d *scriptedDump) Read(p []byte) error {
	if err := d.idle(); err != nil {
		return err
	}
	if d.cutAt--; d.cutAt == -1 || len(p) > len(d.unread) {
		return errCut
	}
	d.unread = d.unread[copy(p, d.unread):]
	return nil
}
