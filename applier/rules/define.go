package rules

import (
	"slices"
	"strings"

	"binraft/applier/model"
)

// define gives the target its columns, and the keys, checks and partitions whose columns the rule keeps.
func (s *shape) define(to *model.Table) {
	s.followDefinitions()
	to.Keys, to.Checks, to.Columns = nil, nil, nil
	for _, key := range s.from.Keys {
		if key, kept := s.followKey(key); kept {
			to.Keys = append(to.Keys, key)
		}
	}
	for _, check := range s.from.Checks {
		var kept bool
		if check.Expression, kept = s.follow(check.Expression, s.copyOf); kept {
			to.Checks = append(to.Checks, check)
		}
	}
	to.Partitions, _ = s.follow(s.from.Partitions, s.targetColumn)
	for _, slot := range s.slots {
		leadsKey := func(key model.Key) bool { return strings.EqualFold(key.Parts[0].Column, slot.column.Name) }
		if slot.column.AutoIncrement && !slices.ContainsFunc(to.Keys, leadsKey) {
			slot.column = plain(slot.column)
		}
		to.Columns = append(to.Columns, slot.column)
	}
}

// copyOf names the target column that has a source column's values unchanged, or is "" if none does.
func (s *shape) copyOf(column string) string {
	targetColumn := s.targetColumn(column)
	if targetColumn == "" || s.slots[s.index(targetColumn)].origin < 0 {
		return ""
	}
	return targetColumn
}

// followDefinitions drops the generated columns and defaults that lose an input, and renames the inputs of the rest.
// It repeats, as a dropped column may be the input of another.
func (s *shape) followDefinitions() {
	for {
		lost := slices.IndexFunc(s.slots, func(slot slot) bool {
			_, kept := s.follow(slot.column.Clauses().Expression, s.copyOf)
			return !kept
		})
		if lost < 0 {
			break
		}
		// One that the rule names is wanted, so it stays as plain data.
		if column := &s.slots[lost].column; s.rule.entry(column.Name) >= 0 {
			*column = plain(*column)
		} else {
			s.slots = slices.Delete(s.slots, lost, lost+1)
		}
	}
	for i := range s.slots {
		column := &s.slots[i].column
		clauses, computation := column.Clauses(), column.Computation()
		switch renamed, kept := s.follow(computation, s.copyOf); {
		case !kept:
			column.Undefine()
		case renamed.SQL == computation.SQL:
		case column.Generated != "":
			clauses.Expression = renamed
			column.Define(clauses)
		default:
			clauses.Default = renamed
			column.Define(clauses)
		}
	}
}

func (s *shape) followKey(key model.Key) (model.Key, bool) {
	parts := slices.Clone(key.Parts)
	reordered := true
	for i := range parts {
		part := &parts[i]
		var kept bool
		if part.Column == "" {
			part.Expression, kept = s.follow(part.Expression, s.copyOf)
		} else {
			part.Column = s.targetColumn(part.Column)
			kept = part.Column != ""
		}
		if !kept {
			return key, false
		}
		reordered = reordered && slices.ContainsFunc(key.Parts, func(old model.KeyPart) bool {
			return strings.EqualFold(old.Column, part.Column) && old.Prefix == part.Prefix && old.Expression.SQL == part.Expression.SQL
		})
	}
	// A rule that swaps two columns of a key keeps the key as it was: it is as unique as before, and an
	// index table with the columns reversed needs that order.
	if !reordered {
		key.Parts = parts
	}
	return key, true
}

// follow renames the columns in an expression, and returns none and false if one is lost.
func (s *shape) follow(e model.Expression, rename func(string) string) (model.Expression, bool) {
	return e.Rename(func(name string) string {
		if s.from.Index(name) < 0 {
			return name
		}
		return rename(name)
	})
}
