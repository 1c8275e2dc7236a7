package testbed

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the first release, from which every later one must upgrade.
const releasedCommit = "d51a2a7"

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
