package pipeline

import (
	"slices"

	"binraft/applier/model"
)

// siblings returns the mappings of the other tables that fill a table's target.
func (r *Router) siblings(m *Mapping) (others []*Mapping) {
	for _, from := range r.ByTarget[r.TargetOf(m.SourceTable())] {
		if other, err := r.MappingOf(from); from != m.SourceTable() && err == nil && other.Route != nil {
			others = append(others, other)
		}
	}
	return others
}

// twinKey returns the foreign key of a sibling that has the same columns on the target.
func (r *Router) twinKey(m *Mapping, key model.ForeignKey, other *Mapping) (model.ForeignKey, bool) {
	for _, twin := range other.From.ForeignKeys {
		if sameColumns(m, key.Columns, other, twin.Columns) {
			return twin, true
		}
	}
	return model.ForeignKey{}, false
}

func sameColumns(a *Mapping, ofA []string, b *Mapping, ofB []string) bool {
	held := a.Holds(ofA)
	return held != nil && slices.EqualFunc(held, b.Holds(ofB), func(i, j int) bool { return b.Shape.Index(a.Shape.Columns[i].Name) == j })
}

// Marks returns the constants by which a rule tells a table's rows from those of some that it merges with, or nil. The row has the columns of Shape.
func (r *Router) Marks(m *Mapping) (marks model.Row) {
	for _, other := range r.siblings(m) {
		if i, value := differingConstant(m, other); i >= 0 {
			if marks == nil {
				marks = make(model.Row, len(m.Shape.Columns))
			}
			marks[i] = value
		}
	}
	return marks
}

// differingConstant finds a column of m's Shape in which the two tables' rules put different constants, or returns -1.
func differingConstant(m, other *Mapping) (int, model.Value) {
	others := other.Widen(other.Route.Constants())
	for i, own := range m.Widen(m.Route.Constants()) {
		if j := other.Shape.Index(m.Shape.Columns[i].Name); j >= 0 && own.Known() && others[j].Known() && own != others[j] {
			return i, own
		}
	}
	return -1, model.Value{}
}

// TellApart tells whether the rows of a merged table that have a parent's key, and the table's Marks, are those that its cascade is to change.
// With shared set that holds only while no other row of the merged parent has the key, which no unique key of the targets ensures.
func (r *Router) TellApart(m *Mapping, key model.ForeignKey) (shared, told bool) {
	parent := r.parentOf(m.Source, key)
	for _, other := range r.siblings(m) {
		if i, _ := differingConstant(m, other); i >= 0 {
			continue
		}
		twin, has := r.twinKey(m, key, other)
		if !has {
			return false, false
		}
		if other.Source == m.Source && twin.Parent == key.Parent {
			// One cascade changes the rows of both, and must go no further, as nothing tells whose children to look for.
			if twin.OnDelete != key.OnDelete || twin.OnUpdate != key.OnUpdate || !slices.Equal(twin.ParentColumns, key.ParentColumns) ||
				!m.Route.SameRule(other.Route) || r.hasCascadingChildren(m) || r.hasCascadingChildren(other) {
				return false, false
			}
			continue
		}
		// Otherwise the two parents must merge as well, with all their keys.
		its := r.parentOf(other.Source, twin)
		if parent == nil || its == nil || parent.Route.Filtered || its.Route.Filtered ||
			r.TargetOf(parent.SourceTable()) != r.TargetOf(its.SourceTable()) || !sameColumns(parent, key.ParentColumns, its, twin.ParentColumns) {
			return false, false
		}
		held := parent.Holds(key.ParentColumns)
		unique := slices.ContainsFunc(parent.Shape.Keys, func(k model.Key) bool {
			return k.Unique && !slices.ContainsFunc(parent.Shape.Positions(k), func(i int) bool { return !slices.Contains(held, i) })
		})
		shared = shared || !unique || parent.Route.Sharded
	}
	return shared, true
}

func (r *Router) hasCascadingChildren(m *Mapping) bool {
	known := r.Checkpoint.Sources[m.Source].Catalog
	return slices.ContainsFunc(known.Tables(), func(child *model.Table) bool {
		return slices.ContainsFunc(child.ForeignKeys, func(key model.ForeignKey) bool {
			return key.Cascades() && known.Fold(key.Parent) == known.Fold(m.From.Name)
		})
	})
}
