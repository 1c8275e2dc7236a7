package write

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// A target that insists on primary keys gets a surrogate key in each table that has none on the source: an invisible
// column that the target fills. It comes and goes as DDL takes and gives the table's own key. Nothing else reads it.
const (
	surrogateColumn = "binraft_row_id"
	// generatedColumn is the surrogate that MySQL adds under sql_generate_invisible_primary_key.
	generatedColumn = "my_row_id"
)

func hasPrimaryKey(table *model.Table) bool { return len(table.Keys) > 0 && table.Keys[0].Primary }

// surrogateFor returns the column and the key for a table. It is false if none can be had: a primary
// key must include the columns by which the table is partitioned, and would take their NULLs away.
func (s *Strictness) surrogateFor(table *model.Table) (model.Column, model.Key, bool) {
	column := model.Column{Name: surrogateColumn, Type: "bigint", Unsigned: true, AutoIncrement: true, Invisible: true}
	column.Define(model.Clauses{})
	if slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement }) {
		// A table has one counter.
		column = model.Column{Name: surrogateColumn, Type: "binary", Length: 16, Invisible: true}
		column.Define(model.Clauses{Default: model.ParseExpression("(uuid_to_bin(uuid(), 1))")})
	}
	key := model.Key{Name: "PRIMARY", Primary: true, Unique: true, Parts: []model.KeyPart{{Column: surrogateColumn}}}
	// KEY () partitions by the primary key, which every unique key would then have to include.
	possible := s.invisibleColumns && table.Index(surrogateColumn) < 0 && !strings.Contains(table.Partitions.SQL, "KEY ()")
	partitionedBy := table.Partitions.Inputs()
	for _, c := range table.Columns {
		if model.HasName(partitionedBy, c.Name) {
			key.Parts, possible = append(key.Parts, model.KeyPart{Column: c.Name}), possible && !c.Nullable && c.Generated != model.Virtual
		}
	}
	return column, key, possible
}

// withSurrogate returns a table with its surrogate key, or as it is if it can have none.
func (s *Strictness) withSurrogate(table *model.Table) *model.Table {
	column, key, possible := s.surrogateFor(table)
	if !possible {
		return table
	}
	keyed := *table
	keyed.Columns, keyed.Keys = append(slices.Clone(table.Columns), column), slices.Insert(slices.Clone(table.Keys), 0, key)
	return &keyed
}

// wantsKey tells a table that the target would not create as it is.
func (s *Strictness) wantsKey(table *model.Table) bool {
	return table.Unknown == "" && !hasPrimaryKey(table) && (s.requiresKey || s.generatesKey && (table.Engine == "innodb" || table.Engine == ""))
}

// Refuses tells a table that cannot be created without SessionGrant.
func (s *Strictness) Refuses(table *model.Table) bool {
	return s.wantsKey(table) && s.withSurrogate(table) == table && (s.generatesKey || slices.Contains(s.left, "sql_require_primary_key"))
}

// surrogateOf names the surrogate column that a target's table has beyond the given one's, or is "".
func surrogateOf(actual, given *model.Table) string {
	if actual == nil || !hasPrimaryKey(actual) {
		return ""
	}
	name := actual.Keys[0].Parts[0].Column
	if name != surrogateColumn && name != generatedColumn || given.Index(name) >= 0 || !actual.Columns[actual.Index(name)].Invisible {
		return ""
	}
	return name
}

// withoutSurrogate returns a target's table as it would be if the target did not insist on a key.
func withoutSurrogate(actual, given *model.Table) *model.Table {
	name := surrogateOf(actual, given)
	if name == "" {
		return actual
	}
	bare := *actual
	bare.Keys, bare.Columns = actual.Keys[1:], slices.DeleteFunc(slices.Clone(actual.Columns), func(c model.Column) bool { return c.Name == name })
	return &bare
}

// surrogateClauses returns what an ALTER must do besides, for the target's table to have one primary key after it.
func (s *Strictness) surrogateClauses(change model.TableChange, actual *model.Table) ([]string, error) {
	before, after := change.Before, change.After
	if actual == nil || actual.Unknown+before.Unknown+after.Unknown != "" {
		return nil, nil
	}
	name := surrogateOf(actual, before)
	switch {
	case name != "" && hasPrimaryKey(after):
		return []string{"DROP PRIMARY KEY", "DROP COLUMN " + sqllex.QuoteName(name)}, nil
	case name != "":
		for _, part := range actual.Keys[0].Parts[1:] {
			if i := before.Index(part.Column); i >= 0 {
				if now := after.ColumnByID(before.Columns[i].ID); now != nil && now.Nullable {
					return nil, &endpoint.Unrepeatable{Cause: fmt.Errorf("column %s is in the primary key that the target requires, and so cannot take NULL", part.Column)}
				}
			}
		}
	case s.wantsKey(after) && (hasPrimaryKey(before) || s.requiresKey && !hasPrimaryKey(actual)):
		if column, key, possible := s.surrogateFor(after); possible {
			var parts []string
			for _, part := range key.Parts {
				parts = append(parts, sqllex.QuoteName(part.Column))
			}
			return []string{"ADD COLUMN " + sqllex.QuoteName(column.Name) + " " + column.Definition, "ADD PRIMARY KEY (" + strings.Join(parts, ", ") + ")"}, nil
		}
	}
	return nil, nil
}
