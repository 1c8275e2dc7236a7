package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// Projection gives a table's rows the columns of a table that it merges with, and that was altered first.
type Projection struct {
	// from has, for each column, its place in the row, or -1 for the value in fill.
	from []int
	fill model.Row
}

// Apply returns the row with those columns. A nil Projection changes nothing.
func (p *Projection) Apply(row model.Row) model.Row {
	if p == nil || row == nil {
		return row
	}
	projected := slices.Clone(p.fill)
	for i, from := range p.from {
		if from >= 0 {
			projected[i] = row[from]
		}
	}
	return projected
}

// Project takes a table through the ALTERs that it has yet to follow. Its columns keep their types, for the writer to convert.
func Project(table *model.Table, name model.Name, leads []checkpoint.Lead) (*model.Table, *Projection) {
	var p *Projection
	for _, lead := range leads {
		if !slices.Contains(lead.Waiting, name) {
			continue
		}
		next, shape := &Projection{}, lead.After.Named(table.Name)
		shape.Columns = nil
		for _, column := range lead.After.Columns {
			from, fill := -1, model.Value{}
			if j := slices.IndexFunc(lead.Before.Columns, func(c model.Column) bool { return c.ID == column.ID }); j >= 0 {
				from = table.Index(lead.Before.Columns[j].Name)
			}
			if from >= 0 {
				renamed := column.Name
				column = table.Columns[from]
				if column.Name = renamed; p != nil {
					from, fill = p.from[from], p.fill[from]
				}
			} else if fill = implicitDefault(&column); fill.Kind == model.Absent {
				continue
			}
			shape.Columns, next.from, next.fill = append(shape.Columns, column), append(next.from, from), append(next.fill, fill)
		}
		table, p = shape, next
	}
	return table, p
}

// implicitDefault is what ALTER puts into a new column that the target would not fill by itself.
func implicitDefault(column *model.Column) model.Value {
	if column.Nullable || column.Generated != "" || column.Clauses().Default.SQL != "" {
		return model.Value{}
	}
	value, _ := column.ImplicitDefault() // a type without one is left to the target
	return value
}

// Signature is equal for tables with the same columns and keys, in any order.
func Signature(table *model.Table) string {
	var parts []string
	for i := range table.Columns {
		column := &table.Columns[i]
		parts = append(parts, fmt.Sprint(strings.ToLower(column.Name), " ", column.SQLType(), " ", column.Nullable))
	}
	for _, key := range table.Keys {
		parts = append(parts, strings.ToLower(fmt.Sprint(key.Unique, key.Parts)))
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}
