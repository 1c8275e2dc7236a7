package endpoint

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLocalZone(t *testing.T) {
	for variable, want := range map[string]string{"": "", "Etc/UTC": "", ":Asia/Shanghai": "Asia/Shanghai", "CST-8": "CST-8", "/dev/null": "Local"} {
		t.Setenv("TZ", variable)
		require.Equal(t, want, LocalZone(), variable)
	}
}
