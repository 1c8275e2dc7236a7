// Package catalog keeps the definitions of a source's tables, and follows them through the DDL in its log.
//
// A statement, from the log or from SHOW CREATE TABLE, is parsed into an alteration (statement.go, parse_*.go).
// A builder applies that to one table as MySQL would (build*.go), and an editor puts the result into a copy of
// the catalog (follow.go). All SQL that is kept is rewritten for a UTF-8 session in UTC whose sql_mode is empty.
// CreateSQL, Rewrite, Redact and Reanchor make the statements that targets and consumers get.
package catalog

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/dml"
	"binraft/applier/model"
)

// Catalog is the definitions at one point of the log. It never changes: an edit returns
// another catalog, which shares the tables that stayed the same.
type Catalog struct {
	// The keys of the three maps are folded.
	tables     map[model.Name]*model.Table
	views      map[model.Name]bool
	collations map[string]string
	// Neither of these is edited in place.
	programs  dml.Programs
	temporary []temporary
	// lowerCase is the server's lower_case_table_names.
	lowerCase int
	// major is the server's major version, or 0 if it is not known, which counts as 8.
	major int
}

// New returns a catalog of these tables, whose names keep their case.
func New(tables []*model.Table) *Catalog {
	c := &Catalog{tables: map[model.Name]*model.Table{}, views: map[model.Name]bool{}, collations: map[string]string{}}
	for _, table := range tables {
		c.tables[table.Name] = table
	}
	return c
}

// Table returns the table of that name, or nil.
func (c *Catalog) Table(name model.Name) *model.Table { return c.tables[c.Fold(name)] }

// Tables returns every table, sorted by name.
func (c *Catalog) Tables() []*model.Table {
	return slices.SortedFunc(maps.Values(c.tables), func(a, b *model.Table) int { return a.Name.Compare(b.Name) })
}

// SchemaCollation returns a schema's default collation, or "" if it is not known.
func (c *Catalog) SchemaCollation(schema string) string { return c.collations[c.foldSchema(schema)] }

// With returns the catalog with this table, in place of any of its name.
func (c *Catalog) With(table *model.Table) *Catalog {
	next := c.clone()
	next.tables[c.Fold(table.Name)] = table
	return next
}

// Without returns the catalog without the table of that name.
func (c *Catalog) Without(name model.Name) *Catalog {
	if c.Table(name) == nil {
		return c
	}
	next := c.clone()
	delete(next.tables, c.Fold(name))
	return next
}

// WithoutSchema returns the catalog without a schema: its tables, its views and its default collation.
func (c *Catalog) WithoutSchema(schema string) *Catalog {
	next, folded := c.clone(), c.foldSchema(schema)
	delete(next.collations, folded)
	maps.DeleteFunc(next.tables, func(name model.Name, _ *model.Table) bool { return name.Schema == folded })
	maps.DeleteFunc(next.views, func(name model.Name, _ bool) bool { return name.Schema == folded })
	return next
}

// WithSchema returns the catalog with this default collation for a schema.
func (c *Catalog) WithSchema(schema, collation string) *Catalog {
	next := c.clone()
	next.collations[c.foldSchema(schema)] = collation
	return next
}

// Fold returns the form in which the server compares a name.
func (c *Catalog) Fold(name model.Name) model.Name {
	if c.lowerCase == 0 {
		return name
	}
	return model.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
}

func (c *Catalog) foldSchema(schema string) string { return c.Fold(model.Name{Schema: schema}).Schema }

// stored returns a name as the server keeps it.
func (c *Catalog) stored(name model.Name) model.Name {
	if c.lowerCase == 1 {
		return c.Fold(name)
	}
	return name
}

func (c *Catalog) clone() *Catalog {
	next := New(nil)
	next.lowerCase, next.major, next.programs, next.temporary = c.lowerCase, c.major, c.programs, c.temporary
	if c.tables != nil {
		next.tables, next.views, next.collations = maps.Clone(c.tables), maps.Clone(c.views), maps.Clone(c.collations)
	}
	return next
}

// saved is a catalog in JSON.
type saved struct {
	Major      int               `json:"mysql_major,omitempty"`
	LowerCase  int               `json:"lower_case_table_names,omitempty"`
	Collations map[string]string `json:"collations,omitempty"`
	Views      []model.Name      `json:"views,omitempty"`
	Tables     []*model.Table    `json:"tables"`
	Programs   dml.Programs      `json:"programs,omitempty"`
	Temporary  []temporary       `json:"temporary,omitempty"`
}

// MarshalJSON gives the same bytes for equal catalogs.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	return json.Marshal(saved{Major: c.major, LowerCase: c.lowerCase, Collations: c.collations, Programs: c.programs, Temporary: c.temporary,
		Views: slices.SortedFunc(maps.Keys(c.views), model.Name.Compare), Tables: c.Tables()})
}

// UnmarshalJSON fills a catalog that is not shared yet.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	var s saved
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*c = *New(nil)
	c.major, c.lowerCase, c.programs, c.temporary = s.Major, s.LowerCase, s.Programs, s.Temporary
	maps.Copy(c.collations, s.Collations)
	for _, name := range s.Views {
		c.views[name] = true
	}
	for _, table := range s.Tables {
		if table == nil {
			return errors.New("a table of the catalog is null")
		}
		c.tables[c.Fold(table.Name)] = table
	}
	return nil
}
