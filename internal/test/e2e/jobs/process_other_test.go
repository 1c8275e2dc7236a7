//go:build !linux

package jobs

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// requireConfined checks the priority, which is all that shows without /proc.
func requireConfined(t *testing.T, member *testbed.Member, child int) {
	t.Helper()
	members, err := syscall.Getpriority(syscall.PRIO_PROCESS, member.Process().PID())
	require.NoError(t, err)
	nice, err := syscall.Getpriority(syscall.PRIO_PROCESS, child)
	require.NoError(t, err)
	require.Equal(t, min(members+5, 19), nice)
}

// startThenUpgrade only starts the member: without /proc, one whose file is replaced starts no job.
func startThenUpgrade(t *testing.T, member *testbed.Member) {
	t.Helper()
	member.Start(t)
}
