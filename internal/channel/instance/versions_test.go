//go:build compat

package instance

import (
	"testing"

	"binraft/internal/test/testbed"
)

func TestInstancesOnOtherVersions(t *testing.T) {
	for _, version := range []string{testbed.MySQL57, testbed.MySQL80, testbed.MySQL96} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			t.Run("changes", func(t *testing.T) { testInstances(t, version) })
			t.Run("rebuilds", func(t *testing.T) { testRebuilds(t, version, false) })
		})
	}
}
