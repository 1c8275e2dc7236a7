package cutover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"binraft/applier/check"
	"binraft/internal/source"
)

const (
	// takeBackLimit bounds how much longer the sources stay frozen while the targets are put back.
	takeBackLimit = 5 * time.Second
	// thawLimit bounds each later step of a thaw, whose commits may wait for a semi-synchronous replica.
	thawLimit = 30 * time.Second
)

// freeze is all that happens while writers wait. It ends with the sources either closed for good, or as they were.
func (c *cutover) freeze(ctx context.Context, statements int) error {
	// The locks outlive ctx, so that a thaw can open the guards before any writer meets them.
	for _, g := range c.gates {
		conn, err := connect(context.WithoutCancel(ctx), g.url)
		if err != nil {
			return err
		}
		defer conn.Close()
		c.lockers = append(c.lockers, conn)
	}
	paused, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, g := range c.gates {
		conn, err := connect(paused, g.url)
		if err != nil {
			return err
		}
		defer conn.Quit()
		c.readers = append(c.readers, conn)
	}
	for _, s := range c.shards {
		var err error
		if s.conn, err = connect(paused, s.url); err != nil {
			return err
		}
		defer s.conn.Quit()
	}

	c.log.Info("freezing the job's tables")
	began := time.Now()
	timer := time.AfterFunc(c.options.MaxPause, func() { cancel(fmt.Errorf("the pause went past --max-pause %v", c.options.MaxPause)) })
	defer timer.Stop()
	step, err := c.whileFrozen(paused, statements)
	if err != nil {
		if paused.Err() != nil {
			err = fmt.Errorf("%w while %s", context.Cause(paused), step)
		}
		return errors.Join(err, c.release(context.WithoutCancel(ctx)))
	}
	c.switched = true
	for _, conn := range c.lockers {
		conn.Quit()
	}
	c.result.PauseSeconds = time.Since(began).Seconds()
	return nil
}

// whileFrozen returns the step that failed, if one did.
func (c *cutover) whileFrozen(ctx context.Context, statements int) (string, error) {
	var drained check.Backlog
	steps := []struct {
		name string
		run  func() error
	}{
		{"waiting for open transactions on the job's tables to end", func() error {
			return c.onLockers(ctx, gate.lock)
		}},
		{"waiting for the job to drain", func() (err error) {
			if err := c.checker.CatchUp(ctx); err != nil {
				return err
			}
			if drained, err = c.checker.Backlog(ctx); err == nil && drained.Statements != statements {
				return errors.New("DDL changed the job's tables just before the freeze: run the cutover again")
			}
			return err
		}},
		{"rechecking what has changed", func() error {
			c.result.Rechecked = drained.Keys
			return c.judge(c.checker.RecheckFrozen(ctx))
		}},
		// From here on, a cutover that is killed leaves the source closed. The job could otherwise fire the targets' triggers.
		{"closing the source", func() error {
			c.closing = true
			for i, g := range c.gates {
				if err := c.beacons[i].Exec("DO RELEASE_LOCK(" + g.beacon() + ")"); err != nil {
					return err
				}
			}
			return c.onLockers(ctx, gate.close)
		}},
		{"carrying over counters and triggers", c.handOver},
		{"making sure that nothing has passed the freeze", func() error {
			now, err := c.checker.Backlog(ctx)
			if err == nil && now.Transactions != drained.Transactions {
				return errors.New("the job's tables changed during the freeze, by DDL or by a cascade from a table outside the job: run the cutover again")
			}
			return err
		}},
		{"running --switch", func() error { return c.runSwitch(ctx) }},
	}
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return step.name, err
		}
		if err := step.run(); err != nil {
			return step.name, err
		}
	}
	return "", nil
}

// onLockers runs work in each source's locking session. If ctx ends first, it hangs up.
func (c *cutover) onLockers(ctx context.Context, work func(gate, *source.Bulk) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	for i, conn := range c.lockers {
		tasks.Go(func() error {
			defer context.AfterFunc(ctx, conn.Close)()
			return work(c.gates[i], conn)
		})
	}
	return tasks.Wait()
}

func (c *cutover) handOver() error {
	counters, err := c.readCounters()
	if err != nil {
		return err
	}
	var tasks errgroup.Group
	for i, s := range c.shards {
		tasks.Go(func() error { return s.takeOver(counters[i]) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	// Shards may share a server, so no position is read until all are done.
	for _, s := range c.shards {
		executed, err := s.conn.GTIDs("gtid_executed")
		if err != nil {
			return err
		}
		c.result.Targets = append(c.result.Targets, Target{URL: s.url.String(), ExecutedGTIDSet: executed.String()})
		for _, t := range s.triggers {
			add(&c.result.Triggers, t.Name.String())
		}
	}
	return nil
}

// release ends a freeze that has failed. The targets come first, so that the job never writes under their triggers.
func (c *cutover) release(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, takeBackLimit)
	defer cancel()
	var targets, sources errgroup.Group
	for _, s := range c.shards {
		targets.Go(func() error { return s.takeBack(limited) })
	}
	failure := targets.Wait()
	if failure != nil {
		failure = fmt.Errorf("a target could not be put back as it was: %w", failure)
	}

	limited, cancel = context.WithTimeout(ctx, thawLimit)
	defer cancel()
	for i, g := range c.gates {
		sources.Go(func() error {
			locker := c.lockers[i]
			defer context.AfterFunc(limited, locker.Close)()
			if (!c.closing || g.light(c.beacons[i]) == nil && g.open(locker) == nil) && locker.Exec("UNLOCK TABLES") == nil {
				return nil
			}
			// A session that waits for a lock or for an ACK does not notice that its client has gone.
			return with(limited, g.url, func(conn *source.Bulk) error { return kill(limited, conn, locker) })
		})
	}
	return errors.Join(failure, sources.Wait())
}

// kill ends another session of the same user, and waits until it has let go of its locks.
func kill(ctx context.Context, conn, victim *source.Bulk) error {
	victim.Close()
	for {
		if err := conn.Exec(fmt.Sprint("KILL ", victim.ID())); source.ErrorCode(err) == mysql.ER_NO_SUCH_THREAD {
			return nil
		} else if err != nil {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
