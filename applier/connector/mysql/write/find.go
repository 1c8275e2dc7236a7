package write

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Find implements endpoint.Finder.
func (w *Writer) Find(ctx context.Context, search endpoint.Search, visit func(model.Row) error) error {
	defer w.watch(ctx)()
	b, err := w.bind(search.Table)
	if err != nil {
		return classify(err)
	}
	s := w.open
	if s == nil {
		if s, err = w.take(); err != nil {
			return classify(err)
		}
		defer func() { w.idle <- s }()
	}
	where := b.hasKeys(search)
	if where == "" {
		return nil
	}
	selected := &model.Table{Name: b.given.Name}
	var positions []int
	for i, column := range b.layout.Columns {
		if slices.Contains(search.Needed, i) || search.Columns != nil && slices.Contains(b.written, i) && !slices.Contains(b.converted, i) {
			selected.Columns, positions = append(selected.Columns, column), append(positions, i)
		}
	}
	return classify(read.Each(s.conn, selected, where, func(values model.Row) (err error) {
		row := make(model.Row, len(b.given.Columns))
		for j, i := range positions {
			if row[i], err = model.Convert(&b.layout.Columns[i], &b.given.Columns[i], values[j]); err != nil {
				return err
			}
		}
		return visit(row)
	}))
}

// hasKeys returns the condition of a search, or "" if the target's columns can hold none of its keys.
func (b *binding) hasKeys(search endpoint.Search) string {
	if search.Columns == nil {
		return "TRUE"
	}
	var sql []byte
	for _, key := range search.Keys {
		if term, fits := b.hasKey(search.Columns, key); fits {
			sql = append(append(sql, term...), " OR "...)
		}
	}
	return string(sql[:max(0, len(sql)-len(" OR "))])
}

func (b *binding) hasKey(columns []int, key model.Row) (sql []byte, fits bool) {
	for j, i := range columns {
		given, actual := &b.given.Columns[i], &b.layout.Columns[i]
		if j > 0 {
			sql = append(sql, " AND "...)
		}
		if missesEqual(given, actual) {
			sql = given.AppendSQL(fmt.Appendf(sql, "CONVERT(%s USING %s) COLLATE %s = ", b.column(i), given.Charset, model.CollationSQL(given.Collation)), key[j])
			continue
		}
		value, err := model.Convert(given, actual, key[j])
		if err != nil {
			return nil, false
		}
		sql = actual.AppendSQL(append(append(sql, b.column(i)...), " = "...), value)
	}
	return sql, true
}

// missesEqual tells a column that a DBA has made to tell apart texts which are equal on the source. Its index is then of no use.
func missesEqual(given, actual *model.Column) bool {
	source, target := given.Equality(), actual.Equality()
	return source.IgnoresCase && !target.IgnoresCase || source.Pads && !target.Pads && given.Type != "char"
}
