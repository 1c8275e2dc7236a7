//go:build chaos

package engine_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// TestPlantedBugs runs the simulation on patched copies of the engine. Each bug must break the promise that it is about.
func TestPlantedBugs(t *testing.T) {
	for _, bug := range []struct {
		name, breaks string
		patch        testbed.Patch
	}{
		{"early checkpoint", "not faithful", testbed.Patch{File: "applier/engine/replay/batch.go",
			Old: "outcomes := make(", New: "for i := range after { r.moveTo(i, after[i]) }; outcomes := make("}},
		{"lost fence", "a replaced runner writes", testbed.Patch{File: "applier/engine/pipeline/shard.go",
			Old: "Fencer.Fence(ctx, epoch)", New: "Fencer.Fence(ctx, 1)"}},
		{"reordered key", "not faithful", testbed.Patch{File: "applier/engine/replay/schedule/graph.go",
			Old: "g.join(holder, unit)", New: "_ = holder"}},
		{"untraced cascades", "not faithful", testbed.Patch{File: "applier/engine/snapshot/refresh.go",
			Old: "r.traceCascades(ctx, graph)", New: "error(nil)"}},
		{"needless restart", "a copy does not resume", testbed.Patch{File: "applier/engine/snapshot/pass.go",
			Old: "true, estimate, table.Pinned", New: "true, estimate, false"}},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			simulation := exec.Command("go", "test", "-vet=off", "-count=1", "-overlay", testbed.Overlay(t, bug.patch), "-run", "^TestSimulation$", ".")
			simulation.Env = append(simulation.Environ(), "SIMULATION_SEED=1-300")
			output, err := simulation.CombinedOutput()
			require.Error(t, err, "the simulation missed the bug")
			require.Contains(t, string(output), bug.breaks)
		})
	}
}
