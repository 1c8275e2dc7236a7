// Package check compares a job's sources with its targets, through its rules
// and shards, while the job and the applications go on writing.
//
// A scan without locks finds suspects: keys whose rows may differ. Each is then compared again, once
// the job has caught up, until it is equal or proven to differ. Definitions and routes are the job's, but values
// are read with this package's own SELECTs, so that a fault in the applier's decoding cannot hide itself.
package check

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
)

const (
	maxWorkers   = 16
	groupsAtOnce = 4
	// maxPlans bounds how often a check starts a table over because DDL got in its way.
	maxPlans = 4
	// maxRepairs bounds the passes that write. A row that waits for another's unique value needs a second one.
	maxRepairs = 3
)

// Options say what a check does.
type Options struct {
	// Repair makes the targets' rows equal to the sources'.
	Repair bool
}

// Checker holds the connections for checks of one job.
type Checker struct {
	job *jobfile.Job
	log logrus.FieldLogger

	life context.Context
	end  context.CancelFunc

	sources sourceList
	// targets has the server of each shard of each target.
	targets [][]*server
	servers map[login]*server

	workers     *semaphore.Weighted
	workerCount int
	seed        maphash.Seed
	plan        atomic.Pointer[plan]
	changes     *changes

	// storeMu guards store and log readers.
	storeMu    sync.Mutex
	store      endpoint.StoreParts
	sourceLogs []*sourceLog
	logReaders sync.WaitGroup
	// targetLogs are read from Watch to StopWatchingTargets.
	targetLogs []*targetLog
}

// Run compares every table. An error means that it could not.
func (c *Checker) Run(ctx context.Context, options Options) (*Report, error) {
	if err := preflight.Visible(ctx, c.job, c.log); err != nil {
		return nil, err
	}
	state, err := c.JobState(ctx)
	if err == nil && options.Repair {
		err = c.allowRepair(ctx, state)
	}
	// Without the cluster, a replica cannot be told from its primary. Its older rows would pass for differences, and be written by a repair.
	var clusterErr error
	switch {
	case err != nil:
		return nil, err
	case state.Phase == checkpoint.Copying:
		return nil, errors.New("the job has not finished its copy: let it, and check again")
	case state.follows:
		if clusterErr = c.sources.findReplicas(ctx); clusterErr != nil && options.Repair {
			return nil, clusterErr
		}
	}
	report, err := c.check(ctx, options, everyGroup)
	if err == nil && options.Repair {
		report, err = c.confirmRepair(ctx, report)
	}
	if err == nil && report.Result != Equal && clusterErr != nil {
		return nil, clusterErr
	}
	if err == nil && state.follows && !state.Running && report.Result != Equal {
		c.changes.mu.Lock()
		defer c.changes.mu.Unlock()
		if c.changes.transactions > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the job is not running, and is %d transactions behind", c.changes.transactions))
		}
	}
	return report, err
}

func everyGroup(*group) bool { return true }

// check compares the chosen groups. One that meets DDL or a resync starts over when the job has got past that.
func (c *Checker) check(ctx context.Context, options Options, chosen func(*group) bool) (*Report, error) {
	var mu sync.Mutex
	done := map[groupID]*Table{}
	for plans := 1; ; plans++ {
		if _, err := c.awaitResyncs(ctx); err != nil {
			return nil, err
		}
		p, err := c.replan(ctx)
		if err != nil {
			return nil, err
		}
		state, err := c.JobState(ctx)
		if err != nil {
			return nil, err
		}
		again := false
		mayRetry := plans < maxPlans && state.follows && state.Running
		tasks, tasksCtx := errgroup.WithContext(ctx)
		tasks.SetLimit(groupsAtOnce)
		for _, g := range slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool { return !chosen(g) || done[g.id] != nil }) {
			tasks.Go(func() error {
				result, err := c.checkGroup(tasksCtx, g, options, state)
				if errors.Is(err, errResyncing) {
					if result, err = nil, nil; plans >= maxResyncWaits {
						result = g.unsettled(reasonResyncing)
					}
				} else if mayRetry && (isRedefined(err) || err == nil && result.differs() && g.isOutdated(tasksCtx)) {
					result, err = nil, nil
				}
				mu.Lock()
				defer mu.Unlock()
				done[g.id], again = result, again || result == nil
				if err != nil {
					return fmt.Errorf("%s: %w", g.id.name, err)
				}
				return nil
			})
		}
		if err := tasks.Wait(); err != nil {
			return nil, err
		}
		if !again {
			var tables []*Table
			for _, g := range p.groups {
				if done[g.id] != nil {
					tables = append(tables, done[g.id])
				}
			}
			return newReport(tables), nil
		}
		if err := c.CatchUp(ctx); err != nil && !errors.Is(err, errStopped) {
			return nil, err
		}
	}
}

// isOutdated tells whether DDL may explain a group's differences.
func (g *group) isOutdated(ctx context.Context) bool {
	return g.problems != nil || slices.ContainsFunc(g.sides(), func(s *side) bool { return s.isRedefined(ctx) })
}

func isRedefined(err error) bool {
	code := client.ErrorCode(err)
	return code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_FIELD_ERROR || code == mysql.ER_BAD_DB_ERROR || code == mysql.ER_TABLE_DEF_CHANGED
}

func (g *group) newResult() *Table {
	result := &Table{Target: g.id.target, Name: g.id.name.String(), Problems: g.problems}
	if g.uncompared != "" {
		result.leaveUnsettled(1, g.uncompared)
	}
	return result
}

// unsettled is the result of a group that has not been compared.
func (g *group) unsettled(reason string) *Table {
	result := &Table{Target: g.id.target, Name: g.id.name.String()}
	result.leaveUnsettled(1, reason)
	return result
}

func (c *Checker) checkGroup(ctx context.Context, g *group, options Options, state JobState) (*Table, error) {
	if state.resyncs(g) && state.Running {
		return nil, errResyncing
	} else if state.resyncs(g) {
		return g.unsettled(reasonResyncStopped), nil
	}
	result := g.newResult()
	if g.problems != nil {
		if !state.follows || state.Running {
			return result, nil
		}
		if err := c.awaitSources(ctx, state.saved); err != nil {
			return nil, err
		}
		if c.changes.redefines(g) {
			result.Problems = nil
			result.leaveUnsettled(1, "the job is not running, and the log has DDL for the table that it has not applied: run the job, and check again")
		}
		return result, nil
	}
	// The result is that of a pass that has written nothing.
	for repairs := 0; ; repairs++ {
		p := &pass{Checker: c, group: g, result: result, repair: options.Repair && repairs < maxRepairs}
		if err := p.run(ctx); err != nil || !p.wrote {
			c.log.WithField("table", result.Name).WithField("rows", result.Rows).Debug("checked")
			return result, err
		}
		last := result
		result = g.newResult()
		result.Repaired, result.Repairs = last.Repaired, last.Repairs
	}
}
