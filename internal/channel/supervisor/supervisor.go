// Package supervisor looks after a channel's MySQL instances while its member leads. It probes each of them,
// has the package decide turn that into actions, and carries those out. It also serves the REST calls on instances,
// the failover policy and events.
package supervisor

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/backlog"
	"binraft/internal/channel/errant"
	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/history"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/clock"
	"binraft/raftnode"
	"binraft/syncer"
)

// tickInterval is how often the supervisor decides when nothing wakes it, as a silence grows unannounced.
const tickInterval = 100 * time.Millisecond

// Config is what a Supervisor needs.
type Config struct {
	Group    *group.Group
	History  history.History
	Syncer   *syncer.Syncer
	Liveness *liveness.Monitor
	Health   *health.Monitor
	Errant   *errant.Store
	Backlog  *backlog.Meter
	// RefuseOwnPort fails for the address of a member's write port or read port.
	RefuseOwnPort func(ctx context.Context, addr string) error
	Logger        *logrus.Entry
}

// Supervisor is one member's supervisor. It probes and acts only while the member leads.
type Supervisor struct {
	config  Config
	state   *state.State
	members memberAddrs
	// wakeup has the loop decide now.
	wakeup chan struct{}
	// editing keeps two requests from adding the same server under two names, and creating two agents from each making the instances' account.
	editing, creating sync.Mutex

	mu sync.Mutex
	// agents has one for each instance by its name, while this member leads.
	agents map[string]*agent
	route  router.Route
	// rerouted closes when the route changes, and decided after each decision.
	rerouted, decided chan struct{}
}

// New returns an idle supervisor.
func New(config Config) *Supervisor {
	return &Supervisor{
		config: config, state: config.History.State, wakeup: make(chan struct{}, 1),
		rerouted: make(chan struct{}), decided: make(chan struct{}),
	}
}

// Lead looks after the instances until the term ends with ctx.
func (s *Supervisor) Lead(ctx context.Context, term uint64) {
	var running sync.WaitGroup
	defer s.keepAgents(ctx, &running, term, nil)
	defer running.Wait()
	running.Go(func() { s.followSyncer(ctx) })
	running.Go(func() { s.members.follow(ctx, s.config.Group, s.config.Health) })
	announcer := newAnnouncer(s.state)
	for ctx.Err() == nil {
		settings, changed := s.state.WatchSettings()
		s.keepAgents(ctx, &running, term, settings.Topology.Instances)
		view, agents := s.view()
		s.publish(decide.Route(view))
		var tick <-chan time.Time
		if len(agents) > 0 || view.Settings.Policy().Auto || view.Settings.Failover.Active() {
			s.step(ctx, term, view, agents, announcer)
			tick = time.After(tickInterval)
		}
		select {
		case <-changed:
		case <-s.wakeup:
		case <-s.config.Liveness.Changed():
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// step does what one view calls for. A command that fails is decided again.
func (s *Supervisor) step(ctx context.Context, term uint64, view *decide.View, agents []*agent, announcer *announcer) {
	actions := decide.Next(view)
	var events []state.Event
	for _, action := range actions {
		switch action.Kind {
		case decide.Commit:
			_ = s.commit(ctx, term, *action.Command)
			return
		case decide.MoveLeader:
			s.moveLeader(ctx, term, action)
			return
		case decide.Report:
			events = announcer.unreported(view, action.Command.Events)
		}
	}
	for i, a := range agents {
		at := slices.IndexFunc(actions, func(action decide.Action) bool { return action.Instance == view.Settings.Topology.Instances[i].Name })
		if a != nil && at >= 0 {
			a.begin(actions[at], view)
		} else if a != nil {
			a.idle(view.Instances[i])
		}
	}
	command := bookkeeping(view, agents)
	if command.Events = slices.Concat(command.Events, events, announcer.changes(view)); command.SetTopology != nil || len(command.Events) > 0 {
		_ = s.commit(ctx, term, command)
	}
}

func (s *Supervisor) moveLeader(ctx context.Context, term uint64, action decide.Action) {
	if s.commit(ctx, term, *action.Command) != nil {
		return
	}
	if err := s.config.Group.TransferLeadership(ctx, action.Other); err != nil && ctx.Err() == nil {
		s.config.Logger.WithError(err).Warn("could not hand over to a member that reaches the source")
		_ = clock.Sleep(ctx, s.config.Group.ElectionTimeout)
	}
}

// commit replicates a command, and logs its events.
func (s *Supervisor) commit(ctx context.Context, term uint64, command state.Command) error {
	command.Events = s.config.Group.Sign(command.Events...)
	err := s.config.Group.Execute(ctx, term, command)
	if err != nil && !errors.Is(err, state.ErrOutdated) {
		_ = clock.Sleep(ctx, tickInterval) // as while leadership is handed over, when each try fails at once
	}
	for _, event := range command.Events {
		if err == nil {
			s.config.Logger.WithField("event", event.Kind).Info(event.Message)
		}
	}
	return err
}

func (s *Supervisor) requireVersion() error {
	return s.config.Group.Status().Membership.Require(raftnode.Version3, "looking after instances")
}

// update commits what change makes of the current topology. It needs the leader.
func (s *Supervisor) update(ctx context.Context, term uint64, change func(*state.Settings) (state.Command, error)) error {
	if err := s.requireVersion(); err != nil {
		return err
	}
	for {
		settings := s.state.Settings()
		command, err := change(settings)
		if err != nil {
			return err
		}
		command.Stamp = settings.Stamp()
		if err := s.commit(ctx, term, command); !errors.Is(err, state.ErrOutdated) {
			return err
		}
	}
}

// followSyncer passes on what the syncer sees of the source, until ctx ends.
func (s *Supervisor) followSyncer(ctx context.Context) {
	var before syncer.Live
	for {
		live, changed := s.config.Syncer.Live()
		if settings := s.state.Settings(); live.Lossless && live.Generation == settings.Generation {
			s.config.Liveness.SawLossless(settings, live.Asked)
		}
		if live.Connected != before.Connected || live.Sampled != before.Sampled {
			s.config.Liveness.Hurry()
			wake(s.wakeup)
		}
		before = live
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// keepAgents starts and stops agents until there is one for each of the instances.
func (s *Supervisor) keepAgents(ctx context.Context, running *sync.WaitGroup, term uint64, instances []state.Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := make(map[string]*agent, len(instances))
	for _, instance := range instances {
		if kept[instance.Name] = s.agents[instance.Name]; !kept[instance.Name].serves(instance) {
			kept[instance.Name] = startAgent(ctx, running, s, term, instance)
		}
	}
	for name, a := range s.agents {
		if kept[name] != a {
			a.stop()
		}
	}
	s.agents = kept
}

// view returns what this member knows now, and the instances' agents in its order. An agent is nil on a member that does not lead.
func (s *Supervisor) view() (*decide.View, []*agent) {
	// In this order a run that the syncer reports is one that the settings know of.
	live, _ := s.config.Syncer.Live()
	settings := s.state.Settings()
	view := &decide.View{
		Now: time.Now(), Settings: settings, Leader: s.config.Group.Self, Quorum: s.config.Group.Status().Membership.Quorum(),
		Votes: s.config.Liveness.Votes(settings.Syncer.Source.Addr), Instances: make([]decide.Observation, len(settings.Topology.Instances)),
	}
	if live.Generation == settings.Generation {
		view.Syncer = decide.Syncer{Connected: live.Connected, Sampled: live.Sampled}
	}
	view.Members, view.Serving = s.members.get()
	agents := make([]*agent, len(view.Instances))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, instance := range settings.Topology.Instances {
		if a := s.agents[instance.Name]; a.serves(instance) {
			agents[i], view.Instances[i] = a, a.observation(view.Members)
		}
	}
	return view, agents
}

// Route returns where the write port and the read port lead, and a channel that closes when that may have changed. It needs the leader.
func (s *Supervisor) Route() (router.Route, <-chan struct{}) {
	s.mu.Lock()
	rerouted := s.rerouted
	s.mu.Unlock()
	view, _ := s.view()
	return decide.Route(view), rerouted
}

func (s *Supervisor) publish(route router.Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.decided)
	s.decided = make(chan struct{})
	if !reflect.DeepEqual(route, s.route) {
		close(s.rerouted)
		s.route, s.rerouted = route, make(chan struct{})
	}
}

// await returns the first view that satisfies done, or the one at the end of the given time.
func (s *Supervisor) await(ctx context.Context, limit time.Duration, done func(*decide.View) bool) (*decide.View, []*agent) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		s.mu.Lock()
		decided := s.decided
		s.mu.Unlock()
		if view, agents := s.view(); done(view) || ctx.Err() != nil || !s.config.Group.Leads() {
			return view, agents
		}
		select {
		case <-decided:
		case <-ctx.Done():
		}
	}
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
