package query

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const (
	uuidA = "aaaaaaaa-0000-0000-0000-000000000000"
	uuidB = "bbbbbbbb-0000-0000-0000-000000000000"
)

type kill struct {
	id        uint32
	queryOnly bool
}

type fakeBackend struct {
	server      Server
	position    Position
	positionErr error
	endless     *Event // if set, every file repeats this event
	kills       []kill
}

func newTestSession(t testing.TB) (*Session, *fakeBackend) {
	executed, err := gtid.Parse(uuidA + ":1-9," + uuidB + ":1")
	require.NoError(t, err)
	b := &fakeBackend{
		server: Server{
			ID: 77, UUID: uuid.MustParse(uuidB), Version: "8.4.2-binraft", Hostname: "n1", Port: 3390,
			Checksum: true, MaxPacket: 1 << 30, MaxConnections: 2000, Started: time.Now().Add(-time.Hour),
		},
		position: Position{"binraft-bin.000002", 5 << 30, executed},
	}
	return NewSession(b, Client{ID: 5, User: "repl", Host: "10.0.0.1", TLSCipher: "TLS_AES_128_GCM_SHA256"}), b
}

func (b *fakeBackend) Server() Server              { return b.server }
func (b *fakeBackend) Position() (Position, error) { return b.position, b.positionErr }
func (b *fakeBackend) Purged() (gtid.Set, error)   { return gtid.Parse(uuidA + ":1-2") }
func (b *fakeBackend) Files() ([]File, error) {
	return []File{{"binraft-bin.000001", 900}, {"binraft-bin.000002", 5 << 30}}, nil
}
func (b *fakeBackend) Replicas() []Replica { return []Replica{{2, "db2", 3306, uuidA}} }

func (b *fakeBackend) Processes() []Process {
	return []Process{{5, "repl", "10.0.0.1:4000", "Query", "executing", time.Now().Add(time.Hour)}}
}

// Call answers with what it was asked.
func (b *fakeBackend) Call(name string, arguments []string) (cells []Cell, err error) {
	for _, argument := range arguments {
		cells = append(cells, Cell{Column: name, Text: argument})
	}
	return cells, nil
}

func (b *fakeBackend) Kill(id uint32, queryOnly bool) error {
	if id == 99 {
		return mysql.NewError(mysql.ER_KILL_DENIED_ERROR, "You are not owner of thread 99")
	}
	b.kills = append(b.kills, kill{id, queryOnly})
	return nil
}

// Events reads the files in testdata, which MySQL 8.4.2 wrote.
func (b *fakeBackend) Events(file string, from uint64, visit func(Event) bool) error {
	if b.endless != nil {
		for visit(*b.endless) {
		}
		return nil
	}
	if file == "" {
		file = "binlog.000001"
	}
	if file != "binlog.000001" && file != "binlog.000002" {
		return errors.New("no such file")
	}
	data, err := os.ReadFile(filepath.Join("testdata", file))
	for offset := uint64(binlog.FirstOffset); offset < uint64(len(data)); {
		end := offset + uint64(binary.LittleEndian.Uint32(data[offset+9:]))
		if offset >= from && !visit(Event{file, offset, end, true, data[offset:end]}) {
			break
		}
		offset = end
	}
	return err
}

// answer runs a statement and decodes the reply as a client would: the column
// names and then the rows, with cells joined by "|". An OK packet gives nil.
func answer(t testing.TB, s *Session, sql string) []string {
	t.Helper()
	result, err := s.Execute(sql)
	require.NoError(t, err, brief(sql))
	return decode(t, result)
}

func decode(t testing.TB, result *mysql.Result) []string {
	t.Helper()
	if result == nil {
		return nil
	}
	var names []string
	for _, f := range result.Fields {
		names = append(names, string(f.Name))
	}
	lines := []string{strings.Join(names, "|")}
	for _, row := range result.RowDatas {
		_, err := row.ParseText(result.Fields, nil)
		require.NoError(t, err, "a cell does not fit its column's type")
		var cells []string
		for len(row) > 0 {
			cell, isNull, size, err := mysql.LengthEncodedString(row)
			require.NoError(t, err)
			if isNull {
				cell = []byte("<null>")
			}
			cells, row = append(cells, string(cell)), row[size:]
		}
		require.Len(t, cells, len(names))
		lines = append(lines, strings.Join(cells, "|"))
	}
	return lines
}

func refusal(t testing.TB, s *Session, sql string) *mysql.MyError {
	t.Helper()
	result, err := s.Execute(sql)
	require.Nil(t, result, brief(sql))
	require.IsType(t, &mysql.MyError{}, err, brief(sql))
	refused, _ := errors.AsType[*mysql.MyError](err)
	return refused
}
