package pool

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyASessionWhoseWorkSucceededIsLentAgain(t *testing.T) {
	var opened, closed atomic.Int64
	p := New(1, func(context.Context) (int64, error) { return opened.Add(1), nil }, func(int64) { closed.Add(1) })
	var lent []int64
	for _, outcome := range []error{nil, errors.New("lost"), nil} {
		require.Equal(t, outcome, p.Do(t.Context(), func(session int64) error {
			lent = append(lent, session)
			return outcome
		}))
	}
	require.Equal(t, []int64{1, 1, 2}, lent)
	p.Close()
	require.EqualValues(t, 2, closed.Load())
	require.Error(t, p.Do(t.Context(), func(int64) error { return nil }))
}

func TestAFullPoolWaitsUntilTheContextEnds(t *testing.T) {
	p := New(1, func(context.Context) (int, error) { return 0, nil }, func(int) {})
	defer p.Close()
	require.ErrorIs(t, p.Do(t.Context(), func(int) error {
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		return p.Do(ctx, func(int) error { return nil })
	}), context.Canceled)
}

func TestABorrowedSessionIsLentAgainUnlessItFailed(t *testing.T) {
	var opened atomic.Int64
	p := New(1, func(context.Context) (int64, error) { return opened.Add(1), nil }, func(int64) {})
	defer p.Close()
	var lent []int64
	for _, outcome := range []error{nil, errors.New("lost"), nil} {
		session, giveBack, err := p.Borrow(t.Context())
		require.NoError(t, err)
		lent = append(lent, session)
		giveBack(outcome)
	}
	require.Equal(t, []int64{1, 1, 2}, lent)
}
