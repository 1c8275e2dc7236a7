// Package cutover moves an application's writes from a job's sources to its
// targets, with one short pause in which no acknowledged write is lost.
//
// All that takes time comes before the pause: the check, the guards on the
// source's tables, and rounds of rechecking what has changed meanwhile.
package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"binraft/applier"
	"binraft/applier/check"
	"binraft/applier/jobfile"
	"binraft/internal/source"
)

const (
	pollInterval = 20 * time.Millisecond
	// siftInterval is the rest between rounds that run beside a check.
	siftInterval = time.Second
	// The freeze starts after a round that took no more than a quickShare of the pause allowed, or else after mostRounds.
	quickShare = 10
	mostRounds = 10
	// mostTableRounds bounds the rechecks of whole tables, as one that is always written never stays checked.
	mostTableRounds = 2
	// preparedLimit bounds the wait for XA transactions that are older than the guards.
	preparedLimit = 10 * time.Second
)

// Options say how to cut over.
type Options struct {
	// MaxPause bounds the time for which writers wait, Switch included.
	MaxPause time.Duration
	// Switch is a shell command that points the application at the targets. Output takes what it prints.
	Switch string
	Output io.Writer
	// LeaveOut names views, routines and triggers that the targets may lack, as SCHEMA.NAME or SCHEMA.*.
	LeaveOut []string
	Log      logrus.FieldLogger
}

// Result describes a cutover that has switched.
type Result struct {
	PauseSeconds float64 `json:"pause_seconds"`
	// Rechecked counts the keys that were compared during the pause.
	Rechecked int      `json:"rechecked_keys"`
	Targets   []Target `json:"targets"`
	// Created has the views and routines that the targets got from the cutover, and Triggers their triggers. What LeftOut has, they lack.
	Created  []string `json:"created,omitempty"`
	Triggers []string `json:"triggers,omitempty"`
	LeftOut  []string `json:"left_out,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Target is a target, or one shard of it.
type Target struct {
	URL string `json:"url"`
	// ExecutedGTIDSet has all that the job wrote, and nothing that the application wrote after the switch.
	ExecutedGTIDSet string `json:"executed_gtid_set"`
}

// BlockedError tells of a check that did not find the targets equal.
type BlockedError struct{ Report *check.Report }

func (e *BlockedError) Error() string {
	if e.Report.Result == check.Unsettled {
		return "the check could not settle every row, so nothing was switched"
	}
	return `the target differs from the source, so nothing was switched: "binraft job check --repair" mends rows`
}

type cutover struct {
	job     *jobfile.Job
	options Options
	log     logrus.FieldLogger
	checker *check.Checker
	// gates, beacons, lockers and readers have an entry for each source.
	gates                     []gate
	beacons, lockers, readers []*source.Bulk
	shards                    []*shard
	// lacking has the objects that stand in the way of the switch, each with its cause.
	lacking []string
	// created has the statement of each view and routine that this cutover has made, by its place.
	created map[string]string
	// Each flag is set before its step begins, but switched, after which there is no way back.
	guarding, closing, switched bool
	result                      Result
}

// Run cuts a job over. After an error the sources take writes as before, unless it says otherwise.
func Run(ctx context.Context, job *jobfile.Job, options Options) (*Result, error) {
	c := &cutover{job: job, options: options, log: options.Log, created: map[string]string{}}
	if err := c.inspect(ctx); err != nil {
		return nil, err
	}
	// The checker and the runner outlive an interrupt, which only the steps heed.
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stopOpening := context.AfterFunc(ctx, end)
	for _, g := range c.gates {
		conn, err := connect(lasting, g.url)
		if err != nil {
			return nil, err
		}
		defer conn.Quit()
		if err := g.light(conn); err != nil {
			return nil, err
		}
		c.beacons = append(c.beacons, conn)
	}
	var err error
	if c.checker, err = check.Open(lasting, job, c.log); err != nil {
		return nil, err
	}
	defer c.checker.Close()
	stopOpening()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopRunner, err := c.ensureRunner(ctx, fail)
	if err != nil {
		return nil, err
	}
	defer stopRunner()

	err = c.prepareAndFreeze(ctx)
	if err != nil && c.lockers == nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	if !c.switched {
		return nil, c.abandon(lasting, err)
	}
	stopRunner()
	c.finish(lasting)
	return &c.result, nil
}

func (c *cutover) prepareAndFreeze(ctx context.Context) error {
	if err := c.checker.Watch(ctx); err != nil {
		return err
	}
	if err := c.checker.CatchUp(ctx); err != nil {
		return err
	}
	// planned counts the DDL that the latest check, and so the guards, have seen.
	backlog, err := c.checker.Backlog(ctx)
	if err != nil {
		return err
	}
	planned := backlog.Statements
	// This is repeated after the check, but a refusal need not wait for that.
	if err := c.planHandover(ctx); err != nil {
		return err
	}
	c.log.Info("checking while writes go on")
	if err := c.checkAndGuard(ctx, func(ctx context.Context) (*check.Report, error) { return c.checker.Run(ctx, check.Options{}) }); err != nil {
		return err
	}
	for round, tableRounds := 1, 0; ; round++ {
		began := time.Now()
		if err := c.checker.Sift(ctx); err != nil {
			return err
		}
		if backlog, err = c.checker.Backlog(ctx); err != nil {
			return err
		}
		quick := time.Since(began) < c.options.MaxPause/quickShare
		c.log.WithFields(logrus.Fields{"keys": backlog.Keys, "tables": backlog.Tables}).Info("changed since their check")
		switch redefined := backlog.Statements != planned; {
		case round >= mostRounds && redefined:
			return errors.New("DDL keeps changing the job's tables: run the cutover when it has ended")
		case round < mostRounds && (redefined || backlog.Tables > 0 && tableRounds < mostTableRounds):
			planned, tableRounds = backlog.Statements, tableRounds+1
			if err := c.checkAndGuard(ctx, c.checker.RecheckTables); err != nil {
				return err
			}
		case quick || round >= mostRounds:
			// The check may have lasted through a failover.
			if err := c.requirePrimaries(ctx); err != nil {
				return err
			}
			return c.freeze(ctx, planned)
		}
	}
}

// checkAndGuard runs a check, and prepares both ends for the tables that it found. Beside
// that it rechecks the keys that change, so that they do not pile up however long it takes.
func (c *cutover) checkAndGuard(ctx context.Context, compare func(context.Context) (*check.Report, error)) error {
	tasks, ctx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	tasks.Go(func() error {
		for {
			select {
			case <-done:
				return nil
			case <-time.After(siftInterval):
			}
			if err := c.checker.Sift(ctx); err != nil {
				return err
			}
		}
	})
	tasks.Go(func() error {
		defer close(done)
		if err := c.judge(compare(ctx)); err != nil {
			return err
		}
		if err := c.planHandover(ctx); err != nil {
			return err
		}
		return c.guard(ctx)
	})
	return tasks.Wait()
}

func (c *cutover) judge(report *check.Report, err error) error {
	if err != nil {
		return err
	}
	if report.Result != check.Equal {
		return &BlockedError{report}
	}
	for _, warning := range report.Warnings {
		if add(&c.result.Warnings, warning) {
			c.log.Warn(warning)
		}
	}
	return nil
}

func (c *cutover) guard(ctx context.Context) error {
	c.guarding = true
	for place, g := range c.gates {
		err := with(ctx, g.url, func(conn *source.Bulk) error {
			if err := g.install(conn, c.job.Name, tablesOf(c.checker.Pairs(), place)); err != nil {
				return err
			}
			return g.note(conn, c.plannedTriggers())
		})
		if err != nil {
			return err
		}
	}
	// These have not passed the gate, and after a restart of MySQL nothing else shows which tables they will change.
	older, err := c.checker.Prepared(ctx)
	for began := time.Now(); err == nil && !older.Empty(); {
		if time.Since(began) > preparedLimit {
			return fmt.Errorf("the XA transactions %s are prepared and do not end: commit them or roll them back (see XA RECOVER)", older)
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
		open, failure := c.checker.Prepared(ctx)
		older, err = older.Intersect(open), failure
	}
	return err
}

// abandon removes the guards of a cutover that has not switched.
func (c *cutover) abandon(ctx context.Context, cause error) error {
	if !c.guarding {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, thawLimit)
	defer cancel()
	var failures error
	for _, g := range c.gates {
		failures = errors.Join(failures, with(ctx, g.url, g.lift))
	}
	if failures != nil {
		return fmt.Errorf("%w; run \"binraft job cutover --thaw\", as the thaw is not complete: %w", cause, failures)
	}
	return fmt.Errorf("%w; the source takes writes as before", cause)
}

// finish tidies up. The application has moved, so what fails here is only a warning.
func (c *cutover) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, thawLimit)
	defer cancel()
	warn := func(what string, err error) {
		if err != nil {
			c.result.Warnings = append(c.result.Warnings, fmt.Sprintf("%s: %v", what, err))
		}
	}
	for _, g := range c.gates {
		warn("a later --thaw would drop the targets' triggers", with(ctx, g.url, func(conn *source.Bulk) error {
			return insist(conn, "UPDATE "+g.table()+" SET carried = NULL WHERE id = 'note'")
		}))
	}
	warn("the job is not marked as cut over, so stop its runner yourself", applier.Retire(ctx, c.job, applier.Options{Log: c.log, Stdout: c.options.Output}))
	for _, s := range c.shards {
		warn("the open guards of an earlier cutover remain on "+s.url.String(), s.dropGuards(ctx))
	}
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}
