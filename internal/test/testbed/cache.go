package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// CacheDir returns the folder for what is kept between runs.
func CacheDir(t testing.TB) string {
	t.Helper()
	base := os.Getenv("XDG_CACHE_HOME")
	if base == "" {
		home, err := os.UserHomeDir()
		require.NoError(t, err)
		base = filepath.Join(home, ".cache")
	}
	dir := filepath.Join(base, "binraft")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	return dir
}

// Cached returns the folder of that name in the cache. If it is missing, fill
// makes it under a temporary name, while other tests that want it wait.
func Cached(t testing.TB, name string, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), name)
	defer lockCache(t, name)()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	unfinished := dir + ".unfinished"
	require.NoError(t, os.RemoveAll(unfinished))
	require.NoError(t, os.Mkdir(unfinished, 0o700))
	fill(unfinished)
	require.NoError(t, os.Rename(unfinished, dir))
	return dir
}

// lockCache takes the named lock, which holds across processes.
func lockCache(t testing.TB, name string) (unlock func()) {
	t.Helper()
	file, err := os.Create(filepath.Join(CacheDir(t), name+".lock"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { file.Close() }
}

// moduleRoot returns the folder of go.mod. Tests run in their package's folder.
func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test does not run inside the module")
	return ""
}

// findOnce returns a path that is costly to find. It keeps the path in an
// environment variable, so that find runs once in a process, and in one process at a time.
func findOnce(t testing.TB, variable string, find func() string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		defer lockCache(t, variable)()
	}
	// Another test may have set it while this one waited for the lock.
	if os.Getenv(variable) == "" {
		require.NoError(t, os.Setenv(variable, find()))
	}
	return os.Getenv(variable)
}

// install runs a script of scripts/ that finds or installs a server, and returns the path that it prints.
func install(t testing.TB, server string, args ...string) string {
	t.Helper()
	leaveOutOfShort(t)
	return findOnce(t, "TESTBED_"+strings.ToUpper(server)+strings.Join(args, ""), func() string {
		script := exec.Command(filepath.Join(moduleRoot(t), "scripts", server+".sh"), args...)
		var stderr strings.Builder
		script.Stderr = &stderr
		path, err := script.Output()
		require.NoError(t, err, stderr.String())
		return strings.TrimSpace(string(path))
	})
}
