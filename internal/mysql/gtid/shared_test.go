package gtid

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSharedSetsKeepTheirValuesAsTheSeriesGrows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() GTID {
		return GTID{SID: SID{UUID: [16]byte{byte(random.IntN(3))}}, Number: 1 + random.Int64N(400)}
	}
	shared, plain := []Shared{{}}, []Set{{}}
	for i := range 500 {
		var added Set
		next := plain[i].Clone()
		for range random.IntN(4) {
			g := draw()
			added.Add(g)
			next.Add(g)
		}
		shared, plain = append(shared, shared[i].With(added)), append(plain, next)
	}
	for i, want := range plain {
		require.Equal(t, want, shared[i].Set())
		require.Equal(t, want.Empty(), shared[i].Empty())
		g, other := draw(), plain[random.IntN(len(plain))]
		require.Equal(t, want.Contains(g), shared[i].Contains(g))
		require.Equal(t, other.ContainsSet(want), shared[i].Within(other))
	}
}
