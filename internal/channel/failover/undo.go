package failover

import (
	"context"
	"errors"
	"fmt"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

// undo puts back what it can reach. Once the candidate may have taken writes, the old source stays fenced.
func (s *step) undo(ctx context.Context) error {
	if s.record.Step == types.StepOpen {
		s.warn("the candidate is the syncer's source already, and the old source stays fenced; open the candidate for writes, or fail over again")
		if len(s.record.Events) > 0 {
			s.warn("these scheduled events may still have to be enabled on the candidate: " + grants.Some(s.record.Events))
		}
		return s.finish(ctx, types.FailoverAborted)
	}
	current := s.state.Settings().Syncer
	// The old source is put back in a step of its own, so that its writers do not wait for a candidate that hangs.
	if s.record.OldAccess != nil {
		if s.record.Step != types.StepApproach {
			s.tryOrWarn(ctx, "open the old source for writes again", s.claimOld, s.restoreOld)
		}
		if s.record.Old.Running && !current.Running && current.Halted == "" {
			current.Running, s.syncer = true, &current
		}
		s.record.OldWasClosed = s.record.OldAccess.ReadOnly && s.record.Fences > 0
		s.record.OldAccess = nil
		delete(s.record.BeforeFence, s.record.OldUUID)
		return ctx.Err()
	}
	if !s.record.Automatic { // the supervisor makes its candidates replicas again
		s.tryOrWarn(ctx, "put the candidate back as it was", s.claimCandidate, s.restoreCandidate)
	}
	if current.Halted == "" && current.Running != s.record.Old.Running {
		current.Running, s.syncer = s.record.Old.Running, &current
	}
	return s.finish(ctx, types.FailoverAborted)
}

func (s *step) restoreOld(old *client.Conn) error {
	err := errors.Join(instance.RestorePersisted(old, instance.AccessVariables, s.record.BeforeFence[s.record.OldUUID]), instance.SetAccess(old, *s.record.OldAccess))
	return errors.Join(err, s.restartScheduler(old))
}

func (s *step) restoreCandidate(candidate *client.Conn) error {
	if s.record.Step == types.StepSemiSync || s.record.Step == types.StepRepoint {
		if err := s.restoreVariables(candidate); err != nil {
			return err
		}
	}
	if err := instance.DropFailoverChannel(candidate); err != nil {
		return err
	}
	if name := s.record.CandidateChannel; name != nil {
		if err := candidate.Exec("START " + candidate.ReplicaWord() + " FOR CHANNEL " + sqllex.QuoteString(*name)); err != nil {
			return err
		}
	}
	return instance.SetAccess(candidate, s.record.CandidateAccess)
}

// restoreVariables takes back the semi-sync settings, unless that would report success to a commit that only the candidate has.
func (s *step) restoreVariables(candidate *client.Conn) error {
	// The applier has stopped, so whatever is owned is a client's commit.
	if owned, err := candidate.Value("@@GLOBAL.gtid_owned"); err != nil {
		return err
	} else if owned != "" {
		return fmt.Errorf("someone opened it for writes, and commits wait on it (%s); %s", owned, killAdvice)
	}
	if err := instance.ShutOutWriters(candidate); err != nil {
		return err
	}
	if !s.record.CandidateSemiSync {
		if err := instance.DisableSemiSync(candidate); err != nil {
			return err
		}
	}
	if s.record.CandidateGlobals == nil {
		return nil // the findings were lost at cluster version 1
	}
	return errors.Join(instance.RestorePersisted(candidate, instance.SourceVariables, s.record.CandidatePersisted), instance.RestoreGlobals(candidate, instance.SourceVariables, s.record.CandidateGlobals))
}
