package progress

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/engine/checkpoint"
)

func TestLagGrowsUntilItIsMeasuredAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New()
		require.False(t, p.Status().LagKnown)

		finished := p.Applying(time.Now().Add(-time.Second))
		time.Sleep(time.Second)
		require.Equal(t, 2*time.Second, p.Status().Lag, "the target blocks")
		finished()
		time.Sleep(45 * time.Second)
		require.Equal(t, 47*time.Second, p.Status().Lag, "the attempt has failed")

		p.Idle(0)
		time.Sleep(time.Second)
		require.True(t, p.Status().LagKnown)
		require.Zero(t, p.Status().Lag)

		p.NoteOutage(0, errors.New("refused"))
		time.Sleep(9 * time.Second)
		p.Idle(0)
		require.Equal(t, 10*time.Second, p.Status().Lag, "a log that cannot be read is not a quiet one")
	})
}

func TestCopyPercentNeverFalls(t *testing.T) {
	first, second := &checkpoint.Copy{}, &checkpoint.Copy{}
	state := &checkpoint.State{Phase: checkpoint.Copying, Sources: []checkpoint.Source{{Copies: []*checkpoint.Copy{first, second}}}}
	running := []*checkpoint.Task{{}}
	*first, state.Read = checkpoint.Copy{Begun: true, Tasks: running, Rows: 50, Estimate: 100}, 50
	require.Nil(t, copyPercent(state, nil), "a table has no estimate yet")

	*second = checkpoint.Copy{Begun: true, Tasks: running, Estimate: 100}
	require.Equal(t, new(25.0), copyPercent(state, nil))

	state.Sources[0].Copies, state.Read = []*checkpoint.Copy{second}, 100
	require.Equal(t, new(50.0), copyPercent(state, nil), "a new process counts the tables that the checkpoint has dropped")

	second.Estimate = 900
	require.Equal(t, new(50.0), copyPercent(state, new(50.0)))

	second.Rows, state.Read = 2000, 2100
	require.Equal(t, new(99.0), copyPercent(state, new(50.0)), "the estimate was too low")

	state.Phase, state.Sources[0].Copies = checkpoint.Streaming, nil
	require.Equal(t, new(100.0), copyPercent(state, new(99.0)))
}
