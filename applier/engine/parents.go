package engine

import (
	"cmp"
	"context"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// followsSchema tells whether the job keeps the definitions of a source's schema.
func (a *Attempt) followsSchema(source int, schema string) bool {
	return a.router.Sources[source].Rules.SelectsSchema(schema) ||
		a.checkpoint.State != nil && model.HasName(a.checkpoint.Sources[source].ParentSchemas, schema)
}

// unfollowedParents returns the tables in other schemas from which foreign keys cascade to a source's, as far as its catalog shows.
func (a *Attempt) unfollowedParents(source int) (parents []model.Name) {
	tables := a.router.Selected(source)
	for i := 0; i < len(tables) && pipeline.RepeatsCascades(a.job); i++ {
		for _, key := range a.router.UnloggedCascades(source, tables[i]) {
			if !a.followsSchema(source, key.Parent.Schema) {
				parents = append(parents, key.Parent)
			} else if parent := a.checkpoint.Sources[source].Catalog.Table(key.Parent); parent != nil && !slices.Contains(tables, parent) {
				tables = append(tables, parent)
			}
		}
	}
	return parents
}

// addParentSchemas follows the schemas of those parents that the account may read. It returns the ones that it has added, whose definitions are yet to be read.
func (a *Attempt) addParentSchemas(ctx context.Context, source int, live endpoint.LiveSource) (added []string, err error) {
	at := &a.checkpoint.Sources[source]
	for _, parent := range a.unfollowedParents(source) {
		if slices.Contains(added, parent.Schema) {
			continue
		} else if denied, err := live.Denied(ctx, parent); err != nil {
			return nil, err
		} else if !denied {
			added = append(added, parent.Schema)
		}
	}
	at.ParentSchemas = append(at.ParentSchemas, added...)
	return added, nil
}

// loadParents adds the definitions of the parents that an edited job file has come to need, as of the job's position.
func (a *Attempt) loadParents(ctx context.Context, source int) (err error) {
	src, at := a.router.Sources[source], &a.checkpoint.Sources[source]
	if src.Rules.IgnoreCase(at.Catalog.IgnoresCase()); a.unfollowedParents(source) == nil {
		return nil
	}
	reader, err := a.options.Connectors.OpenReader(ctx, a.job.ReaderSettings(src.URL))
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		added, err := a.addParentSchemas(ctx, source, reader.Live)
		if err != nil || added == nil {
			return err
		}
		settings := a.changeSettings(source)
		settings.Schemas, settings.Selects = func(schema string) bool { return model.HasName(added, schema) }, func(model.Name) bool { return false }
		start, _, err := reader.Live.Locate(ctx, settings, cmp.Or(at.Position.Subtract(at.Server.Lacks).String(), "earliest"))
		if err != nil {
			return err
		}
		at.Catalog, a.checkpoint.NewDefinitions = at.Catalog.Merge(start.Catalog), true
	}
}
