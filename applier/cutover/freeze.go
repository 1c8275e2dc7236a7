package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"binraft/applier/check"
	"binraft/applier/cutover/switcher"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	// rollBackLimit bounds the wait for a target to be put back.
	rollBackLimit = 5 * time.Second
	// thawLimit bounds each later step of a thaw, whose commits may wait for a semi-synchronous replica.
	thawLimit = 30 * time.Second
	// The work of a pause ends a marginShare of it early, and by at most maxMargin, so that its outcome reaches the servers in time.
	marginShare = 10
	maxMargin   = 500 * time.Millisecond
	// A recheck of whole targets may take a recheckShare of the pause.
	recheckShare = 2
)

// pause is the time in which writers wait. It ends with the sources either closed for good, or as they were.
type pause struct {
	*cutover
	// detached is not cancelled by an interrupt, so that the sessions that end the pause survive one.
	detached context.Context
	sources  []*frozenSource
	command  *switcher.Switch
	// drained is the backlog once the writers wait and the job has caught up.
	drained check.Backlog
	// The work gives up at deadline, the targets take their changes back a little later, and the sources let writers go at end.
	began, deadline, end time.Time
}

// frozenSource is one source during the pause.
type frozenSource struct {
	gate
	runLock        *runLock
	locker, reader *client.Bulk
	lease          *lease
}

// freeze pauses the writers and switches. statements is the count of DDL that the plans have seen.
func (c *cutover) freeze(ctx context.Context, statements int) error {
	if err := c.requireRoomToRecheck(); err != nil {
		return err
	}
	detached, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p := &pause{cutover: c, detached: detached}
	defer p.close()
	if err := p.open(working); err != nil {
		return err
	}

	c.log.Info("freezing the job's tables")
	c.freezing = true
	p.began = time.Now()
	p.end = p.began.Add(c.options.MaxPause)
	p.deadline = p.end.Add(-min(c.options.MaxPause/marginShare, maxMargin))
	late := fmt.Errorf("the pause went past --max-pause %v", c.options.MaxPause)
	defer time.AfterFunc(time.Until(p.deadline), func() { cancel(late) }).Stop()
	if step, err := p.run(working, statements); err != nil {
		if working.Err() != nil {
			err = fmt.Errorf("%w while %s", context.Cause(working), step)
		} else if time.Now().After(p.deadline) {
			err = fmt.Errorf("%w while %s", late, step)
		}
		releasing := p.release()
		if errors.Is(err, late) {
			err = c.explainLate(ctx, err)
		}
		return errors.Join(err, releasing)
	}
	c.switched = true
	return errors.Join(p.commit(), p.requireNoChangeAfterSwitch())
}

func (p *pause) open(working context.Context) (err error) {
	var runLocks []switcher.RunLock
	for i, g := range p.gates {
		f := &frozenSource{gate: g, runLock: p.runLocks[i]}
		p.sources, runLocks = append(p.sources, f), append(runLocks, f.runLock.forSwitch())
		if f.locker, err = connect(p.detached, g.url); err != nil {
			return err
		}
		if f.reader, err = connect(working, g.url); err != nil {
			return err
		}
	}
	for _, s := range p.shards {
		if s.conn, err = connect(working, s.url); err != nil {
			return err
		}
		if s.undo, err = openUndo(p.detached, p.job, s); err != nil {
			return err
		} else if s.undo != nil {
			runLocks = append(runLocks, s.undo.runLock.forSwitch())
		}
	}
	if strings.TrimSpace(p.options.Switch) != "" {
		p.command, err = switcher.Prepare(working, p.options.Switch, runLocks, p.options.Output)
	}
	return err
}

// close quits the sessions that run no script. The others end with the context detached.
func (p *pause) close() {
	if p.command != nil {
		p.command.Close()
	}
	for _, f := range p.sources {
		if f.reader != nil {
			f.reader.Quit()
		}
	}
	for _, s := range p.shards {
		if s.conn != nil {
			s.conn.Quit()
		}
	}
}

// run returns the step that failed, if one did.
func (p *pause) run(ctx context.Context, statements int) (string, error) {
	steps := []struct {
		name string
		run  func() error
	}{
		{"waiting for open transactions on the job's tables to end", func() error {
			return p.onSources(ctx, func(ctx context.Context, f *frozenSource) error { return f.lockUntil(ctx, p.end) })
		}},
		{"waiting for the job to drain", func() (err error) {
			if err := p.checker.Drain(ctx); err != nil {
				return cmp.Or(p.requireNoResync(ctx), err)
			}
			if p.drained, err = p.checker.Backlog(ctx); err == nil && p.drained.Statements != statements {
				return errors.New("DDL changed the job's tables or objects just before the freeze: run the cutover again")
			}
			return err
		}},
		{"rechecking what has changed", func() error {
			p.result.Rechecked = p.drained.Keys
			p.checker.StopWatchingTargets()
			return requireEqual(p.checker.RecheckFrozen(ctx))
		}},
		// From here on, a cutover that is killed leaves the source closed. The job could otherwise fire the targets' triggers.
		{"closing the source", func() error {
			return p.onSources(ctx, func(ctx context.Context, f *frozenSource) error { return f.closeOnLease(ctx, p.end) })
		}},
		{"carrying over counters and triggers", func() error { return p.handOver(ctx) }},
		{"making sure that nothing has passed the freeze", func() error {
			if err := p.requireNoChange(ctx); err != nil {
				return err
			}
			return p.requireNoResync(ctx)
		}},
		{"running --switch", func() error { return p.runSwitch(ctx) }},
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

func (p *pause) onSources(ctx context.Context, work func(context.Context, *frozenSource) error) error {
	tasks, ctx := errgroup.WithContext(ctx)
	for _, f := range p.sources {
		tasks.Go(func() error { return work(ctx, f) })
	}
	return tasks.Wait()
}

// lockUntil holds back the writers. If the session is silent from end on, the server drops it within a second.
func (f *frozenSource) lockUntil(ctx context.Context, end time.Time) error {
	const timeout = "SET wait_timeout = GREATEST(1, CAST(CEIL(TIMESTAMPDIFF(MICROSECOND, SYSDATE(6), @end) / 1e6) AS SIGNED))"
	defer context.AfterFunc(ctx, f.locker.Close)()
	if err := f.locker.Exec(endSQL(end)); err != nil {
		return err
	}
	for {
		if err := f.tryLock(f.locker, timeout); err == nil {
			return f.runLock.require(f.reader)
		} else if !isBusy(err) {
			return err
		}
	}
}

// closeOnLease makes the guards refuse writes, and leaves it to the server to open them again at end, unless the run lock is released before.
func (f *frozenSource) closeOnLease(ctx context.Context, end time.Time) (err error) {
	f.lease, err = startLease(ctx, f.locker, f.runLock, time.Until(end), []string{"SET wait_timeout = 1", f.closeSQL()},
		[]string{"DO RELEASE_LOCK(" + f.runLock.nameSQL(":lease") + ")", "UPDATE " + f.table() + " SET closed = FALSE WHERE @lapsed",
			"UNLOCK TABLES", fmt.Sprintf("SELECT IF(@lapsed, '%s', '%s')", lapsed, kept)})
	return err
}

// requireRoomToRecheck refuses a pause that would run out. Only a recheck of all its rows shows what others have written to a target whose log cannot be read.
func (c *cutover) requireRoomToRecheck() error {
	unwatched, needed := c.checker.Unwatched(), c.checkTook*recheckShare
	if unwatched == nil || needed <= c.options.MaxPause {
		return nil
	}
	// The next check may take longer than this one.
	advised := (needed + c.checkTook).Truncate(time.Second) + time.Second
	return fmt.Errorf("others' writes to the target would go unnoticed, as %s. Mend that, or allow --max-pause %v, in which all of the target can be checked again",
		strings.Join(unwatched, ", and "), advised)
}

// requireNoChange looks for the changes that guards cannot stop: DDL, cascades, and writes to looked-up tables.
func (p *pause) requireNoChange(ctx context.Context) error {
	now, err := p.checker.Backlog(ctx)
	switch {
	case err != nil:
		return err
	case p.changedSinceDrain(now):
		return errors.New("the job's tables or objects changed during the freeze, by DDL or by a cascade from a table outside the job: run the cutover again")
	case now.LookedUp != p.drained.LookedUp:
		// Looked-up tables are never frozen, so a change after this recheck counts as one after the cutover.
		return requireEqual(p.checker.RecheckFrozen(ctx))
	}
	return nil
}

// changedSinceDrain tells whether the job's tables or objects have changed on a source since the job drained.
func (p *pause) changedSinceDrain(now check.Backlog) bool {
	return now.Transactions != p.drained.Transactions || now.Statements != p.drained.Statements
}

// requireNoChangeAfterSwitch looks for what has passed the guards during the switch, which can no longer be taken back.
func (p *pause) requireNoChangeAfterSwitch() error {
	ctx, cancel := context.WithTimeout(p.detached, thawLimit)
	defer cancel()
	const advice = "look at the end of the source's binlog, and make on the target what it lacks of that"
	now, err := p.checker.Backlog(ctx)
	if err != nil {
		return fmt.Errorf("DDL on the source during the switch cannot be ruled out (%w): %s", err, advice)
	} else if p.changedSinceDrain(now) {
		return errors.New("the job's tables or objects changed on the source during the switch, as by DDL or by a cascade from a table outside the job: " + advice)
	}
	return nil
}

// runSwitch is the point of no return. Without a command, that point is when the sources confirm that they stay closed.
func (p *pause) runSwitch(ctx context.Context) error {
	if p.command != nil {
		p.log.Info("running the switch command")
		return p.command.Run(ctx, p.deadline)
	}
	limited, cancel := context.WithTimeout(p.detached, thawLimit)
	defer cancel()
	for _, f := range p.sources {
		if f.runLock.release(); f.lease.await(limited) != kept {
			return fmt.Errorf("%s has ended the pause", f.url)
		}
	}
	return nil
}

// commit ends a pause after the switch. A server whose lease has lapsed all the same, as when
// the whole machine of the cutover stood still, is brought to the state that it should have.
func (p *pause) commit() (failures error) {
	ctx, cancel := context.WithTimeout(p.detached, thawLimit)
	defer cancel()
	for _, f := range p.sources {
		f.runLock.release()
	}
	for _, s := range p.shards {
		if s.undo != nil {
			s.undo.runLock.release()
		}
	}
	reopened := false
	for _, f := range p.sources {
		result := f.lease.await(ctx)
		if result == kept {
			continue
		}
		if err := withSession(ctx, f.url, f.closeForGood); err != nil {
			return fmt.Errorf("%s may still take writes, so make it read-only at once: %w", f.url, err)
		}
		if reopened = true; result == lapsed {
			failures = errors.Join(failures, fmt.Errorf("--switch ended after %s had ended the pause, so both sides took writes for a moment: "+
				`the source refuses them again, and "binraft job check" shows the rows that differ`, f.url))
		}
	}
	p.result.PauseSeconds = time.Since(p.began).Seconds()
	for _, s := range p.shards {
		// The job must not write under the triggers, and has to bring what the source took meanwhile.
		if s.undo != nil && (s.undo.lease.await(ctx) != kept || reopened) {
			failures = errors.Join(failures, s.undo.rollBack(ctx))
		}
	}
	if reopened {
		failures = errors.Join(failures, p.checker.CatchUp(ctx))
	}
	for _, s := range p.shards {
		if reopened || s.undo != nil && s.undo.lease.await(ctx) != kept {
			failures = errors.Join(failures, p.takeOverAgain(ctx, s))
		}
	}
	return failures
}

// release ends a pause that has failed. The targets come first, so that the job never writes under their triggers.
func (p *pause) release() error {
	limited, cancel := context.WithTimeout(p.detached, rollBackLimit)
	defer cancel()
	var targets, sources errgroup.Group
	for _, s := range p.shards {
		if s.undo != nil {
			targets.Go(func() error { return s.undo.rollBack(limited) })
		}
	}
	failure := targets.Wait()
	if failure != nil {
		failure = fmt.Errorf("a target could not be put back as it was: %w", failure)
	}

	limited, cancel = context.WithTimeout(p.detached, thawLimit)
	defer cancel()
	for _, f := range p.sources {
		sources.Go(func() error {
			patient, cancel := context.WithTimeout(limited, rollBackLimit)
			defer cancel()
			if f.lease != nil && f.runLock.expireLease() == nil && f.lease.await(patient) != "" {
				return nil
			}
			// A session that waits for a lock or for an ACK does not notice that its client has gone.
			return withSession(limited, f.url, func(conn *client.Bulk) error { return kill(limited, conn, f.locker) })
		})
	}
	return errors.Join(failure, sources.Wait())
}

// kill ends another session of the same user, and waits until it has let go of its locks.
func kill(ctx context.Context, conn, victim *client.Bulk) error {
	victim.Close()
	for {
		if err := conn.Exec(fmt.Sprint("KILL ", victim.ID())); client.ErrorCode(err) == mysql.ER_NO_SUCH_THREAD {
			return nil
		} else if err != nil {
			return err
		}
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
