package binlog

import (
	"bytes"
	"encoding/binary"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/sqllex"
)

func newEvent(kind binlog.Type, flags byte, body []byte) binlog.Event {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	event[4], event[17] = byte(kind), flags
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	return event
}

func queryBody(status, text string) []byte {
	body := binary.LittleEndian.AppendUint16(append(make([]byte, 8), 2, 0, 0), uint16(len(status)))
	return append(body, status+"db\x00"+text...)
}

func payloadBody(t testing.TB, events []byte) []byte {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	size := mysql.PutLengthEncodedString(mysql.PutLengthEncodedInt(uint64(len(events))))
	return encoder.EncodeAll(events, append(append([]byte{payloadMethod, 1, methodZstd, payloadPlainSize}, size...), payloadFieldsEnd))
}

func gather(t *testing.T, events ...binlog.Event) *group {
	g := &group{}
	for _, event := range events {
		require.NoError(t, g.add(event, event[binlog.HeaderSize:]))
	}
	return g
}

func TestEventsThatLoseRows(t *testing.T) {
	const unknown, ignorable = 99, 0x80
	assert.ErrorContains(t, gather(t, newEvent(binlog.Incident, 0, []byte("\x01\x00\x04lost"))).loss, `incident ("lost")`)
	assert.ErrorContains(t, gather(t, newEvent(unknown, 0, nil)).loss, "type 99")
	assert.NoError(t, gather(t, newEvent(unknown, ignorable, nil)).loss)
	assert.ErrorContains(t, gather(t, newEvent(binlog.Query, 0, queryBody("", "ROLLBACK TO `never`"))).loss, "savepoint")
}

func TestUnpackRefusesWhatIsCutShort(t *testing.T) {
	body := payloadBody(t, append(newEvent(tableMap, 0, []byte("first")), newEvent(binlog.XID, 0, []byte("second"))...))
	var u unpacker
	var bodies []string
	visit := func(_ binlog.Event, body []byte) error {
		bodies = append(bodies, string(body))
		return nil
	}
	require.NoError(t, u.unpack(bytes.NewReader(body), visit))
	assert.Equal(t, []string{"first", "second"}, bodies)
	for size := range len(body) - 4 { // the frame's own checksum comes last
		assert.Error(t, u.unpack(bytes.NewReader(body[:size]), visit), size)
	}
}

func TestToUTF8(t *testing.T) {
	for _, test := range []struct {
		charset    string
		sqlMode    uint64
		text, want string
	}{
		{"latin1", 0, "a `\xe9` '\xe9' /* it's \xe9 */ _utf8mb4 '\xc3\xa9'", "a `é` 'é' /* it's é */ _utf8mb4  X'C3A9'"},
		{"latin1", 0, "/*!50100 _binary'\xe9''\\n\\%' */", "/*!50100 _binary X'E9270A5C25' */"},
		{"latin1", sqllex.NoBackslashEscapes, "_binary'\xe9\\' '\xe9'", "_binary X'E95C' 'é'"},
		{"latin1", sqllex.ANSIQuotes, "_x \"\xe9\"", "_x \"é\""},
		{"sjis", 0, "'\x95\x5c' _binary'\x95\x5c'", "'表' _binary X'955C'"},
		{"gbk", 0, "`\x81\x60` '\xd6\xd0'", "`乣` '中'"},
		{"binary", 0, "`é` DEFAULT '\xff' COMMENT = '\xff' # \xff", "`é` DEFAULT  X'FF' COMMENT = '?' # ?"},
		{"utf8mb4", 0, "_latin1'\xe9' 'é'", "_latin1 X'E9' 'é'"},
	} {
		got, garbled := toUTF8(test.text, test.charset, test.sqlMode)
		require.False(t, garbled)
		assert.Equal(t, test.want, got)
	}
	_, garbled := toUTF8("DROP TABLE `\xff`", "utf8mb4", 0)
	assert.True(t, garbled)
}

func FuzzQuery(f *testing.F) {
	f.Add(queryBody("\x04\x08\x00\x08\x00\x08\x00\x05\x03UTC\x0c\x01db\x00", "CREATE TABLE `\xe9` (a BLOB DEFAULT (_binary'\xff\\''))"))
	f.Add(queryBody("\x04\x0d\x00\x0d\x00\x0d\x00\x01\x04\x00\x10\x00\x00\x00\x00\x00", "ALTER TABLE \"\x95\x5c\" -- '\n"))
	f.Add(queryBody("", "SAVEPOINT `a``b`"))
	f.Fuzz(func(t *testing.T, body []byte) {
		g := &group{}
		defer g.reset()
		added := g.add(newEvent(binlog.Query, 0, nil), body)
		if q, err := g.readQuery(binlog.Query, body); err == nil {
			require.NoError(t, added)
			require.True(t, utf8.ValidString(q.text), "%q", q.text)
		}
	})
}

func FuzzPayload(f *testing.F) {
	events := append(newEvent(binlog.Query, 0, queryBody("", "BEGIN")), newEvent(binlog.XID, 0, make([]byte, 8))...)
	f.Add(payloadBody(f, events))
	f.Add(append([]byte{payloadSize, 1, byte(len(events)), payloadFieldsEnd}, events...))
	var u unpacker
	f.Fuzz(func(t *testing.T, body []byte) {
		_ = u.unpack(bytes.NewReader(body), func(header binlog.Event, body []byte) error {
			require.Equal(t, header.Size(), binlog.HeaderSize+len(body))
			return nil
		})
	})
}
