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

// soleLedger is a cluster of one without a log.
type soleLedger struct {
	current *state.Ledger
	deposed bool
}

func (l *soleLedger) Ledger() *state.Ledger { return l.current }

func (l *soleLedger) Amend(_ context.Context, change func(*state.Ledger) (*state.Amendment, error)) error {
	if l.deposed {
		return types.ErrNotLeader
	}
	amendment, err := change(l.current)
	if amendment != nil && err == nil {
		l.current = l.current.Amended(amendment)
	}
	return err
}

func claimed(t *testing.T, ledger Ledger, name string) (*Store, int64) {
	t.Helper()
	store := Open(ledger, name)
	require.NoError(t, store.SetSpec(t.Context(), []byte("{}")))
	epoch, err := store.Claim(t.Context(), 0)
	require.NoError(t, err)
	return store, epoch
}

func TestOnlyTheLatestClaimSaves(t *testing.T) {
	ctx, ledger := t.Context(), &soleLedger{current: &state.Ledger{}}
	first, firstEpoch := claimed(t, ledger, "j")
	require.NoError(t, first.Save(ctx, map[string][]byte{"a": []byte("1"), "b": []byte("1")}))
	second, secondEpoch := claimed(t, ledger, "j")
	require.ErrorIs(t, first.Save(ctx, nil), endpoint.ErrTakenOver)
	_, err := first.Claim(ctx, firstEpoch)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	require.False(t, endpoint.IsRetryable(err))

	require.NoError(t, second.Save(ctx, map[string][]byte{"b": []byte("2")}))
	before := ledger.current
	require.NoError(t, second.Save(ctx, map[string][]byte{"b": []byte("2")}))
	require.Same(t, before, ledger.current, "an unchanged document made an entry")
	documents, err := Open(ledger, "j").Load(ctx)
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{"a": []byte("1"), "b": []byte("2")}, documents)

	require.NoError(t, first.Reset(ctx))
	require.ErrorIs(t, second.Save(ctx, nil), endpoint.ErrTakenOver)
	require.Equal(t, len("{}"), ledger.current.Jobs["j"].Bytes())
	require.NoError(t, first.Delete(ctx))
	_, err = first.Claim(ctx, 0)
	require.ErrorIs(t, err, endpoint.ErrTakenOver)
	third, thirdEpoch := claimed(t, ledger, "j")
	require.Greater(t, thirdEpoch, secondEpoch)

	ledger.deposed = true
	require.True(t, endpoint.IsRetryable(third.Save(ctx, nil)))
}

func TestLimits(t *testing.T) {
	ctx, ledger := t.Context(), &soleLedger{current: &state.Ledger{}}
	noise := make([]byte, MaxJobBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	store, _ := claimed(t, ledger, "j")
	require.NoError(t, store.Save(ctx, map[string][]byte{"a": bytes.Repeat([]byte("column "), MaxJobBytes/4)}))
	require.ErrorContains(t, store.Save(ctx, map[string][]byte{"a": noise}), "select fewer schemas")
	for i := range MaxTotalBytes/MaxJobBytes + 1 {
		store, _ := claimed(t, ledger, fmt.Sprint("large", i))
		err := store.Save(ctx, map[string][]byte{"a": noise[:MaxJobBytes*9/10]})
		require.Equal(t, i == MaxTotalBytes/MaxJobBytes, err != nil, "%d: %v", i, err)
	}
	for len(ledger.current.Jobs) < MaxJobs {
		claimed(t, ledger, fmt.Sprint(len(ledger.current.Jobs)))
	}
	require.ErrorContains(t, Open(ledger, "one more").SetSpec(ctx, []byte("{}")), "which is its limit")
}
