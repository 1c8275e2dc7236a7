package binlog

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

func built(kind Type, body []byte, checksum bool) Event {
	builder := Builder{ServerID: 1, Checksum: checksum}
	return builder.finish(builder.event(kind, 1000, 0, body), 500)
}

func queryBody(text string) []byte {
	const afterDuration = "\x02" + "\x00\x00" + "\x03\x00" + "var" + "db\x00"
	return append(make([]byte, 8), afterDuration+text...)
}

// gtidBody is that of MySQL 5.7, followed by the given commit times.
func gtidBody(number uint64, stamps ...uint64) []byte {
	body := slices.Concat([]byte{0, 0xab}, make([]byte, 15), binary.LittleEndian.AppendUint64(nil, number), make([]byte, 17))
	for _, stamp := range stamps {
		body = append(body, binary.LittleEndian.AppendUint64(nil, stamp)[:7]...)
	}
	return body
}

// taggedBody has a number that takes the longest varint.
func taggedBody(tag string) []byte {
	return slices.Concat([]byte{2, 120, 0}, []byte{1 << 1, 0xab<<2&0xff | 1, 0xab >> 6}, make([]byte, 15),
		[]byte{2 << 1, 0xff}, binary.LittleEndian.AppendUint64(nil, 1<<61), []byte{3 << 1, byte(len(tag)) << 1}, []byte(tag),
		[]byte{6 << 1, 9 << 1, 8 << 1, 0})
}

func formatBody() []byte {
	body := make([]byte, 2+50+4+1+41+1)
	body[52], body[56], body[len(body)-1] = 7, HeaderSize, 1
	return body
}

func TestGTIDEvents(t *testing.T) {
	id := gtid.GTID{SID: gtid.SID{UUID: [16]byte{0xab}}, Number: 5}
	tagged := gtid.GTID{SID: gtid.SID{UUID: id.SID.UUID, Tag: "tag"}, Number: 1 << 60}
	for _, checksum := range []bool{false, true} {
		for want, event := range map[Transaction]Event{
			{id, 0, 0}:     built(GTID, gtidBody(5), checksum),
			{id, 9, 9}:     built(GTID, gtidBody(5, 9), checksum),
			{id, 9, 8}:     built(GTID, gtidBody(5, 9|1<<55, 8), checksum),
			{tagged, 9, 9}: built(TaggedGTID, taggedBody("tag"), checksum),
		} {
			got, err := event.Transaction()
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
	for _, event := range []Event{built(GTID, gtidBody(0), false), built(GTID, gtidBody(5)[:20], false), built(TaggedGTID, taggedBody("tag")[:30], false)} {
		_, err := event.Transaction()
		assert.ErrorContains(t, err, "malformed")
	}
}

func TestBoundaries(t *testing.T) {
	for _, checksum := range []bool{false, true} {
		// A step is a statement, or the type of another event.
		for _, steps := range [][]any{
			{GTID, "BEGIN", "INSERT", "COMMIT /* not ours */", "ROLLBACK TO `s`", XID},
			{GTID, "BEGIN", "COMMIT"},
			{GTID, "BEGIN", "ROLLBACK"},
			{TaggedGTID, IntVar, Rand, UserVar, "CREATE TABLE t (a INT)"},
			{GTID, "XA START X'61'", "XA END X'61'", XAPrepare},
			{GTID, "XA START X'61'", "XA END X'61'", "XA ROLLBACK X'61'"},
			{GTID, "XA COMMIT X'61'"},
			{GTID, Payload},
			{GTID, Incident},
			{Incident},
		} {
			var boundaries Boundaries
			for i, step := range steps {
				var event Event
				switch step := step.(type) {
				case string:
					event = built(Query, queryBody(step), checksum)
				case Type:
					event = built(step, nil, checksum)
				}
				last, err := boundaries.Next(event, checksum)
				require.NoError(t, err)
				require.Equal(t, i == len(steps)-1, last, "%v at %d", steps, i)
				require.Equal(t, !last, boundaries.Inside())
			}
		}
	}
}

func TestAnotherParserReadsBuiltEvents(t *testing.T) {
	parser, builder := replication.NewBinlogParser(), Builder{ServerID: 7}
	parsed, err := parser.Parse(builder.Rotate(FileName(2), 1000, 500))
	require.NoError(t, err)
	assert.Equal(t, &replication.RotateEvent{Position: FirstOffset, NextLogName: []byte("binraft-bin.000002")}, parsed.Event)
	assert.Equal(t, 500+parsed.Header.EventSize, parsed.Header.LogPos)

	set := gtid.Of(gtid.GTID{SID: gtid.SID{UUID: [16]byte{0xab}}, Number: 5})
	parsed, err = parser.Parse(builder.PreviousGTIDs(set, 1000, 126))
	require.NoError(t, err)
	assert.Equal(t, &replication.PreviousGTIDsEvent{GTIDSets: set.String()}, parsed.Event)
}

func TestHeartbeatsKeepOffsetsPastFourGiB(t *testing.T) {
	for _, offset := range []uint64{200, 1<<32 - 1, 1 << 32, 5<<32 + 7} {
		for _, knowsV2 := range []bool{false, true} {
			event := Builder{Checksum: true}.Heartbeat("file", offset, knowsV2)
			require.True(t, event.Intact())
			assert.Equal(t, knowsV2 && offset >= 1<<32, event.Type() == HeartbeatV2)
			file, got, err := event.HeartbeatPosition(true, offset-100)
			require.NoError(t, err)
			assert.Equal(t, []any{"file", offset}, []any{file, got})
		}
	}
}

func TestFormatCopies(t *testing.T) {
	original, err := ParseFormat(built(FormatDescription, formatBody(), true))
	require.NoError(t, err)
	adopted := original.Adopt(9, 2000)
	assert.EqualValues(t, FirstOffset+len(adopted), Event(adopted).LogPos())
	assert.EqualValues(t, 7, adopted[createdOffset])
	assert.Zero(t, adopted.Continued()[createdOffset])
	assert.Zero(t, Event(adopted.MidFile()).LogPos())
	for _, format := range []Format{original, adopted, adopted.Continued(), adopted.MidFile()} {
		assert.True(t, format.Checksum() && Event(format).Intact())
	}
}

func TestFileNames(t *testing.T) {
	for _, number := range []uint64{1, 999_999, 1_000_000} {
		got, ok := FileNumber(FileName(number))
		assert.True(t, ok)
		assert.Equal(t, number, got)
	}
	for _, name := range []string{"", "000001", "binraft-bin.1", "binraft-bin.000000", "binlog.000001"} {
		_, ok := FileNumber(name)
		assert.False(t, ok, name)
	}
}

func FuzzEvent(f *testing.F) {
	builder := Builder{Checksum: true}
	for _, event := range []Event{
		built(GTID, gtidBody(5, 9|1<<55, 8), true), built(TaggedGTID, taggedBody("tag"), true), built(Query, queryBody("BEGIN"), true),
		built(FormatDescription, formatBody(), true), builder.FakeRotate("file", 4), builder.Heartbeat("file", 1<<33, true), builder.PreviousGTIDs(gtid.Set{}, 1, 126),
	} {
		f.Add([]byte(event), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, checksum bool) {
		event := Event(append(data, make([]byte, max(0, HeaderSize-len(data)))...))
		_, _, _ = event.HeartbeatPosition(checksum, 4)
		_, _ = event.PreviousSet(checksum)
		if name, _, err := event.RotateTarget(checksum); err == nil {
			require.NotEmpty(t, name)
		}
		if transaction, err := event.Transaction(); err == nil {
			require.Positive(t, transaction.GTID.Number)
		}
		if format, err := ParseFormat(event); err == nil {
			require.True(t, Event(format.MidFile()).Intact())
		}
		for _, from := range []stage{between, opened, explicit} {
			boundaries := Boundaries{from}
			if last, err := boundaries.Next(event, checksum); err == nil {
				require.Equal(t, !last, boundaries.Inside())
			}
		}
	})
}
