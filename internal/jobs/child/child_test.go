package child

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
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
