//go:build chaos

package write

import (
	"testing"

	"binraft/internal/test/testbed"
)

func TestRepeatShadows(t *testing.T) {
	for _, version := range []string{testbed.MySQL57, testbed.MySQL80, testbed.MySQL84, testbed.MySQL96} {
		t.Run(version, func(t *testing.T) { testShadows(t, version, version == testbed.MySQL57 || version == testbed.MySQL84) })
	}
}
