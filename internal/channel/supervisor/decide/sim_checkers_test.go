package decide_test

import (
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
)

// acknowledge checks an OK that a write port passes on.
func (w *world) acknowledge(c *client) {
	if w.tracing {
		w.note("%s passes on the OK of %s for %v", c.port.name, c.server.name, c.sent)
	}
	if w.writer != nil && c.server != w.writer && c.fences <= w.writerFences {
		w.fail("single writer: %s acknowledges %v after its successor %s has acknowledged a commit", c.server.name, c.sent, w.writer.name)
	}
	w.writer, w.writerFences, w.acknowledged = c.server, max(w.writerFences, c.fences), w.acknowledged.plus(c.sent)
	w.checkDurable()
}

// checkDurable holds for a source that is not lossless too, as nothing here forces a failover.
func (w *world) checkDurable() {
	if s := w.writer; s != nil && !s.holdings().contains(w.acknowledged) {
		w.fail("durable: the source %s lacks the acknowledged %v", s.name, w.acknowledged.minus(s.holdings()))
	}
}

func (w *world) checkClone(s *server) {
	w.reached[clones]++
	errant := s.holdings().minus(w.log)
	if unsaved := errant.minus(w.saved(w.settings, s)); !unsaved.empty() {
		w.fail("saved: a clone destroys %v on %s", unsaved, s.name)
	} else if errant.empty() && !s.halfCloned {
		w.fail("needless: a clone destroys the data of %s, which is sound", s.name)
	}
}

// noticeTime is how long a voter may take to tell the leader that the source answers again.
const noticeTime = 2500 * ms

// judge checks a decision against what is true, at the moment of its making.
func (w *world) judge(l *leader, action decide.Action) {
	switch command := action.Command; {
	case action.Kind == decide.Open && action.Instance != l.settings.Syncer.Source.Addr:
		w.fail("one source: %s is to be opened, and %s is the source", action.Instance, l.settings.Syncer.Source.Addr)
	case action.Kind == decide.Save:
		if s := w.server(action.Instance); l.leads() && w.saved(l.settings, s).contains(l.probes[slices.Index(w.servers, s)].errant) {
			w.fail("needless: the errant transactions of %s are saved again", s.name)
		}
	case command != nil && command.SetFailover != nil && !l.settings.Failover.Active():
		w.checkWatched(l.watched)
		reaching := 0
		for _, m := range w.members {
			if m.reaches[slices.Index(w.servers, l.watched)] < w.now-noticeTime && m.watched == l.watched {
				reaching++
			}
		}
		if reaching >= w.quorum() {
			w.fail("dead: %s begins a failover while %d voters reach the source %s", l.name, reaching, l.watched.name)
		}
	}
}

// record checks and counts a command that has just been committed.
func (w *world) record(command *state.Command, next *state.Settings) {
	was, now := w.settings.Failover, next.Failover
	if w.tracing {
		w.noteCommand(command, next)
	}
	for _, event := range command.Events {
		switch event.Kind {
		case types.EventLeaderMoved:
			w.reached[movedLeaders]++
		case types.EventCandidateChanged:
			w.reached[changedCandidates]++
		}
	}
	if len(next.Topology.ErrantFiles) > len(w.settings.Topology.ErrantFiles) {
		w.reached[divergences]++
	}
	switch {
	case was == now:
	case now.Step == types.StepChoose && was.Step != types.StepChoose:
		w.reached[lostCandidate(was.Step)]++
	case now.State == types.FailoverAborted:
		w.reached[aborts]++
	case now.State == types.FailoverDone && now.Automatic:
		w.reached[failovers]++
	case now.State == types.FailoverDone:
		w.reached[switchovers]++
	}
}

// checkWatched allows a source to have committed by itself for as long as an election may hide that.
func (w *world) checkWatched(old *server) {
	ranAsync := old.ranAsync
	if old.turnedOff {
		ranAsync = w.now - old.asyncSince
	}
	if limit := w.settings.Policy().DetectAfter + 7*time.Second; ranAsync > limit {
		w.fail("watched: %s is replaced, though it has committed without the cluster for %v", old.name, ranAsync)
	}
}

// checkFenced is for transactions that enter the log.
func (w *world) checkFenced(commits transactions) {
	if f := w.settings.Failover; f.Active() && f.State == types.FailoverRunning && !commits.empty() &&
		f.Step != types.StepApproach && f.Step != types.StepFence && f.Step != types.StepOpen {
		w.fail("fenced: the cluster takes %v from the old source at step %s", commits, f.Step)
	}
}

// unsettled says what the cluster has yet to do, after all faults have ended.
func (w *world) unsettled() string {
	settings := w.settings
	source := w.server(settings.Syncer.Source.Addr)
	switch {
	case settings.Failover.Active():
		return "a failover is under way"
	case source.down || source.readOnly || source.replicating || source.dump == nil:
		return "the source " + source.name + " is not open and followed"
	}
	for at, s := range w.servers {
		s.apply()
		errant := s.holdings().minus(w.log).minus(source.wrote)
		switch {
		case s == source || s == w.dead:
		case s.down || !s.readOnly || s.semiSync || !s.startsReadOnly:
			return s.name + " is not fenced"
		case !w.saved(settings, s).contains(errant):
			return s.name + " has errant transactions that are not saved"
		case !errant.empty() || s.halfCloned:
			if settings.Policy().Rebuild == types.RebuildClone && slices.ContainsFunc(w.servers, func(donor *server) bool {
				return donor.series == s.series && donor != w.dead && (donor == source || donor.replicating && w.log.contains(donor.executed) && donor.applyTime == 0)
			}) {
				return s.name + " is not rebuilt"
			}
		case !s.replicating || settings.Topology.Instances[at].Clone != nil:
			return s.name + " is no replica"
		}
	}
	return ""
}

// awaitSettled ends with a commit through a write port.
func (w *world) awaitSettled(p *process, limit time.Duration, promise string) {
	began, written := w.now, w.written
	for ; ; p.sleep(300 * ms) {
		reason := w.unsettled()
		if reason == "" {
			if w.writeAtRandom(); w.writer == w.server(w.settings.Syncer.Source.Addr) && w.acknowledged.hasFrom(written) {
				return
			}
			reason = "no commit goes through a write port"
		}
		if w.now-began > limit {
			w.fail("%s: after %v, %s", promise, limit, reason)
		}
	}
}

// killSource has the source die for good, at the first moment when the leader calls the cluster ready.
func (w *world) killSource(p *process) {
	for began := w.now; !w.leader.leads() || decide.Ready(w.leader.look()) != ""; p.sleep(w.between(ms, 400*ms)) {
		if w.now-began > 3*time.Second {
			return
		}
	}
	w.dead = w.server(w.settings.Syncer.Source.Addr)
	w.note("FAULT %s dies for good", w.dead.name)
	if w.dead.crash(); w.chance(50) {
		w.setLinks(w.dead.bit, ^w.dead.bit, false)
	}
	if w.chance(30) {
		w.note("FAULT %s dies with it", w.leader.name)
		w.leader.crash()
	}
	began, written := w.now, w.written
	for ; w.writer == w.dead || !w.acknowledged.hasFrom(written); p.sleep(300 * ms) {
		if w.writeAtRandom(); w.now-began > w.settings.Policy().DetectAfter+replacementTime {
			w.fail("ready: the source %s has not been replaced in %v", w.dead.name, w.now-began)
		}
	}
	w.reached[replacements]++
}

// replacementTime covers an election, the leases, and the slowest replica's catching up.
const replacementTime = 4*time.Second + 2*maxApplyTime
