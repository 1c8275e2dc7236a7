package snapshot

import (
	"context"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// A cascade may pass through rows that the targets lack, as in a table that refers to itself and is half copied. The
// children of such a row show in another way: no row of the new snapshot has the value that they refer to, unless a
// change in the log has taken it since. That takes a scan of the child's foreign key on the targets, and so comes second.

// canSweep tells whether every value that the link's actions have run for is either gone from the parent, or in the log.
func (r *refresh) canSweep(l *link) bool {
	parent := pipeline.SourceTable{Source: l.child.copy.mapping.Source, Name: l.parent.table.Name}
	return slices.Contains(r.members, parent) && !slices.Contains(l.referenced, -1) &&
		!slices.ContainsFunc(l.parent.up, func(above *link) bool { return above.altersRows() && overlap(above.columns, l.referenced) })
}

// sweep queues the values that the link's child has on the targets, and its parent lacks in the new snapshot.
func (tr *tracer) sweep(ctx context.Context, l *link) error {
	t, parents := l.child.copy, narrowed(l.parent.table, l.referenced)
	columns := upTo(len(l.columns))
	values, orphans := newRowSet(l.columns, 0), 0
	check := func() error {
		found, err := t.seek(ctx, endpoint.Query{Table: parents, Columns: columns, Keys: values.rows})
		if err != nil {
			return err
		}
		present := newRowSet(columns, 0)
		for _, parent := range found {
			present.add(parent.Row)
		}
		for _, value := range values.rows {
			// One that the parent spells otherwise counts as gone, which does no harm.
			if present.add(value) {
				orphans += value.Size()
				tr.queue(l, value)
			}
		}
		if values = newRowSet(l.columns, 0); orphans > mostCascadedBytes {
			return t.giveUp(tooManyCascades)
		}
		return nil
	}
	if err := tr.findOnTargets(ctx, t, nil, []model.Row{{}}, l.columns, func(row model.Row) error {
		if !isPresent(row.Pick(l.columns)) || !values.add(row) || len(values.rows) < endpoint.PageRows {
			return nil
		}
		return check()
	}); err != nil {
		return err
	}
	return check()
}
