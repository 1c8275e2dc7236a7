package engine

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/cutover/reverse"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/onlineddl"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/twoway"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// start opens the sources and targets. It gives a new job its first checkpoint, and checks that any other can resume.
func (a *Attempt) start(ctx context.Context) (err error) {
	for i, source := range a.job.Sources {
		src := &pipeline.Source{Source: source}
		if src.Rules, err = rules.New(a.life, a.job, i); err != nil {
			return err
		}
		a.router.Sources = append(a.router.Sources, src)
		src.Changes = a.options.Connectors.OpenChanges(a.changeSettings(i))
	}
	scope, fresh := scopeOf(a.job), a.checkpoint.State == nil
	scope.Outline = a.router.Sources[0].Rules.Outline()
	if !fresh {
		if err := a.checkResume(ctx, scope); err != nil {
			return err
		}
	}
	if fresh || a.checkpoint.Phase == checkpoint.Copying || a.checkpoint.Phase == checkpoint.CatchingUp {
		if err := a.openReaders(); err != nil {
			return err
		}
	}
	ended := !fresh && a.needsNoMoreLog()
	if !ended {
		if err := a.holds.claim(ctx); err != nil {
			return err
		}
	}
	if a.rejects, err = reject.Open(a.job, fresh, a.progress); err != nil {
		return err
	}
	if err := a.openShards(anyTarget); err != nil {
		return err
	}
	if a.startResyncs(ctx); fresh {
		if err = a.begin(ctx, scope, a.job.Mode != jobfile.ModeIncremental); err != nil {
			a.checkpoint.State = nil
		}
		return err
	}
	a.router.Reindex()
	if err := a.router.CheckPlaces(ctx, nil, false); err != nil {
		return err
	}
	a.progress.Publish(a.checkpoint.State)
	a.checkpoint.Loaded()
	if err := a.fence(ctx); err != nil {
		return err
	}
	if err := a.checkMarks(ctx); err != nil {
		return err
	} else if err := a.resyncs.Recover(ctx); err != nil {
		return err
	} else if err := a.followEdits(ctx, scope); err != nil {
		return err
	} else if err := a.resyncs.TakeRequests(ctx); err != nil || a.needsNoMoreLog() {
		return err
	}
	// A job that had ended needs the log again for a resync.
	if ended {
		if err := a.holds.claim(ctx); err != nil {
			return err
		}
	}
	if a.checkpoint.Abandoned || a.fellBehind(ctx) {
		return a.resnapshot(ctx, scope)
	}
	if err := a.checkHistory(ctx); err != nil {
		return err
	}
	return twoway.New(a.router).Pair(ctx, false)
}

func (a *Attempt) checkHistory(ctx context.Context) error {
	for i := 0; a.checkpoint.Scope.Log && i < len(a.router.Sources); i++ {
		if err := a.router.Sources[i].CheckHistory(ctx, a.checkpoint.Sources[i].Position); err != nil {
			return err
		}
	}
	return nil
}

// begin fixes where a new job starts, and makes its tables.
func (a *Attempt) begin(ctx context.Context, scope checkpoint.Scope, copies bool) error {
	a.checkpoint.UseMarks(a.marks(), a.holds.id, 0)
	names, err := listSources(ctx, a.router)
	if err != nil {
		return err
	}
	a.checkpoint.State = &checkpoint.State{ID: a.holds.id, Phase: checkpoint.Copying, Scope: scope, Zone: a.zone(), Sources: make([]checkpoint.Source, len(a.router.Sources))}
	if !copies {
		a.checkpoint.Phase = checkpoint.Streaming
	} else if !a.job.Accepts(jobfile.AcceptExistingRows) {
		a.checkpoint.Leftovers = slices.ContainsFunc(a.router.Shards, func(to *pipeline.Shard) bool { return to.Writer.Clear != nil })
	}
	for i, src := range a.router.Sources {
		if err := a.locate(ctx, i); err != nil {
			return fmt.Errorf("source %s: %w", src.CopyURL(), err)
		}
	}
	if err := names.checkNew(ctx); err != nil {
		return err
	}
	for i, src := range a.router.Sources {
		if at := &a.checkpoint.Sources[i]; scope.Log && src.Mirror == nil && resync.Automatic(a.job) {
			if at.Lineage.Working, err = onlineddl.UnderWay(ctx, src, at.Catalog); err != nil {
				return fmt.Errorf("source %s: %w", src.URL, err)
			}
			src.Rules.Hide(at.Lineage.Working)
		}
	}
	a.router.Reindex()
	if err := a.router.CheckPlaces(ctx, nil, true); err != nil {
		return err
	}
	if len(a.router.ByTarget) == 0 && !scope.Log {
		return fmt.Errorf("no table of the source matches %q", a.job.Tables)
	} else if len(a.router.ByTarget) == 0 {
		a.log.Warnf("no table of the source matches %q yet", a.job.Tables)
	}
	if err := a.checkHistory(ctx); err != nil {
		return err
	}
	// Records of an earlier job of this name, whose checkpoint is gone, must not pass for this one's.
	if err := a.router.Shards.Forget(ctx); err != nil {
		return err
	}
	if err := a.fence(ctx); err != nil {
		return err
	}
	if err := twoway.New(a.router).Pair(ctx, true); err != nil {
		return err
	}
	if err := a.copier().CreateTables(ctx); err != nil {
		return err
	}
	a.checkpoint.NewDefinitions = true
	if err := a.checkpoint.Save(ctx); err != nil {
		return err
	}
	return a.holds.take(ctx)
}

// locate finds a source's start position, and the definitions there.
func (a *Attempt) locate(ctx context.Context, i int) (err error) {
	src, at := a.router.Sources[i], &a.checkpoint.Sources[i]
	if src.Mirror != nil {
		*at, err = locateInMirror(ctx, a.job, src)
		return err
	}
	if src.Reader.Live != nil {
		if at.Server, err = src.Reader.Live.Describe(ctx); err != nil {
			return err
		}
	}
	if !a.checkpoint.Scope.Log {
		tables, err := src.Reader.Tables(ctx, src.Rules.Selects)
		at.Catalog = catalog.New(tables)
		return err
	}
	for {
		start, lacks, err := src.Reader.Live.Locate(ctx, a.changeSettings(i), a.job.StartFrom)
		if at.Position, at.Catalog, at.Server.Lacks = start.Position, start.Catalog, lacks; err != nil {
			return err
		} else if added, err := a.addParentSchemas(ctx, i, src.Reader.Live); err != nil || added == nil {
			return err
		}
	}
}

// passGuards lets a reverse job write to the tables that a cutover has closed on its target.
func (a *Attempt) passGuards(ctx context.Context) error {
	selections := make([]*rules.Rules, len(a.router.Sources))
	for i, src := range a.router.Sources {
		selections[i] = src.Rules
	}
	err := reverse.Register(ctx, a.job, selections)
	if client.Retryable(err) {
		return endpoint.Retryable(err)
	}
	return err
}
