//go:build chaos

package unattended

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestWorkloads runs WORKLOAD_SEEDS of the random workloads. Each bed takes a share, so that no log grows long.
func TestWorkloads(t *testing.T) {
	const share = 50
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("WORKLOAD_SEEDS"), "500"))
	require.NoError(t, err)
	for first := 1; first <= seeds; first += share {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) { startBed(t).testRandom(t, first, min(first+share-1, seeds)) })
	}
}

func TestRepeatOrdinaryWork(t *testing.T) {
	startBed(t).testOrdinaryWork(t, func(int) []string { return []string{toMySQL, toPostgres, toMessages} })
}
