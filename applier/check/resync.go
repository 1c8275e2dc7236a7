package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/engine/progress"
	"binraft/applier/model"
	"binraft/internal/clock"
)

const (
	resyncPoll = 100 * time.Millisecond
	// maxResyncWaits bounds how often a check starts over because another resync has begun.
	maxResyncWaits = 8
)

const (
	reasonResyncStopped = "the table is being resynced, and the job is not running: run the job, and check again"
	reasonResyncing     = "the job kept beginning resyncs: check again when it has none"
)

// errResyncing ends a comparison that has met a resync. The job's position then says nothing of that table.
var errResyncing = errors.New("the job has begun a resync")

// resyncs tells whether a group's table is being resynced.
func (s JobState) resyncs(g *group) bool {
	name := g.sources[0].shape.Name
	return slices.ContainsFunc(s.Resyncs, func(table model.Name) bool { return table == name || table == model.Name{Table: name.Table} })
}

// awaitResyncs returns once the job has no resync, or no runner. It has no limit, as a copy takes as long as its table is large.
func (c *Checker) awaitResyncs(ctx context.Context) (JobState, error) {
	for told := false; ; told = true {
		state, err := c.JobState(ctx)
		if err != nil || len(state.Resyncs) == 0 || !state.Running {
			return state, err
		} else if !told {
			c.log.Infof("waiting for the resync of %s", progress.TargetName(state.Resyncs[0]))
		}
		if clock.Sleep(ctx, resyncPoll) != nil {
			return state, context.Cause(ctx)
		}
	}
}

// CatchUp waits until the job has applied every change to its tables that the sources hold now, and has no resync.
func (c *Checker) CatchUp(ctx context.Context) error {
	for {
		err := c.catchUp(ctx, 0)
		if !errors.Is(err, errResyncing) {
			return err
		}
		if state, err := c.awaitResyncs(ctx); err != nil {
			return err
		} else if len(state.Resyncs) > 0 {
			return fmt.Errorf("%w, and has yet to resync %s", errStopped, progress.TargetName(state.Resyncs[0]))
		}
	}
}

// Drain is CatchUp for a caller that keeps writers waiting. It fails at a resync.
func (c *Checker) Drain(ctx context.Context) error { return c.catchUp(ctx, 0) }

// catchUpUnlocked is catchUp for a comparison, which must not keep its snapshots open throughout a resync.
// The resyncs of a job without a runner stand still, and are no matter to its other tables.
func (c *Checker) catchUpUnlocked(ctx context.Context) error {
	err := c.catchUp(ctx, 0)
	if errors.Is(err, errResyncing) {
		if state, stateErr := c.JobState(ctx); stateErr == nil && !state.Running {
			return errStopped
		}
	}
	return err
}
