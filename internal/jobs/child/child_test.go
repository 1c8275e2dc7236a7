package child

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
)

func TestCheckFiles(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "folder", "deep"), 0o700))
	for _, link := range []string{"link", "folder/deep/link", "state.lock", "table.sql"} {
		require.NoError(t, os.Symlink(outside, filepath.Join(dir, link)))
	}
	require.NoError(t, CheckFiles(dir, []string{dir + "/new/file", dir + "/folder/file", dir + "/linked"}))
	require.ErrorContains(t, CheckFiles("", []string{dir + "/file"}), "without --job-dir")
	for _, path := range []string{dir, dir + "x/file", dir + "/link/../file", outside + "/file", "file"} {
		require.ErrorContains(t, CheckFiles(dir, []string{path}), "below --job-dir", path)
	}
	for _, path := range []string{"link", "link/new/file", "folder", "state", "table.csv"} {
		require.ErrorContains(t, CheckFiles(dir, []string{filepath.Join(dir, path)}), "symbolic link", path)
	}
}

// epochs is a store with nothing but its epoch.
type epochs struct {
	endpoint.Store
	epoch int64
}

func (e *epochs) Epoch(context.Context) (int64, error)              { return e.epoch, nil }
func (e *epochs) Claim(_ context.Context, had int64) (int64, error) { return had, nil }
func (e *epochs) Raise(_ context.Context, seen int64) (bool, error) {
	if e.epoch != seen {
		return false, nil
	}
	e.epoch++
	return true, nil
}

func TestARunnerPausedAfterItsConfirmationDoesNotClaim(t *testing.T) {
	store, stale, moved := &epochs{epoch: 4}, errors.New("stale"), false
	parts := endpoint.StoreParts{Store: store, Epochs: store}
	_, err := claimFirst(t.Context(), parts, func() error {
		if moved {
			return stale
		}
		moved = true
		successor, err := claimFirst(t.Context(), parts, func() error { return nil })
		require.EqualValues(t, 5, successor)
		return err
	})
	require.ErrorIs(t, err, stale)
	require.EqualValues(t, 5, store.epoch)
}
