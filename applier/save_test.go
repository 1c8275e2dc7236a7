package applier

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALargeCheckpointIsSavedLessOftenDuringACopy(t *testing.T) {
	s := saver{last: time.Now().Add(-2 * copySaveInterval), bytes: 1 << 10}
	require.True(t, s.due(copySaveInterval))
	s.bytes = 64 << 20
	require.False(t, s.due(copySaveInterval))
	s.last = time.Now().Add(-time.Hour)
	require.True(t, s.due(copySaveInterval))
}
