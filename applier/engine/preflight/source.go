package preflight

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// source is the preflight of one source. Its rules must be closed.
type source struct {
	endpoint.SourceCheck
	rules      *rules.Rules
	connectors connector.Table
	// mirrored tells that a mirror serves the copy, so that the source itself need not be reachable.
	mirrored bool
}

func (a *Attempt) source(ctx context.Context, found *endpoint.Attempt, number int) (*source, error) {
	job, given := a.Job, a.Job.Sources[number]
	selection, err := rules.New(ctx, job, number)
	if err != nil {
		return nil, err
	}
	from := &source{rules: selection, connectors: a.Connectors, mirrored: !given.Snapshot.URL.IsZero(),
		SourceCheck: endpoint.SourceCheck{Attempt: found, URL: given.URL, Binlog: given.Binlog, Patterns: job.Tables, Selection: selection}}
	from.CopiesObjects = func(schema string) bool {
		return len(job.Sources) == 1 && len(job.Rules) == 0 && selection.OwnsSchema(schema) && slices.ContainsFunc(job.Targets, func(t jobfile.Target) bool {
			return !t.Sharded && t.Can().RunsSourceDDL && t.Shards[0].Place(model.Name{Schema: schema}).Schema == schema
		})
	}
	from.LoadTables = func(ctx context.Context) {
		if a.Checkpoint == nil && !a.SourcesOnly && job.WritesToDatabase() {
			from.readTables(ctx, job.ReaderSettings(given.CopyURL()))
		}
	}
	if a.Checkpoint != nil && number < len(a.Checkpoint.Sources) {
		at := &a.Checkpoint.Sources[number]
		selection.IgnoreCase(at.Catalog.IgnoresCase())
		selection.Inherit(at.Lineage.Inherited)
		selection.Hide(at.Lineage.Working)
		from.Tables = slices.DeleteFunc(slices.Clone(at.Catalog.Tables()), func(table *model.Table) bool {
			// A resync looks at the targets' table when it begins.
			return !selection.Selects(table.Name) || a.Edited || slices.ContainsFunc(a.Checkpoint.Resyncs, func(s *checkpoint.Resync) bool { return s.Name == selection.Rename(table.Name) })
		})
	}
	return from, nil
}

func (s *source) readTables(ctx context.Context, settings endpoint.ReaderSettings) {
	reader, err := s.connectors.OpenReader(ctx, settings)
	if err == nil {
		defer reader.Close()
		s.Tables, err = reader.Tables(ctx, s.rules.Selects)
	}
	if err != nil {
		s.Note(fmt.Errorf("source %s: %w", settings.URL, err))
	}
}

func (s *source) check(ctx context.Context) {
	if check := s.connectors.Of(s.URL).Preflight.Source; check != nil && !s.mirrored {
		check(ctx, &s.SourceCheck)
		return
	}
	s.LoadTables(ctx)
	s.checkLog(ctx)
}

func (s *source) checkLog(ctx context.Context) {
	if check := s.connectors.Of(s.Binlog).Preflight.Log; check != nil {
		check(ctx, &s.SourceCheck)
	}
}
