package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/applier"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/clock"
)

// ensureRunner runs the job in this process if nothing else does, and waits until it streams.
func (c *cutover) ensureRunner(ctx context.Context, fail context.CancelCauseFunc) (stop func(), err error) {
	// A runner that is reconnecting, or moving to another member, is back within this time.
	const runnerPatience = 5 * time.Second
	state, err := c.checker.JobState(ctx)
	for began := time.Now(); err == nil && !state.Running && state.Phase != "" && state.Phase != checkpoint.CutOver && time.Since(began) < runnerPatience; {
		if err = clock.Sleep(ctx, pollInterval); err == nil {
			state, err = c.checker.JobState(ctx)
		}
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	} else if state.Phase == checkpoint.CutOver {
		return nil, errors.New(`the job has been cut over already: "binraft job reset" lets it start again`)
	}
	stop = func() {}
	if !state.Running {
		c.log.Info("the job has no runner, so it runs here until the cutover ends")
		life, end := context.WithCancel(context.WithoutCancel(ctx))
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_, err := applier.Run(life, c.job, applier.Options{Log: c.log, Stdout: c.options.Output})
			if err == nil {
				err = errors.New("it follows no log")
			}
			fail(fmt.Errorf("the job has stopped: %w", err))
		}()
		stop = func() {
			end()
			<-ended
		}
	}
	for wasRunning := state.Running; !state.Running || state.Phase != checkpoint.Streaming; {
		if wasRunning && !state.Running {
			return nil, errors.New("the job has stopped: see its output")
		}
		if err = clock.Sleep(ctx, pollInterval); err == nil {
			state, err = c.checker.JobState(ctx)
		}
		if err != nil {
			stop()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
	return stop, nil
}
