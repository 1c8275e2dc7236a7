package durable

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailedReplaceLeavesTheOldContentAndNoTemporaryFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	require.NoError(t, MkdirAll(dir, 0o700))
	path := filepath.Join(dir, "state")
	replace := func(content string, outcome error) error {
		temporary, err := os.CreateTemp(dir, "")
		require.NoError(t, err)
		return Replace(path, temporary, func() error {
			_, err := temporary.WriteString(content)
			return errors.Join(err, outcome)
		})
	}
	require.NoError(t, replace("old", nil))
	require.ErrorIs(t, replace("new", os.ErrInvalid), os.ErrInvalid)

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "old", string(content))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}
