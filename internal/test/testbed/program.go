package testbed

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Patch replaces the only Old in File, a path from the module's root, with New.
type Patch struct{ File, Old, New string }

// BuildProgram builds a main package of this module, with the race detector if
// the test has it. Patches, one for each file, apply to copies of the sources.
func BuildProgram(t testing.TB, pkg string, patches ...Patch) (path string) {
	t.Helper()
	leaveOutOfShort(t)
	root, dir := moduleRoot(t), t.TempDir()
	dependOnSources(t, root)
	copies := map[string]string{}
	for i, patch := range patches {
		original, patched := filepath.Join(root, patch.File), filepath.Join(dir, fmt.Sprint(i, ".go"))
		text, err := os.ReadFile(original)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(text), patch.Old),
			"the patch no longer applies: %s must hold %q exactly once; fit the patch to the code", patch.File, patch.Old)
		require.NoError(t, os.WriteFile(patched, []byte(strings.Replace(string(text), patch.Old, patch.New, 1)), 0o600))
		copies[original] = patched
	}
	overlay, err := json.Marshal(map[string]any{"Replace": copies})
	require.NoError(t, err)
	overlayPath := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(overlayPath, overlay, 0o600))

	path = filepath.Join(dir, filepath.Base(pkg))
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", raceEnabled()), "-overlay", overlayPath, "-o", path, pkg)
	build.Dir = root
	if !raceEnabled() {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	output, err := build.CombinedOutput()
	require.NoError(t, err, "building %s:\n%s", pkg, output)
	return path
}
