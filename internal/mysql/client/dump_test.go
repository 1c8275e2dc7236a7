package client

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/binlog"
)

// wire is what a server sends after a dump request.
type wire struct {
	bytes.Buffer
	sent byte // the number of the last packet
}

func (w *wire) payload(parts ...[]byte) *wire {
	for rest := slices.Concat(parts...); ; {
		size := min(len(rest), mysql.MaxPayloadLen)
		w.sent++
		w.Write([]byte{byte(size), byte(size >> 8), byte(size >> 16), w.sent})
		w.Write(rest[:size])
		if rest = rest[size:]; size < mysql.MaxPayloadLen {
			return w
		}
	}
}

func dumpOf(stream []byte, semiSync bool) *Dump {
	return &Dump{reader: bufio.NewReaderSize(bytes.NewReader(stream), readBufferBytes), semiSync: semiSync, sequence: 1}
}

func eventOf(size int) []byte {
	event := bytes.Repeat([]byte("1234567"), size/7+1)[:size]
	binary.LittleEndian.PutUint32(event[9:], uint32(size))
	return event
}

func requireNext(t *testing.T, dump *Dump, want []byte, wantsAck bool) {
	got := make([]byte, len(want))
	flagged, err := dump.Next(got)
	require.NoError(t, err)
	require.Equal(t, wantsAck, flagged)
	for piece := range slices.Chunk(got[binlog.HeaderSize:], 1<<20) {
		require.NoError(t, dump.Read(piece))
	}
	require.True(t, bytes.Equal(want, got))
}

func TestEventsAtThePacketLimit(t *testing.T) {
	for _, payload := range []int{mysql.MaxPayloadLen - 1, mysql.MaxPayloadLen, mysql.MaxPayloadLen + 1} {
		large, small := eventOf(payload-1), eventOf(30)
		dump := dumpOf(new(wire).payload([]byte{0}, large).payload([]byte{0}, small).payload([]byte{mysql.EOF_HEADER}).Bytes(), false)
		requireNext(t, dump, large, false)
		requireNext(t, dump, small, false)
		_, err := dump.Next(small)
		require.Equal(t, io.EOF, err)
	}
}

func TestPacketNumbersRestartAfterAFlaggedEvent(t *testing.T) {
	events := [][]byte{eventOf(30), eventOf(40), eventOf(mysql.MaxPayloadLen - 3), eventOf(50)}
	flags := []byte{0, 1, 1, 0}
	var stream wire
	for i, event := range events {
		if stream.payload([]byte{0, semiSyncMagic, flags[i]}, event); flags[i] == 1 {
			stream.sent = 0
		}
	}
	dump := dumpOf(stream.Bytes(), true)
	for i, event := range events {
		requireNext(t, dump, event, flags[i] == 1)
	}
}

func TestBadPackets(t *testing.T) {
	good := new(wire).payload([]byte{0}, eventOf(30)).Bytes()
	for reason, stream := range map[string][]byte{
		"closed the connection":    good[:10],
		"where 1 was due":          (&wire{sent: 5}).payload([]byte{0}, eventOf(30)).Bytes(),
		"does not fit its packet":  new(wire).payload([]byte{0}, eventOf(30)[:29]).Bytes(),
		"shorter than its event":   new(wire).payload([]byte{0, 1, 2}).Bytes(),
		"no binlog event":          new(wire).payload([]byte{7}).Bytes(),
		"1236 (HY000): it is gone": new(wire).payload([]byte("\xff\xd4\x04#HY000it is gone")).Bytes(),
	} {
		_, err := dumpOf(stream, false).Next(make([]byte, binlog.HeaderSize))
		assert.ErrorContains(t, err, reason)
		assert.NotErrorIs(t, err, io.EOF)
	}
	_, err := dumpOf(good, true).Next(make([]byte, binlog.HeaderSize))
	assert.ErrorContains(t, err, "without the semi-sync header")
}

func TestAckPacket(t *testing.T) {
	near, far := net.Pipe()
	go func() {
		defer near.Close()
		assert.NoError(t, (&Dump{conn: near}).Ack("b.1", 1<<32+2))
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, "\x0c\x00\x00\x00"+"\xef"+"\x02\x00\x00\x00\x01\x00\x00\x00"+"b.1", string(got))
}

func FuzzDump(f *testing.F) {
	f.Add(new(wire).payload([]byte{0}, eventOf(30)).payload([]byte("\xff\xd4\x04#HY000gone")).Bytes(), false)
	f.Add(new(wire).payload([]byte{0, semiSyncMagic, 1}, eventOf(30)).Bytes(), true)
	f.Fuzz(func(t *testing.T, stream []byte, semiSync bool) {
		dump, header, total := dumpOf(stream, semiSync), make(binlog.Event, binlog.HeaderSize), 0
		for {
			if _, err := dump.Next(header); err != nil {
				return
			}
			require.True(t, header.Size() >= binlog.HeaderSize && header.Size() <= binlog.MaxEventSize)
			if dump.Read(make([]byte, min(header.Size()-binlog.HeaderSize, len(stream)))) != nil {
				return
			}
			total += header.Size()
			require.Less(t, total, len(stream))
		}
	})
}

func FuzzParseOwned(f *testing.F) {
	f.Add("11111111-1111-1111-1111-111111111111:5#12:6#130")
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := parseOwned(text); err == nil {
			again, err := parseOwned(set.String())
			require.NoError(t, err)
			require.True(t, set.Equal(again))
		}
	})
}

func TestOwnedGTIDsLoseTheirThreads(t *testing.T) {
	set, err := parseOwned("11111111-1111-1111-1111-111111111111:5#12:6#130,\n22222222-2222-2222-2222-222222222222:tag:9#1")
	require.NoError(t, err)
	assert.Equal(t, "11111111-1111-1111-1111-111111111111:5-6,22222222-2222-2222-2222-222222222222:tag:9", set.String())
}
