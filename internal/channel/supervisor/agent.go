package supervisor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/clock"
)

const (
	// repeatPause separates two actions of a kind that succeed and yet are called for again.
	repeatPause = time.Second
	// connectPause is the time that a receiver gets to connect, before it is pointed at another member.
	connectPause = 5 * time.Second
	// maxTick is the most that one look adds to a silence. A leader that was itself paused has not been listening.
	maxTick = 5 * tickInterval
)

// agent is the leader's side of one instance. It has what the prober has seen, and runs one action at a time.
type agent struct {
	supervisor *Supervisor
	term       uint64
	name, addr string
	uuid       uuid.UUID
	// start runs a function in the background, with a context that stop ends.
	start func(func(context.Context))
	stop  context.CancelFunc
	// probeNow cuts the prober's pause short.
	probeNow chan struct{}

	mu   sync.Mutex
	seen sighting
	// asking tells that a probe has had no answer yet, and silence for how long, up to ticked.
	asking  bool
	silence time.Duration
	ticked  time.Time
	// actions counts the beginnings and ends of actions. A probe during which it changed is not current.
	actions uint64
	running decide.Kind
	// last is the kind of the last action, which ended at ended, with failure. It is not repeated before restUntil.
	last             decide.Kind
	failure          string
	ended, restUntil time.Time
	rests            backoff.BackOff
	// reattach is an operator's wish to have its replication started again.
	reattach bool
}

// sighting is the result of a probe.
type sighting struct {
	decide.Observation
	status instance.Status
	setup  instance.Setup
	// behind counts the transactions that it lacks, and knownLag tells that Lag was measured.
	behind   int64
	knownLag bool
	// schedule is nil unless it is the source and that has been read.
	schedule *state.Schedule
	serverID uint32
}

func startAgent(ctx context.Context, running *sync.WaitGroup, s *Supervisor, term uint64, of state.Instance) *agent {
	a := &agent{supervisor: s, term: term, name: of.Name, addr: of.Addr, uuid: of.UUID, probeNow: make(chan struct{}, 1)}
	ctx, a.stop = context.WithCancel(ctx)
	a.start = func(work func(context.Context)) { running.Go(func() { work(ctx) }) }
	a.start((&prober{agent: a}).run)
	return a
}

// serves tells whether the agent, which may be nil, is that of the instance as it is now.
func (a *agent) serves(i state.Instance) bool {
	return a != nil && a.addr == i.Addr && a.uuid == i.UUID
}

func (a *agent) observation(members []string) decide.Observation {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tick()
	seen := a.seen.Observation
	seen.Silence, seen.Busy = a.silence, a.running != ""
	seen.Replication.Attached = seen.Replication.Attached && !a.reattach
	seen.Replication.ListsMembers = !a.seen.setup.HasMemberList || len(members) == 0 || slices.Equal(a.seen.setup.Members, members)
	if a.failure != "" {
		seen.Failed, seen.Failure, seen.Resting = a.last, a.failure, time.Now().Before(a.restUntil)
	}
	return seen
}

func (a *agent) sighting() sighting {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.seen
}

func (a *agent) tick() {
	now := time.Now()
	if a.asking {
		a.silence += min(now.Sub(a.ticked), maxTick)
	}
	a.ticked = now
}

// asks notes the start of a probe, and returns what its result is to be passed to record with.
func (a *agent) asks() (actions uint64, last sighting) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tick()
	a.asking = true
	return a.actions, a.seen
}

// answers notes a sign of life. While the probe has more to ask, a new silence begins at once.
func (a *agent) answers(more bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asking, a.silence, a.ticked, a.seen.Refused = more, 0, time.Now(), false
}

// record keeps a probe's result. What it saw in the midst of a brief action is dropped, as the action may have lifted the fence for a moment.
func (a *agent) record(actions uint64, seen sighting) {
	defer wake(a.supervisor.wakeup)
	a.mu.Lock()
	defer a.mu.Unlock()
	if overlaps := actions != a.actions || a.running != ""; !overlaps {
		a.seen = seen
	} else if seen.Error != "" || a.running == decide.Clone || a.running == decide.Save {
		a.seen = seen
		a.seen.Stamp = 0
	}
}

// begin starts an action, unless the same has only just been done.
func (a *agent) begin(action decide.Action, view *decide.View) {
	a.mu.Lock()
	defer a.mu.Unlock()
	pause := repeatPause
	if replication := a.seen.Replication; action.Kind == decide.Attach && replication.Attached && replication.Disconnected > time.Since(a.ended) {
		pause = connectPause
	}
	if a.running != "" || a.seen.Stamp != view.Settings.Stamp() || a.last == action.Kind && a.failure == "" && time.Since(a.ended) < pause {
		return
	}
	work := task{agent: a, action: action, view: view, seen: a.seen}
	// A receiver that cannot connect is pointed at one member after another, which is not worth an event each time.
	work.repeated = a.last == action.Kind && (a.failure != "" || pause == connectPause)
	a.running, a.seen.Stamp = action.Kind, 0
	a.actions++
	if a.start(work.run); action.Kind == decide.Fence {
		wake(a.probeNow)
	}
}

func (a *agent) fencing() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running == decide.Fence
}

// end notes an action's outcome, and tells whether its failure is a new one.
func (a *agent) end(err error) (news bool) {
	defer wake(a.probeNow)
	a.mu.Lock()
	defer a.mu.Unlock()
	kind, failure := a.running, ""
	if err != nil {
		failure = err.Error()
	}
	if a.last != kind || a.failure == "" {
		news, a.rests = err != nil, clock.Backoff(250*time.Millisecond, 5*time.Second)
		if kind == decide.Save || kind == decide.Clone { // these move much data
			a.rests = clock.Backoff(2*time.Second, 10*time.Minute)
		}
	}
	a.running, a.last, a.failure, a.ended = "", kind, failure, time.Now()
	a.restUntil, a.reattach = a.ended.Add(a.rests.NextBackOff()), a.reattach && (kind != decide.Attach || err != nil)
	a.actions++
	return news
}

// skip ends an action that was overtaken before it had changed anything.
func (a *agent) skip() {
	defer wake(a.probeNow)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = ""
	a.actions++
}

// idle forgets a failure once nothing calls for that action any more.
func (a *agent) idle(seen decide.Observation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if seen.Failure != "" && !seen.Resting && seen.Stamp == a.supervisor.state.Settings().Stamp() && a.running == "" {
		a.last, a.failure = "", ""
	}
}

// retry has the instance looked at anew, without waiting out any pause. With reattach its replication is started again.
func (a *agent) retry(reattach bool) {
	defer wake(a.probeNow)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last, a.failure, a.reattach, a.seen.Stamp = "", "", reattach, 0
	a.actions++
}

// describe puts an instance in the words of the REST API. The agent may be nil.
func (a *agent) describe(view *decide.View, of *state.Instance, seen *decide.Observation) types.Instance {
	described := types.Instance{
		Name: of.Name, MySQLAddr: of.Addr, Priority: of.Priority, Role: types.RoleReplica, ServerUUID: of.UUID.String(),
		Maintenance: of.Maintenance, Cloning: of.Clone != nil, ErrantGTIDSet: seen.Errant, NotCandidate: decide.NotCandidate(view, of, seen), ErrantFiles: []types.ErrantFile{},
	}
	if source, _ := view.Settings.Source(); source.Name == of.Name {
		described.Role = types.RoleSource
	}
	described.State, described.LastError = decide.Health(view, of, seen)
	for _, file := range view.Settings.Topology.ErrantFilesOf(of.Name) {
		described.ErrantFiles = append(described.ErrantFiles, file.Describe())
	}
	if a == nil {
		described.LastError = noLeader
		return described
	}
	last := a.sighting()
	described.AppliedGTIDSet, described.Version, described.Behind = last.status.Executed.String(), last.status.Version, last.behind
	if last.knownLag && last.Error == "" && described.State != types.InstanceUnreachable {
		described.LagSeconds = new(last.Lag.Round(time.Millisecond).Seconds())
		if last.CatchUp < decide.Stalled {
			described.CatchUpSeconds = new(last.CatchUp.Round(time.Millisecond).Seconds())
		}
	}
	return described
}
