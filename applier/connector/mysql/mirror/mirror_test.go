package mirror

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

func TestAJobIsNoMirrorWhileItResyncs(t *testing.T) {
	mirror, state := New(nil, endpoint.URL{}, "m"), &checkpoint.State{Phase: checkpoint.Streaming, Scope: checkpoint.Scope{Mirror: true}}
	require.NoError(t, mirror.check(state))
	state.Resyncs = []*checkpoint.Resync{{Table: model.Name{Schema: "shop", Table: "orders"}}}
	require.ErrorContains(t, mirror.check(state), "is resyncing shop.orders")
	require.True(t, endpoint.IsRetryable(mirror.check(state)))
}
