package liveset

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// left returns the count at each offset. A change without a row ends its producer's transaction, and aborts it if it is Counted.
func left(t *testing.T, readAborted bool, changes ...Change) (counts []int) {
	t.Helper()
	const start = 100
	log := NewLog(start, start+int64(len(changes)))
	defer log.Close()
	for i, c := range changes {
		if c.Offset = start + int64(i); c.Goes == nil && c.Comes == nil {
			log.End(c.Producer, c.Counted)
		} else {
			require.NoError(t, log.Add(c))
		}
	}
	set, err := log.Left(readAborted)
	require.NoError(t, err)
	for i := range changes {
		counts = append(counts, set.Count(start+int64(i)))
	}
	return counts
}

func TestAbortedTransactions(t *testing.T) {
	a, b, commit, abort := []byte("a"), []byte("b"), Change{}, Change{Counted: true}
	changes := []Change{{Comes: a}, commit, {Goes: a}, {Comes: b}, abort}
	require.Equal(t, []int{1, 0, 0, 0, 0}, left(t, false, changes...))
	require.Equal(t, []int{1, 0, 0, 1, 0}, left(t, true, changes...), "one consumer has a, and another has b")
	require.Equal(t, []int{0, 0, 0, 1}, left(t, false, changes[:4]...), "the writer's own open transaction counts")
}

func TestRepeatedDeleteRemovesOneOfEqualRows(t *testing.T) {
	comes, goes := Change{Comes: []byte("a"), Counted: true}, Change{Goes: []byte("a"), Counted: true, ID: "1"}
	require.Equal(t, []int{0, 0, 2, 0, 0}, left(t, true, comes, comes, comes, goes, goes))
}

func TestMoreChangesThanFitInMemory(t *testing.T) {
	random, last := rand.New(rand.NewPCG(1, 2)), map[int]int{}
	changes := make([]Change, 2*buckets*chunkBytes/stepBytes)
	for i := range changes {
		key := random.IntN(len(changes) / 4)
		if row := fmt.Append(nil, key); random.IntN(3) == 0 {
			changes[i] = Change{Producer: NoTransaction, Goes: row}
			delete(last, key)
		} else {
			changes[i], last[key] = Change{Producer: NoTransaction, Comes: row}, i
		}
	}
	want := make([]int, len(changes))
	for _, i := range last {
		want[i] = 1
	}
	require.True(t, slices.Equal(want, left(t, false, changes...)))
}
