package catalog

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Pairs tells which of a target's keys, foreign keys or checks stands for each of the source's.
// Their names can differ, as servers make them up by different rules, and as a DBA may have made the table.
type Pairs struct {
	// byName has the target's names by the source's in lower case, and "" for what the target lacks.
	byName map[string]string
	// spare has the target's names that stand for none.
	spare []string
}

// On returns the target's name for one of the source's, or "".
func (p Pairs) On(name string) string {
	if paired, known := p.byName[strings.ToLower(name)]; known {
		return paired
	} else if i := slices.IndexFunc(p.spare, func(other string) bool { return strings.EqualFold(other, name) }); i >= 0 {
		return p.spare[i]
	}
	return ""
}

// shaped is a key or a constraint. Two of one shape do the same work.
type shaped struct{ name, shape string }

// pair prefers the same name and shape, then the same shape, and then the same name.
func pair(source, target []shaped) Pairs {
	p := Pairs{byName: map[string]string{}}
	for _, by := range []struct{ name, shape bool }{{true, true}, {false, true}, {true, false}} {
		for _, s := range source {
			name := strings.ToLower(s.name)
			if p.byName[name] != "" {
				continue
			}
			p.byName[name] = ""
			if i := slices.IndexFunc(target, func(t shaped) bool {
				return (!by.name || strings.EqualFold(t.name, s.name)) && (!by.shape || s.shape != "" && strings.EqualFold(t.shape, s.shape))
			}); i >= 0 {
				p.byName[name] = target[i].name
				target = slices.Delete(target, i, i+1)
			}
		}
	}
	for _, t := range target {
		p.spare = append(p.spare, t.name)
	}
	return p
}

// PairKeys pairs the indexes of two tables.
func PairKeys(source, target *model.Table) Pairs {
	shapes := func(table *model.Table) (all []shaped) {
		for _, k := range table.Keys {
			shape := fmt.Sprint(k.Primary, k.Unique, k.Kind)
			for _, part := range k.Parts {
				shape += fmt.Sprintf(" %q %d %t", part.Column, part.Prefix, part.Descending)
			}
			// A server prints an expression otherwise than it was given, so only the name tells such a key.
			if slices.Contains(table.Positions(k), -1) {
				shape = ""
			}
			all = append(all, shaped{k.Name, shape})
		}
		return all
	}
	return pair(shapes(source), shapes(target))
}

// PairForeignKeys pairs the foreign keys of two tables.
func PairForeignKeys(source, target *model.Table) Pairs {
	shapes := func(table *model.Table) (all []shaped) {
		for _, k := range table.ForeignKeys {
			action := strings.NewReplacer("RESTRICT", "", "NO ACTION", "").Replace
			all = append(all, shaped{k.Name, fmt.Sprintf("%q %s %q %s,%s", k.Columns, k.Parent.Quoted(), k.ParentColumns, action(k.OnDelete), action(k.OnUpdate))})
		}
		return all
	}
	return pair(shapes(source), shapes(target))
}

func pairChecks(source, target *model.Table) Pairs {
	names := func(table *model.Table) (all []shaped) {
		for _, check := range table.Checks {
			all = append(all, shaped{name: check.Name})
		}
		return all
	}
	return pair(names(source), names(target))
}

// RenameKeys returns the clauses that give some of a source table's keys their names in the target's table.
func RenameKeys(keys []model.Key, source, target *model.Table) (clauses []string) {
	pairs := PairKeys(source, target)
	for _, k := range keys {
		if name := pairs.On(k.Name); name != "" && !strings.EqualFold(name, k.Name) {
			clauses = append(clauses, "RENAME INDEX "+sqllex.QuoteName(name)+" TO "+sqllex.QuoteName(k.Name))
		}
	}
	return clauses
}

// RenameForeignKeys is RenameKeys for foreign keys. With foreign_key_checks off, the clauses read no row.
func RenameForeignKeys(keys []model.ForeignKey, source, target *model.Table) (clauses []string) {
	pairs := PairForeignKeys(source, target)
	for _, k := range keys {
		if name := pairs.On(k.Name); name != "" && !strings.EqualFold(name, k.Name) {
			clauses = append(clauses, "DROP FOREIGN KEY "+sqllex.QuoteName(name), "ADD "+ForeignKeySQL(k))
		}
	}
	return clauses
}
