package errant

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// fakeLog is a dump of made-up events.
type fakeLog struct {
	t        *testing.T
	data     []byte
	checksum bool
}

func newLog(t *testing.T, checksum bool) *fakeLog { return (&fakeLog{t: t}).file(checksum) }

func (l *fakeLog) add(kind binlog.Type, body []byte) *fakeLog {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	sealed := l.checksum || kind == binlog.FormatDescription
	if sealed {
		event = append(event, 0, 0, 0, 0)
	}
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	if sealed {
		event.Seal()
	}
	l.data = append(l.data, event...)
	return l
}

func (l *fakeLog) file(checksum bool) *fakeLog {
	l.add(binlog.Rotate, make([]byte, 20))
	format := append(make([]byte, 56), binlog.HeaderSize, 0)
	if l.checksum = checksum; checksum {
		format[len(format)-1] = 1
	}
	return l.add(binlog.FormatDescription, format).add(binlog.PreviousGTIDs, make([]byte, 8))
}

func (l *fakeLog) begin(number uint64) *fakeLog {
	body := make([]byte, 42)
	body[1] = 1
	binary.LittleEndian.PutUint64(body[17:], number)
	return l.add(binlog.GTID, body).add(binlog.Query, append(make([]byte, 14), "BEGIN"...))
}

func (l *fakeLog) transaction(number uint64, rowBytes int) *fakeLog {
	const writeRows = 30
	return l.begin(number).add(binlog.Heartbeat, nil).add(writeRows, make([]byte, rowBytes)).add(binlog.XID, make([]byte, 8))
}

func (l *fakeLog) Next(header binlog.Event) (bool, error) {
	if len(l.data) == 0 {
		return false, io.EOF
	}
	return false, l.Read(header)
}

func (l *fakeLog) Read(p []byte) error {
	require.LessOrEqual(l.t, len(p), state.MaxPiece+binlog.ChecksumSize, "no event is read whole")
	if len(p) > len(l.data) {
		return io.ErrUnexpectedEOF
	}
	l.data = l.data[copy(p, l.data):]
	return nil
}

// walk checks each position and checksum in a file, and returns its transactions and its number of format descriptions.
func walk(t *testing.T, file []byte) (found gtid.Set, formats int) {
	require.Equal(t, binlog.Magic, string(file[:binlog.FirstOffset]))
	var checksum bool
	for offset := binlog.FirstOffset; offset < len(file); {
		event := binlog.Event(file[offset:])
		event, offset = event[:event.Size()], offset+event.Size()
		require.EqualValues(t, offset, event.LogPos())
		require.NotEqual(t, binlog.Heartbeat, event.Type())
		if event.Type() == binlog.FormatDescription {
			checksum, formats = binlog.Format(event).Checksum(), formats+1
		}
		require.True(t, !checksum || event.Intact())
		if event.OpensTransaction() {
			transaction, err := event.Transaction()
			require.NoError(t, err)
			found.Add(transaction.GTID)
		}
	}
	return found, formats
}

func TestExtractTakesExactlyWhatIsWanted(t *testing.T) {
	log := newLog(t, true).transaction(1, 9).file(true).transaction(2, 9).transaction(3, 9)
	// The checksum of this event would straddle the end of a piece.
	log.transaction(4, 2*state.MaxPiece-binlog.HeaderSize-2).file(true).file(false).transaction(5, 9).begin(6)
	var file bytes.Buffer
	require.NoError(t, extract(log, numbered(2, 4, 5), &file))
	found, formats := walk(t, file.Bytes())
	require.Equal(t, numbered(2, 4, 5), found)
	require.Equal(t, 2, formats)
}

func TestExtractRefusesWhatIsNotWhole(t *testing.T) {
	damaged := newLog(t, true).transaction(1, 100)
	damaged.data[len(damaged.data)-60] ^= 1
	broken := newLog(t, true).transaction(1, 100)
	broken.data = broken.data[:len(broken.data)-1]
	for want, log := range map[string]*fakeLog{
		"lacks all or part of " + numbered(2).String():     newLog(t, true).transaction(1, 9).begin(2),
		"lacks all or part of " + numbered(1).String():     newLog(t, true).transaction(2, 9),
		numbered(1).String() + " is not whole":             newLog(t, true).begin(1).file(true).transaction(2, 9),
		numbered(2).String() + " is not whole":             newLog(t, true).begin(2).transaction(1, 9),
		"fails its checksum":                               damaged,
		"unexpected EOF":                                   broken,
		"a transaction came before any format description": (&fakeLog{t: t}).transaction(1, 9),
	} {
		require.ErrorContains(t, extract(log, numbered(1, 2), io.Discard), want)
	}
}

func TestMySQLAppliesTheFile(t *testing.T) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	const table = "CREATE TABLE shop.t (id INT PRIMARY KEY, v LONGBLOB)"
	server.Exec(t, "CREATE DATABASE shop", table)
	errant := server.Commit(t, "INSERT INTO shop.t VALUES (1, REPEAT('x', 17 << 20))")
	server.Exec(t, "INSERT INTO shop.t VALUES (100, 'not errant')")
	server.Kill()
	server.Start(t)
	for _, statements := range [][]string{
		{"SET gtid_next = 'AUTOMATIC:fix'", "INSERT INTO shop.t VALUES (2, 'tagged')"},
		{"SET binlog_transaction_compression = ON", "INSERT INTO shop.t VALUES (3, REPEAT('z', 1000))"},
		{"SET GLOBAL binlog_checksum = NONE", "CREATE TABLE shop.other (id INT)", "SET GLOBAL binlog_checksum = CRC32"},
		{"XA START 'a'", "INSERT INTO shop.t VALUES (4, 'xa')", "XA END 'a'", "XA PREPARE 'a'", "FLUSH BINARY LOGS", "XA COMMIT 'a'"},
		{"XA START 'b'", "INSERT INTO shop.t VALUES (5, 'one phase')", "XA END 'b'", "XA COMMIT 'b' ONE PHASE"},
		{"SET binlog_format = STATEMENT", "SET @v = 'statement'", "INSERT INTO shop.t VALUES (6, @v)"},
		{"SET gtid_next = '11111111-1111-1111-1111-111111111111:7'", "BEGIN", "COMMIT"},
	} {
		errant = errant.Union(server.Commit(t, statements...))
	}
	const rows = "SELECT id, SHA2(v, 256) FROM shop.t ORDER BY id"
	want := server.Query(t, rows)[:6]
	server.Exec(t, "SET GLOBAL super_read_only = ON")

	login := client.Endpoint{Addr: server.Addr, User: testbed.User, Password: testbed.Password}
	var file bytes.Buffer
	require.NoError(t, dump(t.Context(), login, server.Executed(t), errant, &file))
	found, _ := walk(t, file.Bytes())
	require.Equal(t, errant.String(), found.String())
	require.ErrorContains(t, dump(t.Context(), login, server.Executed(t), errant.Union(numbered(1)), io.Discard), "lacks all or part of "+numbered(1).String())
	server.PurgeAll(t)
	require.ErrorContains(t, dump(t.Context(), login, server.Executed(t), errant, io.Discard), "has purged the binlogs with "+errant.String())

	dir := t.TempDir()
	saved, script := filepath.Join(dir, "saved.binlog"), filepath.Join(dir, "saved.sql")
	require.NoError(t, os.WriteFile(saved, file.Bytes(), 0o600))
	read := testbed.Run(t, exec.Command(testbed.Tool(t, testbed.MySQL84, "mysqlbinlog"), "--no-defaults", "--verify-binlog-checksum", "--result-file="+script, saved))
	require.Empty(t, strings.TrimSpace(read.Stderr))
	require.Zero(t, read.ExitCode)
	server.Exec(t, "SET GLOBAL read_only = OFF", "DROP TABLE shop.t, shop.other", table, "RESET BINARY LOGS AND GTIDS")
	input, err := os.Open(script)
	require.NoError(t, err)
	defer input.Close()
	apply := server.Client(t, "mysql", "--max-allowed-packet=1G")
	apply.Stdin = input
	testbed.MustRun(t, apply)
	require.Equal(t, want, server.Query(t, rows))
	require.Equal(t, errant.String(), server.Executed(t).String())
}
