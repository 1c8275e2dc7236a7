package engine

import (
	"context"
	"fmt"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/resync"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
)

// Reset forgets a job's checkpoint, and ends its runner. The rows on its targets stay.
func Reset(ctx context.Context, job *jobfile.Job, options Options) error {
	a := NewAttempt(ctx, job, options, progress.New())
	defer a.Close()
	if err := a.openStore(); err != nil {
		return err
	}
	former, err := a.checkReset(ctx)
	if err != nil {
		return err
	}
	if err := a.checkpoint.Store.Reset(ctx); err != nil {
		return err
	}
	if err := a.openShards(hasTables); err != nil {
		return err
	}
	if err := a.router.Shards.Forget(ctx); err != nil {
		return err
	}
	if a.holds.release(ctx, former); former == nil {
		return nil
	}
	return resync.DropShadows(ctx, a.router, former.Resyncs...)
}

// checkReset returns the checkpoint that a reset is about to remove, if any. It refuses
// the reset of a job that has nothing of its own, and only shares the name of another.
func (a *Attempt) checkReset(ctx context.Context) (*checkpoint.State, error) {
	state, err := checkpoint.LoadProgress(ctx, a.checkpoint.Store)
	if endpoint.IsRetryable(err) {
		return nil, err
	} else if err != nil {
		return &checkpoint.State{}, nil // a reset also mends a damaged checkpoint
	} else if state != nil {
		return state, checkNotRunning(ctx, a.job, a.checkpoint.Store, state)
	}
	for _, hold := range a.holds.all {
		// What cannot be asked now is not released either.
		if owner, _ := hold.Owner(ctx); owner != nil && !isOwn(*owner, a.job, nil) {
			return nil, fmt.Errorf("job %s has no checkpoint to reset, and %w, which is not known to be its own. "+
				"If an edit has moved the checkpoint, undo it and reset again. If that is another job's, give this one another name; if not, remove it with `binraft hold delete %s`", a.job.Name, &endpoint.HoldOwnedError{Name: hold.Name(), Owner: *owner}, hold.Name())
		}
	}
	return nil, nil
}

// Retire ends a job for good, after a cutover. Its runner exits with success.
func Retire(ctx context.Context, job *jobfile.Job, options Options) error {
	a := NewAttempt(ctx, job, options, progress.New())
	defer a.Close()
	if err := a.claim(ctx); err != nil {
		return err
	} else if a.checkpoint.State == nil {
		return fmt.Errorf("job %s has no checkpoint", job.Name)
	}
	a.checkpoint.Phase = checkpoint.CutOver
	if err := a.checkpoint.Save(ctx); err != nil {
		return err
	}
	if err := a.openShards(hasTables); err != nil {
		return err
	}
	if err := a.fence(ctx); err != nil {
		return err
	}
	a.holds.release(ctx, a.checkpoint.State)
	return nil
}

// WasCutOver tells whether a cutover is what took the job over. It waits a moment, as a cutover claims the job before it saves that phase.
func WasCutOver(ctx context.Context, job *jobfile.Job, options Options) bool {
	const looks, pause = 10, 200 * time.Millisecond
	a := NewAttempt(ctx, job, options, progress.New())
	defer a.Close()
	if a.openStore() != nil {
		return false
	}
	for range looks {
		state, err := checkpoint.LoadProgress(ctx, a.checkpoint.Store)
		if err != nil || state == nil {
			return false
		} else if state.Phase == checkpoint.CutOver {
			return true
		} else if clock.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return false
}
