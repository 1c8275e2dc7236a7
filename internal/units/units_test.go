package units

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{"0": 0, "4096": 4096, "20GiB": 20 << 30, " 1.5 gib": 3 << 29, "2GB": 2e9, "9223372036854775807": 1<<63 - 1} {
		got, err := ParseSize(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1,5GiB", "GiB", "1 parsec", "8EiB", "99999999999999999999"} {
		_, err := ParseSize(text)
		assert.Error(t, err, text)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "250ms": 250 * time.Millisecond, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, Duration(want), got, text)
	}
	for _, text := range []string{"", "7", "d", "-1h", "1d-1h", "1h1d", "1d2", "7days", "200000d", "106751d24h"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}

// Whatever a parser accepts, it must read back unchanged from its own output.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"20GiB", "1.5d30m", "10m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			again, err := ParseSize(size.String())
			require.NoError(t, err)
			require.Equal(t, size, again)
		}
		if d, err := ParseDuration(text); err == nil {
			again, err := ParseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
	})
}
