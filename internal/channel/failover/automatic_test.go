package failover

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/state"
)

// beginAutomatic kills the source, and commits the fence as the supervisor does.
func (c *cluster) beginAutomatic() {
	c.old.edit(func() { c.old.dead = true })
	settings := c.State.Settings()
	stopped := settings.Syncer
	stopped.Running = false
	c.must(state.Command{SetSyncer: &state.SetSyncer{Generation: settings.Generation, Syncer: stopped}, SetFailover: &state.Failover{
		Generation: settings.Generation, State: types.FailoverRunning, Step: types.StepCatchUp, Old: settings.Syncer, OldUUID: c.old.uuid,
		Candidate: settings.SyncerLogin(c.candidate.addr), CandidateUUID: c.candidate.uuid,
		FailoverSupervision: state.FailoverSupervision{Automatic: true, PolicyLogin: true, Fences: 1},
	}})
}

func (c *cluster) eventSteps() (steps []string) {
	events, _ := c.State.Events()
	for _, event := range events {
		steps = append(steps, strings.TrimSpace(event.Kind+" "+event.Step))
	}
	return steps
}

func TestAnAutomaticFailoverOpensOnlyAfterTheHookAndThePorts(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.beginAutomatic()
	status, err := c.elect(t.Context()).await(t.Context())
	require.NoError(t, err)
	require.Equal(t, []any{types.FailoverDone, true, []string{}}, []any{status.State, status.Automatic, status.Warnings})
	require.Equal(t, []string{"hook after candidate: RESET REPLICA ALL", "ports after candidate: RESET REPLICA ALL"}, c.waits)
	require.Equal(t, []string{"failover_step catch_up", "failover_step semi_sync", "failover_step repoint", "failover_step open", "failover_done"}, c.eventSteps())
	record := c.State.Settings().Failover
	require.Equal(t, record.Finished, record.CooldownFrom)
}

func TestAPlannedFailoverClosesThePortsBeforeItFencesTheSource(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	_, err := c.elect(t.Context()).Failover(t.Context(), c.request())
	require.NoError(t, err)
	require.Equal(t, []string{"hook after " + plannedChanges[0], "ports after " + plannedChanges[0]}, c.waits[:2])
	require.Equal(t, []string{"failover_started approach", "failover_step approach", "failover_step fence"}, c.eventSteps()[:3])
	record := c.State.Settings().Failover
	require.EqualValues(t, 1, record.Fences)
	require.Zero(t, record.CooldownFrom)
}

func TestAnAutomaticFailoverWhoseCandidateFailsKeepsItsFence(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.beginAutomatic()
	c.atStatement(1, func() error { return errDenied })
	c.elect(t.Context())
	settings := c.State.AwaitSettings(t.Context(), func(s *state.Settings) bool { return s.Failover.Stuck })
	require.Equal(t, []any{true, types.FailoverRunning}, []any{settings.Fenced(), settings.Failover.State})
}

func TestADeposedLeaderChangesNoServer(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.beginAutomatic()
	ended, end := context.WithCancel(t.Context())
	end()
	deposed := c.elect(ended)
	c.elect(ended)
	require.Error(t, deposed.advance(t.Context(), 1, *c.State.Settings().Failover))
	require.Equal(t, []string{"syncer: stopped"}, c.history())
}
