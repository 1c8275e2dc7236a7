// Package hook runs the leader's own program before and after each change of source. The replicated events
// are its queue: an event is due until a later one records the hook's outcome for it. So the hook runs at least
// once for each, in order, and again on the next leader if this one could not record the outcome.
package hook

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

const (
	// maxAge is how old an event of an earlier term may be for the hook still to run.
	maxAge      = 10 * time.Minute
	recordRetry = 200 * time.Millisecond
)

// Config is what a Runner needs.
type Config struct {
	Group *group.Group
	// Program is "" for none.
	Program string
	Timeout time.Duration
	Logger  *logrus.Entry
}

// Runner runs the hook while its member leads.
type Runner struct {
	config Config

	mu sync.Mutex
	// handled is the ID of the last event that the hook has ended for, or that needs none. advanced closes when it rises.
	handled  uint64
	advanced chan struct{}
}

// New returns a runner.
func New(config Config) *Runner { return &Runner{config: config, advanced: make(chan struct{})} }

// Lead runs the hook for each failover_started, failover_done and failover_aborted event, in order, until the term ends with ctx.
// A hook that is running then is killed, so that it does not act beside the next leader's.
func (r *Runner) Lead(ctx context.Context, term uint64) {
	if r.config.Program == "" {
		return
	}
	// Outcomes are committed on the side, as neither the next hook nor a failover waits for that.
	outcomes := make(chan state.Event, state.MaxEvents)
	var recorder sync.WaitGroup
	defer recorder.Wait()
	defer close(outcomes)
	recorder.Go(func() {
		for outcome := range outcomes {
			r.record(ctx, term, outcome)
		}
	})

	inherited, _ := r.config.Group.State.Events()
	// Nothing before the last outcome is run again: its news would undo that of a later event.
	for last := lastCause(inherited); ctx.Err() == nil; {
		r.advance(last)
		events, changed := r.config.Group.State.Events()
		next := slices.IndexFunc(events, func(e state.Event) bool { return e.ID > last && triggers(e) })
		if next < 0 {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		event := events[next]
		last = event.ID
		if len(inherited) > 0 && event.ID <= inherited[len(inherited)-1].ID && outdated(event, events[next+1:]) {
			continue
		}
		if outcome := r.run(ctx, event); ctx.Err() == nil {
			outcomes <- outcome
		}
	}
}

// AwaitStarted returns once the hook has ended, however it did, for the latest failover_started event, or ctx has.
// It waits for one time limit at most, even if an earlier hook has held this one up.
func (r *Runner) AwaitStarted(ctx context.Context) {
	if r.config.Program == "" {
		return
	}
	var started uint64
	events, _ := r.config.Group.State.Events()
	for _, event := range events {
		if event.Kind == types.EventFailoverStarted {
			started = event.ID
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	for {
		r.mu.Lock()
		handled, advanced := r.handled, r.advanced
		r.mu.Unlock()
		if handled >= started {
			return
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return
		}
	}
}

func (r *Runner) advance(id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id > r.handled {
		close(r.advanced)
		r.handled, r.advanced = id, make(chan struct{})
	}
}

// run runs the hook for an event, and returns the event that tells how it went.
func (r *Runner) run(ctx context.Context, event state.Event) state.Event {
	began := time.Now()
	event.Channel = r.config.Group.Channel
	output, err := execute(ctx, r.config.Program, r.config.Timeout, event)
	outcome := state.Event{
		Time: time.Now().UTC(), Kind: types.EventHookDone, Member: r.config.Group.Self, Cause: event.ID, Evidence: output,
		OldSource: event.OldSource, NewSource: event.NewSource, Automatic: event.Automatic,
	}
	if err != nil {
		outcome.Kind, outcome.Message = types.EventHookFailed, fmt.Sprintf("the hook for %s failed: %v", event.Kind, err)
		r.config.Logger.Warn(outcome.Message)
		return outcome
	}
	outcome.Message = fmt.Sprintf("the hook for %s took %s", event.Kind, time.Since(began).Round(time.Millisecond))
	r.config.Logger.Info(outcome.Message)
	return outcome
}

// record commits an outcome, and tries until the term ends.
func (r *Runner) record(ctx context.Context, term uint64, outcome state.Event) {
	for r.config.Group.Execute(ctx, term, state.Command{Events: []state.Event{outcome}}) != nil && clock.Sleep(ctx, recordRetry) == nil {
		// A commit that timed out may have gone through.
		if events, _ := r.config.Group.State.Events(); lastCause(events) >= outcome.Cause {
			return
		}
	}
}

func triggers(e state.Event) bool { return e.Kind == types.EventFailoverStarted || endsFailover(e) }

func endsFailover(e state.Event) bool {
	return e.Kind == types.EventFailoverDone || e.Kind == types.EventFailoverAborted
}

// outdated tells an event that a new leader passes over, given those after it.
func outdated(event state.Event, later []state.Event) bool {
	return time.Since(event.Time) > maxAge || event.Kind == types.EventFailoverStarted && slices.ContainsFunc(later, endsFailover)
}

// lastCause returns the ID of the last event whose hook has an outcome.
func lastCause(events []state.Event) (id uint64) {
	for _, event := range events {
		if event.Kind == types.EventHookDone || event.Kind == types.EventHookFailed {
			id = max(id, event.Cause)
		}
	}
	return id
}
