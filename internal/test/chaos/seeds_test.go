package chaos

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

// sideBySide is how many seeds run at once. A run mostly waits.
const sideBySide = 3

// chosenSeeds returns CHAOS_SEED alone, or else the first CHAOS_SEEDS, which is one by default.
func chosenSeeds(t *testing.T) (first, count uint64) {
	number := func(name string) uint64 {
		text := os.Getenv(name)
		if text == "" {
			return 1
		}
		n, err := strconv.ParseUint(text, 10, 32)
		require.True(t, err == nil && n > 0, "%s is %q; set it to a whole number, 1 or more", name, text)
		return n
	}
	if os.Getenv("CHAOS_SEED") != "" {
		return number("CHAOS_SEED"), 1
	}
	return 1, number("CHAOS_SEEDS")
}

func explainFailure(t *testing.T, steps schedule, replay string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s failed. Its schedule:\n%sReplay it with: %s", t.Name(), steps, replay)
		}
	})
}

func TestSeeds(t *testing.T) {
	first, count := chosenSeeds(t)
	program, pool := testbed.BuildProgram(t, memberPackage), startPairs(t, int(min(count, sideBySide)))
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			steps := plan(seed)
			explainFailure(t, steps, fmt.Sprint("make chaos SEED=", seed))
			r := startRun(t, program, seed, borrow(t, pool))
			history := r.play(steps)
			t.Log(r.summary(history))
			for _, breach := range promise.Judge(history) {
				assert.NoError(t, breach)
			}
			r.verify()
		})
	}
}
