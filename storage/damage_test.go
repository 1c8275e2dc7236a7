package storage_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
)

const (
	firstFrameOffset = 32
	frameOverhead    = 56 + 4 // a frame's header, and that of its one record
)

func flipByte(t *testing.T, path string, offset int64) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	b := make([]byte, 1)
	_, err = f.ReadAt(b, offset)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte{^b[0]}, offset)
	require.NoError(t, err)
	require.NoError(t, f.Close())
}

func requireDamage(t *testing.T, err error, path string, offset int64) {
	t.Helper()
	var damage *storage.DamageError
	require.ErrorAs(t, err, &damage)
	require.Equal(t, path, damage.File)
	require.Equal(t, offset, damage.Offset)
}

func requireRefused(t *testing.T, dir, path string, offset int64) {
	t.Helper()
	_, err := storage.Verify(dir, storage.Options{})
	requireDamage(t, err, path, offset)
	_, err = storage.Open(dir, storage.Options{})
	requireDamage(t, err, path, offset)
}

// killedCopy returns a copy of an open log's directory, as killing the process would leave it.
func killedCopy(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func appendEach(t *testing.T, l *storage.Log, entries []*raftpb.Entry) {
	t.Helper()
	for i := range entries {
		require.NoError(t, l.Append(entries[i:i+1], 0))
	}
}

func TestBadFrameIsDamageOnlyIfItWasSynced(t *testing.T) {
	const size = 300 << 10
	const second = firstFrameOffset + frameOverhead + size
	for name, prove := range map[string]func(t *testing.T, l *storage.Log, dir string){
		"no proof": nil,
		"a later frame": func(t *testing.T, l *storage.Log, dir string) {
			require.NoError(t, l.Sync())
			require.NoError(t, l.Append(run(4, 1, 1, 10), 0))
			require.NoError(t, os.Remove(logFiles(t, dir, ".idx")[0]))
		},
		"a clean close": func(t *testing.T, l *storage.Log, dir string) {
			require.NoError(t, l.Close())
			require.NoError(t, os.Remove(logFiles(t, dir, ".idx")[0]))
		},
		"the index": func(t *testing.T, l *storage.Log, _ string) { require.NoError(t, l.Sync()) },
		"the checkpoint": func(t *testing.T, l *storage.Log, dir string) {
			require.NoError(t, l.SaveCheckpoint(storage.Checkpoint{Index: 2}))
			require.NoError(t, os.Remove(logFiles(t, dir, ".idx")[0]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			original, entries := t.TempDir(), run(1, 1, 3, size)
			l := open(t, original, storage.Options{SegmentSize: 1 << 20})
			appendEach(t, l, entries)
			if prove != nil {
				prove(t, l, original)
			}
			for _, within := range []int64{0, 20, 1000} { // salt, header, payload
				dir := killedCopy(t, original)
				path := logFiles(t, dir, ".log")[0]
				flipByte(t, path, second+within)
				if prove != nil {
					requireRefused(t, dir, path, second)
					continue
				}
				report, err := storage.Verify(dir, storage.Options{})
				require.NoError(t, err)
				require.True(t, report.TornTail)

				// The old third frame would fit after this one, had Open left it there.
				recovered := open(t, dir, storage.Options{})
				want := append(entries[:1:1], run(2, 2, 1, size)...)
				require.NoError(t, recovered.Append(want[1:], 0))
				requireHolds(t, open(t, killedCopy(t, dir), storage.Options{}), want)
			}
		})
	}
}

func TestOldDamageIsFoundByReadersAndNotByOpen(t *testing.T) {
	dir, o := t.TempDir(), storage.Options{SegmentSize: 16 << 20}
	l := open(t, dir, o)
	data := make([]byte, 1<<20)
	entries := run(1, 1, 40, 0)
	for _, e := range entries {
		e.Data = data
	}
	require.NoError(t, l.Append(entries, 40))
	require.NoError(t, l.Close())
	path, offset := logFiles(t, dir, ".log")[0], int64(firstFrameOffset+frameOverhead+len(data))
	flipByte(t, path, offset+100)
	_, err := storage.Verify(dir, o)
	requireDamage(t, err, path, offset)

	l = open(t, dir, o)
	requireDamage(t, l.Scrub(t.Context(), 0), path, offset)
	_, err = l.Entries(1, 4, math.MaxUint64)
	requireDamage(t, err, path, offset)
	c := l.NewCursor(2)
	defer c.Close()
	_, err = c.Next(40)
	requireDamage(t, err, path, offset)
	c.Seek(3)
	_, err = c.Next(40)
	require.NoError(t, err)
}

// closedLog writes a log of three segments, with index records, and every kind of small file.
func closedLog(t *testing.T) (dir string, entries []*raftpb.Entry) {
	t.Helper()
	dir, entries = t.TempDir(), run(1, 1, 25, 100<<10)
	l := open(t, dir, storage.Options{SegmentSize: 1 << 20})
	require.NoError(t, l.Append(entries, 25))
	require.NoError(t, l.Compact(1, []byte("state")))
	require.NoError(t, l.SaveCheckpoint(storage.Checkpoint{Index: 2}))
	require.NoError(t, l.WriteMeta("identity", []byte("a")))
	require.NoError(t, l.Close())
	return dir, entries[1:]
}

func TestMissingSegmentIsRefused(t *testing.T) {
	original, _ := closedLog(t)
	for missing := range 2 {
		dir := killedCopy(t, original)
		paths := logFiles(t, dir, ".log")
		require.NoError(t, os.Remove(paths[missing]))
		requireRefused(t, dir, paths[missing+1], 0)
	}
}

func TestBadIndexIsRebuilt(t *testing.T) {
	original, entries := closedLog(t)
	for name, spoil := range map[string]func(path string){
		"missing":    func(path string) { require.NoError(t, os.Remove(path)) },
		"short":      func(path string) { require.NoError(t, os.Truncate(path, 45)) },
		"bad header": func(path string) { flipByte(t, path, 14) },
		"bad record": func(path string) { flipByte(t, path, 41) },
	} {
		dir := killedCopy(t, original)
		want := map[string][]byte{}
		for _, path := range logFiles(t, dir, ".idx") {
			want[path], _ = os.ReadFile(path)
			spoil(path)
		}
		_, err := storage.Verify(dir, storage.Options{})
		require.Equal(t, name != "missing", err != nil, name)
		requireHolds(t, open(t, dir, storage.Options{}), entries)
		require.Len(t, want, 3)
		for path := range want {
			got, _ := os.ReadFile(path)
			require.Equal(t, want[path], got, name)
		}
	}
}

func TestUnknownVersionAndDamagedHeaderAreRefused(t *testing.T) {
	dir, _ := closedLog(t)
	paths := logFiles(t, dir, ".log")
	for _, name := range []string{"vote", "snapshot", "checkpoint-2"} {
		paths = append(paths, filepath.Join(dir, name))
	}
	for _, path := range paths {
		original, err := os.ReadFile(path)
		require.NoError(t, err)
		newer := slices.Clone(original)
		if newer[8] = 254; filepath.Ext(path) == ".log" {
			binary.LittleEndian.PutUint32(newer[28:], crc32.Checksum(newer[:28], crc32.MakeTable(crc32.Castagnoli)))
		}
		require.NoError(t, os.WriteFile(path, newer, 0o600))
		_, err = storage.Open(dir, storage.Options{})
		require.ErrorContains(t, err, path+" has format version 254")
		require.NoError(t, os.WriteFile(path, original, 0o600))

		flipByte(t, path, 17)
		_, err = storage.Open(dir, storage.Options{})
		require.ErrorContains(t, err, path+" is damaged")
		flipByte(t, path, 17)
	}
	meta := filepath.Join(dir, "identity.meta")
	flipByte(t, meta, 16)
	_, err := storage.Verify(dir, storage.Options{})
	requireDamage(t, err, meta, 16)
}

func TestFaultInTheMappingIsAnError(t *testing.T) {
	dir, _ := closedLog(t)
	l := open(t, dir, storage.Options{})
	path := logFiles(t, dir, ".log")[0]
	require.NoError(t, os.Truncate(path, 64<<10))
	c := l.NewCursor(2)
	defer c.Close()
	_, cursorErr := c.Next(2)
	_, entriesErr := l.Entries(8, 9, 0)
	_, termErr := l.Term(8)
	for _, err := range []error{cursorErr, entriesErr, termErr, l.Scrub(t.Context(), 0)} {
		require.ErrorContains(t, err, path+" is damaged")
		require.ErrorContains(t, err, "cut short")
	}
}
