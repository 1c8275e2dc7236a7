package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	pollInterval = 10 * time.Millisecond
	// stallLimit bounds a wait in which the thing waited for does not move.
	stallLimit = time.Minute
	// saveGrace is how long a job may take to save a position before the log is asked whether it needs to.
	saveGrace = 300 * time.Millisecond
)

// errStopped ends a wait for a job that is behind and has no runner.
var errStopped = errors.New("the job is not running")

var errLagging = errors.New("the job did not catch up in time")

// JobState is what the checkpoint says of the job.
type JobState struct {
	// Phase is empty for a job that never ran.
	Phase   string
	Running bool
	// Omissions are the objects that the job has left out.
	Omissions []checkpoint.Omission
	// Resyncs are the target tables that are not as of the job's position, whatever that is.
	Resyncs []model.Name
	// Lineages has an entry for each source.
	Lineages []checkpoint.Lineage
	// follows is set for a job that applies the log after saved, whenever it runs.
	follows bool
	saved   []gtid.Set
}

// JobState reads the checkpoint.
func (c *Checker) JobState(ctx context.Context) (state JobState, err error) {
	c.storeMu.Lock()
	defer c.storeMu.Unlock()
	if c.store.Running != nil {
		if state.Running, err = c.store.Running(ctx); err != nil {
			return state, err
		}
	}
	progress, err := checkpoint.LoadProgress(ctx, c.store)
	if err != nil || progress == nil {
		return state, err
	}
	state.Phase, state.Omissions = progress.Phase, progress.Omissions()
	state.follows = c.job.Mode != jobfile.ModeFull && len(progress.Sources) == len(c.sources) &&
		(state.Phase == checkpoint.CatchingUp || state.Phase == checkpoint.Streaming)
	for _, resync := range progress.Resyncs {
		state.Resyncs = append(state.Resyncs, resync.Table)
	}
	for _, from := range progress.Sources {
		state.saved, state.Lineages = append(state.saved, from.Position), append(state.Lineages, from.Lineage)
	}
	return state, nil
}

func executed(conn *client.Conn) (gtid.Set, error) { return conn.GTIDs("gtid_executed") }

func containAll(sets, parts []gtid.Set) bool {
	return slices.EqualFunc(sets, parts, gtid.Set.ContainsSet)
}

// catchUp waits until the job has applied every change to its tables that the sources hold now.
// It gives up with errResyncing at a resync, and with errLagging after limit, unless that is 0.
func (c *Checker) catchUp(ctx context.Context, limit time.Duration) error {
	state, err := c.JobState(ctx)
	if err != nil || !state.follows {
		return err
	}
	wanted, err := c.sources.positions(ctx, (*client.Conn).Holdings)
	if err != nil {
		return err
	}
	// needed becomes each source's last transaction on the job's tables, once the log has shown all of wanted.
	// The job applies in the log's order, and saves no position for some transactions on other tables.
	needed := slices.Clone(wanted)
	narrowed := make([]bool, len(wanted))
	began, moved := time.Now(), time.Now()
	for {
		sourceLogs, err := c.openSourceLogs(ctx, !state.Running || time.Since(began) > saveGrace)
		if err != nil {
			return err
		}
		for i, f := range sourceLogs {
			if !narrowed[i] {
				last, reached, err := f.lastRelevant(wanted[i])
				if err != nil {
					return err
				} else if reached {
					needed[i], narrowed[i] = gtid.Of(last), true
				}
			}
		}
		behind := false
		for i, saved := range state.saved {
			behind = behind || !saved.ContainsSet(needed[i]) && !saved.ContainsSet(wanted[i])
		}
		switch {
		case len(state.Resyncs) > 0:
			return errResyncing
		case !behind:
			return nil
		case !state.Running && !slices.Contains(narrowed, false):
			return errStopped
		case limit > 0 && time.Since(began) > limit:
			return errLagging
		case time.Since(moved) > stallLimit:
			return fmt.Errorf("the job is behind the source, and has not moved for %v: see its output, and whether the cluster follows source.url", stallLimit)
		}
		if clock.Sleep(ctx, pollInterval) != nil {
			return context.Cause(ctx)
		}
		before := state.saved
		if state, err = c.JobState(ctx); err != nil {
			return err
		} else if !state.follows {
			return errors.New("the job was reset or has ended meanwhile")
		} else if !containAll(before, state.saved) {
			moved = time.Now()
		}
	}
}

// await polls until a position holds wanted.
func await(ctx context.Context, who string, wanted gtid.Set, position func() (gtid.Set, error)) error {
	var had gtid.Set
	for moved := time.Now(); ; {
		has, err := position()
		if err != nil || has.ContainsSet(wanted) {
			return err
		}
		if !has.Equal(had) {
			had, moved = has, time.Now()
		} else if time.Since(moved) > stallLimit {
			return fmt.Errorf("%s lacks %s, and has not moved for %v: see whether it still replicates", who, wanted.Subtract(has), stallLimit)
		}
		if clock.Sleep(ctx, pollInterval) != nil {
			return context.Cause(ctx)
		}
	}
}
