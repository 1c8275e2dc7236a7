package subscription

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheBudgetEvictsTheStuckAndThenTheLargest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mebibyte = 1 << 20
		b := newBudget(128*mebibyte, 100)
		var evicted []string
		admit := func(name string) *share {
			return b.admit(0, func(int64, bool) { evicted = append(evicted, name) })
		}
		stuck, busy, greedy, small := admit("stuck"), admit("busy"), admit("greedy"), admit("small")
		require.Nil(t, admit("late"), "those that start count before they have grown")
		for s, used := range map[*share]int64{stuck: 20, busy: 35, greedy: 30, small: 10} {
			b.use(s, used*mebibyte)
		}
		b.setYield(stuck, time.Now().Add(time.Minute))
		time.Sleep(startTime)
		require.Nil(t, admit("late"))
		require.Empty(t, evicted, "all make progress, so the newcomer waits")

		time.Sleep(time.Minute)
		require.Nil(t, admit("late"))
		require.Nil(t, admit("late"), "memory is free only once its process has ended")
		require.Equal(t, []string{"stuck"}, evicted)
		b.release(stuck)
		late := admit("late")
		require.NotNil(t, late)

		b.use(late, 10*mebibyte)
		b.use(greedy, 60*mebibyte)
		b.use(small, 11*mebibyte)
		require.Equal(t, []string{"stuck", "greedy"}, evicted)
	})
}

func TestProcessesTakeTurnsWhenDescriptorsAreFew(t *testing.T) {
	b, evictions := newBudget(1<<30, 1), 0
	evict := func(int64, bool) { evictions++ }
	first := b.admit(0, evict)
	require.Nil(t, b.admit(0, evict))
	require.Zero(t, evictions)
	b.setYield(first, time.Now())
	require.Nil(t, b.admit(0, evict))
	require.Equal(t, 1, evictions)
	b.release(first)
	require.NotNil(t, b.admit(0, evict))
}
