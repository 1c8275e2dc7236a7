package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Obscure follows a statement of which not even the names can be read. Each table that the text may name, and for which
// concerned holds, loses its definition. The DDL is nil if there is none, and does not have the statement's text.
func (c *Catalog) Obscure(sql string, session model.Session, concerned func(model.Name) bool, reason string) (*Catalog, *model.DDL) {
	words, garbled := map[string]bool{strings.ToLower(session.Schema): true}, false
	for _, t := range sqllex.Tokens(sql, sqllex.Dialect{Mode: session.SQLMode}) {
		if t.IsName() {
			words[strings.ToLower(t.Text)], garbled = true, garbled || strings.Contains(t.Text, "\uFFFD")
		}
	}
	named := func(word string) bool { return words[strings.ToLower(word)] || garbled && !model.IsASCII(word) }
	tables := slices.DeleteFunc(c.Tables(), func(t *model.Table) bool { return !named(t.Name.Schema) || !named(t.Name.Table) || !concerned(t.Name) })
	if len(tables) == 0 {
		return c, nil
	}
	e := editor{Catalog: c, schemas: func(string) bool { return true },
		ddl: &model.DDL{Kind: model.AlterTable, SQL: "ALTER TABLE " + tables[0].Name.Quoted() + " ...", Session: session}}
	for _, table := range tables {
		e.step(table, &model.Table{Name: table.Name, Unknown: reason})
	}
	return e.Catalog, e.ddl
}
