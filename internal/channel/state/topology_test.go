package state

import (
	"fmt"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/client"
)

func TestADecisionOnOlderSettingsIsRefusedWithItsEvents(t *testing.T) {
	a := newApplier(t)
	decided := a.Settings()
	add := func(name string) Command {
		return Command{SetTopology: decided.Topology.With(Instance{Name: name}), Stamp: decided.Stamp(), Events: []Event{{Message: name}}}
	}
	require.NoError(t, a.command(add("db1")))
	require.ErrorIs(t, a.command(add("db2")), ErrOutdated)
	require.ErrorIs(t, a.command(Command{Stamp: decided.Stamp(), SetUser: &SetUser{Name: "u", User: &User{}}}), ErrOutdated)
	events, _ := a.Events()
	require.Len(t, events, 1)
	require.Equal(t, []Instance{{Name: "db1"}}, a.Settings().Topology.Instances)
	require.Empty(t, decided.Topology.Instances, "settings that were returned never change")
}

func TestAnAutomaticFailoverBeginsOnlyFromALosslessSource(t *testing.T) {
	a := newApplier(t)
	begin := Command{
		SetFailover: &Failover{Generation: 1, Step: types.StepCatchUp, FailoverSupervision: FailoverSupervision{Automatic: true, Fences: 1}},
		SetSyncer:   &SetSyncer{Generation: 1},
	}
	require.ErrorIs(t, a.command(begin), ErrOutdated)
	require.NotZero(t, a.head.Run)

	require.NoError(t, a.command(Command{Observe: &Observe{Generation: 1, Safety: Safety{Lossless: true}}}))
	require.NoError(t, a.command(begin))
	require.Zero(t, a.head.Run, "the fence ends the run, and with it the ACKs")
	require.True(t, a.Settings().Fenced())
}

func TestEventsAreBoundedAndOutlastSnapshotsAndCheckpoints(t *testing.T) {
	a := newApplier(t)
	tail := []Command{a.nextFile(), {Events: []Event{{Message: "first"}, {Message: "second"}}}, {PurgeTo: 2}}
	for _, command := range tail {
		require.NoError(t, a.command(command))
	}
	want, _ := a.Events()
	require.Len(t, want, 2)
	require.Less(t, want[0].ID, want[1].ID)

	joined := applier{New(), t}
	require.NoError(t, joined.Restore(a.PurgePoint()))
	for _, command := range tail {
		require.NoError(t, joined.command(command))
	}
	got, _ := joined.Events()
	require.Equal(t, want, got, "the log after a snapshot repeats none of its events")

	for i := range MaxEvents {
		require.NoError(t, a.command(Command{Events: []Event{{Message: fmt.Sprint(i)}}}))
	}
	index, checkpoint, err := a.Checkpoint()
	require.NoError(t, err)
	require.NoError(t, joined.Restore(index, checkpoint))
	got, _ = joined.Events()
	require.Len(t, got, MaxEvents)
	require.Equal(t, "0", got[0].Message)
}

func TestTheSourceIsKnownByItsAddressBeforeItsUUID(t *testing.T) {
	db1, db2 := Instance{Name: "db1", Addr: "db1:3306", UUID: uuid.New()}, Instance{Name: "db2", Addr: "db2:3306", UUID: uuid.New()}
	name := func(addr string, failover *Failover) string {
		settings := Settings{Syncer: Syncer{Source: client.Endpoint{Addr: addr}}, Seen: Seen{UUID: db1.UUID}, Failover: failover, Topology: Topology{Instances: []Instance{db1, db2}}}
		source, _ := settings.Source()
		return source.Name
	}
	require.Equal(t, "db1", name("10.0.0.1:3306", nil))
	require.Equal(t, "db2", name("db2:3306", nil), "the syncer has been repointed, and has not connected yet")
	require.Empty(t, name("db2:3306", &Failover{Step: types.StepChoose, FailoverSupervision: FailoverSupervision{Repointed: true}}))
}

func TestCommandsOfEarlierClusterVersionsHaveNoNewField(t *testing.T) {
	encoded, err := Command{SetFailover: &Failover{}, SetSyncer: &SetSyncer{Syncer: Syncer{Source: client.Endpoint{LoginTimeout: 1}}}}.Encode()
	require.NoError(t, err)
	for _, field := range []string{"stamp", "events", "topology", "fences", "cooldown", "automatic", "policy", "tried", "repointed", "cancelled", "Timeout"} {
		require.NotContains(t, string(encoded), field)
	}
}
