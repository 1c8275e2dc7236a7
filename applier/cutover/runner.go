package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/applier"
	"binraft/applier/engine/checkpoint"
)

// ensureRunner runs the job in this process if nothing else does, and waits until it streams.
func (c *cutover) ensureRunner(ctx context.Context, fail context.CancelCauseFunc) (stop func(), err error) {
	// A runner that is reconnecting, or moving to another member, is back within this time.
	const runnerPatience = 5 * time.Second
	phase, running, err := c.checker.Phase(ctx)
	for began := time.Now(); err == nil && !running && phase != "" && phase != checkpoint.CutOver && time.Since(began) < runnerPatience; {
		if err = sleep(ctx, pollInterval); err == nil {
			phase, running, err = c.checker.Phase(ctx)
		}
	}
	if err != nil {
		return nil, err
	} else if phase == checkpoint.CutOver {
		return nil, errors.New(`the job has been cut over already: "binraft job reset" lets it start again`)
	}
	stop = func() {}
	if !running {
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
	for wasRunning := running; !running || phase != checkpoint.Streaming; {
		if wasRunning && !running {
			return nil, errors.New("the job has stopped: see its output")
		}
		if err = sleep(ctx, pollInterval); err == nil {
			phase, running, err = c.checker.Phase(ctx)
		}
		if err != nil {
			stop()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
	return stop, nil
}
