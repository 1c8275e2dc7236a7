package supervisor

import (
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/units"
)

// oneSource is the view of a cluster whose only instance is its healthy source.
func oneSource() *decide.View {
	source := state.Instance{Name: "db1", Addr: "db1:3306", UUID: uuid.New()}
	settings := &state.Settings{
		Syncer: state.Syncer{Source: client.Endpoint{Addr: source.Addr}, Running: true}, Seen: state.Seen{UUID: source.UUID},
		Topology: state.Topology{Instances: []state.Instance{source}},
	}
	return &decide.View{
		Now: time.Unix(1e9, 0), Settings: settings, Syncer: decide.Syncer{Connected: true},
		Instances: []decide.Observation{{Stamp: settings.Stamp(), Series: 804, Boot: 7}},
	}
}

func TestAPolicyChangesOnlyWhatARequestNames(t *testing.T) {
	policy, err := merge(new(state.Settings).Policy(), types.PolicyRequest{AdminUser: new("operator"), AdminPassword: new("secret"), Cooldown: new(units.Duration(0))})
	require.NoError(t, err)
	require.Equal(t, state.Policy{AdminUser: "operator", AdminPassword: "secret", DetectAfter: 3 * time.Second, Rebuild: types.RebuildNever, MaxLag: 5 * time.Second}, policy)
	require.NotContains(t, summarize(policy), "secret")

	same, err := merge(policy, types.PolicyRequest{AdminUser: new("operator"), Auto: new(true)})
	require.NoError(t, err)
	require.Equal(t, "secret", same.AdminPassword)
	other, err := merge(policy, types.PolicyRequest{AdminUser: new("root")})
	require.NoError(t, err)
	require.Empty(t, other.AdminPassword)
	_, err = merge(state.Policy{}, types.PolicyRequest{AdminPassword: new("secret")})
	require.ErrorContains(t, err, "admin_user")
}

func TestAStateIsAnnouncedOnceItHasLasted(t *testing.T) {
	view, a := oneSource(), newAnnouncer(state.New())
	after := func(d time.Duration, refused bool) (states []string) {
		view.Now, view.Instances[0].Refused = view.Now.Add(d), refused
		for _, event := range a.changes(view) {
			states = append(states, event.State)
		}
		return states
	}
	require.Empty(t, after(0, false))
	require.Equal(t, []string{types.InstanceOK}, after(settleTime, false))
	require.Empty(t, after(time.Hour, true))
	require.Empty(t, after(settleTime/2, false), "it was gone only for a moment")
	require.Empty(t, after(time.Hour, false))
	require.Empty(t, after(0, true))
	require.Equal(t, []string{types.InstanceUnreachable}, after(settleTime, true))
	require.Empty(t, after(time.Hour, true))
}

func TestADeadSourceThatIsNotReplacedIsReportedOnce(t *testing.T) {
	view, a := oneSource(), newAnnouncer(state.New())
	report := func(after time.Duration, message string) int {
		view.Now = view.Now.Add(after)
		return len(a.unreported(view, []state.Event{{Message: message}}))
	}
	require.Equal(t, []int{1, 0, 1, 0}, []int{report(0, "cooldown"), report(time.Hour, "cooldown"), report(0, "no candidate"), report(time.Second, "unwatched")})
	a.changes(view)
	require.Zero(t, report(0, "no candidate"), "the syncer is slow to give up a frozen source")
	view.Now = view.Now.Add(2 * settleTime)
	a.changes(view) // the source is back
	require.Equal(t, 1, report(0, "no candidate"))
}

func TestTheWriterIsRecordedOnlyFromACurrentSightOfAnOpenSource(t *testing.T) {
	view := oneSource()
	semiSync := client.SemiSync{Plugin: "source", Enabled: true}
	recorded := func(change func(*sighting)) *state.Topology {
		a := &agent{seen: sighting{Observation: view.Instances[0], status: instance.Status{SemiSync: semiSync}}}
		change(&a.seen)
		return bookkeeping(view, []*agent{a}).SetTopology
	}
	require.Nil(t, recorded(func(s *sighting) { s.ReadOnly = true }))
	require.Nil(t, recorded(func(s *sighting) { s.Stamp-- }))
	topology := recorded(func(*sighting) {})
	require.Equal(t, state.Writer{UUID: view.Settings.Seen.UUID, Boot: 7, SemiSync: semiSync}, topology.Writer)
	view.Settings.Topology = *topology
	require.Nil(t, recorded(func(*sighting) {}), "nothing has changed")
}

func TestASavedFileDoesNotCoverGTIDsThatWereIssuedAgain(t *testing.T) {
	view := oneSource()
	errant := gtid.Of(gtid.GTID{SID: gtid.SID{UUID: uuid.New()}, Number: 1})
	view.Settings.Topology.ErrantFiles = []state.ErrantFile{{Instance: "db1", GTIDs: errant}}
	seenWith := func(executed gtid.Set) {
		seen := sighting{Observation: view.Instances[0], status: instance.Status{Executed: executed}}
		if topology := bookkeeping(view, []*agent{{seen: seen}}).SetTopology; topology != nil {
			view.Settings.Topology = *topology
		}
	}
	seenWith(errant)
	require.True(t, unsaved(view.Settings, "db1", errant).Empty())
	seenWith(gtid.Set{})
	seenWith(errant)
	require.Equal(t, errant.String(), unsaved(view.Settings, "db1", errant).String())
}

func TestASourceThatWasRebuiltAtItsAddressStaysAnInstance(t *testing.T) {
	view := oneSource()
	view.Settings.Seen.UUID = uuid.New()
	require.Equal(t, view.Settings.Seen.UUID, bookkeeping(view, []*agent{nil}).SetTopology.Instances[0].UUID)
	view.Syncer.Connected = false
	require.Nil(t, bookkeeping(view, []*agent{nil}).SetTopology, "the syncer has not accepted it")
}

func TestASourceThatIsNoInstanceIsEnlistedOnlyForAutomaticFailover(t *testing.T) {
	for addr, want := range map[string]string{"db1.example:3306": "db1.example-3306", "[fd00::1]:3306": "fd00--1-3306"} {
		view := oneSource()
		view.Settings.Topology, view.Settings.Syncer.Source.Addr = state.Topology{}, addr
		require.Nil(t, bookkeeping(view, nil).SetTopology)
		view.Settings.Topology.Policy.Auto = true
		require.Equal(t, []state.Instance{{Name: want, Addr: addr, UUID: view.Settings.Seen.UUID, Priority: types.DefaultPriority, Enlisted: true}},
			bookkeeping(view, nil).SetTopology.Instances)
	}
}

func TestAProbeThatOverlapsAnActionIsNeverDecidedOn(t *testing.T) {
	a := &agent{supervisor: New(Config{}), probeNow: make(chan struct{}, 1)}
	before, _ := a.asks()
	a.running = decide.Prepare
	require.True(t, a.end(errors.New("denied")), "the first failure is news")
	a.record(before, sighting{Observation: decide.Observation{Stamp: 5}})
	seen := a.observation(nil)
	require.Zero(t, seen.Stamp)
	require.Equal(t, []any{decide.Prepare, "denied"}, []any{seen.Failed, seen.Failure})

	after, _ := a.asks()
	a.record(after, sighting{Observation: decide.Observation{Stamp: 5}})
	require.EqualValues(t, 5, a.observation(nil).Stamp)
	a.running = decide.Prepare
	require.False(t, a.end(errors.New("denied again")))
}

func TestARebuiltServerInheritsTheTransactionsOfItsServerID(t *testing.T) {
	first, second := uuid.New(), uuid.New()
	stored := state.Instance{UUID: first, ServerID: 1, Joined: true}
	(&admitted{uuid: second, serverID: 1}).applyTo(&stored)
	require.Equal(t, state.Instance{UUID: second, ServerID: 1, FormerUUIDs: []uuid.UUID{first}}, stored)
	(&admitted{uuid: first, serverID: 2}).applyTo(&stored)
	require.Empty(t, stored.FormerUUIDs)
}
