package jobs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// requireConfined looks at a job's process from outside.
func requireConfined(t *testing.T, member *testbed.Member, child int) {
	t.Helper()
	read := func(name string) string {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", child, name))
		require.NoError(t, err)
		return string(text)
	}
	require.Regexp(t, `^GOMEMLIMIT=\d+\x00$`, read("environ"))
	require.NotContains(t, read("cmdline"), "Secret")
	require.Equal(t, fmt.Sprintf("%.15s\n", filepath.Base(testbed.Binary(t))), read("comm"))

	members, err := syscall.Getpriority(syscall.PRIO_PROCESS, member.Process().PID())
	require.NoError(t, err)
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", child))
	require.NoError(t, err)
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		require.NoError(t, err)
		priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, id)
		require.NoError(t, err)
		require.Equal(t, max(members-5, 1), priority, "thread %d", id)
	}
}

// startThenUpgrade starts a member from a file that is then replaced, as by a package's upgrade.
func startThenUpgrade(t *testing.T, member *testbed.Member) {
	t.Helper()
	path := filepath.Join(t.TempDir(), filepath.Base(testbed.Binary(t)))
	testbed.MustRun(t, exec.Command("cp", testbed.Binary(t), path))
	member.LaunchProgram(t, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, []byte("another version"), 0o700))
	member.WaitReady(t)
}
