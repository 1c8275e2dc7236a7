package storage

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
)

const testSalt = 0x1122334455667789

func FuzzFrame(f *testing.F) {
	entries := []*raftpb.Entry{{Data: []byte("one")}, {}, {Type: raftpb.EntryConfChange.Enum(), Data: []byte("three")}}
	f.Add((&frame{first: 1, term: 1}).encode(nil, testSalt, entries), false)
	f.Add((&frame{first: 4, term: 2, commit: 3}).encode(nil, testSalt, nil), true)
	f.Fuzz(func(t *testing.T, data []byte, fixChecksums bool) {
		if fixChecksums && len(data) >= frameHeaderSize {
			le.PutUint32(data[12:], checksum(data[frameHeaderSize:]))
			le.PutUint32(data[8:], checksum(data[12:frameHeaderSize]))
		}
		var parsed frame
		if parsed.parse(data, 0, testSalt) != nil || parsed.check(data) != nil {
			return
		}
		var decoded []*raftpb.Entry
		for records := data[frameHeaderSize:parsed.end()]; len(records) > 0; {
			e := &raftpb.Entry{Type: raftpb.EntryType(le.Uint32(records) >> recordTypeShift).Enum()}
			e.Data, _, records = NextRecord(records)
			decoded = append(decoded, e)
		}
		require.Equal(t, data[:parsed.end()], parsed.encode(nil, testSalt, decoded))
	})
}

func FuzzIndex(f *testing.F) {
	header := fileHeader{salt: testSalt, first: 5}
	index := newSparseIndex(header)
	for n := range int64(4) {
		index = index.add(&frame{first: uint64(10 * n), count: 1, offset: 2 * n * indexInterval})
	}
	f.Add([]byte(index), uint64(25), false)
	f.Add([]byte(index[:60]), uint64(5), true)
	f.Fuzz(func(t *testing.T, file []byte, target uint64, fixChecksums bool) {
		for x, n := sparseIndex(file), 0; fixChecksums && n < x.len(); n++ {
			le.PutUint32(x.record(n)[16:], x.sum(x.record(n)))
		}
		x, err := parseIndex("index", file, header, math.MaxUint64)
		if err != nil || len(x) == 0 {
			return
		}
		p := x.floor(max(target, header.first))
		require.LessOrEqual(t, p.index, max(target, header.first))
		require.GreaterOrEqual(t, p.offset, int64(fileHeaderSize))
		require.Equal(t, p, x.floorOffset(p.offset))
	})
}

func FuzzSmallFile(f *testing.F) {
	f.Add([]byte("eight by and data"), 3)
	f.Fuzz(func(t *testing.T, body []byte, flip int) {
		file := append(le.AppendUint32(le.AppendUint32([]byte(smallMagic), formatVersion), checksum(body)), body...)
		var field uint64
		data, err := parseSmall("small", file, &field)
		if require.Equal(t, len(body) >= 8, err == nil); err == nil {
			require.Equal(t, body, append(le.AppendUint64(nil, field), data...))
		}
		file[uint(flip)%uint(len(file))] ^= 1
		_, err = parseSmall("small", file, &field)
		require.Error(t, err)
	})
}

func TestIndexOfAnUnknownVersionIsRefused(t *testing.T) {
	header := fileHeader{salt: testSalt, first: 1}
	file := newSparseIndex(header)
	le.PutUint32(file[8:], formatVersion+1)
	le.PutUint32(file[28:], checksum(file[:28]))
	_, err := parseIndex("index", file, header, math.MaxUint64)
	require.ErrorContains(t, err, "format version 2")
}
