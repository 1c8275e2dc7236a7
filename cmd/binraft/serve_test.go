package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/config"
)

func TestPeerCompressionStandsAloneOrTakesAWord(t *testing.T) {
	for rest, want := range map[string]bool{"": true, " --name n2": true, "=none": false, " zstd": true, " none --name n2": false} {
		cmd := serveCommand(&cli{})
		require.NoError(t, cmd.ParseFlags(strings.Fields("--peer-compression"+rest)))
		require.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), rest)
		cfg, err := config.Load(cmd.Flags(), func(string) string { return "" })
		require.NoError(t, err)
		assert.Equal(t, want, cfg.PeerCompression, rest)
	}
}
