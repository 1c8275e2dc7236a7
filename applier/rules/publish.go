package rules

import (
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// Restate returns the SQL of a statement on tables for a reader that gets only the steps in ddl.Tables, and may
// learn only of the tables for which shown holds. Whole tells that the steps are all of the statement's, under its own names.
func Restate(ddl *model.DDL, whole bool, shown func(model.Name) bool) string {
	var steps []string
	for _, change := range ddl.Tables {
		if change.Before != nil && change.After != nil && ddl.Kind == model.RenameTable {
			steps = append(steps, change.Before.Name.Quoted()+" TO "+change.After.Name.Quoted())
		} else if change.Before != nil {
			steps = append(steps, change.Before.Name.Quoted())
		}
	}
	// A statement can also list views, and tables that do not exist, which make no steps.
	switch alone := whole && !strings.Contains(ddl.SQL, ","); {
	case len(ddl.Tables) == 0:
	case ddl.Kind == model.CreateTable || ddl.Kind == model.AlterTable:
		sql, readable := catalog.Redact(ddl.SQL, ddl.Session, shown)
		if !readable && ddl.Kind == model.CreateTable {
			// The UNION option of a MERGE table names other tables.
			sql, _ = catalog.Redact(catalog.CreateSQL(ddl.Tables[0].After, nil), model.Session{}, shown)
		} else if !readable {
			sql = "ALTER TABLE " + steps[0] + " /* the rest names a table that is not selected */"
		}
		return sql
	case ddl.Kind == model.DropTable && !alone:
		return "DROP TABLE " + strings.Join(steps, ", ")
	case ddl.Kind == model.RenameTable && !alone:
		return "RENAME TABLE " + strings.Join(steps, ", ")
	case ddl.Kind == model.TruncateTable && !whole:
		return "TRUNCATE TABLE " + steps[0]
	}
	return ddl.SQL
}

// PublishObject returns what a reader of the job's tables may see of a statement on views, routines, triggers or events,
// or nil. A definition is withheld if it mentions a table that the job does not send whole. A DROP has only
// the name, which is shown if the definition was, or if the job sends all of its schema.
func (r *Rules) PublishObject(ddl *model.DDL, tables *catalog.Catalog, published []checkpoint.Object) (*model.DDL, []checkpoint.Object) {
	sendsSchema := func(schema string) bool {
		return r.OwnsSchema(schema) && !slices.ContainsFunc(tables.Tables(), func(t *model.Table) bool { return t.Name.Schema == schema && r.ruled(t).withholds() })
	}
	object := func(name model.Name) checkpoint.Object { return checkpoint.Object{Kind: ddl.Object, Name: name} }
	known := func(name model.Name) bool {
		return sendsSchema(name.Schema) || slices.Contains(published, object(name))
	}
	without := func(names []model.Name) []checkpoint.Object {
		return slices.DeleteFunc(slices.Clone(published), func(o checkpoint.Object) bool { return o.Kind == ddl.Object && slices.Contains(names, o.Name) })
	}
	switch {
	case ddl.Drops:
		return DropOnly(ddl, known), without(ddl.Objects)
	case len(ddl.Objects) > 1: // RENAME TABLE of views, in pairs
		for pair := range slices.Chunk(ddl.Objects, 2) {
			if !known(pair[0]) || !r.SelectsSchema(pair[1].Schema) {
				return nil, published
			} else if published = without(pair); !sendsSchema(pair[1].Schema) {
				published = append(published, object(pair[1]))
			}
		}
		return ddl, published
	case !r.SelectsSchema(ddl.Database) || slices.ContainsFunc(tables.Mentioned(ddl), func(name model.Name) bool {
		if name.Table == "*" {
			return !sendsSchema(name.Schema)
		}
		table := tables.Table(name)
		return !r.Selects(name) && !isSystemSchema(name.Schema) || table != nil && r.ruled(table).withholds()
	}):
		return nil, published
	case !known(ddl.Objects[0]):
		published = append(slices.Clone(published), object(ddl.Objects[0]))
	}
	return ddl, published
}

// DropOnly returns a DROP of objects with only those for which wanted holds, or nil if there are none.
func DropOnly(ddl *model.DDL, wanted func(model.Name) bool) *model.DDL {
	own := *ddl
	own.Objects = slices.DeleteFunc(slices.Clone(ddl.Objects), func(name model.Name) bool { return !wanted(name) })
	switch len(own.Objects) {
	case 0:
		return nil
	case len(ddl.Objects):
		return ddl
	}
	names := make([]string, len(own.Objects))
	for i, name := range own.Objects {
		names[i] = name.Quoted()
	}
	own.Database, own.SQL = own.Objects[0].Schema, "DROP "+strings.ToUpper(ddl.Object)+" IF EXISTS "+strings.Join(names, ", ")
	own.Session.Schema = own.Database
	return &own
}
