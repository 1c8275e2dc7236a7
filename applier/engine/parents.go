package engine

import (
	"context"
	"slices"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// followsSchema tells whether the job keeps the definitions of a source's schema.
func (a *Attempt) followsSchema(source int, schema string) bool {
	return a.router.Sources[source].Rules.SelectsSchema(schema) ||
		a.checkpoint.State != nil && model.HasName(a.checkpoint.Sources[source].ParentSchemas, schema)
}

// addParentSchemas notes the other schemas from which foreign keys cascade to a source's tables, as far as the account
// may read their parents. It tells whether there are new ones, whose definitions must then be read too.
func (a *Attempt) addParentSchemas(ctx context.Context, source int) (added bool, err error) {
	if !pipeline.RepeatsCascades(a.job) {
		return false, nil
	}
	at := &a.checkpoint.Sources[source]
	tables := a.router.Selected(source)
	for i := 0; i < len(tables); i++ {
		for _, key := range a.router.UnloggedCascades(source, tables[i]) {
			if parent := at.Catalog.Table(key.Parent); parent != nil && !slices.Contains(tables, parent) {
				tables = append(tables, parent)
			} else if a.followsSchema(source, key.Parent.Schema) {
				continue
			} else if denied, err := a.router.Sources[source].Reader.Live.Denied(ctx, key.Parent); err != nil {
				return false, err
			} else if !denied {
				at.ParentSchemas, added = append(at.ParentSchemas, key.Parent.Schema), true
			}
		}
	}
	return added, nil
}
