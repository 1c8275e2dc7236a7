package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	mysql "binraft/internal/mysql/client"
)

// scene is a view to change for a test.
type scene struct{ *decide.View }

// healthy has the lossless source db1, the replicas db2 to db4, and three voters that watch.
func healthy() scene {
	v := &decide.View{
		Now: time.Unix(1_800_000_000, 0), Leader: "m1", Quorum: 2, Syncer: decide.Syncer{Connected: true, Sampled: true}, Serving: []string{"m1"},
		Settings: &state.Settings{
			Syncer: state.Syncer{Source: mysql.Endpoint{Addr: "db1"}, Running: true, SemiSync: true},
			Seen:   state.Seen{UUID: uuid.UUID{1}, Safety: state.Safety{Lossless: true}},
		},
	}
	topology := &v.Settings.Topology
	topology.Policy, topology.Writer = v.Settings.Policy(), state.Writer{UUID: uuid.UUID{1}, Boot: 1}
	topology.Policy.Auto = true
	for n := 1; n <= 4; n++ {
		name := fmt.Sprint("db", n)
		topology.Instances = append(topology.Instances, state.Instance{Name: name, Addr: name, UUID: uuid.UUID{byte(n)}, Priority: 50, Joined: true})
		v.Instances = append(v.Instances, decide.Observation{
			Stamp: v.Settings.Stamp(), Series: 804, Boot: 1, ReadOnly: true, Fenced: true, Prepared: true,
			Replication: decide.Replication{Attached: true, ListsMembers: true, Receiving: true, Applying: true},
		})
	}
	v.Instances[0] = decide.Observation{Stamp: v.Settings.Stamp(), Series: 804, Boot: 1, SemiSync: true, Prepared: true}
	for _, name := range []string{"m1", "m2", "m3"} {
		v.Votes = append(v.Votes, liveness.Vote{Member: name, Addr: "db1", Answered: true, Confirmed: true})
	}
	return scene{v}
}

func (s scene) db(n int) *state.Instance       { return &s.Settings.Topology.Instances[n-1] }
func (s scene) seen(n int) *decide.Observation { return &s.Instances[n-1] }

func (s scene) everyVote(change func(*liveness.Vote)) {
	for i := range s.Votes {
		change(&s.Votes[i])
	}
}

func (s scene) crashSource() {
	s.Syncer, s.seen(1).Refused, s.seen(1).Error = decide.Syncer{}, true, "connection refused"
	s.everyVote(func(vote *liveness.Vote) { vote.Refused = true })
}

// apply commits a command, and lets every probe end again.
func (s scene) apply(t *testing.T, command state.Command) {
	t.Helper()
	next, err := s.Settings.With(command)
	require.NoError(t, err)
	s.Settings = next
	for i := range s.Instances {
		s.Instances[i].Stamp = next.Stamp()
	}
}

// commitNext commits the one action that is due, and returns the failover's record.
func (s scene) commitNext(t *testing.T) *state.Failover {
	t.Helper()
	actions := decide.Next(s.View)
	require.Len(t, actions, 1)
	require.Equal(t, decide.Commit, actions[0].Kind)
	s.apply(t, *actions[0].Command)
	return s.Settings.Failover
}

func TestTheOrderOfCandidates(t *testing.T) {
	for name, c := range map[string]struct {
		change func(scene)
		want   string
	}{
		"equals go by name":             {func(scene) {}, "db2 db3 db4"},
		"priority decides among equals": {func(s scene) { s.db(4).Priority, s.db(2).Priority = 90, 10 }, "db4 db3 db2"},
		"speed beats priority":          {func(s scene) { s.db(2).Priority, s.seen(2).CatchUp = 100, time.Second }, "db3 db4 db2"},
		"under a second is no difference": {
			func(s scene) { s.db(3).Priority, s.seen(3).CatchUp = 100, 999*ms }, "db3 db2 db4"},
		"at equal priority the sooner wins": {func(s scene) { s.seen(2).CatchUp = 10 * ms }, "db3 db4 db2"},
		"one that applies nothing is last": {
			func(s scene) { s.seen(2).CatchUp, s.seen(3).CatchUp = decide.Stalled, time.Hour }, "db4 db3 db2"},
		"a newer version is last, however fast and preferred": {
			func(s scene) { s.seen(2).Series, s.db(2).Priority, s.seen(3).CatchUp = 906, 100, time.Minute }, "db4 db3 db2"},
		"the newest leaves most behind": {func(s scene) { s.seen(2).Series, s.seen(3).Series = 906, 900 }, "db4 db3 db2"},
		"a newer version if it is all there is": {
			func(s scene) { s.seen(2).Series, s.db(3).Priority, s.db(4).Priority = 906, 0, 0 }, "db2"},
		"never priority 0":             {func(s scene) { s.db(2).Priority = 0 }, "db3 db4"},
		"never one in maintenance":     {func(s scene) { s.db(3).Maintenance = true }, "db2 db4"},
		"never a diverged one":         {func(s scene) { s.seen(2).Errant = "x:1" }, "db3 db4"},
		"never an unfit one":           {func(s scene) { s.seen(2).Unfit = "it has a delay" }, "db3 db4"},
		"never one that has just gone": {func(s scene) { s.seen(2).Silence = 500 * ms }, "db3 db4"},
		"a lagging one will do":        {func(s scene) { s.seen(2).Lag = time.Minute }, "db2 db3 db4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := healthy()
			c.change(s)
			var names []string
			for _, instance := range decide.Candidates(s.View) {
				names = append(names, instance.Name)
			}
			assert.Equal(t, "["+c.want+"]", fmt.Sprint(names))
		})
	}
}

func TestReadySaysWhyNot(t *testing.T) {
	require.Empty(t, decide.Ready(healthy().View))
	ended := func(s scene, record state.Failover) { record.Finished, s.Settings.Failover = s.Now, &record }
	for want, change := range map[string]func(scene){
		"automatic failover is off":          func(s scene) { s.Settings.Topology.Policy.Auto = false },
		"a failover is under way":            func(s scene) { s.Settings.Failover = &state.Failover{} },
		"the syncer has stopped itself: gap": func(s scene) { s.Settings.Syncer.Halted = "gap" },
		"the syncer is stopped":              func(s scene) { s.Settings.Syncer.Running = false },
		"the source db1 is in maintenance":   func(s scene) { s.db(1).Maintenance = true },
		"replicates from another server":     func(s scene) { s.seen(1).Replication.Applying = true },
		"could lose commits: it timed out":   func(s scene) { s.Settings.Seen.Safety = state.Safety{Reason: "it timed out"} },
		"lasts until 2027-01-15T08:10:00Z": func(s scene) {
			ended(s, state.Failover{FailoverSupervision: state.FailoverSupervision{CooldownFrom: s.Now}})
		},
		"has only just failed: no luck": func(s scene) {
			ended(s, state.Failover{State: types.FailoverAborted, Error: "no luck", FailoverSupervision: state.FailoverSupervision{Automatic: true}})
		},
		"is far behind and applies nothing": func(s scene) {
			for n := 2; n <= 4; n++ {
				s.seen(n).Lag, s.seen(n).CatchUp = time.Minute, decide.Stalled
			}
		},
		"too few voters":                        func(s scene) { s.Votes = s.Votes[:1] },
		"m3 has seen the source commit without": func(s scene) { s.Votes[2].Async = true },
		"have not yet seen the source lossless": func(s scene) { s.Votes[1].Confirmed, s.Votes[2].Confirmed = false, false },
		"no voter has watched the source": func(s scene) {
			s.crashSource()
			s.everyVote(func(vote *liveness.Vote) { vote.Blind = 9 * time.Second })
		},
		"there is no replica to promote": func(s scene) {
			s.Settings.Topology.Instances, s.Instances = s.Settings.Topology.Instances[:1], s.Instances[:1]
		},
		"(db2: its priority is 0; db3: it is in maintenance; db4: it is unreachable: refused)": func(s scene) {
			s.db(2).Priority, s.db(3).Maintenance, s.seen(4).Refused, s.seen(4).Error = 0, true, true, "refused"
		},
	} {
		s := healthy()
		change(s)
		assert.Contains(t, decide.Ready(s.View), want)
	}
}

func TestHealth(t *testing.T) {
	for _, c := range []struct {
		db             int
		change         func(scene, *decide.Observation)
		state, problem string
	}{
		{1, func(scene, *decide.Observation) {}, types.InstanceOK, ""},
		{1, func(_ scene, o *decide.Observation) { o.ReadOnly, o.Boot = true, 2 }, types.InstanceFenced, "until the cluster has checked it"},
		{1, func(_ scene, o *decide.Observation) { o.ReadOnly = true }, types.InstanceBroken, "the cluster did not make it so"},
		{1, func(_ scene, o *decide.Observation) { o.Blocked = "a full disk" }, types.InstanceBroken, "cannot commit: a full disk"},
		{2, func(scene, *decide.Observation) {}, types.InstanceOK, ""},
		{2, func(_ scene, o *decide.Observation) { o.Lag = 6 * time.Second }, types.InstanceLagging, ""},
		{2, func(_ scene, o *decide.Observation) { o.Silence = 2 * time.Second }, types.InstanceOK, ""},
		{2, func(_ scene, o *decide.Observation) { o.Silence = 3 * time.Second }, types.InstanceUnreachable, "not answered for 3s"},
		{2, func(_ scene, o *decide.Observation) { *o = decide.Observation{} }, types.InstanceUnreachable, "yet"},
		{2, func(_ scene, o *decide.Observation) { o.Error = "access denied" }, types.InstanceBroken, "access denied"},
		{2, func(_ scene, o *decide.Observation) { o.Error, o.Foreign = "another server", true }, types.InstanceBroken, "instance rejoin db2"},
		{2, func(_ scene, o *decide.Observation) { o.Errant = "x:1" }, types.InstanceDiverged, "x:1; rebuild it with `binraft instance rejoin db2 --clone`"},
		{2, func(_ scene, o *decide.Observation) { o.Errant, o.NoClone = "x:1", "it is 5.7" }, types.InstanceDiverged, "cannot be cloned: it is 5.7"},
		{2, func(_ scene, o *decide.Observation) { o.Lacks = "it lacks x:1" }, types.InstanceBroken, "it lacks x:1"},
		{2, func(_ scene, o *decide.Observation) { o.HalfCloned = true }, types.InstanceBroken, "a clone has broken off"},
		{2, func(_ scene, o *decide.Observation) { o.Cloning = true }, types.InstanceFenced, "being cloned"},
		{2, func(_ scene, o *decide.Observation) { o.SemiSync = true }, types.InstanceBroken, "not fenced yet"},
		{2, func(_ scene, o *decide.Observation) { o.Replication.Attached = false }, types.InstanceFenced, "not attached"},
		{2, func(_ scene, o *decide.Observation) { o.Replication.ApplyError = "duplicate key" }, types.InstanceBroken, "its applier has stopped: duplicate key"},
		{2, func(_ scene, o *decide.Observation) { o.Replication.Applying = false }, types.InstanceBroken, "its applier was stopped"},
		{2, func(_ scene, o *decide.Observation) { o.Replication.Disconnected = 5 * time.Second }, types.InstanceBroken, "its receiver is not connected"},
		{2, func(_ scene, o *decide.Observation) { o.Failed, o.Failure = decide.Prepare, "denied" }, types.InstanceOK, "could not prepare it: denied"},
		{2, func(s scene, _ *decide.Observation) { s.db(2).Clone = &state.Clone{} }, types.InstanceFenced, "it is to be cloned"},
		{2, func(s scene, o *decide.Observation) { s.db(2).Clone, o.Series = &state.Clone{}, 906 }, types.InstanceFenced, "of its own MySQL series"},
	} {
		s := healthy()
		c.change(s, s.seen(c.db))
		health, problem := decide.Health(s.View, s.db(c.db), s.seen(c.db))
		assert.Equal(t, c.state, health, problem)
		assert.Contains(t, problem, c.problem)
		assert.Equal(t, c.problem == "", problem == "", problem)
	}
}

func TestInstancesThatAreToBeClonedAreNoDonors(t *testing.T) {
	s := healthy()
	s.db(2).Clone, s.db(3).Clone = &state.Clone{}, &state.Clone{}
	require.Equal(t, []decide.Action{{Kind: decide.Clone, Instance: "db2", Other: "db4"}, {Kind: decide.Clone, Instance: "db3", Other: "db4"}}, decide.Next(s.View))
}

// The source drops the syncer unknown to the leader, and is stopped cleanly. A lease that is granted on old news would pass its false OKs on.
func TestRepliesAreHeldOnceTheSourceMayHaveLostTheSyncer(t *testing.T) {
	require.Empty(t, decide.Route(healthy().View).Hold)
	for name, change := range map[string]func(scene){
		"the syncer knows":     func(s scene) { s.Syncer = decide.Syncer{} },
		"the source says so":   func(s scene) { s.Votes[0].Detached = true },
		"its semi-sync is off": func(s scene) { s.Votes[0].Async = true },
		"the last news is old": func(s scene) { s.Votes[0].Unverified = 2 * liveness.Interval },
	} {
		s := healthy()
		change(s)
		assert.NotEmpty(t, decide.Route(s.View).Hold, name)
		s.Settings.Seen.Safety.Lossless = false
		assert.Empty(t, decide.Route(s.View).Hold, "%s, but no failover would follow", name)
	}
}

// The voters have just come through an outage. The detection of a death would use up what is left of their allowance.
func TestReadyLeavesTimeToDetectADeath(t *testing.T) {
	s := healthy()
	s.everyVote(func(vote *liveness.Vote) { vote.Blind = 7 * time.Second })
	require.NotEmpty(t, decide.Ready(s.View))
}

// The candidate is opened, takes a direct client's commit and restarts. If it were dropped it would have diverged, like the old source.
func TestTheLastCandidateIsKeptOnceItMayHaveTakenWrites(t *testing.T) {
	s := healthy()
	s.db(3).Priority, s.db(4).Priority = 0, 0
	s.crashSource()
	record, syncer := *s.commitNext(t), s.Settings.Syncer
	record.Step, syncer.Source, syncer.Running = types.StepOpen, record.Candidate, true
	s.apply(t, state.Command{SetFailover: &record, SetSyncer: &state.SetSyncer{Generation: s.Settings.Generation, Syncer: syncer}})
	s.seen(2).Refused, s.seen(2).Error = true, "connection refused"
	require.Empty(t, decide.Next(s.View))

	*s.seen(1) = decide.Observation{Stamp: s.Settings.Stamp(), Series: 804, SemiSync: true}
	require.Equal(t, []decide.Action{{Kind: decide.Fence, Instance: "db1"}}, decide.Next(s.View))
	*s.seen(1) = *s.seen(3)
	require.True(t, s.commitNext(t).Repointed)
	require.False(t, s.Settings.Syncer.Running)
	require.Equal(t, "db1", s.commitNext(t).Candidate.Addr)
}

func TestASlowCandidateGivesWayAndStaysInReserve(t *testing.T) {
	s := healthy()
	s.db(4).Priority, s.seen(3).Series = 0, 906
	s.crashSource()
	require.Equal(t, "db2", s.commitNext(t).Candidate.Addr)
	s.seen(2).CatchUp = time.Minute
	require.Empty(t, decide.Next(s.View), "the others could not follow db3")

	s.seen(3).Series = 804
	require.Equal(t, types.StepChoose, s.commitNext(t).Step)
	require.Equal(t, "db3", s.commitNext(t).Candidate.Addr)

	s.seen(3).Refused, s.seen(3).Error = true, "connection refused"
	require.Equal(t, types.StepChoose, s.commitNext(t).Step)
	require.Equal(t, "db2", s.commitNext(t).Candidate.Addr)
}

func TestASourceThatRefusedIsProbedAgainAfterAChangeBeforeItIsReplaced(t *testing.T) {
	s := healthy()
	s.crashSource()
	s.seen(1).Refused, s.seen(1).Error, s.seen(1).Stamp = true, "connection refused", s.Settings.Stamp()-1
	require.Empty(t, decide.Next(s.View))
	s.seen(1).Stamp = s.Settings.Stamp()
	require.True(t, s.commitNext(t).Automatic)
}

func TestThePolicyDoesNotCloneOverADelayedReplica(t *testing.T) {
	s := healthy()
	s.Settings.Topology.Policy.Rebuild, s.db(2).Joined = types.RebuildClone, true
	s.seen(2).Errant, s.seen(2).Saved, s.seen(2).Unfit = "x:1", true, "it is a delayed replica"
	require.Empty(t, decide.Next(s.View))
	s.seen(2).Unfit = ""
	require.NotNil(t, decide.Next(s.View)[0].Command.SetTopology.Instances[1].Clone)
}

func TestAReceiverIsNotStartedUnderAScriptThatHasJustStoppedIt(t *testing.T) {
	s := healthy()
	s.seen(2).Replication = decide.Replication{Attached: true, ListsMembers: true, Disconnected: 500 * time.Millisecond}
	require.Empty(t, decide.Next(s.View))
	s.seen(2).Replication.Disconnected = 2 * time.Second
	require.Equal(t, decide.Attach, decide.Next(s.View)[0].Kind)
}
