package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/internal/test/testbed"
)

// testStaleClaims plays a runner that is paused between the confirmation of its turn and its claim.
func (b *bed) testStaleClaims(t *testing.T) {
	for _, text := range []string{b.target.URL(), testbed.StartPostgres(t).URL(), testbed.StartRedis(t).URL()} {
		url, err := connector.ParseURL(text, endpoint.Origin{})
		require.NoError(t, err)
		type store struct {
			endpoint.Store
			endpoint.Epochs
		}
		open := func() store {
			opened, err := connector.OpenStore(t.Context(), url, "claimed")
			require.NoError(t, err)
			t.Cleanup(opened.Close)
			return store{opened.Store, opened.Epochs}
		}
		for _, job := range []string{"a new job", "one that has run"} {
			stale, current := open(), open()
			seen, err := stale.Epoch(t.Context())
			require.NoError(t, err)

			raised, err := current.Raise(t.Context(), seen)
			require.NoError(t, err)
			require.True(t, raised, "%s on %s", job, url)
			_, err = current.Claim(t.Context(), seen+1)
			require.NoError(t, err)

			raised, err = stale.Raise(t.Context(), seen)
			require.NoError(t, err)
			require.False(t, raised, "%s on %s", job, url)
			require.NoError(t, current.Save(t.Context(), map[string][]byte{"progress": []byte("{}")}))
		}
	}
}
