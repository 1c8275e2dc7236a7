//go:build chaos

package decide_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// TestPlantedBugs runs the simulation on patched copies of the sources. Each bug must break the promise that it is about.
func TestPlantedBugs(t *testing.T) {
	in := func(file, old, new string) testbed.Patch {
		return testbed.Patch{File: "internal/channel/" + file, Old: old, New: new}
	}
	const source, route, instances = "supervisor/decide/source.go", "supervisor/decide/route.go", "supervisor/decide/instances.go"
	for _, bug := range []struct {
		name, breaks string
		patches      []testbed.Patch
	}{
		// The settings refuse this too.
		{"not lossless", "durable", []testbed.Patch{
			in(source, "case !settings.Seen.Safety.Lossless:", "case !settings.Seen.Safety.Lossless && len(Candidates(v)) > 0:\nreturn \"\"\ncase !settings.Seen.Safety.Lossless:"),
			in("state/command.go", "failover.Automatic && !s.Seen.Safety.Lossless", "false")}},
		{"unwatched", "watched", []testbed.Patch{in(source, "dead && watching == 0", "false")}},
		{"fence leaves the syncer running", "fenced", []testbed.Patch{in("supervisor/decide/failover.go", "stopped.Running = false", "")}},
		{"no lease is waited out", "single writer", []testbed.Patch{in("router/grantor.go", "m.closed < fences && now < end", "false")}},
		{"no hold", "durable", []testbed.Patch{in(route, "v.Settings.Policy().Auto && v.Settings.Seen.Safety.Lossless", "false")}},
		{"hold on silence alone", "durable", []testbed.Patch{in(route, "own.Unverified >= maxUnverified", "own.Silence >= router.Lease")}},
		{"verdict of a minority", "dead", []testbed.Patch{in(source, "lost >= v.Quorum &&", "")}},
		{"former source is opened", "one source", []testbed.Patch{
			in(instances, "source, _ := v.source(); instance == source {", "source, _ := v.source(); instance == source || instance.UUID == v.Settings.Topology.Writer.UUID {")}},
		{"stale observation", "needless", []testbed.Patch{in(instances, "!v.current(seen) || seen.Busy", "seen.Busy")}},
		{"clone before saving", "saved", []testbed.Patch{in(instances, "case unsaved && !forgone:", "case unsaved && forgone:")}},
	} {
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			simulation := exec.Command("go", "test", "-vet=off", "-count=1", "-overlay", testbed.Overlay(t, bug.patches...), "-run", "^TestSimulation$", ".")
			simulation.Env = append(simulation.Environ(), "SIMULATION_SEED=1-10000")
			output, err := simulation.CombinedOutput()
			require.Error(t, err, "the simulation missed the bug")
			require.Regexp(t, `seed \d+: `+bug.breaks+": ", string(output))
		})
	}
}
