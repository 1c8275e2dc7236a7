package decide_test

import (
	"errors"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
	mysql "binraft/internal/mysql/client"
)

const (
	// stepTimeLimit is how long a step may keep failing before the failover gives up.
	stepTimeLimit = 30 * time.Second
	retryDelay    = 500 * ms
	pollDelay     = 100 * ms
)

var (
	errCommitsWait = errors.New("commits wait on it")
	errErrant      = errors.New("it has errant transactions")
	errNoFence     = errors.New("the old source cannot be fenced, and was not lossless just now")
)

func accessOf(s *server) *mysql.Access { return &mysql.Access{ReadOnly: s.readOnly} }

// step is one attempt at a failover's next step, as in the failover package. What it leaves in record and syncer is committed together.
type step struct {
	*leader
	*process
	record state.Failover
	syncer *state.Syncer
}

// driveFailover interrupts the step under way when the record changes, and starts on the new one.
func (l *leader) driveFailover() {
	w, record := l.world, l.settings.Failover
	if record == l.stepFor {
		return
	}
	l.step.ended, l.step, l.stepFor = true, l.term.child(), record
	delay := retryDelay
	if record.Error == "" || record.State == types.FailoverAborting {
		l.failingSince, delay = 0, 0
	}
	if !record.Active() || record.Step == types.StepChoose && record.State != types.FailoverAborting {
		return
	}
	w.spawn(l.step, delay, func(p *process) {
		for ; ; p.sleep(retryDelay) {
			s := step{leader: l, process: p, record: *record}
			err := s.run()
			if err == nil {
				err = s.commit()
			}
			if err == nil || l.stepFor != record {
				return
			}
			if l.failingSince == 0 {
				l.failingSince = w.now
			}
			s.record, s.syncer = *record, nil
			s.recordFailure(err)
		}
	})
}

func (s *step) commit() error {
	command := state.Command{SetFailover: new(s.record)}
	if s.syncer != nil {
		command.SetSyncer = &state.SetSyncer{Generation: s.settings.Generation, Syncer: *s.syncer}
	}
	return s.leader.commit(s.process, command)
}

func (s *step) recordFailure(err error) {
	record := &s.record
	giveUp := s.world.now-s.failingSince > stepTimeLimit || errors.Is(err, errErrant)
	if record.Error == err.Error() && (!giveUp || record.Stuck) {
		return
	}
	if record.Error = err.Error(); giveUp && (record.Step == types.StepOpen || record.Automatic) {
		record.Stuck = true
	} else if giveUp {
		record.State = types.FailoverAborting
	}
	_ = s.commit() // the next attempt repeats it
}

func (s *step) claim(addr string) (session, error) {
	return s.leader.claim(s.process, s.world.server(addr), func() bool { return s.settings.Failover.Revision == s.record.Revision })
}

func (s *step) run() error {
	record := &s.record
	if record.State == types.FailoverAborting {
		s.undo()
		return nil
	}
	if record.Error = ""; record.Step == types.StepFence {
		return s.fence()
	}
	candidate, err := s.claim(record.Candidate.Addr)
	if err != nil {
		return err
	} else if record.Step == types.StepOpen {
		return s.open(&candidate)
	} else if err := shutOutWriters(&candidate, false); err != nil {
		return err
	}
	switch record.Step {
	case types.StepApproach:
		record.Step, record.Fences = types.StepFence, record.Fences+1
		return s.catchUp(&candidate)
	case types.StepCatchUp:
		record.Step = types.StepSemiSync
		if err := s.catchUp(&candidate); err != nil {
			return err
		}
		return candidate.execAll(stopReplicating)
	case types.StepSemiSync:
		record.Step = types.StepRepoint
		return candidate.execAll(func(server *server) {
			server.setSemiSync(record.SemiSync.Enabled)
			server.startsSemiSync = record.SemiSync.Enabled
		})
	default:
		record.Step = types.StepOpen
		return s.repoint(&candidate)
	}
}

// shutOutWriters fails while a commit waits for its ACK.
func shutOutWriters(c *session, persist bool) error {
	var blocked error
	err := c.execAll(func(s *server) {
		if !s.waiting.empty() {
			blocked = errCommitsWait
		} else {
			s.readOnly, s.startsReadOnly = true, s.startsReadOnly || persist
		}
	})
	return errors.Join(err, blocked)
}

func (s *step) catchUp(c *session) error {
	target, began := s.log, s.world.now
	for {
		var caughtUp bool
		if err := c.exec(func(server *server) {
			if caughtUp = server.executed.contains(target); !caughtUp && (!server.replicating || !server.upstream.log.contains(target)) {
				replicateFrom(s.member)(server)
			}
		}); err != nil || caughtUp {
			return err
		} else if s.world.now-began > stepTimeLimit {
			return errLacking
		}
		s.sleep(max(pollDelay, c.server.applyTime/4))
	}
}

func (s *step) repoint(c *session) error {
	var holdings transactions
	if err := c.execAll(stopReplicating, func(server *server) { holdings = server.holdings() }); err != nil {
		return err
	} else if !holdings.contains(s.log) {
		return errLacking
	} else if !s.log.contains(holdings.minus(s.world.server(s.record.Old.Source.Addr).wrote)) {
		return errErrant
	}
	next := s.settings.Syncer
	next.Source, next.Running, s.syncer = s.record.Candidate, true, &next
	return nil
}

func (s *step) open(c *session) error {
	if err := c.execAll(forgetChannel); err != nil {
		return err
	} else if !s.await(statementTimeout, func() bool { return s.live.connected }) {
		return errSilent
	}
	s.awaitPortsClosed(s.process)
	if err := c.execAll(takeWrites); err != nil {
		return err
	}
	if s.record.Frozen {
		if old, err := s.claim(s.record.Old.Source.Addr); err == nil && old.server.readOnly && s.log.contains(old.server.holdings()) {
			_ = old.execAll(func(server *server) { server.setSemiSync(false); server.startsSemiSync = false }) // a failure is only a warning
		}
	}
	if s.record.Step = ""; s.record.Automatic {
		s.record.CooldownFrom = s.world.clock()
	}
	s.finish(types.FailoverDone)
	return nil
}

func (s *step) finish(outcome string) {
	s.record.State, s.record.Finished, s.record.Stuck = outcome, s.world.clock(), false
}

// fence is a planned switchover's. It goes on without an old source that was lossless until it fell silent.
func (s *step) fence() error {
	s.awaitPortsClosed(s.process)
	old, err := s.claim(s.record.Old.Source.Addr)
	switch {
	case old.server != nil && err != nil:
		return err
	case err == nil:
		if err := s.freeze(&old); err != nil {
			return err
		}
	case !s.settings.Seen.Safety.Lossless || s.world.clock().Sub(s.lossless) > 10*time.Second:
		return errNoFence
	}
	stopped := s.settings.Syncer
	stopped.Running, s.record.Step, s.syncer = false, types.StepCatchUp, &stopped
	return nil
}

func (s *step) freeze(old *session) error {
	if err := shutOutWriters(old, true); err != nil {
		return err
	}
	for began := s.world.now; s.world.now-began < 10*time.Second; s.sleep(pollDelay) {
		var holdings transactions
		if err := old.exec(func(server *server) { holdings = server.holdings() }); err != nil {
			return err
		} else if s.record.Frozen = s.log.contains(holdings); s.record.Frozen {
			return nil
		}
	}
	return errCommitsWait
}

// undo puts back what it can reach. A failure is only a warning.
func (s *step) undo() {
	record, syncer := &s.record, s.settings.Syncer
	if record.OldAccess != nil && record.Step != types.StepApproach {
		if old, err := s.claim(record.Old.Source.Addr); err == nil {
			readOnly := record.OldAccess.ReadOnly
			_ = old.execAll(func(server *server) { server.readOnly = readOnly })
		}
	} else if record.OldAccess == nil && !record.Automatic {
		if candidate, err := s.claim(record.Candidate.Addr); err == nil {
			_ = candidate.execAll(func(server *server) { server.setSemiSync(false); server.startsSemiSync = false }, replicateFrom(s.member))
		}
	}
	if !syncer.Running {
		syncer.Running, s.syncer = true, &syncer
	}
	if record.OldAccess == nil {
		s.finish(types.FailoverAborted)
	} else {
		record.OldWasClosed = record.OldAccess.ReadOnly && record.Fences > 0
	}
	record.OldAccess = nil
}
