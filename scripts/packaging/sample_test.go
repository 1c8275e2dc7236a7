// Package packaging holds what `make dist` packs, and tests its sample settings.
package packaging

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/config"
)

const sample = "binraft.yaml"

func TestSampleIsOneMemberOnLoopback(t *testing.T) {
	settings, err := config.Parse("--config", sample)
	require.NoError(t, err)
	require.Equal(t, config.DefaultAdminURL, settings.AdminURL)
	require.Len(t, settings.InitialCluster, 1)
	require.Equal(t, 7*24*time.Hour, settings.RetainAge)
	require.Empty(t, settings.Token, "a sample's token is no secret")
}

func TestSampleLoadsWithItsSuggestions(t *testing.T) {
	text, err := os.ReadFile(sample)
	require.NoError(t, err)
	// Prose has one space after its #.
	text = regexp.MustCompile(`(?m)^#(\S|  )`).ReplaceAll(text, []byte("$1"))
	path := filepath.Join(t.TempDir(), sample)
	require.NoError(t, os.WriteFile(path, text, 0o600))

	settings, err := config.Parse("--config", path)
	require.NoError(t, err)
	require.Len(t, settings.InitialCluster, 3)
	require.NotEmpty(t, settings.Token)
	require.Equal(t, "orders", settings.ClusterName)
	require.Equal(t, "file:///mnt/binlogs/orders", settings.Archive)
}
