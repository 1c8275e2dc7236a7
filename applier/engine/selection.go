package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// edited tells a job file whose tables or rules are not the checkpoint's.
func edited(job *jobfile.Job, was checkpoint.Scope) bool {
	return !slices.Equal(job.Tables, was.Tables) || !slices.Equal(job.Exclude, was.Exclude) || job.RulesDigest() != was.Rules
}

// widens tells a job file that may select tables which the checkpoint has passed over.
func widens(job *jobfile.Job, was checkpoint.Scope) bool {
	within := func(some, all []string) bool {
		return !slices.ContainsFunc(some, func(pattern string) bool { return !slices.Contains(all, pattern) })
	}
	return !within(job.Tables, was.Tables) || !within(was.Exclude, job.Exclude)
}

// extendCatalogs adds the definitions that a wider selection needs, as of the job's position.
func (a *Attempt) extendCatalogs(ctx context.Context) error {
	if !edited(a.job, a.checkpoint.Scope) {
		return nil
	}
	for i, src := range a.router.Sources {
		if widens(a.job, a.checkpoint.Scope) {
			more, err := a.loadMore(ctx, i)
			if err != nil {
				return fmt.Errorf("source %s: %w", src.URL, err)
			}
			at := &a.checkpoint.Sources[i]
			at.Catalog, a.checkpoint.NewDefinitions = at.Catalog.Merge(more), true
		}
		if err := a.loadParents(ctx, i); err != nil {
			return fmt.Errorf("source %s: %w", src.URL, err)
		}
	}
	return nil
}

func (a *Attempt) loadMore(ctx context.Context, i int) (*catalog.Catalog, error) {
	src, at := a.router.Sources[i], &a.checkpoint.Sources[i]
	src.Rules.IgnoreCase(at.Catalog.IgnoresCase())
	former := src.Rules.Former(a.checkpoint.Scope)
	if !src.Snapshot.URL.IsZero() {
		if err := a.openReaders(); err != nil {
			return nil, err
		} else if _, err := locateInMirror(ctx, a.job, src); err != nil {
			return nil, err
		}
	}
	reader, err := a.options.Connectors.OpenReader(ctx, a.job.ReaderSettings(src.URL))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if !a.checkpoint.Scope.Log {
		tables, err := reader.Tables(ctx, func(name model.Name) bool { return src.Rules.Selects(name) && !former.Selects(name) })
		return catalog.New(tables), err
	}
	settings := a.changeSettings(i)
	settings.Schemas = func(schema string) bool { return src.Rules.SelectsSchema(schema) && !former.SelectsSchema(schema) }
	// The rows so far are of no concern, as the new tables are copied.
	settings.Selects = func(model.Name) bool { return false }
	start, _, err := reader.Live.Locate(ctx, settings, cmp.Or(at.Position.Subtract(at.Server.Lacks).String(), "earliest"))
	return start.Catalog, err
}
