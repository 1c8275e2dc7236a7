package checkpoint

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALargeCheckpointIsSavedLessOftenDuringACopy(t *testing.T) {
	s := Keeper{last: time.Now().Add(-2 * time.Second), bytes: 1 << 10}
	require.True(t, s.Due(time.Second))
	s.bytes = 64 << 20
	require.False(t, s.Due(time.Second))
	s.last = time.Now().Add(-time.Hour)
	require.True(t, s.Due(time.Second))
}
