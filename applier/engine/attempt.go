// Package engine is one attempt at a job. It runs the preflight, claims the job, opens its sources and targets, and
// fences those. Then it alternates the copy (package snapshot) and the replay (package replay) until the job
// ends, while its holds follow the checkpoint. Package applier makes a new attempt after a retryable error.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/onlineddl"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/preflight"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/replay"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/snapshot"
	"binraft/applier/engine/throttle"
	"binraft/applier/engine/twoway"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

// lastSavePatience bounds the save at a job's end. Without that save, a little work is repeated.
const lastSavePatience = 3 * time.Second

// messageBufferBytes is the BufferBytes of a job without a database. Only that merges changes, and so gains from large batches.
const messageBufferBytes = 12 << 20

// Options are what a caller adds to a job file.
type Options struct {
	Log    logrus.FieldLogger
	Stdout io.Writer
	// Until, if set, ends the job once it has applied these transactions.
	Until *gtid.Set
	// Report is called about five times a second.
	Report func(progress.Status)
	// BufferBytes, if set, is how much of the log is decoded ahead, and how much makes a batch.
	BufferBytes int
	// Connectors, if any, take the place of the built-in ones of their schemes.
	Connectors connector.Table
	// Store and Writer, if set, take the place of those that the job file names.
	Store  endpoint.Store
	Writer func(context.Context, endpoint.WriterSettings) (endpoint.WriterParts, error)
	// Requests, if set, takes the place of the store's.
	Requests endpoint.Requests
	// Confirm, if set, fails once the job has been given to another runner. The first claim then fails too.
	Confirm func(context.Context) error
}

// Attempt is one try at a job, from its checkpoint to its end or its first error.
type Attempt struct {
	// Epoch is that of the runner's claim, or 0. Like the fields after it, it comes from the attempt before.
	Epoch int64
	// HadCheckpoint tells that an earlier attempt found or saved one.
	HadCheckpoint bool
	// PreviousErr is logged once the claim has shown that it was a fault. A cutover, too, ends a runner's sessions.
	PreviousErr error
	// History is shared by all attempts of a runner.
	History resync.History

	job     *jobfile.Job
	options Options
	log     logrus.FieldLogger
	// life ends every connection. It outlasts the caller's context, for a last save.
	life context.Context
	end  context.CancelFunc

	checkpoint *checkpoint.Keeper
	router     *pipeline.Router
	planner    *snapshot.Planner
	holds      *holds
	progress   *progress.Tracker
	rejects    *reject.File
	throttle   throttle.Limiter
	// resyncs and rebuilds are the job's own. An attempt that has a run is a resync's, and has neither.
	resyncs  *resync.Manager
	rebuilds *onlineddl.Tracker
	run      *resync.Run
}

// NewAttempt connects to nothing yet. The attempt must be closed.
func NewAttempt(ctx context.Context, job *jobfile.Job, options Options, tracker *progress.Tracker) *Attempt {
	a := &Attempt{job: job, options: options, log: options.Log, progress: tracker, throttle: throttle.New(job.Limit),
		checkpoint: &checkpoint.Keeper{Publish: tracker.Publish}}
	a.life, a.end = context.WithCancel(context.WithoutCancel(ctx))
	a.router = &pipeline.Router{Job: job, Log: a.log, Checkpoint: a.checkpoint}
	a.throttle.Watch = throttle.NewWatch(job, options.Connectors, a.checkpoint, tracker, a.log)
	a.planner = &snapshot.Planner{Router: a.router}
	a.holds = newHolds(job, options, a.checkpoint)
	if !job.TwoWay.IsZero() {
		a.router.CheckMore = twoway.New(a.router).CheckTable
	}
	return a
}

func (a *Attempt) copier() *snapshot.Copier {
	return &snapshot.Copier{Router: a.router, Planner: a.planner, Progress: a.progress, Rejects: a.rejects, Throttle: a.throttle}
}

// HasCheckpoint tells whether this attempt or an earlier one has found or saved one.
func (a *Attempt) HasCheckpoint() bool { return a.HadCheckpoint || a.checkpoint.State != nil }

// Close ends its connections.
func (a *Attempt) Close() {
	a.stopResyncs()
	a.closeShards()
	a.closeReaders()
	a.throttle.Close()
	for _, src := range a.router.Sources {
		src.Rules.Close()
	}
	if a.checkpoint.Store.Store != nil && a.options.Store == nil {
		a.checkpoint.Store.Close()
	}
	a.end()
}

// Run claims the job, and takes it as far as it can.
func (a *Attempt) Run(ctx context.Context) error {
	// Whatever ignores ctx ends with life.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastSavePatience, a.end) })()
	if err := a.checkAndClaim(ctx); err != nil {
		return err
	}
	if a.checkpoint.State == nil && a.HadCheckpoint {
		return fmt.Errorf("the checkpoint of job %s is gone, as after a restart of a server that does not keep its data: "+
			"start over with `binraft job reset`, with the checkpoint in a place that lasts", a.job.Name)
	}
	if a.checkpoint.State != nil && a.checkpoint.Phase == checkpoint.CutOver {
		a.log.Infof("job %s was cut over, and has nothing more to do", a.job.Name)
		a.progress.Publish(a.checkpoint.State)
		return nil
	}
	if err := a.start(ctx); err != nil {
		return err
	}
	if err := a.passGuards(ctx); err != nil {
		return err
	}
	if phase := a.checkpoint.Phase; !a.HadCheckpoint && len(a.checkpoint.Resyncs) == 0 && (phase == checkpoint.Done || phase == checkpoint.Streaming && a.job.Mode == jobfile.ModeFull) {
		a.progress.Update(func(s *progress.Status) { s.AlreadyDone = true })
	}
	if err := a.holds.while(ctx, a.work); err != nil {
		return err
	}
	if a.needsNoMoreLog() {
		a.holds.release(ctx, a.checkpoint.State)
	}
	return nil
}

// work takes a job that has started to its end, and saves its checkpoint however it ends.
func (a *Attempt) work(ctx context.Context) (err error) {
	a.checkpoint.Stop = nil
	defer func() {
		a.stopResyncs()
		if stop := a.rejects.Stop(); stop != nil && pipeline.KeepsRows(a.job) {
			a.checkpoint.Stop = stop
		}
		if !errors.Is(err, endpoint.ErrTakenOver) {
			err = a.retryIfBehind(ctx, errors.Join(err, a.saveAtEnd(err)))
		}
	}()
	if err := a.finishCopy(ctx); err != nil {
		return err
	}
	if a.checkpoint.Phase == checkpoint.Done || a.job.Mode == jobfile.ModeFull {
		if err := a.finishResyncs(ctx); err != nil {
			return err
		}
	}
	if a.checkpoint.Phase == checkpoint.Done || a.needsNoMoreLog() {
		return nil
	} else if a.job.Mode == jobfile.ModeFull {
		a.log.Info("the cluster keeps its log from here for mode incremental, until `binraft job reset`")
		return nil
	}
	reached, err := a.until(ctx)
	if err != nil {
		return err
	}
	a.log.Infof("following the log after %s", describePosition(a.checkpoint.Positions()))
	return a.followInTurns(ctx, func(seen []gtid.Set) bool { return len(a.checkpoint.Resyncs) == 0 && reached(seen) })
}

// finishCopy takes the copy through the phases that it has left.
func (a *Attempt) finishCopy(ctx context.Context) error {
	defer a.closeReaders()
	for a.checkpoint.Phase == checkpoint.Copying || a.checkpoint.Phase == checkpoint.CatchingUp {
		if err := a.advanceCopy(ctx); err != nil {
			return err
		}
		a.progress.Update(func(s *progress.Status) { s.LastError = "" })
	}
	return nil
}

// needsNoMoreLog tells a job that has ended with its copy. One that only this run limits to mode full will go on.
func (a *Attempt) needsNoMoreLog() bool {
	return a.job.OnlyCopies && a.job.Mode == jobfile.ModeFull && a.checkpoint.Phase == checkpoint.Streaming && !a.checkpoint.Abandoned && len(a.checkpoint.Resyncs) == 0
}

// advanceCopy takes the copy through its present phase.
func (a *Attempt) advanceCopy(ctx context.Context) error {
	if a.checkpoint.Phase == checkpoint.Copying {
		if err := a.copier().Pass(ctx); err != nil {
			return err
		}
		if a.checkpoint.Scope.Log {
			a.checkpoint.Phase = checkpoint.CatchingUp
			return a.checkpoint.Save(ctx)
		}
	} else {
		if err := a.planner.Replan(); err != nil {
			return err
		}
		a.log.Info("catching up with what was written during the copy")
		if err := a.followInTurns(ctx, a.checkpoint.CaughtUp); err != nil {
			return err
		}
	}
	phase := checkpoint.Copying
	if a.planner.Remaining() == 0 {
		if err := a.copier().Finish(ctx); err != nil {
			return err
		}
		if phase = checkpoint.Streaming; !a.checkpoint.Scope.Log {
			phase = checkpoint.Done
		}
	}
	a.progress.Publish(a.checkpoint.State)
	for i := range a.checkpoint.Sources {
		at := &a.checkpoint.Sources[i]
		at.Copies, at.CopiedAt = slices.DeleteFunc(at.Copies, (*checkpoint.Copy).Done), gtid.Set{}
	}
	a.checkpoint.Phase = phase
	return a.checkpoint.Save(ctx)
}

// follow applies the logs until done holds, which it asks between transactions.
func (a *Attempt) follow(ctx context.Context, done func(seen []gtid.Set) bool) error {
	watched, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	atStart := &preflight.Attempt{Job: a.job, Checkpoint: &checkpoint.State{Sources: slices.Clone(a.checkpoint.Sources)}, Connectors: a.options.Connectors, Log: a.log}
	watching.Go(func() { watchFilters(watched, atStart, stop) })
	err := a.replay(watched, done)
	if err != nil && ctx.Err() == nil && watched.Err() != nil {
		return context.Cause(watched)
	}
	return twoway.New(a.router).LookAhead(ctx, err)
}

func (a *Attempt) replay(ctx context.Context, done func(seen []gtid.Set) bool) error {
	merges := slices.ContainsFunc(slices.Collect(maps.Keys(a.router.ByTarget)), a.router.IsMerged)
	if merges && a.job.HasUnrecordedTarget() && slices.ContainsFunc(a.checkpoint.Sources, func(at checkpoint.Source) bool { return !at.Attempted.Empty() }) {
		// The sources are asked before a repeated insert overwrites a row.
		if err := a.openReaders(); err != nil {
			return err
		}
	}
	a.planner.Reindex()
	config := replay.Config{Router: a.router, Progress: a.progress, Rejects: a.rejects,
		Throttle: a.throttle, Copies: a.planner, Skip: skipped(a.job), BufferBytes: a.options.BufferBytes}
	if config.BufferBytes == 0 && !a.job.WritesToDatabase() {
		config.BufferBytes = messageBufferBytes
	}
	if a.run != nil {
		config.Admit = a.run.Admit
	} else {
		config.Resyncs, config.Rebuilds = &a.resyncs.Queue, a.rebuilds
	}
	if !a.job.TwoWay.IsZero() {
		config.TwoWay = twoway.New(a.router)
	}
	return replay.Run(ctx, config, done)
}

// until returns the test for the end of the job. Sources that read one log must each have come that far.
func (a *Attempt) until(ctx context.Context) (func(seen []gtid.Set) bool, error) {
	until := a.options.Until
	if until == nil {
		return func([]gtid.Set) bool { return false }, nil
	} else if len(a.router.Sources) == 1 {
		return func(seen []gtid.Set) bool { return seen[0].ContainsSet(*until) }, nil
	}
	logs := map[string][]int{}
	for i, src := range a.router.Sources {
		info, err := src.Changes.Describe(ctx)
		if err != nil {
			return nil, err
		}
		logs[info.UUID] = append(logs[info.UUID], i)
	}
	return func(seen []gtid.Set) bool {
		missing := *until
		for _, sources := range logs {
			passed := missing
			for _, i := range sources {
				passed = passed.Intersect(seen[i])
			}
			missing = missing.Subtract(passed)
		}
		return missing.Empty()
	}, nil
}

func describePosition(positions []gtid.Set) string {
	var all gtid.Set
	for _, position := range positions {
		all = all.Union(position)
	}
	if all.Empty() {
		return "its start"
	}
	return all.String()
}

// saveAtEnd reports a failure only for a job that would otherwise have succeeded.
func (a *Attempt) saveAtEnd(outcome error) error {
	ctx, cancel := context.WithTimeout(a.life, lastSavePatience)
	defer cancel()
	err := a.checkpoint.SaveAtEnd(ctx, outcome)
	if err == nil && a.checkpoint.Scope.Log && !endpoint.IsRetryable(outcome) {
		_ = a.holds.move(ctx) // a hold that stays behind only keeps more than is needed
	}
	if outcome != nil {
		return nil
	}
	return err
}
