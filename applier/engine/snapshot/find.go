package snapshot

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/cascade"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// findOnTargets visits the rows that the databases have with one of some keys. Columns, keys and
// rows are in the source's terms, and the rows have only the needed columns.
func (r *refresh) findOnTargets(ctx context.Context, t *resumedCopy, columns []int, keys []model.Row, needed []int, visit func(model.Row) error) error {
	m := t.mapping
	search := endpoint.Search{Columns: copiesOf(m, columns), Needed: copiesOf(m, needed)}
	if slices.Contains(search.Columns, -1) || slices.Contains(search.Needed, -1) {
		return t.giveUp("a cascade may have changed its rows, and its rule leaves the targets without the columns to find them by")
	}
	for i, to := range r.Router.Shards {
		if to.Writer.Finder == nil {
			continue
		}
		spelled, err := cascade.Spell(r.Router, m, to, search.Columns, keys)
		if err != nil {
			return err
		}
		search.Table, search.Keys = m.Placed[i], spelled
		var refused error
		err = to.Writer.Finder.Find(ctx, search, func(found model.Row) error {
			row := make(model.Row, len(m.From.Columns))
			for j, i := range needed {
				row[i] = found[search.Needed[j]]
			}
			// A call that is broken off would leave the writer of no more use.
			if refused == nil {
				refused = visit(row)
			}
			return nil
		})
		if refused != nil && err == nil {
			return refused
		} else if err != nil {
			return writeError{fmt.Errorf("resuming the copy of %s: %w", t.Table, err)}
		}
	}
	return nil
}

// copiesOf returns, for each of some source columns, the target's column that has its values unchanged, or -1.
func copiesOf(m *pipeline.Mapping, columns []int) (copies []int) {
	for _, i := range columns {
		copies = append(copies, m.CopyOf(i))
	}
	return copies
}

// narrowed returns a table with only some columns, and no keys.
func narrowed(table *model.Table, columns []int) *model.Table {
	narrow := &model.Table{Name: table.Name}
	for _, i := range columns {
		narrow.Columns = append(narrow.Columns, table.Columns[i])
	}
	return narrow
}

// findInSnapshot is findOnTargets for the new snapshot, and the columns of the table's cascaded set.
func (t *resumedCopy) findInSnapshot(ctx context.Context, columns []int, keys []model.Row, visit func(model.Row) error) error {
	// Whole rows could be far larger, and one parent may have any number of them.
	const mostRows = 500_000
	narrow := narrowed(t.mapping.From, slices.Concat(columns, t.cascaded.columns))
	found, err := t.seek(ctx, endpoint.Query{Table: narrow, Columns: upTo(len(columns)), Keys: keys, Limit: mostRows})
	if err == nil && len(found) == mostRows {
		return t.giveUp(tooManyCascades)
	}
	for i := 0; err == nil && i < len(found); i++ {
		err = visit(t.cascaded.widen(found[i].Row[len(columns):]))
	}
	return err
}
