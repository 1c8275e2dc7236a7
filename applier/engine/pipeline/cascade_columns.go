package pipeline

import (
	"fmt"
	"slices"

	"binraft/applier/model"
	"binraft/applier/rules"
)

// Positions returns those of some columns of a table, with -1 for one that it lacks.
func Positions(table *model.Table, columns []string) []int {
	positions := make([]int, len(columns))
	for i, name := range columns {
		positions[i] = table.Index(name)
	}
	return positions
}

// Origin returns the column of From that a column of Shape copies, or -1.
func (m *Mapping) Origin(i int) int {
	if m.Projection != nil {
		if i = m.Projection.from[i]; i < 0 {
			return -1
		}
	}
	return m.Route.Origin[i]
}

// CopyOf returns the first column of Shape that copies a column of From, or -1.
func (m *Mapping) CopyOf(origin int) int {
	for i := 0; origin >= 0 && i < len(m.Shape.Columns); i++ {
		if m.Origin(i) == origin {
			return i
		}
	}
	return -1
}

// Holds returns the columns of Shape that copy some of From, or nil unless each has one.
func (m *Mapping) Holds(columns []string) []int {
	held := Positions(m.From, columns)
	for j, origin := range held {
		if held[j] = m.CopyOf(origin); held[j] < 0 {
			return nil
		}
	}
	return held
}

// Widen gives a row of the rule's columns those of Shape. Unlike the Projection, it fills none.
func (m *Mapping) Widen(row model.Row) model.Row {
	if m.Projection == nil {
		return row
	}
	return (&Projection{from: m.Projection.from, fill: make(model.Row, len(m.Projection.from))}).Apply(row)
}

// Revision is what it takes to change some columns of a row that only the targets have. All positions are in From.
type Revision struct {
	// Changed has those columns, and the generated ones that depend on them.
	Changed []int
	// Generated are the ones that the source must compute, in order. It is empty if the target does so, and the rule reads none.
	Generated []int
	// Inputs are the other columns that the rule and the generated ones read.
	Inputs []int
}

// Revision also says why it cannot be done, if so. generates tells a column of Shape that the target computes by itself.
func (m *Mapping) Revision(columns []int, generates func(*model.Column) bool) (revision Revision, obstacle string) {
	table, changed := m.From, slices.Clone(columns)
	inputsOf := func(i int) []int { return Positions(table, table.Columns[i].Computation().Inputs()) }
	for i := range table.Columns {
		if table.Columns[i].Generated != "" && !slices.Contains(changed, i) && slices.ContainsFunc(inputsOf(i), func(j int) bool { return slices.Contains(changed, j) }) {
			changed = append(changed, i)
		}
	}
	revision = Revision{Changed: changed, Inputs: m.Route.InputsOf(changed)}
	dependents := changed[len(columns):]
	wanted := slices.ContainsFunc(revision.Inputs, func(i int) bool { return slices.Contains(dependents, i) })
	for i := range m.Shape.Columns {
		wanted = wanted || slices.Contains(dependents, m.Origin(i)) && !generates(&m.Shape.Columns[i])
	}
	if wanted {
		revision.Generated = dependents
	}
	for _, i := range revision.Generated {
		if !rules.CanGenerate(table, &table.Columns[i]) {
			return revision, fmt.Sprintf("column %s is generated from the key, in types that the job cannot compute", table.Columns[i].Name)
		}
		revision.Inputs = append(revision.Inputs, inputsOf(i)...)
	}
	revision.Inputs = slices.DeleteFunc(revision.Inputs, func(i int) bool { return slices.Contains(changed, i) })
	if j := slices.IndexFunc(revision.Inputs, func(i int) bool { return m.CopyOf(i) < 0 }); j >= 0 {
		return revision, fmt.Sprintf("the new row depends on column %s, which the targets lack", table.Columns[revision.Inputs[j]].Name)
	}
	return revision, ""
}
