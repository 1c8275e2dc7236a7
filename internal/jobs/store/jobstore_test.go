package store

import (
	"bytes"
	"context"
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

func claimed(t *testing.T, registry Registry, name string) (*Store, int64) {
	t.Helper()
	store := Open(registry, name)
	require.NoError(t, store.SetSpec(t.Context(), []byte("{}")))
	epoch, err := store.Claim(t.Context(), 0)
	require.NoError(t, err)
	return store, epoch
}

func TestOnlyTheLatestClaimSaves(t *testing.T) {
	ctx, registry := t.Context(), &soleRegistry{current: &state.Registry{}}
	first, firstEpoch := claimed(t, registry, "j")
	require.NoError(t, first.Save(ctx, map[string][]byte{"a": []byte("1"), "b": []byte("1")}))
	second, secondEpoch := claimed(t, registry, "j")
	require.ErrorIs(t, first.Save(ctx, nil), endpoint.ErrTakenOver)
	_, err := first.Claim(ctx, firstEpoch)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	require.False(t, endpoint.IsRetryable(err))

	require.NoError(t, second.Save(ctx, map[string][]byte{"b": []byte("2")}))
	before := registry.current
	require.NoError(t, second.Save(ctx, map[string][]byte{"b": []byte("2")}))
	require.Same(t, before, registry.current, "an unchanged document made an entry")
	documents, err := Open(registry, "j").Load(ctx)
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{"a": []byte("1"), "b": []byte("2")}, documents)

	require.NoError(t, first.Reset(ctx))
	require.ErrorIs(t, second.Save(ctx, nil), endpoint.ErrTakenOver)
	require.Equal(t, len("{}"), registry.current.Jobs["j"].Bytes())
	require.NoError(t, first.Delete(ctx))
	_, err = first.Claim(ctx, 0)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	third, thirdEpoch := claimed(t, registry, "j")
	require.Greater(t, thirdEpoch, secondEpoch)

	registry.deposed = true
	require.True(t, endpoint.IsRetryable(third.Save(ctx, nil)))
}

func TestLimits(t *testing.T) {
	ctx, registry := t.Context(), &soleRegistry{current: &state.Registry{}}
	noise := make([]byte, MaxJobBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	store, _ := claimed(t, registry, "j")
	require.NoError(t, store.Save(ctx, map[string][]byte{"a": bytes.Repeat([]byte("column "), MaxJobBytes/4)}))
	require.ErrorContains(t, store.Save(ctx, map[string][]byte{"a": noise}), "select fewer schemas")
	for i := range MaxTotalBytes/MaxJobBytes + 1 {
		store, _ := claimed(t, registry, fmt.Sprint("large", i))
		err := store.Save(ctx, map[string][]byte{"a": noise[:MaxJobBytes*9/10]})
		require.Equal(t, i == MaxTotalBytes/MaxJobBytes, err != nil, "%d: %v", i, err)
	}
	for len(registry.current.Jobs) < MaxJobs {
		claimed(t, registry, fmt.Sprint(len(registry.current.Jobs)))
	}
	require.ErrorContains(t, Open(registry, "one more").SetSpec(ctx, []byte("{}")), "which is its limit")
}
