package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cannedFile is what cannedMember sends for a file.
const cannedFile = `{"message":"success","data":null}`

func TestExportShowsPlainLinesWithoutATerminal(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{"/binlog/export": `{"files":[{"name":"a","size":33},{"name":"b","size":33}]}`})
	folder := filepath.Join(t.TempDir(), "new", "replay")
	out, err := run(env, "", "binlog", "export", "--out", folder)
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^b: 66 B of 66 B \(100%\), .*/s, 0s left\nFolder:`, out)
	assert.NotContains(t, out, "\x1b")
	for _, name := range []string{"a", "b"} {
		content, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		assert.Equal(t, cannedFile, string(content))
	}
}

func TestExportThatBreaksOffLeavesNoFile(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{"/binlog/export": `{"files":[{"name":"a","size":33},{"name":"b","size":99}]}`})
	folder := t.TempDir()
	_, err := run(env, "", "binlog", "export", "--out", folder)
	require.ErrorContains(t, err, "b broke off after 33 of 99 bytes")
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, left)
}
