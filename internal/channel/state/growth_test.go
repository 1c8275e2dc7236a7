package state

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// skipTo opens a file after history that has that many holes.
func (a applier) skipTo(holes int64) {
	var skipped gtid.Set
	for i := range holes + 1 {
		skipped.Add(gtid.GTID{SID: gtid.SID{UUID: [16]byte{2}}, Number: 1 + 2*i})
	}
	next := a.nextFile()
	format := next.OpenFile.Header[:binlog.Event(next.OpenFile.Header).Size()]
	next.OpenFile.Skipped = skipped
	next.OpenFile.Header = slices.Concat(format, binlog.Builder{}.PreviousGTIDs(a.head.Executed.Union(skipped), 0, uint64(binlog.Event(format).LogPos())))
	require.NoError(a.t, a.command(next))
}

// grow adds files that each bring a new hole and a changed setting.
func (a applier) grow(files int) {
	for range files {
		a.entries(a.transaction(2*a.head.File, 10)...)
		require.NoError(a.t, a.command(Command{SetArchive: &Archive{URL: "file:///archive", Through: a.head.File}}))
		next := a.nextFile()
		require.NoError(a.t, a.command(next))
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // what a sync.Pool holds goes only now
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (a applier) checkpoint() []byte {
	_, data, err := a.Checkpoint()
	require.NoError(a.t, err)
	return data
}

func TestAFileCostsWhatItAddsWhateverTheSetsAndSettings(t *testing.T) {
	const files, bytesEach = 100, 2 << 10
	a := newApplier(t)
	for i := range 100 {
		require.NoError(t, a.command(Command{SetUser: &SetUser{Name: fmt.Sprint("user", i), User: &User{Password: "a password of some length"}}}))
	}
	a.skipTo(3000)
	heap, small := liveHeap(), len(a.checkpoint())
	a.grow(files)
	require.Less(t, liveHeap()-heap, int64(files*bytesEach), "in memory")
	saved := a.checkpoint()
	require.Less(t, len(saved)-small, files*bytesEach, "in a checkpoint")

	heap = liveHeap()
	restored := applier{New(), t}
	require.NoError(t, restored.Restore(a.applied, saved))
	const fixed = 1 << 20 // a few copies of the set and the settings
	require.Less(t, liveHeap()-heap, int64(fixed+files*bytesEach), "after a restart")
	require.Equal(t, saved, restored.checkpoint())
	require.Equal(t, a.Progress(), restored.Progress())
}

// format1 is how the first release saves the state, and reads a snapshot.
type format1 struct {
	Version int              `json:"version"`
	Head    head             `json:"head"`
	Files   []map[string]any `json:"files,omitempty"`
}

func TestHeadersAndSnapshotsAreRebuiltExactly(t *testing.T) {
	a := newApplier(t)
	a.skipTo(20)
	old := format1{Version: 1}
	headers, origins := map[uint64][]byte{}, map[uint64][]byte{}
	for i := range 40 {
		user := &User{Password: fmt.Sprint(i), Passthrough: i%2 == 0}
		if i%3 == 0 {
			user = nil
		}
		require.NoError(t, a.command(Command{SetUser: &SetUser{Name: fmt.Sprint("user", i%4), User: user}}))
		entries := a.transaction(uint64(2*i+1), 10)
		entries[2] = Trailer{Digest: 1<<64 - 1 - uint64(i)}.Append(entries[2][:len(entries[2])-trailerSize])
		a.entries(entries...)
		next := a.nextFile()
		next.OpenFile.Source.UUID[0] = byte(i % 5)
		headers[next.OpenFile.Number], origins[next.OpenFile.Number] = next.OpenFile.Header, mustEncode(format1{Version: 1, Head: a.head})
		require.NoError(t, a.command(next))
	}
	require.NoError(t, a.command(Command{PurgeTo: 3}))
	old.Head = a.head
	for _, f := range a.files {
		var whole map[string]any
		mustDecode(mustEncode(f), &whole)
		for _, name := range []string{"lead", "header_size", "origin_patch"} {
			delete(whole, name)
		}
		whole["header"], whole["previous"], whole["origin"] = headers[f.Number], f.Previous.Set(), json.RawMessage(origins[f.Number])
		old.Files = append(old.Files, whole)
	}

	for name, saved := range map[string][]byte{"format 1": mustEncode(old), "format 2": a.checkpoint()} {
		restored := applier{New(), t}
		require.NoError(t, restored.Restore(a.applied, saved), name)
		require.Equal(t, string(a.checkpoint()), string(restored.checkpoint()), name)
		for _, file := range restored.Files() {
			require.Equal(t, headers[file.Number], file.Header(), name)
		}
		for number := uint64(3); number <= a.head.File; number += number % 5 {
			number++
			require.NoError(t, restored.command(Command{PurgeTo: number}))
			_, snapshot := restored.PurgePoint()
			require.Equal(t, string(origins[min(number, a.head.File)]), string(snapshot), name)
		}
	}
}

func TestAnUnreadableCheckpointChangesNothing(t *testing.T) {
	a := newApplier(t)
	saved := a.checkpoint()
	for data, want := range map[string]string{
		`{"version": 3, "head": 7, "files": [{"number": "one"}]}`: "it has format 3",
		`{"version": 2}`: "no version or no settings",
		`{"version": 2, "head": {"settings": {}}, "files": [7]}`: "cannot unmarshal",
		string(saved[:len(saved)/2]):                             "unexpected end",
	} {
		require.ErrorContains(t, a.Restore(99, []byte(data)), want)
		require.Equal(t, saved, a.checkpoint())
	}
}
