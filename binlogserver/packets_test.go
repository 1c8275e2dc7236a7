package binlogserver

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

func TestEventsAtTheLimitsOfAPacketAndOfTheBuffer(t *testing.T) {
	const limit = mysql.MaxPayloadLen
	// A payload is a marker and an event.
	payloads := []int{30, writeBufferBytes - 38, 30, writeBufferBytes, limit - 1, limit, 30, limit + 1, 30}
	source := bytes.Repeat([]byte("1234567"), limit/7+1)
	sent := bytes.NewBuffer(make([]byte, 0, 3*limit+1<<20))
	w := packetWriter{buffers: &New(Config{}).buffers, sequence: 250, send: func(packets []byte) error {
		_, err := sent.Write(packets)
		return err
	}}
	sequence := w.sequence
	for _, payload := range payloads {
		for i, piece := range slices.Collect(slices.Chunk(source[:payload-1], 1<<20)) {
			require.Equal(t, i > 0, w.midEvent())
			if i == 0 {
				require.NoError(t, w.event(piece, payload-1))
			} else {
				require.NoError(t, w.more(piece))
			}
		}
	}
	require.NoError(t, w.flush())
	assert.Nil(t, w.buffer)

	for _, payload := range payloads {
		for left, size := payload, limit; size == limit; left, sequence = left-size, sequence+1 {
			size = min(left, limit)
			require.Equal(t, []byte{byte(size), byte(size >> 8), byte(size >> 16), sequence}, sent.Next(4), "of %d bytes", payload)
			got := sent.Next(size)
			if left == payload {
				require.Zero(t, got[0])
				got = got[1:]
			}
			require.True(t, bytes.HasPrefix(source[max(0, payload-left-1):], got))
		}
	}
	assert.Zero(t, sent.Len())
}

func gtidRequest(file string, set []byte) []byte {
	le := binary.LittleEndian
	body := append(le.AppendUint32([]byte{2, 0, 7, 0, 0, 0}, uint32(len(file))), file...)
	return append(le.AppendUint32(le.AppendUint64(body, 1<<32+4), uint32(len(set))), set...)
}

func TestDumpRequests(t *testing.T) {
	got, err := parseDumpRequest(mysql.COM_BINLOG_DUMP, []byte("\x04\x01\x00\x00\x01\x00\x07\x00\x00\x00name"))
	require.NoError(t, err)
	assert.Equal(t, dumpRequest{flags: 1, serverID: 7, file: "name", offset: 260}, got)

	body := gtidRequest("\x00\x00\x00", numbered(1, 3).Encode())
	got, err = parseDumpRequest(mysql.COM_BINLOG_DUMP_GTID, body)
	require.NoError(t, err)
	assert.True(t, numbered(1, 3).Equal(got.have))
	got.have = gtid.Set{}
	assert.Equal(t, dumpRequest{flags: 2, serverID: 7, offset: 1<<32 + 4, byGTID: true}, got)

	const withoutSet = 2 + 4 + 4 + 3 + 8
	for size := range len(body) {
		_, err := parseDumpRequest(mysql.COM_BINLOG_DUMP_GTID, body[:size])
		assert.Equal(t, size == withoutSet, err == nil, "%d bytes", size)
	}
}

func FuzzRequests(f *testing.F) {
	f.Add(gtidRequest("name", numbered(1, 3).Encode()))
	f.Add([]byte("\x07\x00\x00\x00\x04host\x00\x00\xea\x0c"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, command := range []byte{mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID} {
			if request, err := parseDumpRequest(command, body); err == nil {
				require.NotContains(t, request.file, "\x00")
				again, err := gtid.Decode(request.have.Encode())
				require.NoError(t, err)
				require.True(t, again.Equal(request.have))
			}
		}
		if replica, err := parseRegistration(body); err == nil {
			require.Contains(t, string(body), replica.host)
		}
	})
}
