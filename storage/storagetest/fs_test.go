package storagetest_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage/storagetest"
)

func TestCrashKeepsWhatWasSyncedAndSomeOfTheRest(t *testing.T) {
	disk := storagetest.NewFS()
	require.NoError(t, disk.MakeDir("/d"))
	f, err := disk.Create("/d/old")
	require.NoError(t, err)
	_, err = f.WriteAt(bytes.Repeat([]byte("a"), 1536), 0)
	require.NoError(t, err)
	require.NoError(t, f.Sync())
	require.NoError(t, disk.SyncDir("/d"))
	_, err = f.WriteAt(bytes.Repeat([]byte("b"), 1024), 512)
	require.NoError(t, err)
	require.NoError(t, disk.Rename("/d/old", "/d/new"))
	disk.CrashAt(1)
	require.ErrorIs(t, f.Sync(), storagetest.ErrCrashed)
	require.ErrorIs(t, disk.SyncDir("/d"), storagetest.ErrCrashed)

	outcomes := map[string]bool{}
	for seed := range uint64(200) {
		next := disk.Crash(seed)
		names, err := next.List("/d")
		require.NoError(t, err)
		require.Len(t, names, 1)
		data, err := next.ReadFile("/d/" + names[0])
		require.NoError(t, err)
		require.Equal(t, bytes.Repeat([]byte("a"), 512), data[:512])
		outcomes[names[0]+string(data[512:])] = true
	}
	require.Len(t, outcomes, 8, "two names, and two sectors that are each old or new")
}
