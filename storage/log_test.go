package storage_test

import (
	"context"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"binraft/storage"
	"binraft/storage/storagetest"
)

const memDir = "/data"

// run returns count entries from first on, whose size bytes depend on their index and term.
func run(first, term uint64, count, size int) []*raftpb.Entry {
	entries := make([]*raftpb.Entry, count)
	for i := range entries {
		index := first + uint64(i)
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(index), byte(index >> 8), byte(index >> 16), byte(term)}).Read(data)
		entries[i] = &raftpb.Entry{Index: &index, Term: &term, Type: raftpb.EntryNormal.Enum(), Data: data}
	}
	return entries
}

func open(t testing.TB, dir string, o storage.Options) *storage.Log {
	t.Helper()
	l, err := storage.Open(dir, o)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func reopen(t testing.TB, l *storage.Log, dir string, o storage.Options) *storage.Log {
	t.Helper()
	require.NoError(t, l.Close())
	return open(t, dir, o)
}

func openInMemory(t testing.TB, segmentSize int64) (*storage.Log, *storagetest.FS, storage.Options) {
	t.Helper()
	disk := storagetest.NewFS()
	o := storage.Options{FS: disk, SegmentSize: segmentSize}
	return open(t, memDir, o), disk, o
}

func sameEntry(a, b *raftpb.Entry) bool {
	return a.GetIndex() == b.GetIndex() && a.GetTerm() == b.GetTerm() && a.GetType() == b.GetType() &&
		string(a.Data) == string(b.Data)
}

// requireHolds checks that the log holds exactly want, through Entries, Term and a cursor.
func requireHolds(t testing.TB, l *storage.Log, want []*raftpb.Entry) {
	t.Helper()
	got, err := l.Entries(l.FirstIndex(), l.LastIndex()+1, math.MaxUint64)
	require.NoError(t, err)
	require.Equal(t, len(want), len(got))
	c := l.NewCursor(l.FirstIndex())
	defer c.Close()
	var batch storage.Batch
	for i, e := range want {
		if batch.Count == 0 {
			batch, err = c.Next(min(l.LastIndex(), e.GetIndex()+uint64(i%7)))
			require.NoError(t, err)
			require.Equal(t, e.GetIndex(), batch.First)
		}
		data, normal, rest := storage.NextRecord(batch.Records)
		batch.Records, batch.Count = rest, batch.Count-1
		term, err := l.Term(e.GetIndex())
		if err != nil || term != e.GetTerm() || !sameEntry(e, got[i]) ||
			string(data) != string(e.Data) || normal != (e.GetType() == raftpb.EntryNormal) {
			require.Failf(t, "wrong entry", "index %d: term %d, want %d; error %v", e.GetIndex(), term, e.GetTerm(), err)
		}
	}
}

func logFiles(t testing.TB, dir, ext string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "log", "*"+ext))
	require.NoError(t, err)
	return paths
}

func TestEverythingSurvivesARestartOnTheRealDisk(t *testing.T) {
	dir, o := filepath.Join(t.TempDir(), "new", "data"), storage.Options{SegmentSize: 1 << 20}
	l := open(t, dir, o)
	want := run(1, 1, 3000, 1000)
	want[5].Type = raftpb.EntryConfChangeV2.Enum()
	require.NoError(t, l.SaveVote(2, 7))
	require.NoError(t, l.Append(want, 1000))
	want = append(want[:1500:1500], run(1501, 2, 1, 3<<20)...)
	want = append(want, run(1502, 2, 10, 0)...)
	require.NoError(t, l.Append(want[1500:], 1200))
	require.NoError(t, l.Append(nil, 1505))
	require.NoError(t, l.SaveCheckpoint(storage.Checkpoint{Index: 1400, Data: []byte("local")}))
	require.NoError(t, l.WriteMeta("identity", []byte("a")))
	requireHolds(t, l, want)
	require.NoError(t, l.Compact(1100, []byte("state")))
	usage, err := l.Usage()
	require.NoError(t, err)
	require.NoError(t, l.Close())

	report, err := storage.Verify(dir, o)
	require.NoError(t, err)
	require.Equal(t, storage.Report{Segments: 3, FirstIndex: 1101, LastIndex: 1511, Commit: 1505, Bytes: usage.Bytes}, report)

	l = open(t, dir, o)
	requireHolds(t, l, want[1100:])
	require.NoError(t, l.Scrub(t.Context(), 0))
	require.Equal(t, storage.HardState{Term: 2, Vote: 7, Commit: 1505}, l.HardState())
	require.Equal(t, storage.Snapshot{Index: 1100, Term: 1, Data: []byte("state")}, l.Snapshot())
	require.Equal(t, storage.Checkpoint{Index: 1400, Data: []byte("local")}, l.Checkpoint())
	segments := logFiles(t, dir, ".log")
	require.True(t, strings.HasSuffix(segments[0], "-00000000000000001500.log"), segments[0])
	require.Equal(t, "00000000000000001502-inprogress.log", filepath.Base(segments[2]))
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		require.Zero(t, info.Mode().Perm()&0o077, path)
		return err
	}))
}

func TestDirectoryIsLocked(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, storage.Options{})
	_, err := storage.Open(dir, storage.Options{})
	require.ErrorIs(t, err, storage.ErrLocked)
	require.ErrorContains(t, err, dir)
	_, err = storage.Verify(dir, storage.Options{})
	require.ErrorIs(t, err, storage.ErrLocked)
	reopen(t, l, dir, storage.Options{})
	require.ErrorIs(t, l.Append(run(1, 1, 1, 1), 0), storage.ErrClosed)
}

func TestVerifyCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	_, err := storage.Verify(dir, storage.Options{})
	require.ErrorContains(t, err, "not a data directory")
	_, err = os.Stat(dir)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestRaftStorageContract(t *testing.T) {
	l, _, _ := openInMemory(t, 2000)
	term, err := l.Term(0)
	require.NoError(t, err)
	require.Zero(t, term)
	entries := append(run(1, 1, 20, 100), run(21, 3, 20, 100)...)
	require.NoError(t, l.Append(entries, 30))
	require.NoError(t, l.Compact(10, nil))
	require.NoError(t, l.Compact(5, []byte("older")))
	require.EqualValues(t, 11, l.FirstIndex())

	// Raft compares these errors with ==.
	for index, want := range map[uint64]error{9: raft.ErrCompacted, 10: nil, 40: nil, 41: raft.ErrUnavailable} {
		_, err := l.Term(index)
		require.Equal(t, want, err, index)
	}
	_, err = l.Entries(10, 12, 0)
	require.Equal(t, raft.ErrCompacted, err)
	_, err = l.Entries(40, 42, 0)
	require.Equal(t, raft.ErrUnavailable, err)

	for _, cached := range []bool{true, false} {
		for maxSize, count := range map[uint64]int{0: 1, 263: 1, 264: 2, 2640: 20, math.MaxUint64: 29} {
			got, err := l.Entries(12, 41, maxSize)
			require.NoError(t, err)
			require.Len(t, got, count)
			require.Equal(t, count, cap(got))
			require.True(t, proto.Equal(entries[10+count], got[count-1]))
			require.Equal(t, cached, got[0] == entries[11])
		}
		l.Release(40)
	}
}

func TestCacheIsBounded(t *testing.T) {
	l := open(t, t.TempDir(), storage.Options{SegmentSize: 32 << 20})
	entries := run(1, 1, 20, 1<<20)
	require.NoError(t, l.Append(entries, 0))
	for index, cached := range map[uint64]bool{4: false, 10: true, 20: true} {
		got, err := l.Entries(index, index+1, 0)
		require.NoError(t, err)
		require.Equal(t, cached, got[0] == entries[index-1], index)
	}
}

func TestBadCallsAreRefusedAndChangeNothing(t *testing.T) {
	l, _, _ := openInMemory(t, 4096)
	want := run(1, 2, 10, 10)
	require.NoError(t, l.Append(want, 5))
	huge, odd := run(11, 2, 1, 0), run(11, 2, 1, 0)
	huge[0].Data, odd[0].Type = make([]byte, storage.MaxEntrySize+1), raftpb.EntryType(9).Enum()
	for message, err := range map[string]error{
		"the log ends at 10":     l.Append(run(12, 2, 1, 1), 0),
		"cannot replace entry 5": l.Append(run(5, 3, 1, 1), 0),
		"entry 9 after entry 7":  l.Append(append(run(7, 3, 1, 1), run(9, 3, 1, 1)...), 0),
		"after one of term 2":    l.Append(run(11, 1, 1, 1), 0),
		"the limit is":           l.Append(huge, 0),
		"unknown type":           l.Append(odd, 0),
		"snapshot at entry 4":    l.InstallSnapshot(storage.Snapshot{Index: 4, Term: 2}),
		"entry 11 cannot have":   l.Compact(11, nil),
		"entry 12 cannot have":   l.SaveCheckpoint(storage.Checkpoint{Index: 12}),
		"no slash":               l.WriteMeta("a/b", nil),
	} {
		require.ErrorContains(t, err, message)
	}
	requireHolds(t, l, want)
	require.NoError(t, l.Sync())
}

func TestMetaFiles(t *testing.T) {
	l, disk, o := openInMemory(t, 4096)
	require.NoError(t, l.WriteMeta("vote", []byte("one")))
	require.NoError(t, l.WriteMeta("vote", []byte("two")))
	require.NoError(t, l.WriteMeta("gone", nil))
	require.NoError(t, l.RemoveMeta("gone"))
	require.NoError(t, l.RemoveMeta("never"))
	o.FS = disk.Crash(1)
	l = open(t, memDir, o)
	data, err := l.ReadMeta("vote")
	require.NoError(t, err)
	require.Equal(t, "two", string(data))
	_, err = l.ReadMeta("gone")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestRepeatsTouchNoFile(t *testing.T) {
	l, disk, _ := openInMemory(t, 4096)
	require.NoError(t, l.SaveVote(1, 1))
	require.NoError(t, l.Append(run(1, 1, 3, 10), 3))
	require.NoError(t, l.Sync())
	before := disk.Ops()
	require.NoError(t, l.SaveVote(1, 1))
	require.NoError(t, l.Append(nil, 3))
	require.NoError(t, l.Sync())
	require.Equal(t, before, disk.Ops())
}

func TestThrottledScrubStopsWithItsContext(t *testing.T) {
	l, _, _ := openInMemory(t, 4096)
	require.NoError(t, l.Append(run(1, 1, 100, 100), 0))
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	require.ErrorIs(t, l.Scrub(ctx, 1), context.Canceled)
}
