package storage_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

const slack = 8 << 20

func TestFullDiskThenRecovery(t *testing.T) {
	const segmentSize = 64 << 10
	l, disk, o := openInMemory(t, segmentSize)
	disk.SetCapacity(slack + 3*segmentSize + 1000)
	usage, err := l.Usage()
	require.NoError(t, err)
	require.EqualValues(t, 3*segmentSize, usage.Room)

	entries := run(1, 1, 300, 1000)
	for range 2 {
		require.True(t, storage.IsNoSpace(l.Append(entries, 300)))
	}
	require.Equal(t, l.LastIndex(), l.HardState().Commit)
	requireHolds(t, l, entries[:l.LastIndex()])
	usage, err = l.Usage()
	require.NoError(t, err)
	require.Zero(t, usage.Room)

	// The slack lets the member vote and purge, and the purge makes room.
	require.NoError(t, l.SaveVote(2, 1))
	require.NoError(t, l.Compact(150, nil))
	require.NoError(t, l.Append(entries, 300))
	requireHolds(t, reopen(t, l, memDir, o), entries[150:])
}

func TestOpenNeedsNoSpace(t *testing.T) {
	for seed := range uint64(5) {
		l, disk, o := openInMemory(t, 64<<10)
		entries := run(1, 1, 100, 1000)
		require.NoError(t, l.Append(entries[:90], 0))
		require.NoError(t, l.Sync())
		require.NoError(t, l.Append(entries[90:], 0))
		disk = disk.Crash(seed)
		require.NoError(t, disk.Remove(memDir+"/log/00000000000000000001.idx"))
		disk.SetCapacity(0)
		o.FS = disk

		l = open(t, memDir, o)
		require.GreaterOrEqual(t, l.LastIndex(), uint64(90))
		requireHolds(t, l, entries[:l.LastIndex()])
		require.True(t, storage.IsNoSpace(l.SaveVote(1, 1)))
		disk.SetCapacity(1 << 30)
		require.NoError(t, l.SaveVote(1, 1))
	}
}

func TestFailedSyncPoisonsTheLog(t *testing.T) {
	l, disk, _ := openInMemory(t, 4096)
	entries := run(1, 1, 3, 10)
	require.NoError(t, l.Append(entries, 0))
	disk.FailAt(1, syscall.ENOSPC)
	for _, err := range []error{
		l.Sync(), l.Sync(), l.Append(run(4, 1, 1, 1), 0), l.SaveVote(1, 1), l.Compact(1, nil),
		l.InstallSnapshot(storage.Snapshot{Index: 9}), l.WriteMeta("a", nil),
	} {
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.False(t, storage.IsNoSpace(err))
	}
	requireHolds(t, l, entries)
	require.Error(t, l.Close())
}

func TestFramesOfAFailedWriteNeverReturn(t *testing.T) {
	l, disk, o := openInMemory(t, 1<<20)
	want := run(1, 1, 1, 64<<10)
	require.NoError(t, l.Append(want, 0))
	failed := run(2, 2, 1, 100)
	for term := uint64(3); term < 9; term++ {
		failed = append(failed, run(term, term, 1, 100)...)
	}
	disk.FailAt(1, syscall.ENOSPC)
	require.True(t, storage.IsNoSpace(l.Append(failed, 0)))

	want = append(want, run(2, 9, 1, 100)...)
	require.NoError(t, l.Append(want[1:], 0))
	require.NoError(t, l.Sync())
	o.FS = disk.Crash(1)
	requireHolds(t, open(t, memDir, o), want)
}
