package testbed

import (
	"encoding/json"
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

// releasedCommit is the first release, from which every later one must upgrade.
const releasedCommit = "d51a2a7"

// Binary returns the path of the binraft binary, built from this tree once a
// run, and with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	leaveOutOfShort(t)
	return findOnce(t, binaryVariable, func() string {
		path := filepath.Join(moduleRoot(t), "bin", "test", "binraft")
		if raceEnabled() {
			path += "-race"
		}
		build(t, "-o", path, "./cmd/binraft")
		return path
	})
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

// ReleasedBinary returns the path of the released binraft, built once from the clone's history.
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	leaveOutOfShort(t)
	return filepath.Join(Cached(t, "released-"+releasedCommit, func(dir string) {
		tree := t.TempDir()
		archive := filepath.Join(tree, "source.tar")
		MustRun(t, exec.Command("git", "-C", moduleRoot(t), "archive", "--output", archive, releasedCommit))
		MustRun(t, exec.Command("tar", "-xf", archive, "-C", tree))
		MustRun(t, exec.Command("go", "build", "-C", tree, "-buildvcs=false", "-o", filepath.Join(dir, "binraft"), "./cmd/binraft"))
	}), "binraft")
}

// Patch replaces the only Old in File, a path from the module's root, with New.
type Patch struct{ File, Old, New string }

// BuildProgram builds a main package of this module, with the race detector if
// the test has it. Patches, one for each file, apply to copies of the sources.
func BuildProgram(t testing.TB, pkg string, patches ...Patch) (path string) {
	t.Helper()
	leaveOutOfShort(t)
	path = filepath.Join(t.TempDir(), filepath.Base(pkg))
	build(t, "-overlay", Overlay(t, patches...), "-o", path, pkg)
	return path
}

// Overlay returns a file for the go command's -overlay flag, which puts patched copies in the place of the sources.
func Overlay(t testing.TB, patches ...Patch) string {
	t.Helper()
	dir, copies := t.TempDir(), map[string]string{}
	for i, patch := range patches {
		original, patched := filepath.Join(moduleRoot(t), patch.File), filepath.Join(dir, fmt.Sprint(i, ".go"))
		text := readText(t, original)
		require.Equal(t, 1, strings.Count(text, patch.Old),
			"the patch no longer applies: %s must hold %q exactly once; fit the patch to the code", patch.File, patch.Old)
		require.NoError(t, os.WriteFile(patched, []byte(strings.Replace(text, patch.Old, patch.New, 1)), 0o600))
		copies[original] = patched
	}
	overlay, err := json.Marshal(map[string]any{"Replace": copies})
	require.NoError(t, err)
	overlayPath := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))
	return overlayPath
}

// build runs go build in the module's root. Only the race detector needs cgo.
// Leaving out the debug information shortens the link, and stack traces do not need it.
func build(t testing.TB, args ...string) {
	t.Helper()
	mode, cgo := "-race=false", "CGO_ENABLED=0"
	if raceEnabled() {
		mode, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", mode}, args...)...)
	cmd.Dir, cmd.Env = moduleRoot(t), append(os.Environ(), cgo)
	dependOnSources(t, cmd.Dir)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s:\n%s", cmd, output)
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
