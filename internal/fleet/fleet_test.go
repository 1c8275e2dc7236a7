package fleet

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/raftnode"
)

func TestTheLargestChannelIsTheFirstOverItsQuota(t *testing.T) {
	for name, c := range map[string]struct {
		used map[string]int64
		over []string
	}{
		"a new channel takes nothing from a large one": {map[string]int64{"a": 720, "new": 0}, nil},
		"a flood leaves room":                          {map[string]int64{"flood": 800, "b": 0}, []string{"flood"}},
		"a flood spares one of middling size":          {map[string]int64{"flood": 540, "b": 300, "c": 0}, []string{"flood"}},
		"an overrun spares the small":                  {map[string]int64{"flood": 2000, "b": 100}, []string{"flood"}},
		"equals are treated alike":                     {map[string]int64{"a": 440, "b": 440}, []string{"a", "b"}},
	} {
		over := overQuota(c.used, 900)
		maps.DeleteFunc(over, func(_ string, is bool) bool { return !is })
		require.Equal(t, c.over, slices.Sorted(maps.Keys(over)), name)
	}
}

func TestALeaderMovesOnlyWhereThatNarrowsTheGap(t *testing.T) {
	target := func(leads map[string]int, mine int) string {
		member, _ := leastLoaded([]raftnode.Member{{Name: "n1"}, {Name: "n2"}, {Name: "n3"}}, leads, mine)
		return member.Name
	}
	require.Equal(t, "n3", target(map[string]int{"n2": 3, "n3": 2}, 5))
	require.Empty(t, target(map[string]int{"n2": 4, "n3": 4}, 5), "they would pass it back and forth")
	require.Empty(t, target(map[string]int{"n4": 0}, 5), "n4 lacks the channel")
}
