package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/config"
)

func TestLogDir(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	log, closeLog, err := newLogger(config.Config{LogDir: dir, LogLevel: logrus.InfoLevel}, io.Discard, true)
	require.NoError(t, err)
	log.Debug("dropped")
	log.Info("kept")
	require.NoError(t, closeLog())
	file := filepath.Join(dir, "binraft.log")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"msg":"kept"`)
	assert.NotContains(t, string(text), "dropped")

	_, _, err = newLogger(config.Config{LogDir: file}, io.Discard, false)
	assert.ErrorContains(t, err, "--log-dir")
}
