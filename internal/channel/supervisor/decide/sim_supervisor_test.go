package decide_test

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/router"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
)

const (
	probeInterval = 500 * ms
	// restTime follows an action that has failed.
	restTime = time.Second
)

// leader is what a member has only during one term.
type leader struct {
	*member
	term    *scope
	grantor *router.Grantor
	route   router.Route
	thought time.Duration

	ballots  [maxMembers]ballot
	lossless time.Time

	generation uint64
	following  *scope
	dump       *dump
	live       live

	// step ends when the failover's record changes.
	step    *scope
	stepFor *state.Failover
	// failingSince is when the present step first failed, or 0.
	failingSince time.Duration

	view       decide.View
	probes     [maxServers]probe
	stamp      uint64
	committing bool
}

// probe is the leader's watch of one instance.
type probe struct {
	// resting is the process while it sleeps.
	resting *process
	// asked is when the first unanswered probe began, or 0.
	asked time.Duration
	// actions counts the starts and ends of actions. A probe that overlaps one is not current.
	actions int
	failed  time.Duration
	errant  transactions
}

func newLeader(m *member) *leader {
	w := m.world
	l := &leader{member: m, term: m.life.child(), grantor: router.NewGrantor(w.term, w.now), following: &scope{}, step: &scope{}}
	l.view = decide.View{Leader: m.name, Quorum: w.quorum(), Instances: make([]decide.Observation, len(w.servers))}
	w.spawn(l.term, 0, l.checkQuorum)
	for at := range w.servers {
		w.spawn(l.term, w.latency(), func(p *process) { l.keepProbing(p, at) })
	}
	return l
}

func (l *leader) settingsChanged() {
	l.followSettings()
	l.driveFailover()
	if stamp := l.settings.Stamp(); stamp != l.stamp {
		l.stamp = stamp
		for at := range l.world.servers {
			l.hurry(at)
		}
	}
	l.think()
}

func (l *leader) hurry(at int) {
	if p := l.probes[at].resting; p != nil {
		l.world.wake(p, l.world.between(ms/5, 4*ms))
	}
}

func (l *leader) keepProbing(p *process, at int) {
	w, s, probe, seen := l.world, l.world.servers[at], &l.probes[at], &l.view.Instances[at]
	for {
		stamp, actions, before := l.settings.Stamp(), probe.actions, *seen
		if probe.asked == 0 {
			probe.asked = w.now
		}
		var found decide.Observation
		var holdings transactions
		c, err := l.dial(p, s, statementTimeout)
		if err == nil {
			found, holdings = l.observe(s), s.holdings()
			err = c.reply()
		}
		overlaps := actions != probe.actions || seen.Busy
		if seen.Refused = errors.Is(err, errRefused); err != nil {
			seen.Error = err.Error()
		} else if probe.asked = 0; !overlaps || found.Cloning {
			l.compare(at, &found, holdings)
			found.Busy, found.Resting, found.Failed, found.Failure = seen.Busy, seen.Resting, seen.Failed, seen.Failure
			*seen = found
		}
		if seen.Stamp = stamp; overlaps {
			seen.Stamp = 0
		}
		if before.Stamp != seen.Stamp || before.Error != seen.Error {
			l.think()
		}
		if stamp == l.settings.Stamp() && actions == probe.actions {
			probe.resting = p
			p.sleep(probeInterval)
			probe.resting = nil
		}
	}
}

func (l *leader) observe(s *server) decide.Observation {
	s.apply()
	seen := decide.Observation{
		Series: s.series, Boot: s.boot, ReadOnly: s.readOnly, Fenced: s.readOnly, SemiSync: s.semiSync, Prepared: s.startsReadOnly,
		Cloning: s.cloning, HalfCloned: s.halfCloned, LastClone: strconv.Itoa(s.clones),
		Replication: decide.Replication{Attached: s.attached, ListsMembers: true, Receiving: s.replicating, Applying: s.replicating, Disconnected: stoppedFor(s.replicating)},
	}
	if s.replicating && s.receiveFailing != 0 {
		seen.Replication.Disconnected = l.world.now - s.receiveFailing
	}
	return seen
}

// compare adds how an instance that is not the source stands to the cluster.
func (l *leader) compare(at int, seen *decide.Observation, holdings transactions) {
	s := l.world.servers[at]
	errant := holdings.minus(l.log)
	if source, found := l.settings.Source(); source.UUID == s.uuid {
		return
	} else if found { // the cluster is about to get these
		server := l.world.server(source.Name)
		errant = errant.minus(server.wrote.plus(server.executed))
	}
	if !holdings.contains(l.log) {
		if seen.Lag, seen.CatchUp = s.applyTime, s.applyTime; !seen.Replication.Applying {
			seen.CatchUp = decide.Stalled
		}
	}
	if !errant.empty() {
		seen.Errant, seen.Saved, l.probes[at].errant = "some", l.world.saved(l.settings, s).contains(errant), errant
	}
}

// saved is what the listed files hold of an instance's transactions.
func (w *world) saved(settings *state.Settings, s *server) (all transactions) {
	for _, file := range settings.Topology.ErrantFiles {
		if file.Instance == s.name && !file.Rebuilt {
			all = all.plus(w.files[file.Size])
		}
	}
	return all
}

func (l *leader) look() *decide.View {
	w, v := l.world, &l.view
	v.Now, v.Settings = w.clock(), l.settings
	v.Votes, v.Syncer = l.votes(v.Votes[:0], v.Now), decide.Syncer{Connected: l.live.connected, Sampled: l.live.sampled}
	v.Serving = v.Serving[:0]
	for _, m := range w.members {
		if w.talks(&l.host, &m.host) {
			v.Serving = append(v.Serving, m.name)
		}
	}
	for at := range v.Instances {
		seen, probe := &v.Instances[at], &l.probes[at]
		if seen.Silence, seen.Resting = 0, seen.Failed != "" && w.now < probe.failed+restTime; probe.asked != 0 {
			seen.Silence = w.now - probe.asked
		}
	}
	return v
}

// think is one round of the supervisor.
func (l *leader) think() {
	if l.term.ended {
		return
	}
	v, before := l.look(), l.route
	l.route, l.thought = decide.Route(v), l.world.now
	if l.route.Source != before.Source || l.route.Fences != before.Fences || l.route.Hold != before.Hold {
		l.world.note("%s routes to %q, and holds for %q", l.name, l.route.Source.Name, l.route.Hold)
		l.push()
	}
	if l.committing {
		return
	}
	for _, action := range decide.Next(v) {
		l.world.judge(l, action)
		switch action.Kind {
		case decide.Report:
			l.world.refused(action.Command.Events[0].Message)
		case decide.Commit, decide.MoveLeader:
			l.commitAction(action)
		default:
			l.startAction(action)
		}
	}
	if !l.committing {
		l.recordWriter()
	}
}

// recordWriter notes the source whenever a current observation shows that it takes writes.
func (l *leader) recordWriter() {
	settings := l.settings
	at := slices.Index(l.world.servers, l.watched)
	seen := &l.view.Instances[at]
	if settings.Failover.Active() || seen.Stamp != settings.Stamp() || seen.Error != "" || seen.ReadOnly {
		return
	}
	if was := &settings.Topology.Writer; was.UUID != l.watched.uuid || was.Boot != seen.Boot || was.Fences != settings.Fences() || was.SemiSync.Enabled != seen.SemiSync {
		topology := settings.Topology
		topology.Writer = state.Writer{UUID: l.watched.uuid, Boot: seen.Boot, Fences: settings.Fences(), SemiSync: semiSyncSettings(seen.SemiSync)}
		l.commitAction(decide.Action{Kind: decide.Commit, Command: &state.Command{SetTopology: &topology, Stamp: settings.Stamp()}})
	}
}

func (l *leader) commitAction(action decide.Action) {
	w := l.world
	l.committing = true
	w.spawn(l.term, 0, func(p *process) {
		err := l.commit(p, *action.Command)
		if action.Kind == decide.MoveLeader && err == nil {
			if next := w.member(action.Other); l.leads() && w.talks(&l.host, &next.host) && w.hasQuorum(next) {
				w.elect(next)
			}
			p.sleep(liveness.Interval)
		}
		l.committing = false
		if err == nil {
			l.think()
		}
	})
}

// claim ends any other member's session on a server, and only then makes sure that this one's orders are still the latest.
func (l *leader) claim(p *process, s *server, stillWanted func() bool) (session, error) {
	c, err := l.dial(p, s, statementTimeout)
	if err != nil {
		return c, err
	}
	var claim int
	if err := c.execAll(func(s *server) { s.claims++; claim = s.claims }); err != nil {
		return c, err
	}
	c.claim = claim
	l.confirm(p)
	if !stillWanted() {
		return c, state.ErrOutdated
	}
	l.world.tempt(l.member, s)
	p.sleep(l.world.latency())
	return c, nil
}

func (l *leader) startAction(action decide.Action) {
	w, s, settings := l.world, l.world.server(action.Instance), l.settings
	at := slices.Index(w.servers, s)
	probe, seen := &l.probes[at], &l.view.Instances[at]
	probe.actions++
	seen.Busy, seen.Stamp = true, 0
	errant, boot := probe.errant, seen.Boot
	w.note("%s begins to %s %s %s", l.name, action.Kind, s.name, action.Other)
	w.spawn(l.term, 0, func(p *process) {
		c, err := l.claim(p, s, func() bool { return l.settings.Stamp() == settings.Stamp() && s.boot == boot })
		if err == nil {
			err = l.carryOut(&c, action, settings, errant)
		}
		probe.actions++
		seen.Busy, seen.Stamp, seen.Failed, seen.Failure = false, 0, "", ""
		if err != nil && !errors.Is(err, state.ErrOutdated) {
			w.note("%s could not %s %s: %v", l.name, action.Kind, s.name, err)
			seen.Failed, seen.Failure, probe.failed = action.Kind, err.Error(), w.now
		}
		l.hurry(at)
		l.think()
	})
}

var errLacking = errors.New("it lacks transactions that the cluster holds")

func (l *leader) carryOut(c *session, action decide.Action, settings *state.Settings, errant transactions) error {
	w := l.world
	switch action.Kind {
	case decide.Fence:
		return c.execAll(
			func(s *server) { s.readOnly = true; s.dropClients() },
			func(s *server) { s.setSemiSync(false); s.startsReadOnly, s.startsSemiSync = true, false })
	case decide.Prepare:
		return c.execAll(func(s *server) { s.startsReadOnly = true })
	case decide.Attach:
		return c.execAll(stopReplicating, replicateFrom(w.member(action.Other)))
	case decide.Save:
		if err := c.execAll(func(*server) {}); err != nil {
			return err
		}
		topology := l.settings.Topology
		// A file's size stands for its content.
		topology.ErrantFiles = append(slices.Clip(topology.ErrantFiles), state.ErrantFile{Instance: action.Instance, Size: int64(len(w.files))})
		w.files = append(w.files, errant)
		return l.commit(c.process, state.Command{SetTopology: &topology})
	case decide.Clone:
		return l.clone(c, w.server(action.Other))
	case decide.Open:
		if !c.server.holdings().contains(l.log) {
			return errLacking
		}
		semiSync := settings.Topology.Writer.SemiSync
		if settings.Topology.Writer.UUID != c.server.uuid {
			semiSync = settings.Failover.SemiSync
		}
		return c.execAll(forgetChannel, func(s *server) { s.setSemiSync(s.semiSync || semiSync.Enabled) },
			func(s *server) { takeWrites(s); w.reached[reopenings]++ })
	}
	panic("the simulation lacks the action " + action.Kind)
}

// clone drops the server's data at once. The copy goes on without the leader, and breaks off if the donor or the session goes.
func (l *leader) clone(c *session, donor *server) error {
	w, session := l.world, *c
	outcome, ended := errDropped, false
	copyData := func(p *process) {
		s := session.server
		if s.boot == session.boot && !s.down {
			if s.cloning, s.halfCloned = false, true; session.alive() && w.talks(&s.host, &donor.host) && !donor.cloning && !donor.halfCloned {
				donor.apply()
				s.executed, s.halfCloned, s.clones, outcome = donor.executed, false, s.clones+1, nil
				s.crash()
				p.sleep(w.between(ms, time.Second))
				s.start()
			}
		}
		ended, w.changed = true, true
	}
	if err := c.execAll(func(s *server) {
		w.checkClone(s)
		forgetChannel(s)
		s.cloning, s.executed, s.wrote = true, transactions{}, transactions{}
		w.spawn(nil, w.between(100*ms, 2*time.Second), copyData)
	}); err != nil {
		return err
	}
	c.await(forever, func() bool { return ended })
	return outcome
}

// switchOver is an operator's `binraft failover`, after a preflight that has reached both servers.
func (l *leader) switchOver(p *process) {
	w, settings, old, candidates := l.world, l.settings, l.watched, decide.Candidates(l.look())
	if settings.Failover.Active() || len(candidates) == 0 || !w.talks(&l.host, &old.host) {
		return
	}
	candidate := pick(w.scheduler, candidates)
	record := state.Failover{
		Generation: settings.Generation, State: types.FailoverRunning, Step: types.StepApproach, Started: w.clock(),
		Old: settings.Syncer, OldUUID: old.uuid, OldAccess: accessOf(old), SemiSync: semiSyncSettings(settings.Seen.Safety.SemiSync.Enabled),
		Candidate: settings.SyncerLogin(candidate.Addr), CandidateUUID: candidate.UUID,
	}
	if last := settings.Failover; last != nil {
		record.Revision, record.Fences, record.CooldownFrom = last.Revision, last.Fences, last.CooldownFrom
	}
	_ = l.commit(p, state.Command{SetFailover: &record}) // an operator who is refused gives up
}

// stoppedFor takes a stopped receiver to have been stopped for a while. No simulated operator is in the midst of changing one.
func stoppedFor(replicating bool) time.Duration {
	if replicating {
		return 0
	}
	return 2 * time.Second
}
