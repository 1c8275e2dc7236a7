package applier

import (
	"context"
	"fmt"
	"sync"
	"time"

	"binraft/applier/checkpoint"
	"binraft/applier/cluster"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/gtid"
)

const holdInterval = 3 * time.Second

func (r *runner) hold(ctx context.Context, positions []gtid.Set) error {
	for i, position := range positions {
		if err := cluster.Hold(ctx, r.inputs[i].Binlog.Endpoints(), cluster.HoldName(r.job.Name, i), position); err != nil {
			return fmt.Errorf("registering the job's position with the cluster: %w", err)
		}
	}
	return nil
}

// keepHolds moves the job's holds along with its checkpoint, until the function that it returns is called.
func (r *runner) keepHolds(ctx context.Context) (stop func()) {
	if !r.state.Scope.Log {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var holding sync.WaitGroup
	holding.Go(func() {
		failing := false
		for clock.Sleep(ctx, holdInterval) == nil {
			err := r.hold(ctx, *r.saver.held.Load())
			if err != nil && !failing && ctx.Err() == nil {
				r.log.Warn(err)
			}
			failing = err != nil
		}
	})
	return func() {
		cancel()
		holding.Wait()
	}
}

// needsNoMoreLog tells a job that has ended with its copy. One that only this run limits to mode full will go on.
func (r *runner) needsNoMoreLog() bool {
	return r.job.OnlyCopies && r.job.Mode == jobfile.ModeFull && r.state.Phase == checkpoint.Streaming && !r.state.Abandoned
}

// release lets the clusters purge what the job needed.
func (r *runner) release(ctx context.Context) {
	for i, source := range r.job.Sources {
		if source.Binlog.IsZero() {
			continue
		}
		if err := cluster.Release(ctx, source.Binlog.Endpoints(), cluster.HoldName(r.job.Name, i)); err != nil {
			r.log.Warnf("the cluster still keeps its log for %s, until that hold is removed: %v", cluster.HoldName(r.job.Name, i), err)
		}
	}
}
