package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// binaryVariable names the binary under test. The first test that needs one
// sets it for the rest of the run; set it by hand to test another build.
const binaryVariable = "TESTBED_BINRAFT"

// Binary returns the path of the binraft binary, built from this tree once a
// run, and with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	leaveOutOfShort(t)
	if os.Getenv(binaryVariable) == "" {
		buildOnce(t)
	}
	return os.Getenv(binaryVariable)
}

func buildOnce(t testing.TB) {
	t.Helper()
	defer lockCache(t, "build")()
	if os.Getenv(binaryVariable) != "" {
		return // another test built it while this one waited
	}
	root := moduleRoot(t)
	dependOnSources(t, root)
	name, cgo, race := "binraft", 0, raceEnabled()
	if race {
		name, cgo = "binraft-race", 1
	}
	path := filepath.Join(root, "bin", "test", name)
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, "./cmd/binraft")
	build.Dir = root
	build.Env = append(os.Environ(), fmt.Sprint("CGO_ENABLED=", cgo))
	output, err := build.CombinedOutput()
	require.NoError(t, err, "building binraft:\n%s", output)
	require.NoError(t, os.Setenv(binaryVariable, path))
}

// Command returns a binraft command that no BINRAFT_ variable of the caller's
// shell affects.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BINRAFT_") })
	// By default the race detector sleeps for a second on exit.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources looks at every source file. go test caches a result by the
// files that the test looked at, and would else replay it for a changed binary.
func dependOnSources(t testing.TB, root string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".go") {
			_, err = os.Stat(path)
		}
		return err
	}))
}
