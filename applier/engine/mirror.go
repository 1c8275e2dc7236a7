package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// locateInMirror starts a source where its mirror's job last saved its checkpoint.
func locateInMirror(ctx context.Context, job *jobfile.Job, src *pipeline.Source) (checkpoint.Source, error) {
	documents, err := src.Mirror.Checkpoint(ctx)
	if err != nil {
		return checkpoint.Source{}, err
	}
	state, err := checkpoint.Parse(documents)
	if err != nil {
		return checkpoint.Source{}, err
	}
	theirs := state.Sources[0]
	// The scope has the mirrored source as "source SCHEME/DATABASE".
	url := src.Snapshot.URL
	url.Path = strings.TrimPrefix(state.Scope.Ends[0], "source "+url.Scheme)
	mirrored, err := rules.New(ctx, &jobfile.Job{Tables: state.Scope.Tables, Exclude: state.Scope.Exclude, Sources: []jobfile.Source{{URL: url}}}, 0)
	if err != nil {
		return theirs, err
	}
	defer mirrored.Close()
	mirrored.IgnoreCase(theirs.Catalog.IgnoresCase())
	src.Rules.IgnoreCase(theirs.Catalog.IgnoresCase())
	lacks := func(what string) error {
		return fmt.Errorf("the mirror %s may lack %s: select only what its job %s does", src.Snapshot.URL, what, src.Snapshot.Job)
	}
	for _, pattern := range job.Tables {
		// As a name, a pattern is matched only by one that is at least as wide.
		schema, table, _ := strings.Cut(pattern, ".")
		if schema == "*" && src.URL.Database() != "" {
			schema = src.URL.Database()
		}
		if !mirrored.Selects(model.Name{Schema: schema, Table: table}) {
			return theirs, lacks(pattern)
		}
	}
	for _, table := range theirs.Catalog.Tables() {
		if src.Rules.Selects(table.Name) && !mirrored.Selects(table.Name) {
			return theirs, lacks(table.Name.String())
		}
	}
	for _, pattern := range state.Scope.Exclude {
		if schema, table, _ := strings.Cut(pattern, "."); src.Rules.Selects(model.Name{Schema: schema, Table: table}) {
			return theirs, lacks(pattern)
		}
	}
	return checkpoint.Source{Position: theirs.Position, Catalog: theirs.Catalog, Server: theirs.Server},
		src.CheckHistory(ctx, theirs.Position)
}

// fellBehind tells, for a job with on_gap: resnapshot, that the log no longer has what it needs.
func (a *Attempt) fellBehind(ctx context.Context) bool {
	if a.job.OnGap != jobfile.GapResnapshot {
		return false
	}
	_, purged := errors.AsType[*endpoint.PurgedError](a.checkHistory(ctx))
	return purged
}

// resnapshot clears the targets for a new copy from the mirrors. Once it has begun, the old checkpoint is of no more use.
func (a *Attempt) resnapshot(ctx context.Context, scope checkpoint.Scope) error {
	if err := a.openReaders(); err != nil {
		return err
	}
	fresh := make([]checkpoint.Source, len(a.router.Sources))
	for i := range fresh {
		var err error
		if fresh[i], err = locateInMirror(ctx, a.job, a.router.Sources[i]); err != nil {
			return fmt.Errorf("the job has fallen behind the cluster's log, and cannot start over: %w", err)
		}
	}
	a.log.Warn("the job has fallen behind the cluster's log, and copies its tables anew from the mirror")
	a.checkpoint.Abandoned = true
	if err := a.checkpoint.Save(ctx); err != nil {
		return err
	}
	for _, merged := range a.router.ByTarget {
		m, err := a.router.MappingOf(merged[0])
		if err != nil {
			return err
		}
		pending := a.router.ResyncOf(merged[0])
		now := fresh[m.Source].Catalog.Table(m.From.Name)
		if err := a.router.Shards.Each(func(i int, to *pipeline.Shard) error {
			if to.URL.Can.Tables && (now == nil || pending != nil && pending.WasOn(i) != nil || pipeline.Signature(now) != pipeline.Signature(m.From)) {
				return to.Writer.Alter(ctx, &model.Transaction{Source: m.Source,
					DDL: &model.DDL{Kind: model.DropTable, Tables: []model.TableChange{{Before: m.Placed[i]}}}})
			}
			// An earlier attempt may have dropped it, by an earlier definition.
			if _, err := to.Writer.Prepare(ctx, m.Placed[i]); err != nil {
				return err
			}
			return to.Writer.Empty(ctx, m.Placed[i])
		}); err != nil {
			return err
		}
	}
	if err := resync.DropShadows(ctx, a.router, a.checkpoint.Resyncs...); err != nil {
		return err
	}
	a.closeShards()
	if err := a.openShards(anyTarget); err != nil {
		return err
	}
	return a.begin(ctx, scope, true)
}

// retryIfBehind makes a failure retryable if the next attempt will start over from the mirror.
func (a *Attempt) retryIfBehind(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, endpoint.ErrTakenOver) && a.fellBehind(ctx) {
		return endpoint.Retryable(err)
	}
	return err
}
