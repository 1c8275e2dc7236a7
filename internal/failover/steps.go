package failover

import (
	"context"
	"fmt"
	"time"

	"binraft/internal/admin"
	"binraft/internal/clock"
	"binraft/internal/source"
	"binraft/internal/state"
)

// step is one attempt at the record's next step. What it leaves in record and syncer is then committed together.
type step struct {
	*Driver
	term   uint64
	record state.Failover
	syncer *state.Syncer
}

func (s *step) run(ctx context.Context) error {
	if s.record.State == admin.FailoverAborting {
		return s.undo(ctx)
	}
	s.record.Error = ""
	if s.record.Step == stepFence {
		return s.fence(ctx)
	}
	candidate, err := connectCandidate(ctx, &s.record)
	if err != nil {
		return err
	}
	defer candidate.Quit()
	switch s.record.Step {
	case stepApproach:
		s.record.Step = stepFence
		return s.approach(ctx, candidate)
	case stepCatchUp:
		s.record.Step = stepSemiSync
		if err := s.feed(ctx, candidate); err != nil {
			return err
		}
		return stopReplication(candidate)
	case stepSemiSync:
		s.record.Step = stepRepoint
		return s.copySemiSync(candidate)
	case stepRepoint:
		s.record.Step = stepOpen
		return s.repoint(ctx, candidate)
	default:
		return s.open(ctx, candidate)
	}
}

// approach keeps the pause in writes short: the fence waits until the candidate is about a second behind.
func (s *step) approach(ctx context.Context, candidate *source.Conn) error {
	const rounds = 5
	if err := candidate.Exec("SET GLOBAL super_read_only = ON"); err != nil {
		return err
	}
	for range rounds {
		began := time.Now()
		if err := s.feed(ctx, candidate); err != nil || time.Since(began) < time.Second {
			return err
		}
	}
	return nil
}

// fence makes the old source read-only while ACKs still flow, since that waits
// for the commits under way, then drains it, and only then ends the run.
func (s *step) fence(ctx context.Context) error {
	if s.record.OldAccess != nil {
		if err := s.freeze(ctx); err != nil {
			return err
		}
	} else if !s.record.Force && !s.settings().Seen.Safety.Lossless {
		return fmt.Errorf("the old source is no longer lossless (%s); start the failover again", s.settings().Seen.Safety.Reason)
	}
	fenced := s.settings().Syncer
	fenced.Running = false
	s.record.Step, s.syncer = stepCatchUp, &fenced
	return nil
}

func (s *step) freeze(ctx context.Context) error {
	// It answered a moment ago, so one failed connection does not show that it is gone.
	old, err := connectOld(ctx, &s.record)
	for began := time.Now(); err != nil && time.Since(began) < reconnectTime && clock.Sleep(ctx, retryDelay) == nil; {
		old, err = connectOld(ctx, &s.record)
	}
	if err != nil && ctx.Err() == nil {
		return mayLeaveUnfenced(s.settings(), &s.record, err)
	} else if err != nil {
		return err
	}
	defer old.Quit()
	if err := setAccess(old, source.Access{ReadOnly: true, SuperReadOnly: true}); err != nil {
		// Where the syncer cannot follow, a commit that waits for its ACK blocks this for ever.
		if lasting := s.drainable(); lasting != nil && ctx.Err() == nil {
			return needsForce(&s.record, fmt.Sprintf("the old source cannot be made read-only (%v), and %v", err, lasting))
		}
		return fmt.Errorf("the old source cannot be made read-only; a long write or commit may be under way: %w", err)
	}
	// A large transaction moves the applied bytes, though not yet the GTID set.
	_, applied := s.config.State.Applied()
	for moved := time.Now(); ; {
		holdings, err := old.Holdings()
		if err != nil {
			return err
		}
		missing := holdings.Subtract(s.config.State.Progress().Executed)
		if s.record.Frozen = missing.Empty(); s.record.Frozen {
			return nil
		}
		if s.settings().Syncer.Halted != "" {
			return needsForce(&s.record, fmt.Sprintf("the cluster lacks %s, and %v", missing, s.drainable()))
		}
		if _, now := s.config.State.Applied(); now != applied {
			applied, moved = now, time.Now()
		} else if time.Since(moved) > drainStall {
			return needsForce(&s.record, fmt.Sprintf("the old source holds or owns %s, and does not send it", missing))
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return err
		}
	}
}

func (s *step) drainable() error {
	if halted := s.settings().Syncer.Halted; halted != "" {
		return fmt.Errorf("the syncer has stopped following it: %s", halted)
	}
	if live, _ := s.config.Syncer.Live(); live.Err != nil {
		return fmt.Errorf("the syncer cannot follow it: %w", live.Err)
	}
	return nil
}

func (s *step) copySemiSync(candidate *source.Conn) error {
	if !copiesSemiSync(&s.record) {
		return nil
	}
	plugin, err := installSemiSync(candidate)
	if err != nil {
		return err
	}
	want := s.record.SemiSync
	return persist(candidate,
		fmt.Sprintf("%s = %d", plugin.Variable("timeout"), want.TimeoutMillis),
		fmt.Sprintf("%s = %t", plugin.Variable("wait_no_replica"), want.WaitNoReplica),
		fmt.Sprintf("%s = %s", plugin.Variable("wait_point"), source.Quote(want.WaitPoint)),
		plugin.Variable("wait_for_replica_count")+" = 1", // the cluster is its only replica so far
		fmt.Sprintf("%s = %t", plugin.Variable("enabled"), want.Enabled))
}

func (s *step) repoint(ctx context.Context, candidate *source.Conn) error {
	// A restart since the last step would have started its replication again.
	if err := stopReplication(candidate); err != nil {
		return err
	}
	next := *s.settings()
	next.Syncer.Source, next.Syncer.Running, next.Syncer.Halted = s.record.Candidate, true, ""
	s.syncer = &next.Syncer
	if copiesSemiSync(&s.record) && !canPersist(candidate) {
		warn(&s.record, "MySQL 5.7 cannot persist settings: put the semi-sync ones into the candidate's option file")
	}
	return s.config.Syncer.Check(ctx, &next)
}

func (s *step) open(ctx context.Context, candidate *source.Conn) error {
	if err := stopReplication(candidate); err != nil {
		return err
	}
	if err := candidate.Exec("RESET " + candidate.ReplicaWord() + " ALL"); err != nil {
		return err
	}
	if err := s.config.Syncer.AwaitConnected(ctx, s.settings().Generation); err != nil {
		return err
	}
	if err := setAccess(candidate, source.Access{}); err != nil {
		return err
	}
	if s.record.Frozen && copiesSemiSync(&s.record) {
		s.try(ctx, "turn semi-sync off on the old source", connectOld, s.releaseOld)
	}
	s.record.Step = ""
	return s.finish(ctx, admin.FailoverDone)
}

// releaseOld turns semi-sync off, which would block the old source's applier once it is a replica.
// That reports success to any commit that waits, so the fence must still hold.
func (s *step) releaseOld(old *source.Conn) error {
	access, err := old.Access()
	if err != nil {
		return err
	}
	holdings, err := old.Holdings()
	if err != nil {
		return err
	}
	if extra := holdings.Subtract(s.config.State.Progress().Executed); !access.SuperReadOnly || !extra.Empty() {
		warn(&s.record, fmt.Sprintf("the old source was opened for writes after the fence, and has '%s' beyond the cluster; "+
			"shut it down, and do not turn its semi-sync off while commits wait", extra))
		return nil
	}
	return disableSemiSync(old)
}

// undo puts back what it can reach. Once the candidate may have taken writes, the old source stays fenced.
func (s *step) undo(ctx context.Context) error {
	if s.record.Step == stepOpen {
		warn(&s.record, "the candidate is the syncer's source already, and the old source stays fenced; open the candidate for writes, or fail over again")
		return s.finish(ctx, admin.FailoverAborted)
	}
	s.try(ctx, "put the candidate back as it was", connectCandidate, s.restoreCandidate)
	if s.record.OldAccess != nil && s.record.Step != stepApproach {
		s.try(ctx, "open the old source for writes again", connectOld, func(old *source.Conn) error { return setAccess(old, *s.record.OldAccess) })
	}
	if current := s.settings().Syncer; current.Halted == "" && current.Running != s.record.Old.Running {
		current.Running = s.record.Old.Running
		s.syncer = &current
	}
	return s.finish(ctx, admin.FailoverAborted)
}

func (s *step) restoreCandidate(candidate *source.Conn) error {
	if !s.record.CandidateSemiSync && (s.record.Step == stepSemiSync || s.record.Step == stepRepoint) {
		if err := disableSemiSync(candidate); err != nil {
			return err
		}
	}
	if err := dropOwnChannel(candidate); err != nil {
		return err
	}
	if name := s.record.CandidateChannel; name != nil {
		if err := candidate.Exec("START " + candidate.ReplicaWord() + " FOR CHANNEL " + source.Quote(*name)); err != nil {
			return err
		}
	}
	access := s.record.CandidateAccess
	return candidate.Exec(fmt.Sprintf("SET GLOBAL super_read_only = %t", access.SuperReadOnly), fmt.Sprintf("SET GLOBAL read_only = %t", access.ReadOnly))
}

// try turns the failure of a change that the failover can do without into a warning.
func (s *step) try(ctx context.Context, what string, connect func(context.Context, *state.Failover) (*source.Conn, error), change func(*source.Conn) error) {
	conn, err := connect(ctx, &s.record)
	if err == nil {
		err = change(conn)
		conn.Quit()
	}
	if err != nil {
		warn(&s.record, fmt.Sprintf("could not %s, so do it by hand: %v", what, err))
	}
}

func (s *step) finish(ctx context.Context, outcome string) error {
	if _, exists := s.settings().Users[channelName]; exists {
		if _, err := (state.Command{SetUser: &state.SetUser{Name: channelName}}).Commit(ctx, s.config.Raft, s.term); err != nil {
			return err
		}
	}
	s.record.State, s.record.Finished, s.record.Stuck = outcome, time.Now().UTC(), false
	s.record.AdminUser, s.record.AdminPassword = "", ""
	s.record.Old, s.record.Candidate = state.Syncer{Source: source.Endpoint{Addr: s.record.Old.Source.Addr}}, source.Endpoint{Addr: s.record.Candidate.Addr}
	return ctx.Err()
}
