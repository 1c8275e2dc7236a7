package syncer

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

func numbers(t *testing.T, intervals string) gtid.Set {
	t.Helper()
	set, err := gtid.Parse(sourceUUID().String() + ":" + intervals)
	require.NoError(t, err)
	return set
}

func TestUnfinishedCommits(t *testing.T) {
	executed, owned, held := numbers(t, "1-3"), numbers(t, "3-5"), numbers(t, "1:3-4")
	require.Equal(t, numbers(t, "2:4-5").String(), unfinished(executed, owned, held, true).String())
	require.Equal(t, numbers(t, "2:4").String(), unfinished(executed, owned, held, false).String(), "5 is an open transaction's")
}

func TestAgeIsThatOfTheOldestTransactionLeft(t *testing.T) {
	var meter ageMeter
	age := func(second int, set gtid.Set) int {
		return int(meter.sample(time.Unix(int64(second), 0), set).Seconds())
	}
	require.Equal(t, 0, age(100, gtid.Set{}))
	require.Equal(t, 0, age(900, numbers(t, "1")), "the idle time before is no lag")
	require.Equal(t, 5, age(905, numbers(t, "1-2")))
	require.Equal(t, 2, age(907, numbers(t, "2-3")), "a reader that is never level is not ever further behind")
	require.Equal(t, 0, age(910, gtid.Set{}))

	for second := 1; second <= 10*maxAdditions; second++ {
		require.Equal(t, second-1, age(1000+second, numbers(t, fmt.Sprint("11-", 10+second))))
	}
	require.LessOrEqual(t, len(meter.additions), maxAdditions)
	require.Equal(t, 10, age(1000+10*maxAdditions, numbers(t, fmt.Sprint(10*maxAdditions, "-", 10+10*maxAdditions))))
}
