package state

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// applier numbers entries for a state.
type applier struct {
	*State
	t testing.TB
}

func newApplier(t testing.TB) applier {
	a := applier{New(), t}
	require.NoError(t, a.command(Command{SetSyncer: &SetSyncer{Syncer: Syncer{Running: true}}}))
	a.startRun()
	require.NoError(t, a.command(a.nextFile()))
	return a
}

func (a applier) entry(data []byte) (refusal, err error) {
	index := a.applied + 1
	refused, err := a.Apply([]*raftpb.Entry{{Index: &index, Data: data}})
	return refused[index], err
}

func (a applier) entries(all ...[]byte) {
	for _, data := range all {
		_, err := a.entry(data)
		require.NoError(a.t, err)
	}
}

func (a applier) command(c Command) error {
	data, err := c.Encode()
	require.NoError(a.t, err)
	refusal, err := a.entry(data)
	require.NoError(a.t, err)
	return refusal
}

func (a applier) startRun() {
	require.NoError(a.t, a.command(Command{StartRun: &StartRun{Generation: a.head.Settings.Generation}}))
}

func eventAt(offset uint64, kind binlog.Type, body []byte) binlog.Event {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	event.SetLogPos(offset + uint64(len(event)))
	return event
}

func (a applier) nextFile() Command {
	format := eventAt(binlog.FirstOffset, binlog.FormatDescription, slices.Concat(make([]byte, 56), []byte{binlog.HeaderSize}, make([]byte, 5)))
	open := OpenFile{Number: a.head.File + 1, Header: slices.Concat(format, binlog.Builder{}.PreviousGTIDs(a.head.Executed, 0, uint64(format.LogPos())))}
	if a.head.File > 0 {
		open.Rotate = binlog.Builder{}.Rotate(binlog.FileName(open.Number), 0, a.head.Offset)
	}
	return Command{OpenFile: &open}
}

func numbered(numbers ...int64) (set gtid.Set) {
	for _, number := range numbers {
		set.Add(gtid.GTID{SID: gtid.SID{UUID: [16]byte{1}}, Number: number})
	}
	return set
}

// transaction returns three entries that continue the log.
func (a applier) transaction(number uint64, bodyBytes int) [][]byte {
	first := eventAt(a.head.Offset, binlog.GTID, binary.LittleEndian.AppendUint64([]byte{1: 1, 16: 0}, number))
	second := eventAt(uint64(first.LogPos()), binlog.Query, make([]byte, bodyBytes))
	third := eventAt(uint64(second.LogPos()), binlog.XID, make([]byte, 8))
	return [][]byte{append([]byte{byte(KindOpens)}, first...), append([]byte{0}, second...), Trailer{}.Append(append([]byte{byte(KindCloses)}, third...))}
}

func TestEntriesThatDoNotContinueTheLogEndTheRun(t *testing.T) {
	for name, order := range map[string][]int{"first lost": {1, 2}, "middle lost": {0, 2}, "middle repeated": {0, 1, 1, 2}, "end lost": {0, 1, 0, 1, 2}} {
		a := newApplier(t)
		before, entries := a.Progress(), a.transaction(1, 10)
		for _, i := range order {
			a.entries(entries[i])
		}
		a.entries(entries...)
		assert.Equal(t, Tail{Index: before.Index, File: 1, Offset: before.Offset}, a.Progress().Tail, name)

		a.startRun()
		a.entries(entries...)
		span, err := a.Span(1, before.Index+1)
		require.NoError(t, err)
		assert.Equal(t, []uint64{a.applied - 2, a.applied}, []uint64{span.First, span.Last}, name)
	}
}

func TestRepeatedGTIDIsNotTaken(t *testing.T) {
	a := newApplier(t)
	a.entries(a.transaction(1, 10)...)
	before := a.Progress()
	a.entries(a.transaction(1, 10)...)
	assert.Equal(t, before.Offset, a.Progress().Offset, "unique")
	assert.Zero(t, a.Progress().Run)
}

func TestMisplacedFilesAreRefused(t *testing.T) {
	a := newApplier(t)
	stale := a.nextFile()
	a.entries(a.transaction(1, 10)...)
	require.ErrorIs(t, a.command(stale), errMisplacedFile)
	a.startRun()
	a.entries(a.transaction(2, 10)[0])
	require.ErrorIs(t, a.command(a.nextFile()), errMisplacedFile)
	a.startRun()
	sizeless := a.nextFile()
	sizeless.OpenFile.Header[9] = 0
	require.ErrorIs(t, a.command(sizeless), errMisplacedFile)
	a.startRun()
	require.NoError(t, a.command(a.nextFile()))
}

func TestOutdatedCommandsChangeNothing(t *testing.T) {
	a := newApplier(t)
	before, run := a.head.Settings, a.head.Run
	for _, command := range []Command{
		{StartRun: &StartRun{Generation: 0}},
		{Observe: &Observe{Generation: 0, Safety: Safety{Lossless: true}}},
		{SetSyncer: &SetSyncer{Generation: 0}},
		{SetSyncer: &SetSyncer{Generation: 0}, SetFailover: &Failover{Generation: 1}},
		{SetFailover: &Failover{Generation: 0}},
		{SetSyncer: &SetSyncer{Generation: 1}, SetFailover: &Failover{Generation: 1, Revision: 3}},
	} {
		require.ErrorIs(t, a.command(command), ErrOutdated)
		assert.Same(t, before, a.head.Settings)
		assert.Equal(t, run, a.head.Run)
	}
}

func TestOnlyAHaltChangesTheSyncerDuringAFailover(t *testing.T) {
	a := newApplier(t)
	require.NoError(t, a.command(Command{SetFailover: &Failover{Generation: 1}}))
	require.ErrorIs(t, a.command(Command{SetSyncer: &SetSyncer{Generation: 1}}), ErrOutdated)
	require.NoError(t, a.command(Command{SetSyncer: &SetSyncer{Generation: 1, Syncer: Syncer{Halted: "unsafe"}}}))
}

func TestStoppingTheSyncerEndsTheRunAndLossless(t *testing.T) {
	a := newApplier(t)
	require.NoError(t, a.command(Command{Observe: &Observe{Generation: 1, Safety: Safety{Lossless: true}}}))
	require.True(t, a.head.Settings.Seen.Safety.Lossless)
	entries := a.transaction(1, 10)
	require.NoError(t, a.command(Command{SetSyncer: &SetSyncer{Generation: 1}}))
	a.entries(entries...)
	assert.True(t, a.Progress().Executed.Empty())
	assert.False(t, a.head.Settings.Seen.Safety.Lossless)
}

func TestPositionsAreFoundByBlockAndFile(t *testing.T) {
	a := newApplier(t)
	var starts []Position
	for number := range uint64(4) {
		if number == 3 {
			require.NoError(t, a.command(a.nextFile()))
		}
		starts = append(starts, a.Progress().Current.End())
		a.entries(a.transaction(number+1, blockBytes/2)...)
	}
	// The first two transactions share a block.
	for want, have := range map[Position]gtid.Set{
		starts[0]: numbered(1, 3, 4), starts[2]: numbered(1, 2, 4), starts[3]: numbered(1, 2, 3), a.Progress().Current.End(): numbered(1, 2, 3, 4, 9),
	} {
		file, held := a.Indexed(want.File)
		require.True(t, held)
		assert.Equal(t, want, file.NearFirstOutside(have), have.String())
	}
	first, _ := a.Indexed(1)
	assert.Equal(t, starts[2], first.NearOffset(starts[2].Offset+1))

	require.NoError(t, a.command(Command{PurgeTo: 99}))
	assert.Len(t, a.Files(), 1)
	assert.True(t, numbered(1, 2, 3).Equal(a.Progress().Purged))
	_, held := a.Indexed(1)
	assert.False(t, held, "complete")
	_, err := a.Span(1, starts[0].Index)
	assert.ErrorIs(t, err, ErrPurged)
}

func TestNewerFormatsAreRefused(t *testing.T) {
	a := newApplier(t)
	for _, data := range []string{"\x80" + `{"unheard_of":1}`, "\x81{}", "\x08"} {
		_, err := a.entry([]byte(data))
		assert.ErrorContains(t, err, "upgrade")
	}
	assert.ErrorContains(t, a.Restore(1, []byte(`{"version":99}`)), "upgrade")
}

func FuzzApply(f *testing.F) {
	seed := newApplier(f)
	entries := seed.transaction(1, 10)
	f.Add(entries[0], entries[1], entries[2])
	file, _ := seed.nextFile().Encode()
	purge, _ := Command{PurgeTo: 2}.Encode()
	f.Add(file, purge, entries[0])
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		a := newApplier(t)
		for _, data := range [][]byte{first, second, third} {
			if _, err := a.entry(data); err != nil {
				return
			}
		}
		progress := a.Progress()
		require.Equal(t, progress.Current.Size, progress.Offset)
		require.LessOrEqual(t, progress.Index, a.applied)
		require.True(t, progress.Executed.ContainsSet(progress.Purged))
	})
}
