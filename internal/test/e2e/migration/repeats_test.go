//go:build chaos

package migration

import (
	"fmt"
	"os"
	"strconv"
	"testing"
)

// MIGRATION_SEEDS=N runs the seeds from 1 to N.
func TestRepeatRandomWorkload(t *testing.T) {
	b := startBed(t, 1)
	last, _ := strconv.Atoi(os.Getenv("MIGRATION_SEEDS"))
	for seed := 1; seed <= max(last, 1); seed++ {
		consistency := []string{"transaction", "row"}[seed%2]
		t.Run(fmt.Sprintf("%s %d", consistency, seed), func(t *testing.T) { runRandom(t, b, uint64(seed), consistency) })
	}
}

func TestRepeatEveryKindIsCopiedByRow(t *testing.T) {
	t.Parallel()
	testEveryKindArrivesEqual(t, "row")
}
