package failover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// killAdvice is for an old source on which commits may wait.
const killAdvice = "stop it only with kill -9, as a clean stop or turning semi-sync off reports success to the commits that wait; " +
	"then see \"When the old source returns\" in docs/failover.md"

// fence waits until the write ports have closed. It makes the old source read-only while ACKs still
// flow, since that waits for the commits under way, then drains it, and only then ends the run.
func (s *step) fence(ctx context.Context) error {
	if err := s.config.AwaitPortsClosed(ctx, s.term); err != nil {
		return err
	}
	if s.record.OldAccess != nil {
		if err := s.freeze(ctx); err != nil {
			return err
		}
	} else if !s.record.Force && !s.state.Settings().Seen.Safety.Lossless {
		return fmt.Errorf("the old source is no longer lossless (%s); start the failover again", s.state.Settings().Seen.Safety.Reason)
	}
	fenced := s.state.Settings().Syncer
	fenced.Running = false
	s.record.Step, s.syncer = types.StepCatchUp, &fenced
	return nil
}

func (s *step) freeze(ctx context.Context) error {
	// It answered a moment ago, so one failed connection does not show that it is gone.
	began := time.Now()
	old, err := s.claimOld(ctx)
	for err != nil && time.Since(began) < reconnectTime && clock.Sleep(ctx, retryDelay) == nil {
		old, err = s.claimOld(ctx)
	}
	if err != nil {
		if ctx.Err() != nil || client.Answered(err) || errors.As(err, new(claimError)) {
			return err
		}
		if risk := s.riskOfNoFence(ctx, &s.operation, began, err); risk != "" {
			return s.needsForce(risk)
		}
		return nil
	}
	defer old.Quit()
	if err := instance.Persist(old, "super_read_only = ON", "read_only = ON"); err != nil {
		// Where the syncer cannot follow, a commit that waits for its ACK blocks this for ever.
		if lasting := s.whyNotDraining(); lasting != nil && ctx.Err() == nil {
			return s.needsForce(fmt.Sprintf("the old source cannot be made read-only (%v), and %v, so it may still take writes; %s", err, lasting, killAdvice))
		}
		return fmt.Errorf("the old source cannot be made read-only; a long write or commit may be under way: %w", err)
	}
	events, err := listEvents(old)
	if err != nil {
		return err
	}
	s.record.Events = enabledNames(events)
	return s.drain(ctx, old)
}

func (s *step) drain(ctx context.Context, old *client.Conn) error {
	// A large transaction moves the applied bytes, though not yet the GTID set.
	_, applied := s.state.Applied()
	for moved := time.Now(); ; {
		holdings, err := old.Holdings()
		if err != nil {
			return err
		}
		missing := holdings.Subtract(s.state.Progress().Executed)
		if s.record.Frozen = missing.Empty(); s.record.Frozen {
			return nil
		}
		if s.state.Settings().Syncer.Halted != "" {
			return s.needsForce(fmt.Sprintf("the cluster lacks %s, and %v", missing, s.whyNotDraining()))
		}
		if _, now := s.state.Applied(); now != applied {
			applied, moved = now, time.Now()
		} else if time.Since(moved) > drainStall {
			return s.needsForce(fmt.Sprintf("the old source holds or owns %s, and does not send it", missing))
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return err
		}
	}
}

func (s *step) whyNotDraining() error {
	if halted := s.state.Settings().Syncer.Halted; halted != "" {
		return fmt.Errorf("the syncer has stopped following it: %s", halted)
	}
	if live, _ := s.config.Syncer.Live(); live.Err != nil {
		return fmt.Errorf("the syncer cannot follow it: %w", live.Err)
	}
	return nil
}

// riskOfNoFence says what may be lost by going on without an old source that was found silent at the given
// time. It returns "", and leaves a warning, if that server's commits wait for ACKs that will never come.
func (d *Driver) riskOfNoFence(ctx context.Context, o *operation, at time.Time, silence error) string {
	const loss = "commits that it acknowledged may be lost, and it may still take writes"
	o.warn("if the old source still runs, " + killAdvice)
	safety := d.state.Settings().Seen.Safety
	if !safety.Lossless {
		return fmt.Sprintf("the old source cannot be reached (%v) and was not lossless (%s), so %s", silence, safety.Reason, loss)
	}
	if d.lastSeen.recent(ctx, at) {
		o.warn("the old source cannot be reached; it was lossless when contact was lost, so its commits wait for the cluster in vain")
		return ""
	}
	howLong := fmt.Sprintf("at least %.0f s, since this member started", time.Since(d.started).Seconds())
	if last := d.lastSeen.last(); !last.IsZero() {
		howLong = fmt.Sprintf("%.0f s", time.Since(last).Seconds())
	}
	return fmt.Sprintf("the old source cannot be reached (%v), and has been unwatched for %s. Nothing is lost if it has been down or waiting since. "+
		"If it was not lossless all that time, as when someone turned semi-sync off, %s", silence, howLong, loss)
}
