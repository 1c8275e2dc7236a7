package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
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

// jobState is what the checkpoint says of the job.
type jobState struct {
	// phase is empty for a job that never ran.
	phase   string
	running bool
	// follows tells a job that applies the log after saved, whenever it runs.
	follows bool
	saved   []gtid.Set
}

// Phase returns the phase in the job's checkpoint, or "" if it has none, and whether it has a runner.
func (c *Checker) Phase(ctx context.Context) (phase string, running bool, err error) {
	state, err := c.jobState(ctx)
	return state.phase, state.running, err
}

// Omissions returns the objects that the job's checkpoint lists as left out.
func (c *Checker) Omissions(ctx context.Context) ([]checkpoint.Omission, error) {
	c.storeMu.Lock()
	defer c.storeMu.Unlock()
	progress, err := checkpoint.LoadProgress(ctx, c.store)
	if progress == nil {
		return nil, err
	}
	return progress.Omissions(), nil
}

func (c *Checker) jobState(ctx context.Context) (state jobState, err error) {
	c.storeMu.Lock()
	defer c.storeMu.Unlock()
	if c.store.Running != nil {
		if state.running, err = c.store.Running(ctx); err != nil {
			return state, err
		}
	}
	progress, err := checkpoint.LoadProgress(ctx, c.store)
	if err != nil || progress == nil {
		return state, err
	}
	state.phase = progress.Phase
	state.follows = c.job.Mode != jobfile.ModeFull && len(progress.Sources) == len(c.sources) &&
		(state.phase == checkpoint.CatchingUp || state.phase == checkpoint.Streaming)
	for _, from := range progress.Sources {
		state.saved = append(state.saved, from.Position)
	}
	return state, nil
}

func executed(conn *client.Conn) (gtid.Set, error) { return conn.GTIDs("gtid_executed") }

// holdings covers every row that a read has seen, as a commit shows its rows before it enters gtid_executed.
func holdings(conn *client.Conn) (gtid.Set, error) { return conn.Holdings() }

func (c *Checker) positions(ctx context.Context, read func(*client.Conn) (gtid.Set, error)) ([]gtid.Set, error) {
	sets := make([]gtid.Set, len(c.sources))
	for i, from := range c.sources {
		err := from.server.do(ctx, func(conn *client.Bulk) (err error) {
			sets[i], err = read(conn.Conn)
			return err
		})
		if err != nil {
			return nil, err
		}
		// A replica's own transactions never reach the log.
		sets[i] = sets[i].Subtract(from.errant)
	}
	return sets, nil
}

func containAll(sets, parts []gtid.Set) bool {
	return slices.EqualFunc(sets, parts, gtid.Set.ContainsSet)
}

// CatchUp waits until the job has applied every change to its tables that the sources hold now.
func (c *Checker) CatchUp(ctx context.Context) error { return c.catchUp(ctx, 0) }

// catchUp gives up with errLagging after limit, unless that is 0.
func (c *Checker) catchUp(ctx context.Context, limit time.Duration) error {
	state, err := c.jobState(ctx)
	if err != nil || !state.follows {
		return err
	}
	wanted, err := c.positions(ctx, holdings)
	if err != nil {
		return err
	}
	// needed is the last transaction that matters to each source, once the log has shown all of wanted.
	// The job applies in the log's order, and saves no position for some that do not matter.
	needed := slices.Clone(wanted)
	narrowed := make([]bool, len(wanted))
	began, moved := time.Now(), time.Now()
	for {
		followers, err := c.follow(ctx, !state.running || time.Since(began) > saveGrace)
		if err != nil {
			return err
		}
		for i, f := range followers {
			if !narrowed[i] {
				last, reached, err := f.lastThatMatters(wanted[i])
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
		case !behind:
			return nil
		case !state.running && !slices.Contains(narrowed, false):
			return errStopped
		case limit > 0 && time.Since(began) > limit:
			return errLagging
		case time.Since(moved) > stallLimit:
			return fmt.Errorf("the job is behind the source, and has not moved for %v: see its output, and whether the cluster follows source.url", stallLimit)
		}
		if err := pause(ctx); err != nil {
			return err
		}
		before := state.saved
		if state, err = c.jobState(ctx); err != nil {
			return err
		} else if !state.follows {
			return errors.New("the job was reset or has ended meanwhile")
		} else if !containAll(before, state.saved) {
			moved = time.Now()
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}

// readLog waits until changes has all that lies between a stopped job and the sources.
func (c *Checker) readLog(ctx context.Context, state jobState) error {
	wanted, err := c.positions(ctx, holdings)
	if err != nil || containAll(state.saved, wanted) {
		return err
	}
	return c.awaitLog(ctx, wanted)
}

func (c *Checker) awaitLog(ctx context.Context, wanted []gtid.Set) error {
	followers, err := c.follow(ctx, true)
	for i := 0; err == nil && i < len(followers); i++ {
		err = await(ctx, "the cluster", wanted[i], followers[i].position)
	}
	return err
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
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func (c *Checker) onReplica() bool {
	return slices.ContainsFunc(c.sources, func(from *origin) bool { return from.replica })
}

// logged returns what each cluster holds, which bounds what the job can have applied.
func (c *Checker) logged(ctx context.Context) ([]gtid.Set, error) {
	sets := make([]gtid.Set, len(c.sources))
	for i, from := range c.job.Sources {
		info, err := cluster.Describe(ctx, from.Binlog.Endpoints())
		if err != nil {
			return nil, err
		}
		sets[i] = info.Executed
	}
	return sets, nil
}

func (c *Checker) awaitReplicas(ctx context.Context, wanted []gtid.Set) error {
	for i, from := range c.sources {
		if !from.replica {
			continue
		}
		err := from.server.do(ctx, func(conn *client.Bulk) error {
			return await(ctx, "the replica "+conn.Addr(), wanted[i], func() (gtid.Set, error) { return executed(conn.Conn) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}
