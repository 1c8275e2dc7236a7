package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/onlineddl"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/snapshot"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// runBufferBytes is the BufferBytes of a resync's replay, which has fewer tables than the job's and runs beside it.
const runBufferBytes = 8 << 20

// startResyncs readies what resyncs tables and follows online schema changes. Nothing is copied before a Turn.
func (a *Attempt) startResyncs(ctx context.Context) {
	open := func(ctx context.Context, url endpoint.URL) (endpoint.ReaderParts, error) {
		return a.options.Connectors.OpenReader(ctx, a.job.ReaderSettings(url))
	}
	a.resyncs = &resync.Manager{Requests: a.options.Requests, OpenReader: open, Copy: a.copyAgain}
	if a.resyncs.Requests == nil {
		a.resyncs.Requests = a.checkpoint.Store.Requests
	}
	a.resyncs.Start(ctx, a.router, a.progress, a.History)
	if a.job.TwoWay.IsZero() {
		a.rebuilds = &onlineddl.Tracker{Router: a.router, OpenReader: open, Watch: a.throttle.Watch, Hides: resync.Automatic(a.job)}
	}
}

func (a *Attempt) stopResyncs() {
	if a.resyncs != nil {
		a.resyncs.Close()
	}
	if a.rebuilds != nil {
		a.rebuilds.Close()
	}
}

// turn is the resyncs' Turn. After the last one it copies the views and routines that an edit has brought.
func (a *Attempt) turn(ctx context.Context) error {
	if err := a.resyncs.Turn(ctx); err != nil || !a.checkpoint.ObjectsDue || len(a.checkpoint.Resyncs) > 0 {
		return err
	} else if err := a.openReaders(); err != nil {
		return err
	} else if err := a.copier().CopyObjects(ctx); err != nil {
		return err
	}
	a.checkpoint.ObjectsDue = false
	return a.checkpoint.Save(ctx)
}

// followInTurns is follow, which it breaks off whenever the resyncs need the replay to stand still.
func (a *Attempt) followInTurns(ctx context.Context, done func(seen []gtid.Set) bool) error {
	if a.run != nil {
		return a.follow(ctx, done)
	}
	for finished := false; !finished; {
		if err := a.turn(ctx); err != nil {
			return err
		}
		if err := a.follow(ctx, func(seen []gtid.Set) bool {
			finished = done(seen)
			return finished || a.resyncs.Due(seen)
		}); err != nil {
			return err
		}
	}
	return nil
}

// finishResyncs is for a job that ends with its copy.
func (a *Attempt) finishResyncs(ctx context.Context) error {
	if len(a.checkpoint.Resyncs) > 0 && a.checkpoint.Scope.Log {
		return a.followInTurns(ctx, func([]gtid.Set) bool { return len(a.checkpoint.Resyncs) == 0 })
	}
	for len(a.checkpoint.Resyncs) > 0 {
		if err := a.resyncs.Await(ctx); err != nil {
			return err
		} else if err := a.turn(ctx); err != nil {
			return err
		}
	}
	return nil
}

// copyAgain is one try at a resync's run. The run is an attempt of its own, with the job's rules, limit and reject file.
func (a *Attempt) copyAgain(ctx context.Context, run *resync.Run) (err error) {
	side := &Attempt{Epoch: a.Epoch, job: a.job, options: a.options, log: a.log.WithField("resync", run.Lane), run: run,
		checkpoint: run.Checkpoint, progress: progress.New(), rejects: a.rejects, throttle: a.throttle}
	side.options.BufferBytes = runBufferBytes
	side.life, side.end = context.WithCancel(ctx)
	side.router = &pipeline.Router{Job: a.job, Log: side.log, Checkpoint: run.Checkpoint, Shadowed: run.Tables}
	side.planner = &snapshot.Planner{Router: side.router}
	defer side.end()
	defer side.closeReaders()
	defer side.closeShards()
	if err := side.openRun(a.router); err != nil {
		return err
	} else if err := side.prepareRun(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, side.checkpoint.SaveAtEnd(ctx, err)) }()
	if err = side.finishCopy(ctx); err == nil && side.checkpoint.Scope.Log {
		err = side.follow(ctx, run.Done)
	}
	if err != nil && ctx.Err() == nil {
		if lost, is := errors.AsType[*resync.Lost](side.findShadows(ctx)); is {
			return lost
		}
	}
	return err
}

// openRun opens the job's sources and databases once more.
func (a *Attempt) openRun(job *pipeline.Router) error {
	own := map[pipeline.SourceTable]bool{}
	for _, from := range a.run.Sources {
		own[from] = true
	}
	for i, src := range job.Sources {
		a.router.Sources = append(a.router.Sources, src.Unopened())
		settings := a.changeSettings(i)
		reads := settings.Selects
		settings.Selects = func(name model.Name) bool {
			return reads(name) && (!src.Rules.Matches(name) || own[pipeline.SourceTable{Source: i, Name: name}])
		}
		a.router.Sources[i].Changes = a.options.Connectors.OpenChanges(settings)
	}
	if err := a.openShards(anyTarget); err != nil {
		return err
	}
	a.router.Reindex()
	if a.checkpoint.Phase == checkpoint.Streaming {
		return nil
	}
	return a.openReaders()
}

// prepareRun fences the run's shards, and makes its shadows or finds them.
func (a *Attempt) prepareRun(ctx context.Context) error {
	fresh := a.checkpoint.Phase == resync.Preparing
	if fresh {
		if err := a.router.Shards.Forget(ctx); err != nil {
			return err
		}
	}
	if err := a.fence(ctx); err != nil {
		return err
	}
	if !fresh {
		return a.findShadows(ctx)
	}
	if err := a.eachShadow(func(to *pipeline.Shard, shadow endpoint.Shadow) error {
		return to.Writer.Shadows.CreateShadow(ctx, shadow)
	}); err != nil {
		return err
	}
	a.checkpoint.Phase = checkpoint.Copying
	return a.checkpoint.Save(ctx)
}

// findShadows fails with a *resync.Lost if someone has dropped one.
func (a *Attempt) findShadows(ctx context.Context) error {
	return a.eachShadow(func(to *pipeline.Shard, shadow endpoint.Shadow) error {
		if exists, _, err := to.Writer.Shadows.Inspect(ctx, shadow.Name); err != nil || exists {
			return err
		}
		cause := fmt.Sprintf("its shadow %s is gone from %s", shadow.Name, to.URL)
		return &resync.Lost{Needs: []resync.Need{resync.NeedOf(a.router, a.run.Sources[0], cause, time.Now())}}
	})
}

// eachShadow takes one shard after the other, as the router is not safe for concurrent use.
func (a *Attempt) eachShadow(do func(*pipeline.Shard, endpoint.Shadow) error) error {
	for i, to := range a.router.Shards {
		for _, shadow := range a.run.Shadows[i] {
			if err := do(to, shadow); err != nil {
				return err
			}
		}
	}
	return nil
}
