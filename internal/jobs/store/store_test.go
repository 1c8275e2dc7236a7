package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/channel/state"
)

// soleRegistry is a cluster of one without a log.
type soleRegistry struct {
	current *state.Registry
	deposed bool
}

func (l *soleRegistry) Registry() *state.Registry { return l.current }

func (l *soleRegistry) UpdateRegistry(_ context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	if l.deposed {
		return types.ErrNotLeader
	}
	update, err := change(l.current)
	if update != nil && err == nil {
		l.current = l.current.With(update)
	}
	return err
}

func emptySpec(*state.Registry) (json.RawMessage, error) { return []byte("{}"), nil }

func claimed(t *testing.T, registry Registry, name string) (*Store, int64) {
	t.Helper()
	store := Open(registry, name)
	require.NoError(t, store.EditSpec(t.Context(), emptySpec))
	epoch, err := store.claim(t.Context())
	require.NoError(t, err)
	return store, epoch
}

func TestOnlyTheLatestClaimSaves(t *testing.T) {
	ctx, registry := t.Context(), &soleRegistry{current: &state.Registry{}}
	first, firstEpoch := claimed(t, registry, "j")
	require.NoError(t, first.save(ctx, firstEpoch, map[string][]byte{"a": []byte("1"), "b": []byte("1")}))
	second, secondEpoch := claimed(t, registry, "j")
	require.ErrorIs(t, first.save(ctx, firstEpoch, nil), endpoint.ErrTakenOver)
	require.False(t, endpoint.IsRetryable(first.save(ctx, firstEpoch, nil)))

	require.NoError(t, second.save(ctx, secondEpoch, map[string][]byte{"b": []byte("2")}))
	before := registry.current
	require.NoError(t, second.save(ctx, secondEpoch, map[string][]byte{"b": []byte("2")}))
	require.Same(t, before, registry.current, "an unchanged document made an entry")
	documents, err := Open(registry, "j").Load(ctx)
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{"a": []byte("1"), "b": []byte("2")}, documents)

	require.NoError(t, first.Delete(ctx))
	require.ErrorIs(t, second.save(ctx, secondEpoch, nil), endpoint.ErrTakenOver)
	_, err = first.claim(ctx)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	third, thirdEpoch := claimed(t, registry, "j")
	require.Greater(t, thirdEpoch, secondEpoch)

	registry.deposed = true
	require.True(t, endpoint.IsRetryable(third.save(ctx, thirdEpoch, nil)))
}

func TestLimits(t *testing.T) {
	ctx, registry := t.Context(), &soleRegistry{current: &state.Registry{}}
	noise := make([]byte, MaxJobBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	store, epoch := claimed(t, registry, "j")
	require.NoError(t, store.save(ctx, epoch, map[string][]byte{"a": bytes.Repeat([]byte("column "), MaxJobBytes/4)}))
	require.ErrorContains(t, store.save(ctx, epoch, map[string][]byte{"a": noise}), "select fewer schemas")
	for i := range MaxTotalBytes/MaxJobBytes + 1 {
		store, epoch := claimed(t, registry, fmt.Sprint("large", i))
		err := store.save(ctx, epoch, map[string][]byte{"a": noise[:MaxJobBytes*9/10]})
		require.Equal(t, i == MaxTotalBytes/MaxJobBytes, err != nil, "%d: %v", i, err)
	}
	for len(registry.current.Jobs) < MaxJobs {
		claimed(t, registry, fmt.Sprint(len(registry.current.Jobs)))
	}
	require.ErrorContains(t, Open(registry, "one more").EditSpec(ctx, emptySpec), "which is its limit")
}

func TestRequestsAreNoPartOfTheCheckpoint(t *testing.T) {
	ctx, registry := t.Context(), &soleRegistry{current: &state.Registry{}}
	store, epoch := claimed(t, registry, "j")
	queue := endpoint.RequestQueue{Slot: store}
	require.NoError(t, queue.AddRequest(ctx, endpoint.ResyncRequest{ID: "a"}))
	documents, err := store.Load(ctx)
	require.NoError(t, err)
	require.Empty(t, documents)

	require.NoError(t, store.save(ctx, epoch, map[string][]byte{"progress": []byte(`{"phase": "streaming"}`)}))
	require.NoError(t, store.save(ctx, epoch, map[string][]byte{"resync1.progress": []byte("null")}))
	progress, err := Progress(ctx, registry, "j")
	require.NoError(t, err)
	require.Equal(t, "streaming", progress.Phase)

	swapped, err := store.SwapRequests(ctx, nil, []byte("[]"))
	require.NoError(t, err)
	require.False(t, swapped, "a member that had not seen the request has replaced it")
	waiting, err := queue.ListRequests(ctx)
	require.NoError(t, err)
	require.Equal(t, []endpoint.ResyncRequest{{ID: "a"}}, waiting)

	require.NoError(t, store.Delete(ctx))
	require.ErrorContains(t, queue.AddRequest(ctx, endpoint.ResyncRequest{ID: "b"}), "deleted")
	require.Empty(t, registry.current.Jobs)
}
