package cutover

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"binraft/applier/connector/mysql/write"
	"binraft/applier/engine/progress"
	"binraft/internal/clock"
)

const (
	// settleInterval is the rest between looks at what may take long.
	settleInterval = 200 * time.Millisecond
	// replicaPatience bounds the wait for replicas that lag, which may be broken.
	replicaPatience = 30 * time.Second
)

// awaitJob waits until the job does not give way, has caught up, and resyncs no table.
func (c *cutover) awaitJob(ctx context.Context) error {
	if err := c.awaitReplicas(ctx); err != nil {
		return err
	}
	return c.checker.CatchUp(ctx)
}

// requireReadyToDrain is the last look before the pause, in which writers would wait in vain for a job that gives way or resyncs.
func (c *cutover) requireReadyToDrain(ctx context.Context) error {
	if why := c.replicas.Excess(ctx); why != "" {
		return errGivesWay(why)
	}
	return c.requireNoResync(ctx)
}

func errGivesWay(why string) error {
	return fmt.Errorf("the job gives way, so it could not drain in the pause: %s. Mend that, or take the replica out of the job file", why)
}

func (c *cutover) awaitReplicas(ctx context.Context) error {
	for began, told := time.Now(), false; ; told = true {
		why := c.replicas.Excess(ctx)
		switch {
		case why == "":
			return nil
		case time.Since(began) > replicaPatience:
			return errGivesWay(why)
		case !told:
			c.log.Infof("waiting, as the job gives way: %s", why)
		}
		if err := clock.Sleep(ctx, settleInterval); err != nil {
			return err
		}
	}
}

// explainLate adds to the error of a pause that has run out whether the job was giving way.
func (c *cutover) explainLate(ctx context.Context, late error) error {
	ctx, cancel := context.WithTimeout(ctx, rollBackLimit)
	defer cancel()
	if why := c.replicas.Excess(ctx); why != "" && ctx.Err() == nil {
		return fmt.Errorf("%w; the job gives way, as %s", late, why)
	}
	return late
}

// requireNoResync fails while the targets have old rows of some table, which the job's position does not show.
func (c *cutover) requireNoResync(ctx context.Context) error {
	state, err := c.checker.JobState(ctx)
	if err == nil && len(state.Resyncs) > 0 {
		return fmt.Errorf("the job has begun to resync %s: run the cutover again, which waits for that", progress.TargetName(state.Resyncs[0]))
	}
	return err
}

// holdBackSwaps keeps a resync that begins from now on from replacing a target's table, which would lose
// what the application writes to it after the switch. That lasts until the cutover ends, by when the job is retired.
func (c *cutover) holdBackSwaps(ctx, detached context.Context) error {
	for _, s := range c.shards {
		conn, err := connect(detached, s.url)
		if err != nil {
			return err
		}
		c.swapLocks = append(c.swapLocks, conn)
		for got := ""; got != "1"; {
			if got, err = conn.Value("GET_LOCK(" + write.SwapLock(c.job.Name, s.target, s.number) + ", 1)"); err != nil || ctx.Err() != nil {
				return cmp.Or(err, context.Cause(ctx))
			}
		}
	}
	return nil
}

func (c *cutover) releaseSwaps() {
	for _, conn := range c.swapLocks {
		conn.Quit()
	}
	c.swapLocks = nil
}
