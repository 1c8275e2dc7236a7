//go:build chaos

package instance

import (
	"testing"

	"binraft/internal/test/testbed"
)

func TestRepeatRebuildsUnderASupervisor(t *testing.T) { testRebuilds(t, testbed.MySQL84, true) }
