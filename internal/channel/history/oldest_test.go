package history

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/channel/archive"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
	"binraft/storage"
	"binraft/storage/storagetest"
)

func numbered(numbers ...int64) (set gtid.Set) {
	for _, number := range numbers {
		set.Add(gtid.GTID{SID: gtid.SID{UUID: [16]byte{1}}, Number: number})
	}
	return set
}

func startEmpty(t *testing.T) *written {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 64 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	w := &written{History: History{State: state.New(), Log: log}, t: t}
	w.command(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	w.command(state.Command{StartRun: &state.StartRun{Generation: 1}})
	return w
}

func sealedAt(offset uint64, second uint32, kind binlog.Type, body []byte) binlog.Event {
	event := eventAt(offset, kind, append(body, make([]byte, binlog.ChecksumSize)...))
	binary.LittleEndian.PutUint32(event, second)
	event.Seal()
	return event
}

// openAt opens a file with checksums in the given second.
func (w *written) openAt(second uint32, skipped gtid.Set) {
	progress, builder := w.State.Progress(), binlog.Builder{Checksum: true}
	format := sealedAt(binlog.FirstOffset, second, binlog.FormatDescription, append(make([]byte, 56), binlog.HeaderSize, 1))
	open := state.OpenFile{Number: progress.File + 1, Skipped: skipped}
	open.Header = slices.Concat(format, builder.PreviousGTIDs(progress.Executed.Union(skipped), second, uint64(format.LogPos())))
	if progress.File > 0 {
		open.Rotate = builder.Rotate(binlog.FileName(open.Number), second, progress.Offset)
	}
	w.command(state.Command{OpenFile: &open})
}

func (w *written) commitAt(second uint32, number uint64) {
	event := sealedAt(w.State.Progress().Offset, second, binlog.GTID, binary.LittleEndian.AppendUint64([]byte{1: 1, 16: 0}, number))
	w.commit(state.Trailer{}.Append(append([]byte{byte(state.KindOpens | state.KindCloses)}, event...)))
}

func TestATimeInHistoryThatWasNeverHeldIsNotLocated(t *testing.T) {
	const notHeld, end = -1, 0
	w := startEmpty(t)
	check := func(oldest int64, bySecond map[int64]int64) {
		t.Helper()
		for second, want := range bySecond {
			at, err := w.FirstSince(t.Context(), time.Unix(second, 0))
			if want == notHeld {
				require.ErrorIs(t, err, state.ErrPurged, "second %d gave %s", second, at.GTID)
				continue
			}
			require.NoError(t, err, second)
			require.Equal(t, want, at.GTID.Number, second)
		}
		got, err := w.OldestCommit(t.Context())
		require.NoError(t, err)
		require.Equal(t, oldest, max(0, got.Unix()))
	}

	t.Log("a start from now, and an empty file before the first commit")
	w.openAt(100, numbered(1, 2))
	check(0, map[int64]int64{50: notHeld, 101: end})
	w.openAt(110, gtid.Set{})
	w.commitAt(120, 3)
	w.commitAt(130, 4)
	check(120, map[int64]int64{50: notHeld, 100: notHeld, 101: 3, 120: 3, 121: 4, 131: end})

	t.Log("a gap, and then commits that are older than their file")
	w.openAt(200, numbered(5))
	w.commitAt(150, 6)
	w.commitAt(160, 7)
	check(120, map[int64]int64{130: 4, 131: notHeld, 149: notHeld, 150: 6, 151: 7})

	t.Log("the file that had the first gap is purged")
	w.command(state.Command{PurgeTo: 2})
	check(120, map[int64]int64{50: notHeld, 111: 3})

	t.Log("a source's whole history")
	w = startEmpty(t)
	w.openAt(100, gtid.Set{})
	w.commitAt(20, 1)
	check(20, map[int64]int64{5: 1})
}

func TestADescriptionLeavesALargeSetToItsFile(t *testing.T) {
	var holes gtid.Set
	for i := range int64(3000) {
		holes.Add(gtid.GTID{Number: 1 + 2*i})
	}
	for _, mayCompact := range []bool{false, true} {
		w, folder := startEmpty(t), t.TempDir()
		w.openAt(100, holes)
		w.openAt(100, gtid.Set{})
		w.commitAt(100, 1)
		w.openAt(100, gtid.Set{})
		w.Archives = &archive.Opener{}
		w.command(state.Command{SetArchive: &state.Archive{URL: "file://" + folder}})
		opened, err := w.History.archive()
		require.NoError(t, err)
		file, _ := w.State.Indexed(2)
		require.NoError(t, opened.Add(t.Context(), file, mayCompact, func(out io.Writer) error { return w.Write(t.Context(), Whole(file), out) }))

		described, err := opened.Describe(t.Context(), 2)
		require.NoError(t, err)
		require.Equal(t, file.Header(), described.Header())
		require.Equal(t, holes, described.Previous.Set())
		require.Equal(t, file.Blocks, described.Blocks)
		text, err := os.ReadFile(filepath.Join(folder, "index", file.Name()+".json"))
		require.NoError(t, err)
		if !mayCompact {
			require.Contains(t, string(text), `"version":1,`)
			require.Contains(t, string(text), `"previous":"`+holes.String())
			continue
		}
		require.Less(t, len(text), 1<<10)
		content := w.bytes(Whole(file))
		content[1000] ^= 2
		require.NoError(t, os.WriteFile(filepath.Join(folder, file.Name()), content, 0o600))
		_, err = opened.Describe(t.Context(), 2)
		require.ErrorContains(t, err, "damaged")
	}
}
