//go:build compat

package compat

import (
	"testing"

	"binraft/internal/test/testbed"
)

// versions lists the release series under test, oldest first, with none left out.
func versions() []string {
	return []string{testbed.MySQL57, testbed.MySQL80, testbed.MySQL84, testbed.MySQL96}
}

func TestFailoverFrom80To84(t *testing.T) {
	t.Parallel()
	testFailover(t, testbed.MySQL80, testbed.MySQL84)
}
