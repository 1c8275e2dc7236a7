package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
	"binraft/storage/storagetest"
)

// peerWith gives the entries a few at a time. The first has index 1.
func peerWith(entries []*raftpb.Entry) storage.Fetch {
	return func(_ context.Context, lo, hi uint64) ([]*raftpb.Entry, error) {
		if lo > uint64(len(entries)) {
			return nil, errors.New("not committed")
		}
		return entries[lo-1 : min(hi-1, lo+6, uint64(len(entries)))], nil
	}
}

// variedLog writes frames of many sizes and terms, some without entries, a truncation inside a
// frame and a purge inside another. It returns all entries, of which the first are purged.
func variedLog(t *testing.T, l *storage.Log, random *rand.Rand, largest int) (all []*raftpb.Entry) {
	term := uint64(1)
	for i := range 60 {
		if i == 35 {
			require.NoError(t, l.Append(run(uint64(len(all))+1, term, 5, 100), 0))
			all, term = append(all, run(uint64(len(all))+1, term, 2, 100)...), term+1
		}
		term += uint64(random.IntN(8) / 7)
		batch := run(uint64(len(all))+1, term, 2+random.IntN(4), []int{0, 10, 300, largest}[random.IntN(4)])
		require.NoError(t, l.Append(batch, uint64(len(all))))
		require.NoError(t, l.Sync())
		if all = append(all, batch...); random.IntN(3) == 0 {
			require.NoError(t, l.Append(nil, uint64(len(all))))
		}
	}
	require.NoError(t, l.Append(nil, uint64(len(all))))
	require.NoError(t, l.Compact(7, []byte("state")))
	return all
}

// spoil damages a segment in one of the ways that disks do. It spares the log's last frames.
func spoil(t *testing.T, disk storage.FS, dir string, random *rand.Rand) string {
	names, err := disk.List(filepath.Join(dir, "log"))
	require.NoError(t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	path := filepath.Join(dir, "log", names[random.IntN(len(names))])
	data, err := disk.ReadFile(path)
	require.NoError(t, err)
	var frames []int
	for at, salt := firstFrameOffset, data[12:20]; bytes.Contains(data[at:], salt); at++ {
		at += bytes.Index(data[at:], salt)
		frames = append(frames, at)
	}
	end := len(data)
	if strings.Contains(path, "inprogress") {
		if len(frames) < 4 {
			return spoil(t, disk, dir, random)
		}
		frames, end = frames[:len(frames)-3], frames[len(frames)-3]
	}
	at, size := random.IntN(end), 1
	switch random.IntN(5) {
	case 0:
		at = frames[random.IntN(len(frames))] + random.IntN(56)
	case 1:
		at = frames[len(frames)-1] + random.IntN(end-frames[len(frames)-1])
	case 2:
		at, size = random.IntN(100), 1+random.IntN(200)
	case 3:
		size = 1 + random.IntN(end/4)
	}
	garbage := slices.Clone(data[at:min(at+size, end)])
	for i := range garbage {
		garbage[i] ^= byte(1 + random.IntN(255))
	}
	file, err := disk.Open(path)
	require.NoError(t, err)
	_, err = file.WriteAt(garbage, int64(at))
	require.NoError(t, errors.Join(err, file.Sync(), file.Close()))
	return fmt.Sprintf("%d bytes at %d of %s", len(garbage), at, path)
}

func repairAll(ctx context.Context, l *storage.Log, fetch storage.Fetch) error {
	_ = l.Scrub(ctx, 0) // Damage lists what it finds
	for _, damage := range l.Damage() {
		if _, err := l.Repair(ctx, damage, fetch); err != nil {
			return err
		}
	}
	return nil
}

func openRepairing(t *testing.T, dir string, o storage.Options, fetch storage.Fetch, what string) *storage.Log {
	for range 100 {
		l, err := storage.Open(dir, o)
		if err == nil {
			t.Cleanup(func() { _ = l.Close() })
			return l
		}
		_, repairErr := storage.RepairClosed(t.Context(), dir, o, fetch)
		require.NoError(t, repairErr, "%s: %v", what, err)
	}
	require.FailNow(t, "mending does not end", what)
	return nil
}

func requireSound(t *testing.T, l *storage.Log, dir string, o storage.Options, want []*raftpb.Entry, what string) {
	t.Helper()
	require.NoError(t, l.Scrub(t.Context(), 0), what)
	require.Empty(t, l.Damage(), what)
	requireHolds(t, l, want)
	require.NoError(t, l.Close())
	report, err := storage.Verify(dir, o)
	require.NoError(t, err, what)
	require.Equal(t, want[len(want)-1].GetIndex(), report.Commit, what)
}

func TestAnyDamageIsRepairedInUseAndAtStart(t *testing.T) {
	for seed := range seeds(160) {
		random := rand.New(rand.NewPCG(seed, 0))
		segmentSize, largest := int64(32<<10), 1000
		if seed%16 < 2 {
			segmentSize, largest = 1<<20, 40<<10 // with index records
		}
		l, disk, o := openInMemory(t, segmentSize)
		all := variedLog(t, l, random, largest)
		what := fmt.Sprintf("seed %d: %s", seed, spoil(t, disk, memDir, random))
		if seed%2 == 0 {
			require.NoError(t, repairAll(t.Context(), l, peerWith(all)), what)
		} else {
			require.NoError(t, l.Close())
			l = openRepairing(t, memDir, o, peerWith(all), what)
		}
		requireSound(t, l, memDir, o, all[7:], what)
	}
}

func TestACrashDuringARepairLeavesWhatTheNextCanRepair(t *testing.T) {
	for seed := range seeds(60) {
		random := rand.New(rand.NewPCG(seed/3, 1))
		l, disk, o := openInMemory(t, 32<<10)
		all := variedLog(t, l, random, 1000)
		what := fmt.Sprintf("seed %d: %s", seed, spoil(t, disk, memDir, random))
		disk.CrashAt(1 + int(seed%3))
		if err := repairAll(t.Context(), l, peerWith(all)); err != nil {
			require.ErrorIs(t, err, storagetest.ErrCrashed, what)
		}
		o.FS = disk.Crash(seed)
		requireSound(t, openRepairing(t, memDir, o, peerWith(all), what), memDir, o, all[7:], what)
	}
}

func TestASegmentThatWasCutShortIsRepaired(t *testing.T) {
	for _, inUse := range []bool{true, false} {
		dir, held := closedLog(t)
		peer := peerWith(append(run(1, 1, 1, 0), held...))
		cut := func() { require.NoError(t, os.Truncate(logFiles(t, dir, ".log")[1], 64<<10)) }
		if !inUse {
			cut()
		}
		l := openRepairing(t, dir, storage.Options{}, peer, "")
		if inUse {
			cut()
			require.NoError(t, repairAll(t.Context(), l, peer))
		}
		requireSound(t, l, dir, storage.Options{}, held, "")
	}
}

func TestOtherEntriesAreNeverWritten(t *testing.T) {
	const size, second = 100, firstFrameOffset + frameOverhead + 100
	otherBytes := run(1, 1, 4, size)
	otherBytes[1].Data[0]++
	for name, test := range map[string]struct {
		within int64
		commit uint64
		peer   []*raftpb.Entry
	}{
		"other bytes":                   {within: 70, commit: 4, peer: otherBytes},
		"another size":                  {within: 20, commit: 4, peer: run(1, 1, 4, size-1)},
		"a peer that is behind":         {within: 70, commit: 4, peer: run(1, 1, 1, size)},
		"the entries of a later leader": {within: 20, commit: 1, peer: append(run(1, 1, 1, size), run(2, 2, 3, size)...)},
	} {
		dir, entries := t.TempDir(), run(1, 1, 4, size)
		l := open(t, dir, storage.Options{SegmentSize: 4 << 10})
		appendEach(t, l, entries)
		require.NoError(t, l.Append(nil, test.commit))
		l.Release(4)
		path := logFiles(t, dir, ".log")[0]
		flipByte(t, path, second+test.within)
		before, _ := os.ReadFile(path)
		require.Error(t, repairAll(t.Context(), l, peerWith(test.peer)), name)
		after, _ := os.ReadFile(path)
		require.Equal(t, before, after, name)
		require.Len(t, l.Damage(), 1, name)

		require.NoError(t, repairAll(t.Context(), l, peerWith(entries)), name)
		requireHolds(t, l, entries)
	}
}

func TestADamagedCheckpointGoesAndADamagedVoteStays(t *testing.T) {
	dir, entries := closedLog(t)
	flipByte(t, filepath.Join(dir, "checkpoint-2"), 17)
	l := openRepairing(t, dir, storage.Options{}, nil, "")
	require.Zero(t, l.Checkpoint())
	requireSound(t, l, dir, storage.Options{}, entries, "")

	flipByte(t, filepath.Join(dir, "vote"), 17)
	_, err := storage.RepairClosed(t.Context(), dir, storage.Options{}, nil)
	require.ErrorIs(t, err, storage.ErrUnrepairable)
}
