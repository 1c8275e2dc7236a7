package binlog

import (
	"fmt"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// rewind works out earlier definitions from the present ones and the DDL in between.
// What a table was before is told by the first statement on it.
type rewind struct {
	present *catalog.Catalog
	// tables has nil for a table that did not exist, and an Unknown one for one that did.
	tables map[model.Name]*model.Table
	// schemas has those whose earlier default collation is lost, and emptied those that were created or dropped.
	schemas, emptied map[string]bool
}

func newRewind(present *catalog.Catalog) *rewind {
	return &rewind{present: present, tables: map[model.Name]*model.Table{}, schemas: map[string]bool{}, emptied: map[string]bool{}}
}

func (r *rewind) changed() bool { return len(r.tables)+len(r.schemas) > 0 }

// note takes the statements in the log's order, as a catalog that began as the present one has followed them.
// So a conditional CREATE of a table that is there now names no table: the present definition serves either way.
func (r *rewind) note(at gtid.GTID, ddl *model.DDL) {
	for _, change := range ddl.Tables {
		unknown := func(name model.Name) *model.Table {
			return &model.Table{Name: name, Unknown: fmt.Sprintf("the log has a later %s for it, in transaction %s", strings.ToUpper(string(ddl.Kind)), at)}
		}
		if change.Before != nil {
			r.first(change.Before.Name, unknown(change.Before.Name))
		}
		if change.After != nil && ddl.Kind == model.CreateTable && ddl.Conditional {
			r.first(change.After.Name, unknown(change.After.Name))
		} else if change.After != nil {
			r.first(change.After.Name, nil)
		}
	}
	if ddl.Database != "" && (ddl.Kind != model.CreateDatabase || !ddl.Conditional) {
		schema := r.present.Fold(model.Name{Schema: ddl.Database}).Schema
		r.schemas[schema], r.emptied[schema] = true, r.emptied[schema] || ddl.Kind != model.AlterDatabase
	}
}

func (r *rewind) first(name model.Name, was *model.Table) {
	name = r.present.Fold(name)
	if _, known := r.tables[name]; !known && !r.emptied[name.Schema] {
		r.tables[name] = was
	}
}

func (r *rewind) catalog(schemas func(string) bool) *catalog.Catalog {
	earlier := r.present
	for schema := range r.schemas {
		earlier = earlier.WithoutSchema(schema)
	}
	for _, table := range r.present.Tables() {
		if earlier.Table(table.Name) == nil && !r.emptied[r.present.Fold(table.Name).Schema] {
			earlier = earlier.With(table)
		}
	}
	for name, was := range r.tables {
		if was == nil {
			earlier = earlier.Without(name)
		} else if schemas(name.Schema) {
			earlier = earlier.With(was)
		}
	}
	return earlier
}
