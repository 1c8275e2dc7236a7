package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Rewrite returns a statement on tables with every table's name qualified and renamed. Automatic
// constraint names follow their table's, as in CreateSQL. The result is still to be read under ddl.Session.
func Rewrite(ddl *model.DDL, rename func(model.Name) model.Name) (string, error) {
	p := newParser(ddl.SQL, ddl.Session)
	s, err := readStatement(p)
	if err == nil {
		err = s.problem
	}
	if err != nil {
		return "", fmt.Errorf("the statement cannot be rewritten: %w", err)
	}
	if len(s.names) == 0 || s.kind == model.DefineObject {
		return "", errors.New("only a statement on tables can be rewritten")
	}
	spell := spellings(ddl)
	subject := spell(s.names[0])
	var out strings.Builder
	done := 0
	for _, m := range p.names {
		text := ""
		if m.table != (model.Name{}) {
			text = rename(spell(m.table)).Quoted()
		} else if m.constraint != "" {
			name := constraintNameAfter(m.constraint, subject.Table, rename(subject).Table, foreignKeyInfix, checkInfix)
			if text = sqllex.QuoteName(name); name == m.constraint {
				continue
			}
		}
		out.WriteString(ddl.SQL[done:m.start] + text)
		done = m.end
	}
	return out.String() + ddl.SQL[done:], nil
}

// spellings returns a function that spells a name as the server keeps it, which differs under lower_case_table_names.
func spellings(ddl *model.DDL) func(model.Name) model.Name {
	folding := Catalog{lowerCase: 1}
	exact, folded := map[model.Name]model.Name{}, map[model.Name]model.Name{}
	for _, change := range ddl.Tables {
		for _, table := range []*model.Table{change.Before, change.After} {
			if table == nil {
				continue
			}
			exact[table.Name], folded[folding.Fold(table.Name)] = table.Name, table.Name
			for _, k := range table.ForeignKeys {
				exact[k.Parent], folded[folding.Fold(k.Parent)] = k.Parent, k.Parent
			}
		}
	}
	return func(name model.Name) model.Name { return cmp.Or(exact[name], folded[folding.Fold(name)], name) }
}
