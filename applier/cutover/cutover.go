// Package cutover moves an application's writes from a job's sources to its
// targets, with one short pause in which no acknowledged write is lost.
//
// All that takes time comes before the pause: the guards on the source's tables,
// the check, and rounds of rechecking what has changed meanwhile. The pause is a
// lease: the servers end it in time by themselves, whatever becomes of this process.
// guard.go explains guards and their gate, and lease.go leases and run locks.
package cutover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"binraft/applier"
	"binraft/applier/check"
	"binraft/applier/engine/throttle"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	pollInterval = 20 * time.Millisecond
	// recheckInterval is the rest between rounds that run beside a check.
	recheckInterval = time.Second
	// The freeze starts after a round that took no more than a quickShare of the pause allowed, or else after maxRounds.
	quickShare = 10
	maxRounds  = 10
	// maxTableRounds bounds the rechecks of whole tables, as one that is always written never stays checked.
	maxTableRounds = 2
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
	// LeaveOut names views, routines, triggers and events that the targets may lack, as SCHEMA.NAME or SCHEMA.*.
	LeaveOut []string
	// Accounts carries the accounts that have grants on the job's schemas, but for LeaveOutAccounts, which are USER or USER@HOST.
	Accounts         bool
	LeaveOutAccounts []string
	// AllowSameIDs accepts shards whose AUTO_INCREMENT columns give out the same values.
	AllowSameIDs bool
	Log          logrus.FieldLogger
}

// Result describes a cutover that has switched.
type Result struct {
	PauseSeconds float64 `json:"pause_seconds"`
	// Rechecked counts the keys that were compared during the pause.
	Rechecked int      `json:"rechecked_keys"`
	Targets   []Target `json:"targets"`
	// Created has the views, routines and events that the targets got from the cutover, and Triggers their triggers. What LeftOut has, they lack.
	Created  []string `json:"created,omitempty"`
	Triggers []string `json:"triggers,omitempty"`
	LeftOut  []string `json:"left_out,omitempty"`
	Accounts Accounts `json:"accounts"`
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

// UnfinishedError tells of a cutover that has switched, and has left something for its operator to do.
type UnfinishedError struct{ Cause error }

func (e *UnfinishedError) Error() string {
	return "the application has been switched, but the cutover is not complete: " + e.Cause.Error()
}

func (e *UnfinishedError) Unwrap() error { return e.Cause }

type cutover struct {
	// id tells this run from others of the same job.
	id      string
	job     *jobfile.Job
	options Options
	log     logrus.FieldLogger
	checker *check.Checker
	// openErr says why there is no checker. The preflight still runs, so that one report has all that is missing.
	openErr error
	// gates and runLocks have an entry for each source.
	gates    []gate
	runLocks []*runLock
	shards   []*shard
	// replicas tells whether the job gives way. The sessions in swapLocks keep it from replacing the shards' tables.
	replicas  *throttle.LagGauge
	swapLocks []*client.Bulk
	// inventories has what the latest preflight found on each source.
	inventories []*inventory
	// highest has, for each computed id that reads other columns too, the row whose values give the highest.
	highest map[computedID]model.Row
	// created has the statement of each view and routine that this cutover has made, by its place.
	created   map[string]string
	checkTook time.Duration
	// guarding and freezing are set before their step begins. switched is set after its step, from which there is no way back.
	guarding, freezing, switched bool
	result                       Result
}

// Run cuts a job over. After an error the sources take writes as before, unless it says otherwise.
// An UnfinishedError comes with the result. With Options.Switch, the program must have switcher's command.
func Run(ctx context.Context, job *jobfile.Job, options Options) (*Result, error) {
	if err := requireSupported(job); err != nil {
		return nil, err
	}
	c := &cutover{id: rand.Text(), job: job, options: options, log: options.Log, created: map[string]string{}, replicas: throttle.NewLagGauge(job, nil)}
	defer c.replicas.Close()
	// An interrupt ends the steps, but not the checker and the runner, which the clean-up needs.
	detached, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stopOpening := context.AfterFunc(ctx, end)
	for place := range job.Sources {
		c.gates = append(c.gates, newGate(job, place))
	}
	if c.checker, c.openErr = check.Open(detached, job, c.log); c.openErr != nil {
		return nil, c.preflight(ctx)
	}
	defer c.checker.Close()
	for _, g := range c.gates {
		b, err := acquireRunLock(detached, g.url, g.runLockName())
		if err != nil {
			return nil, err
		}
		defer b.conn.Quit()
		// The preflight names the grant that this may lack.
		if closed, _, _ := g.state(b.conn); closed {
			return nil, g.errClosed()
		}
		c.runLocks = append(c.runLocks, b)
	}
	stopOpening()
	if err := c.preflight(ctx); err != nil {
		return nil, err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopRunner, err := c.ensureRunner(ctx, fail)
	if err != nil {
		return nil, err
	}
	defer stopRunner()
	defer c.releaseSwaps()

	err = c.prepareAndFreeze(ctx, detached)
	if err != nil && !c.freezing {
		err = cmp.Or(context.Cause(ctx), err)
	}
	if !c.switched {
		return nil, c.abort(detached, err)
	}
	stopRunner()
	if err = errors.Join(err, c.finish(detached)); err != nil {
		return &c.result, &UnfinishedError{err}
	}
	return &c.result, nil
}

func (c *cutover) prepareAndFreeze(ctx, detached context.Context) error {
	if err := c.checker.Watch(ctx); err != nil {
		return err
	}
	if err := c.awaitJob(ctx); err != nil {
		return err
	}
	// planned counts the DDL that the latest check, and so the guards, have seen.
	backlog, err := c.checker.Backlog(ctx)
	if err != nil {
		return err
	}
	planned := backlog.Statements
	if err := c.planHandover(ctx); err != nil {
		return err
	}
	// From here on the log shows every write, as the guards refuse those that bypass it.
	if err := c.guard(ctx); err != nil {
		return err
	}
	c.log.Info("checking while writes go on")
	err = c.checkAndGuard(ctx, func(ctx context.Context) (*check.Report, error) {
		defer func(began time.Time) { c.checkTook = time.Since(began) }(time.Now())
		return c.checker.Run(ctx, check.Options{})
	})
	if err != nil {
		return err
	}
	for round, tableRounds := 1, 0; ; round++ {
		if err := c.awaitJob(ctx); err != nil {
			return err
		}
		began := time.Now()
		if err := c.checker.RecheckKeys(ctx); err != nil {
			return err
		}
		if backlog, err = c.checker.Backlog(ctx); err != nil {
			return err
		}
		quick := time.Since(began) < c.options.MaxPause/quickShare
		c.log.WithFields(logrus.Fields{"keys": backlog.Keys, "tables": backlog.Tables}).Info("changed since their check")
		switch redefined := backlog.Statements != planned; {
		case round >= maxRounds && redefined:
			return errors.New("DDL keeps changing the job's tables: run the cutover when it has ended")
		case round < maxRounds && (redefined || backlog.Tables > 0 && tableRounds < maxTableRounds):
			planned, tableRounds = backlog.Statements, tableRounds+1
			if err := c.checkAndGuard(ctx, c.checker.RecheckTables); err != nil {
				return err
			}
		case quick || round >= maxRounds:
			// The check may have lasted through a failover.
			if err := c.requirePrimaries(ctx); err != nil {
				return err
			}
			if err := c.holdBackSwaps(ctx, detached); err != nil {
				return err
			}
			if err := c.requireReadyToDrain(ctx); err == nil {
				return c.freeze(ctx, planned)
			} else if c.releaseSwaps(); round >= maxRounds {
				return err
			}
		}
	}
}

// checkAndGuard runs a check, and prepares the sources and targets for the tables that it found.
// Meanwhile it rechecks the keys that change, so that they do not pile up however long it takes.
func (c *cutover) checkAndGuard(ctx context.Context, compare func(context.Context) (*check.Report, error)) error {
	tasks, ctx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	tasks.Go(func() error {
		for {
			select {
			case <-done:
				return nil
			case <-time.After(recheckInterval):
			}
			if err := c.checker.RecheckKeys(ctx); err != nil {
				return err
			}
		}
	})
	tasks.Go(func() error {
		defer close(done)
		if err := requireEqual(compare(ctx)); err != nil {
			return err
		}
		if err := c.planHandover(ctx); err != nil {
			return err
		}
		if err := c.findHighest(ctx); err != nil {
			return err
		}
		return c.guard(ctx)
	})
	return tasks.Wait()
}

func requireEqual(report *check.Report, err error) error {
	if err == nil && report.Result != check.Equal {
		return &BlockedError{report}
	}
	return err
}

// onGates runs work on each source in turn, unless this cutover has lost its run lock there.
func (c *cutover) onGates(ctx context.Context, work func(conn *client.Bulk, g gate, place int) error) error {
	for place, g := range c.gates {
		err := withSession(ctx, g.url, func(conn *client.Bulk) error {
			if err := c.runLocks[place].require(conn); err != nil {
				return err
			}
			return work(conn, g, place)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// clearGuards removes the open guards of a cutover that was killed. They may be another release's, or name other targets.
func clearGuards(conn *client.Bulk, g gate, _ int) error {
	if closed, _, err := g.state(conn); err != nil || closed {
		return cmp.Or(err, g.errClosed())
	}
	return g.remove(conn, everyGuard)
}

func (c *cutover) guard(ctx context.Context) error {
	if !c.guarding {
		if err := c.onGates(ctx, clearGuards); err != nil {
			return err
		}
	}
	c.guarding = true
	var carried []targetChange
	for _, s := range c.shards {
		carried = append(carried, s.targetChanges()...)
	}
	err := c.onGates(ctx, func(conn *client.Bulk, g gate, place int) error {
		reverseJobs, err := c.otherDirection(ctx, conn)
		if err != nil {
			return err
		}
		if err := g.install(conn, c.job.Name, c.moves(place), reverseJobs); err != nil {
			return err
		}
		return g.note(conn, c.id, carried)
	})
	if err != nil {
		return err
	}
	// XA transactions that were prepared before the guards hold no lock on the gate, and after a restart of MySQL nothing else shows which tables they will change.
	older, err := c.checker.Prepared(ctx)
	for began := time.Now(); err == nil && !older.Empty(); {
		if time.Since(began) > preparedLimit {
			return fmt.Errorf("the XA transactions %s are prepared and do not end: commit them or roll them back (see XA RECOVER)", older)
		}
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return err
		}
		open, failure := c.checker.Prepared(ctx)
		older, err = older.Intersect(open), failure
	}
	return err
}

// abort removes the guards of a cutover that has not switched.
func (c *cutover) abort(ctx context.Context, cause error) error {
	if !c.guarding {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, thawLimit)
	defer cancel()
	var failures error
	for _, g := range c.gates {
		failures = errors.Join(failures, withSession(ctx, g.url, func(conn *client.Bulk) error { return c.removeOwnGuards(ctx, conn, g) }))
	}
	if errors.Is(failures, errSuperseded) {
		return fmt.Errorf("%w; %w", cause, errSuperseded)
	} else if failures != nil {
		return fmt.Errorf("%w; run \"binraft job cutover --thaw\", as the thaw is not complete: %w", cause, failures)
	}
	return fmt.Errorf("%w; the source takes writes as before", cause)
}

var errSuperseded = errors.New("a later cutover has taken its place, and decides whether the source takes writes")

// removeOwnGuards leaves alone the guards of a later cutover, which may have begun and even switched after a thaw had ended this one.
func (c *cutover) removeOwnGuards(ctx context.Context, conn *client.Bulk, g gate) error {
	owner, err := conn.Value("(SELECT guards FROM " + g.table() + " WHERE id = 'note')")
	if ignoreMissing(err) != nil {
		return err
	} else if owner != "" && owner != c.id {
		return errSuperseded
	}
	return g.removeAll(ctx, conn)
}

// finish does what has to wait for the switch: it retires the job, moves the events and drops the guards of an earlier cutover.
func (c *cutover) finish(detached context.Context) (failures error) {
	ctx, cancel := context.WithTimeout(detached, thawLimit)
	defer cancel()
	for _, g := range c.gates {
		thawed := false
		err := withSession(ctx, g.url, func(conn *client.Bulk) error {
			// The triggers are the application's now, which no thaw may drop.
			err := execRetrying(conn, "UPDATE "+g.table()+" SET carried = NULL WHERE id = 'note' AND closed")
			closed, _, reading := g.state(conn)
			thawed = !closed && reading == nil
			return cmp.Or(reading, err)
		})
		if thawed {
			return fmt.Errorf("%s has been thawed since, and takes writes: point the application at one side, and run \"binraft job check\"", g.url)
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("a later --thaw would drop the targets' triggers: %w", err))
		}
	}
	if err := applier.Retire(ctx, c.job, applier.Options{Log: c.log, Stdout: c.options.Output}); err != nil {
		failures = errors.Join(failures, fmt.Errorf("the job is not marked as cut over, so stop its runner yourself: %w", err))
	}
	// This follows the job's end, as the job would list the source's ALTER EVENT as left out.
	failures = errors.Join(failures, c.moveEvents(detached))
	for _, s := range c.shards {
		if err := s.dropGuards(ctx); err != nil {
			c.result.Warnings = append(c.result.Warnings, fmt.Sprintf("the open guards of an earlier cutover remain on %s: %v", s.url, err))
		}
	}
	return failures
}
