package check

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeySumsFindWhatDoesNotCancel(t *testing.T) {
	const keys = 20_000
	for name, limit := range map[string]int{"in memory": keySumsBytes, "spilled twice over": 16 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", t.TempDir())
			random := rand.New(rand.NewPCG(1, 2))
			l := newKeySums(limit)
			defer l.close()
			var want, got []string
			for _, i := range random.Perm(keys) {
				require.NoError(t, l.add(strconv.Itoa(i), uint64(i)+1))
				require.LessOrEqual(t, l.bytes, limit)
			}
			for _, i := range random.Perm(keys) {
				if i%1000 == 0 {
					want = append(want, strconv.Itoa(i))
				} else {
					require.NoError(t, l.add(strconv.Itoa(i), -uint64(i)-1))
				}
			}
			require.NoError(t, l.drain(func(key string) error {
				got = append(got, key)
				return nil
			}))
			require.ElementsMatch(t, want, got)
		})
	}
}
