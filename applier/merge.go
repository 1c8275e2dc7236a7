package applier

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/catalog"
	"binraft/applier/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/source"
)

// projection gives a table's rows the columns of a sibling that was altered first.
type projection struct {
	// from has, for each column, its place in the row, or -1 for the value in fill.
	from []int
	fill model.Row
}

func (p *projection) apply(row model.Row) model.Row {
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

// project takes a table through the ALTERs that it has yet to follow. Its columns keep their types, for the writer to convert.
func project(table *model.Table, name model.Name, leads []checkpoint.Lead) (*model.Table, *projection) {
	var p *projection
	for _, lead := range leads {
		if !slices.Contains(lead.Waiting, name) {
			continue
		}
		next, shape := &projection{}, lead.After.Named(table.Name)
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
	if column.Nullable || column.Generated != "" || strings.Contains(strings.ToUpper(column.Definition), " DEFAULT ") {
		return model.Value{}
	}
	switch column.Class() {
	case model.Text, model.Binary:
		return model.Of("")
	case model.Enum:
		return model.Of("1")
	case model.Date:
		return model.Of("0000-00-00")
	case model.DateTime, model.Timestamp:
		return model.Of("0000-00-00 00:00:00")
	case model.Time:
		return model.Of("00:00:00")
	case model.JSON:
		return model.Of("null")
	}
	return model.Of("0")
}

// outline is equal for shards of one table.
func outline(table *model.Table) string {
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

// contested reports a key of these rows that two of a target table's feeders hold at present.
// Any other row that stands in their way is an older or newer state of one that the log will write again.
func (r *runner) contested(ctx context.Context, target model.Name, from int, rows []model.Row) error {
	feeders := r.feeders[r.mergeName(target)]
	r.mutex.Lock()
	own, err := r.feed(from, r.state.Sources[from].Catalog.Table(feeders[slices.IndexFunc(feeders, func(f feeder) bool { return f.source == from })].name))
	r.mutex.Unlock()
	if err != nil || len(rows) == 0 || len(rows[0]) != len(own.shape.Columns) {
		return err
	}
	for _, key := range own.shape.Keys {
		if !key.Unique {
			continue
		}
		holders := map[string]feeder{}
		for _, f := range feeders {
			route, held, err := r.holdersOf(ctx, f, own.shape, key, rows)
			if err != nil {
				return err
			}
			for _, row := range held {
				if err := r.claimKey(holders, f, route, key, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// holdersOf returns the rows of a feeder that have one of these rows' values of a key.
func (r *runner) holdersOf(ctx context.Context, f feeder, shape *model.Table, key model.Key, rows []model.Row) (*rules.Route, []model.Row, error) {
	in := r.inputs[f.source]
	if in.mysql == nil {
		return nil, nil, nil
	}
	var table *model.Table
	if err := in.mysql.Do(ctx, func(conn *source.Bulk) (err error) {
		table, err = catalog.LoadTable(conn, f.name)
		return err
	}); err != nil || table == nil {
		return nil, nil, err
	}
	route, err := in.rules.Bind(table)
	if err != nil {
		return nil, nil, err
	}
	columns, positions := route.To.Positions(key), shape.Positions(key)
	for j, i := range columns {
		if i < 0 || positions[j] < 0 || route.Origin[i] < 0 {
			return nil, nil, nil
		}
		columns[j] = route.Origin[i]
	}
	var keys []model.Row
	for _, row := range rows {
		values := make(model.Row, len(positions))
		for j, i := range positions {
			values[j] = row[i]
		}
		if !slices.ContainsFunc(values, func(v model.Value) bool { return v.Kind != model.Present }) {
			keys = append(keys, values)
		}
	}
	held, err := in.mysql.Find(ctx, table, columns, keys)
	return route, held, err
}

// claimKey notes on which outlets a feeder's row has a key, unless another's has it there.
func (r *runner) claimKey(holders map[string]feeder, f feeder, route *rules.Route, key model.Key, row model.Row) error {
	return r.eachTarget(func(first, shards int) error {
		out, shard, err := route.Row(row, shards)
		if err != nil || shard == rules.Dropped {
			return err
		}
		name := fmt.Sprint(first, shard)
		for _, i := range route.To.Positions(key) {
			text := out[i].Text
			if strings.HasSuffix(route.To.Columns[i].Collation, "_ci") {
				text = strings.ToLower(strings.TrimRight(text, " "))
			}
			name += fmt.Sprintf(" %q", text)
		}
		if other, taken := holders[name]; taken && other != f {
			return fmt.Errorf("key collision: %s on %s and %s on %s both have the key %s of row %s: change one of the rows, or add a column to the key that tells the shards apart",
				other.name, r.inputs[other.source].URL, f.name, r.inputs[f.source].URL, key.Name, route.To.Describe(out))
		}
		holders[name] = f
		return nil
	})
}
