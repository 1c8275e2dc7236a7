package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// epochs is a store's epoch.
type epochs struct{ epoch int64 }

func (e *epochs) Epoch(context.Context) (int64, error) { return e.epoch, nil }
func (e *epochs) Raise(_ context.Context, seen int64) (bool, error) {
	if e.epoch != seen {
		return false, nil
	}
	e.epoch++
	return true, nil
}

func TestARunnerPausedAfterItsConfirmationDoesNotClaim(t *testing.T) {
	store, stale, moved := &epochs{epoch: 4}, errors.New("stale"), false
	_, err := raiseEpoch(t.Context(), store, func(ctx context.Context) error {
		if moved {
			return stale
		}
		moved = true
		successor, err := raiseEpoch(ctx, store, func(context.Context) error { return nil })
		require.EqualValues(t, 5, successor)
		return err
	})
	require.ErrorIs(t, err, stale)
	require.EqualValues(t, 5, store.epoch)
}
