package syncer

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

func TestBrokenRunsAndBatchSizesChangeNothing(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := randomScript(seed)
			smooth, rough := newPipeline(t, seed), newPipeline(t, seed)
			smooth.fileSize = []uint64{1 << 40, 1500, 1}[seed/2]
			rough.fileSize = smooth.fileSize
			smooth.follow(s)
			require.Equal(t, s.count, smooth.requireServes(s))

			saved := map[uint64]string{}
			for rough.State.Progress().Executed.Count() < s.count {
				dump := s.dump(rough.State.Progress().Executed)
				dump.cutAt, rough.batchBytes = rough.random.IntN(110), 1+rough.random.IntN(3000)
				require.ErrorIs(t, rough.run(dump), errCut)
				saved[uint64(len(rough.entries))] = rough.checkpoint(rough.State)
			}
			require.Equal(t, s.count, rough.requireServes(s))
			require.Equal(t, smooth.layout(), rough.layout(), "resumable")
			for index, checkpoint := range saved {
				require.Equal(t, rough.checkpoint(rough.State), rough.replay(index, []byte(checkpoint)), "from the checkpoint at %d", index)
			}

			rough.command(state.Command{PurgeTo: 2 + rough.random.Uint64N(rough.State.Progress().File-1)})
			index, snapshot := rough.State.PurgePoint()
			require.Equal(t, rough.checkpoint(rough.State), rough.replay(index, snapshot), "from the snapshot")
		})
	}
}

func TestOnlyWholeTransactionsAreServedWhereverARunBreaks(t *testing.T) {
	s := newScript(1)
	s.rotate(true)
	for shape := range shapeCount {
		s.transaction(shape, 30)
	}
	whole := s.dump(gtid.Set{}).events
	for sent := range len(whole) {
		want, end := int64(0), 2 // after the rotate and the format description
		for _, transaction := range s.files[0].transactions {
			if end += len(transaction.events); end <= sent {
				want++
			}
		}
		p := newPipeline(t, 1)
		require.ErrorIs(t, p.run(&scriptedDump{events: whole[:sent], cutAt: -1}), errCut)
		require.Equal(t, want, p.requireServes(s), "after %d events", sent)
	}
}

func TestEventsAroundTheSizeOfAPiece(t *testing.T) {
	for _, checksum := range []bool{true, false} {
		s, p := newScript(1), newPipeline(t, 1)
		s.rotate(checksum)
		for _, beyond := range []int{0, 1, 4, 5, state.MaxPiece + 5} {
			s.transaction(8, state.MaxPiece-binlog.HeaderSize+beyond)
		}
		p.follow(s)
		require.Equal(t, s.count, p.requireServes(s))
		for _, entry := range p.entries {
			require.LessOrEqual(t, len(entry.Data), state.MaxPiece+entrySlack)
		}
	}
}

func TestOffsetsPassFourGiB(t *testing.T) {
	const nearWrap = 1<<32 - 100
	s, p := newScript(1), newPipeline(t, 1)
	file := s.rotate(true)
	p.follow(s)
	size := p.State.Progress().Offset
	grown := strings.NewReplacer(
		fmt.Sprintf(`"offset":%d,`, size), fmt.Sprintf(`"offset":%d,`, nearWrap), fmt.Sprintf(`"size":%d,`, size), fmt.Sprintf(`"size":%d,`, nearWrap))
	require.NoError(t, p.State.Restore(uint64(len(p.entries)), []byte(grown.Replace(p.checkpoint(p.State)))))
	from := p.State.Progress().Current.End()
	require.EqualValues(t, nearWrap, from.Offset)

	file.size = 2<<32 - 200
	dump := s.dump(gtid.Set{})
	dump.events = append(dump.events, binlog.Builder{Checksum: true}.Heartbeat(file.name, file.size, true))
	want := slices.Concat(s.transaction(1, 500).events, s.transaction(1, 500).events)
	dump.events, p.acks = append(dump.events, want...), newAcks()
	require.ErrorIs(t, p.run(dump), errCut)

	requireSame(t, want, p.read(from), true)
	progress := p.State.Progress()
	assert.Greater(t, progress.Offset, uint64(1<<32))
	assert.Equal(t, file.size, progress.Marks[0].End)
	assert.Equal(t, file.transactions[0].end, progress.Marks[0].Start)
	newest, _ := p.acks.due(progress.Index)
	assert.Equal(t, file.size, newest.offset)
}

func TestBadStreamsEndTheRun(t *testing.T) {
	s := newScript(1)
	s.rotate(true)
	first, second := s.transaction(1, 50).events, s.transaction(1, 50).events
	flipped := slices.Clone(second[3])
	flipped[30] ^= 1
	for reason, rest := range map[string][]binlog.Event{
		"fails its checksum":               slices.Concat(second[:3], []binlog.Event{flipped}, second[4:]),
		"holds already":                    first,
		"inside an unfinished transaction": slices.Concat(second[:2], second),
		"outside any transaction":          second[1:],
		"without a GTID":                   {makeEvent(binlog.AnonymousGTID, make([]byte, 42), true, 0)},
	} {
		p := newPipeline(t, 1)
		require.ErrorContains(t, p.run(&scriptedDump{events: slices.Concat(s.dump(gtid.Set{}).events[:2], first, rest), cutAt: -1}), reason)
		require.EqualValues(t, 1, p.requireServes(s), reason)
		p.follow(s)
		require.EqualValues(t, 2, p.requireServes(s), reason)
	}
}

// FuzzFramer cuts its input into events of a file without checksums, each a type, a length and a body.
func FuzzFramer(f *testing.F) {
	s := newScript(1)
	s.rotate(false)
	opening := s.dump(gtid.Set{}).events
	for shape := range shapeCount {
		var input []byte
		for _, event := range s.transaction(shape, 5).events {
			input = append(append(input, byte(event.Type()), byte(len(event)-binlog.HeaderSize)), event[binlog.HeaderSize:]...)
		}
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		dump := &scriptedDump{events: slices.Clone(opening), cutAt: -1}
		for len(input) >= 2 {
			end := min(len(input), 2+int(input[1]))
			dump.events, input = append(dump.events, makeEvent(binlog.Type(input[0]), input[2:end], false, 0)), input[end:]
		}
		p := newPipeline(t, 1)
		require.Error(t, p.run(dump))
		require.NotZero(t, p.State.Progress().Run, "the state disagrees with the framer")
		for _, file := range p.State.Files() {
			p.read(file.Start())
		}
	})
}

func TestManySmallFilesMakeNoLargeBatch(t *testing.T) {
	s := newScript(1)
	for range 200 {
		s.rotate(true)
		s.transaction(0, 1)
	}
	p := newPipeline(t, 1)
	p.batchBytes = 1000
	p.follow(s)
	require.Equal(t, s.count, p.requireServes(s))
	require.Less(t, p.largestBatch, 2*p.batchBytes)
}

// mysqlbinlog --stop-datetime, and Canal's search for a time, end at the first event that is too late.
func TestAFilesOwnEventsAreNoLaterThanItsTransactions(t *testing.T) {
	const created, committed = 1_700_000_000, 1_700_000_060
	s := newScript(1)
	s.rotate(true)
	for range 2 {
		opening := s.transaction(1, 30).events[0]
		binary.LittleEndian.PutUint32(opening, committed)
		opening.Seal()
	}
	for _, backdate := range []bool{true, false} {
		p, began := newPipeline(t, 1), time.Now().Unix()
		p.fileSize, p.mayBackdate = 1, func() bool { return backdate }
		p.follow(s)
		files := p.State.Files()
		require.Len(t, files, 3)
		for i, want := range []uint32{created, committed, committed} {
			file := files[i]
			require.GreaterOrEqual(t, file.Created(), began, "retention counts from the cluster's own time")
			if !backdate {
				require.Zero(t, file.Opened, "an older member would refuse the entry")
				continue
			}
			require.Equal(t, want, binlog.Event(file.Format()).Time())
			require.Equal(t, want, binlog.Event(file.Header()[len(file.Format()):]).Time())
			if i > 0 {
				require.Equal(t, want, binlog.Event(files[i-1].Rotate).Time())
			}
		}
	}
}
