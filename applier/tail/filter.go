package tail

import (
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// filter cuts DDL down to what concerns the selected tables.
type filter struct {
	selection *rules.Rules
	// tables are the definitions before the next statement.
	tables    *catalog.Catalog
	published []checkpoint.Object
}

// apply returns nil for a statement of which nothing is left. A rename into or out of the selection is shown.
func (f *filter) apply(ddl *model.DDL) *model.DDL {
	if ddl.Kind == model.DefineObject {
		ddl, f.published = f.selection.PublishObject(ddl, f.tables, f.published)
		return ddl
	} else if ddl.Database != "" && f.selection.SelectsSchema(ddl.Database) {
		return ddl
	}
	selected := func(table *model.Table) bool { return table != nil && f.selection.Selects(table.Name) }
	own := *ddl
	own.Tables = slices.DeleteFunc(slices.Clone(ddl.Tables), func(change model.TableChange) bool { return !selected(change.Before) && !selected(change.After) })
	if len(own.Tables) == 0 {
		return nil
	}
	own.SQL = rules.Restate(&own, len(own.Tables) == len(ddl.Tables), f.selection.Selects)
	return &own
}
