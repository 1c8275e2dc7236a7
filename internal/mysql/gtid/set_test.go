package gtid

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// universe is small, so that random sets overlap and touch.
func universe() (all []GTID) {
	for _, sid := range []SID{{uuid.MustParse(a), ""}, {uuid.MustParse(a), "t"}, {uuid.MustParse(b), ""}, {uuid.UUID{0: 0xbb, 1: 0xbb, 2: 0xbb, 3: 0xbb, 15: 1}, "t"}} {
		for n := range int64(6) {
			all = append(all, GTID{sid, 1 + n}, GTID{sid, MaxNumber - n})
		}
	}
	return all
}

func randomSet(r *rand.Rand, all []GTID) (Set, map[GTID]bool) {
	var set Set
	model := map[GTID]bool{}
	for range r.IntN(1 << r.IntN(9)) {
		g := all[r.IntN(len(all))]
		set.Add(g)
		model[g] = true
	}
	return set, model
}

func TestOperationsAgreeWithAMap(t *testing.T) {
	r, all := rand.New(rand.NewPCG(1, 2)), universe()
	check := func(name string, got Set, member func(GTID) bool) {
		var want []GTID
		for _, g := range all {
			if got.Contains(g) != member(g) {
				require.Fail(t, "wrong membership", "%s: %v in %v", name, g, got)
			}
			if member(g) {
				want = append(want, g)
			}
		}
		require.Equal(t, Of(want...), got, name)
		require.EqualValues(t, len(want), got.Count(), name)
		require.Equal(t, len(want) == 0, got.Empty(), name)
		require.Equal(t, slices.ContainsFunc(want, func(g GTID) bool { return g.SID.Tag != "" }), got.HasTags(), name)
	}
	for range 1000 {
		x, inX := randomSet(r, all)
		y, inY := randomSet(r, all)
		check("Union", x.Union(y), func(g GTID) bool { return inX[g] || inY[g] })
		check("Subtract", x.Subtract(y), func(g GTID) bool { return inX[g] && !inY[g] })
		check("Intersect", x.Intersect(y), func(g GTID) bool { return inX[g] && inY[g] })
		check("OfUUID", x.OfUUID(all[0].SID.UUID), func(g GTID) bool { return inX[g] && g.SID.UUID == all[0].SID.UUID })
		check("Add", x, func(g GTID) bool { return inX[g] })
		require.Equal(t, maps.Equal(inX, inY), x.Equal(y))
		require.Equal(t, !slices.ContainsFunc(all, func(g GTID) bool { return inY[g] && !inX[g] }), x.ContainsSet(y))
		require.Equal(t, x, mustParse(t, x.MySQLString()))
		require.Equal(t, x, mustDecode(t, x.Encode()))
	}
}

func TestResultsShareNoMemory(t *testing.T) {
	id := uuid.MustParse(a)
	set := mustParse(t, a+":1-5")
	for _, result := range []Set{set.Clone(), set.Union(Set{}), Set{}.Union(set), set.Subtract(Set{}), set.Intersect(set), set.OfUUID(id)} {
		result.Add(GTID{SID{UUID: id}, 6})
		assert.Equal(t, a+":1-5", set.String())
	}
}

func TestNumbersOutOfRangeAreInNoSet(t *testing.T) {
	full := mustParse(t, a+":1-9223372036854775806")
	for _, n := range []int64{math.MinInt64, -1, 0, math.MaxInt64} {
		g := GTID{SID{UUID: uuid.MustParse(a)}, n}
		set := Of(g)
		set.Add(g)
		assert.True(t, set.Empty())
		assert.False(t, full.Contains(g))
	}
}

func TestCountSaturates(t *testing.T) {
	assert.EqualValues(t, int64(math.MaxInt64), mustParse(t, a+":1-9223372036854775806,"+b+":1-5").Count())
}

func TestAddDoesNotAllocateWhenItExtends(t *testing.T) {
	set, g := mustParse(t, a+":1,"+b+":1"), GTID{SID{UUID: uuid.MustParse(a)}, 1}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		g.Number++
		set.Add(g)
	}))
}

func BenchmarkAdd(bench *testing.B) {
	set, g := mustParse(bench, a+":1,"+b+":1"), GTID{SID{UUID: uuid.MustParse(b)}, 1}
	for bench.Loop() {
		g.Number++
		set.Add(g)
	}
}
