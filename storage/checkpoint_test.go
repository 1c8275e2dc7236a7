package storage_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

func TestTheNewerOfAnOldAndANewCheckpointCounts(t *testing.T) {
	dir, _ := closedLog(t)
	old, current := filepath.Join(dir, "checkpoint"), filepath.Join(dir, "checkpoint-2")
	saved := map[uint64][]byte{}
	for _, index := range []uint64{5, 9} {
		l := open(t, dir, storage.Options{})
		require.NoError(t, l.SaveCheckpoint(storage.Checkpoint{Index: index}))
		require.NoError(t, l.Close())
		saved[index], _ = os.ReadFile(current)
	}
	for _, indexes := range [][2]uint64{{5, 9}, {9, 5}} {
		require.NoError(t, os.WriteFile(old, saved[indexes[0]], 0o600))
		require.NoError(t, os.WriteFile(current, saved[indexes[1]], 0o600))
		l := open(t, dir, storage.Options{})
		require.EqualValues(t, 9, l.Checkpoint().Index)
		require.NoError(t, l.SaveCheckpoint(storage.Checkpoint{Index: 10}))
		require.NoFileExists(t, old, "the first release must find no checkpoint that it cannot read")
		require.NoError(t, l.Close())
	}
}
