package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/archive"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
	"binraft/storage"
	"binraft/storage/storagetest"
)

// written is a closed file of incidents, which are transactions of one event, and an empty file after it.
type written struct {
	History
	t    *testing.T
	disk *storagetest.FS
	// starts has the offset of each event in the first file.
	starts []uint64
}

func (w *written) commit(data []byte) {
	entries := []*raftpb.Entry{{Term: new(uint64(1)), Index: new(w.Log.LastIndex() + 1), Data: data}}
	require.NoError(w.t, w.Log.Append(entries, entries[0].GetIndex()))
	refused, err := w.State.Apply(entries)
	require.NoError(w.t, err)
	require.Empty(w.t, refused)
}

func (w *written) command(c state.Command) {
	data, err := c.Encode()
	require.NoError(w.t, err)
	w.commit(data)
}

func eventAt(offset uint64, kind binlog.Type, body []byte) binlog.Event {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	event.SetLogPos(offset + uint64(len(event)))
	return event
}

func write(t *testing.T) *written {
	disk := storagetest.NewFS()
	log, err := storage.Open("/data", storage.Options{FS: disk, SegmentSize: 8 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	format := eventAt(binlog.FirstOffset, binlog.FormatDescription, slices.Concat(make([]byte, 56), []byte{binlog.HeaderSize}, make([]byte, 5)))
	header := slices.Concat(format, binlog.Builder{}.PreviousGTIDs(gtid.Set{}, 0, uint64(format.LogPos())))
	w := &written{History: History{State: state.New(), Log: log}, t: t, disk: disk, starts: []uint64{binlog.FirstOffset, uint64(format.LogPos())}}
	startRun := state.Command{StartRun: &state.StartRun{Generation: 1}}
	w.command(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	w.command(startRun)
	w.command(state.Command{OpenFile: &state.OpenFile{Number: 1, Header: header}})
	for i := range 40 {
		w.starts = append(w.starts, w.State.Progress().Offset)
		event := eventAt(w.State.Progress().Offset, binlog.Incident, make([]byte, 500+i))
		opening := append([]byte{byte(state.KindOpens)}, event[:100]...)
		if w.commit(opening); i%3 == 0 {
			w.command(startRun)
			w.commit(opening)
		}
		w.command(state.Command{SetRetention: &state.Retention{}})
		w.commit(state.Trailer{}.Append(append([]byte{byte(state.KindContinues | state.KindCloses)}, event[100:]...)))
	}
	end := w.State.Progress().Offset
	w.starts = append(w.starts, end)
	w.command(state.Command{OpenFile: &state.OpenFile{Number: 2, Header: header, Rotate: binlog.Builder{}.Rotate(binlog.FileName(2), 0, end)}})
	return w
}

func (w *written) first() state.Indexed {
	file, err := w.File(w.t.Context(), 1)
	require.NoError(w.t, err)
	return file
}

func (w *written) bytes(excerpt Excerpt) []byte {
	var out bytes.Buffer
	require.NoError(w.t, w.Write(w.t.Context(), excerpt, &out))
	require.EqualValues(w.t, excerpt.Size(), out.Len())
	return out.Bytes()
}

// archive uploads the first file to a new folder, which it returns.
func (w *written) archive() string {
	folder := w.t.TempDir()
	w.Archives = &archive.Opener{}
	w.command(state.Command{SetArchive: &state.Archive{URL: "file://" + folder}})
	w.command(state.Command{PurgeTo: 2})
	require.Len(w.t, w.State.Files(), 2, "a file was purged before it was archived")
	opened, err := w.History.archive()
	require.NoError(w.t, err)
	require.NoError(w.t, opened.Add(w.t.Context(), w.first(), true, func(out io.Writer) error { return w.Write(w.t.Context(), Whole(w.first()), out) }))
	w.command(state.Command{SetArchive: &state.Archive{URL: "file://" + folder, Through: 1}})
	return folder
}

func (w *written) purge() {
	w.command(state.Command{PurgeTo: 2})
	require.NoError(w.t, w.Log.Compact(w.State.PurgePoint()))
}

func TestEveryStartIsKnownOnDiskAndInTheArchive(t *testing.T) {
	w := write(t)
	check := func() {
		for i, start := range w.starts {
			var got []uint64
			require.NoError(t, w.Events(t.Context(), w.first(), start, func(offset uint64, _ binlog.Event) bool {
				got = append(got, offset)
				return true
			}))
			require.Equal(t, w.starts[i:], got)
			require.NoError(t, w.CheckOffset(t.Context(), w.first(), start))
			require.ErrorIs(t, w.CheckOffset(t.Context(), w.first(), start+1), ErrNoEvent)
		}
		require.NoError(t, w.CheckOffset(t.Context(), w.first(), w.first().Size))
	}
	check()
	w.archive()
	w.purge()
	check()
}

// readPurging reads the first file, and purges it when that many pieces have been read.
func (w *written) readPurging(pieces int) (read []byte, err error) {
	file := w.first()
	reader := w.Open(file.File, file.Start())
	defer reader.Close()
	_, err = reader.Read(w.t.Context(), func(piece []byte, _ bool) error {
		if pieces--; pieces == 0 {
			w.purge()
		}
		read = append(read, piece...)
		return nil
	})
	return read, err
}

func TestPurgeUnderAReader(t *testing.T) {
	w := write(t)
	_, err := w.readPurging(1)
	require.ErrorIs(t, err, state.ErrPurged)
	_, err = w.File(t.Context(), 1)
	require.ErrorIs(t, err, state.ErrPurged)
}

func TestAReaderGoesOnInTheArchiveAtTheSameByte(t *testing.T) {
	for pieces := 1; pieces <= 4; pieces++ { // inside an event, and between two
		w := write(t)
		file, whole := w.first(), w.bytes(Whole(w.first()))
		w.archive()
		read, err := w.readPurging(pieces)
		require.NoError(t, err)
		assert.Equal(t, whole[file.Start().Offset:file.End().Offset], read)
	}
}

func TestAFaultyArchiveIsNotTakenForPurged(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short": func(file []byte) []byte { return file[:len(file)/2] },
		"zeroed":    func(file []byte) []byte { clear(file[2000:4000]); return file },
	} {
		w := write(t)
		whole := w.bytes(Whole(w.first()))
		require.NoError(t, os.WriteFile(filepath.Join(w.archive(), binlog.FileName(1)), spoil(whole), 0o600))
		w.purge()
		err := w.Write(t.Context(), Whole(w.first()), io.Discard)
		require.ErrorContains(t, err, binlog.FileName(1), name)
		require.NotErrorIs(t, err, state.ErrPurged, name)
		require.ErrorContains(t, w.CheckBlock(t.Context(), w.first(), w.first().Start()), binlog.FileName(1), "%s: a replica would spin", name)
	}
}

func TestAnAbsentMountIsNotTakenForTheArchive(t *testing.T) {
	w := write(t)
	file, folder := w.first(), w.archive()
	w.purge()
	require.NoError(t, os.RemoveAll(folder))
	require.NoError(t, os.Mkdir(folder, 0o700))
	opened, err := w.History.archive()
	require.NoError(t, err)
	require.ErrorContains(t, opened.Add(t.Context(), file, true, func(io.Writer) error { return nil }), "mount it")
	_, err = w.File(t.Context(), 1)
	require.ErrorContains(t, err, "mount it")
	_, err = w.Unserved(t.Context())
	require.ErrorContains(t, err, "mount it")
}

func TestARestoringMemberCallsNothingPurged(t *testing.T) {
	w := write(t)
	w.purge()
	require.NoError(t, w.State.Restore(w.State.PurgePoint()))
	_, err := w.File(t.Context(), 2)
	require.ErrorIs(t, err, errRestoring)
	_, err = w.FileAfter(t.Context(), gtid.Set{})
	require.ErrorIs(t, err, errRestoring)
}

func TestAnExcerptHasItsOwnPositions(t *testing.T) {
	w := write(t)
	file := w.bytes(Whole(w.first()).From(w.starts[10], gtid.Of(gtid.GTID{Number: 1})).To(w.starts[20]))
	events := 0
	for offset := binlog.FirstOffset; offset < len(file); events++ {
		event := binlog.Event(file[offset:])
		offset += event.Size()
		require.EqualValues(t, offset, event.LogPos())
	}
	assert.Equal(t, 2+10, events)
}

func TestAReaderGoesOnInTheArchiveWhereTheLogIsDamaged(t *testing.T) {
	w := write(t)
	whole, folder := w.bytes(Whole(w.first())), w.archive()
	names, err := w.disk.List("/data/log")
	require.NoError(t, err)
	segment, err := w.disk.Open("/data/log/" + names[0])
	require.NoError(t, err)
	_, err = segment.WriteAt(bytes.Repeat([]byte{0xff}, 2000), 4000)
	require.NoError(t, errors.Join(err, segment.Close()))
	require.Equal(t, whole, w.bytes(Whole(w.first())))
	require.NotEmpty(t, w.Log.Damage())
	require.NoError(t, w.CheckBlock(t.Context(), w.first(), w.first().Start()))

	require.NoError(t, os.Remove(filepath.Join(folder, binlog.FileName(1))))
	err = w.CheckBlock(t.Context(), w.first(), w.first().Start())
	require.ErrorContains(t, err, "is damaged")
	require.NotErrorIs(t, err, state.ErrPurged, "other members have it")
}
