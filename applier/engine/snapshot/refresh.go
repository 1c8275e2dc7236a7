package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/model"
)

// replaceStale makes the rows that the backlog has changed as the new snapshots have them, in the ranges that are copied.
func (r *refresh) replaceStale(ctx context.Context) error {
	if err := r.pinAll(ctx); err != nil {
		return err
	}
	graph, err := r.newCascadeGraph()
	if err != nil {
		return err
	}
	if err := r.survey(ctx, graph); err != nil {
		return err
	}
	if err := r.traceCascades(ctx, graph); err != nil {
		return err
	}
	var gaveUp error
	for _, t := range r.ordered {
		if t.changed && t.hindrance != "" {
			gaveUp = t.giveUp("its rows have changed, and %s", t.hindrance)
		}
	}
	if gaveUp != nil || !slices.ContainsFunc(r.ordered, func(t *resumedCopy) bool { return t.changed }) {
		return gaveUp
	}
	r.Log.Info("bringing the rows that are copied up to date with a new snapshot")
	if err := r.announce(ctx); err != nil {
		return err
	}
	// A target has the state after a change only if an earlier refresh wrote it. A scan writes just what was removed.
	removesAfter := func(t *resumedCopy) bool { return t.again || t.target.scans() }
	if err := r.eachStale(ctx, removesAfter, func(t *resumedCopy, images []model.Row) error { return r.removeStale(ctx, t, images) }); err != nil {
		return err
	}
	return r.eachStale(ctx, func(*resumedCopy) bool { return true }, func(t *resumedCopy, images []model.Row) error { return r.rewrite(ctx, t, images, true) })
}

func (r *refresh) removeStale(ctx context.Context, t *resumedCopy, images []model.Row) error {
	stale, err := r.place(t, images)
	if err != nil {
		return err
	} else if err := t.target.noteRemoved(t, stale); err != nil {
		return err
	}
	if t.spares {
		present, err := r.seekByKey(ctx, t, t.mapping.From.Identity(), images)
		if err != nil {
			return err
		}
		staying, err := r.place(t, rowsOf(present))
		if err != nil {
			return err
		}
		stale.subtract(r.Router.Shards, t.mapping.Shape, staying)
	}
	return r.remove(ctx, t, stale, true)
}

// rewrite gives the targets the rows that the new snapshots have under the target keys of some images, unless
// a task will bring them. counts tells that the images are of stale rows, which may be new in a task's range.
func (r *refresh) rewrite(ctx context.Context, t *resumedCopy, images []model.Row, counts bool) error {
	holders := map[*resumedCopy][]endpoint.SoughtRow{}
	var err error
	if t.target.scans() {
		holders[t], err = r.seekByKey(ctx, t, t.mapping.From.Identity(), images)
	} else {
		holders, err = r.seekHolders(ctx, t, images)
	}
	if err != nil {
		return err
	}
	for _, sought := range holders[t] {
		if counts && sought.Task != endpoint.NoTask {
			t.arrivals[sought.Task]++
		}
	}
	if t.target.scans() && !t.spares {
		return nil
	}
	// An earlier page of images may have brought the same rows. All go before any comes, so that two with one key collide.
	due := map[*resumedCopy][]model.Row{}
	for _, holder := range t.target.tables {
		if holder.spares {
			due[holder] = rowsOf(holders[holder])
			continue
		}
		due[holder] = rowsOf(slices.DeleteFunc(holders[holder], func(s endpoint.SoughtRow) bool { return s.Task != endpoint.NoTask }))
		written, err := r.place(holder, due[holder])
		if err == nil {
			err = r.remove(ctx, holder, written, false)
		}
		if err != nil {
			return err
		}
	}
	for _, holder := range t.target.tables {
		if err := r.write(ctx, holder, due[holder]); err != nil {
			return err
		}
	}
	return nil
}

// errEnough ends a Read.
var errEnough = errors.New("enough rows are read")

// removeDoubtful takes the rows that lie beyond their tasks' cursors out of the databases. Messages may come twice.
func (r *refresh) removeDoubtful(ctx context.Context) error {
	for _, t := range r.ordered {
		for i, task := range t.Tasks {
			if task.Doubt > 0 {
				task.Doubt += t.arrivals[i]
			}
		}
	}
	// If a row that is removed here was another table's, the next try must come to its key again.
	if err := r.Checkpoint.Save(ctx); err != nil {
		return err
	}
	for _, t := range r.ordered {
		for _, task := range t.Tasks {
			left := task.Doubt
			if left == 0 || t.spares {
				continue
			} else if t.snapshot == nil && r.Router.Sources[t.mapping.Source].URL.Can.Tables && !t.mapping.Route.Reshaped && len(t.target.tables) == 1 {
				left += left + endpoint.PageRows // no log counts the rows that have come between those that were written
			}
			if err := t.reader.Read(ctx, t.mapping.From, task.Cursor, func(page endpoint.Page) error {
				rows := page.Rows[:min(left, len(page.Rows))]
				if err := r.removeUnsaved(ctx, t, rows); err != nil {
					return err
				} else if left -= len(rows); left == 0 {
					return errEnough
				}
				return nil
			}); err != nil && !errors.Is(err, errEnough) {
				return fmt.Errorf("resuming the copy of %s: %w", t.Table, err)
			}
		}
	}
	return nil
}

func (r *refresh) removeUnsaved(ctx context.Context, t *resumedCopy, rows []model.Row) error {
	if err := t.watcher.checkUnchanged(ctx, t.Table); err != nil {
		return err
	}
	unsaved, err := r.place(t, rows)
	if err != nil {
		return err
	}
	// A row that was never written may have the key of one that was. That one must stay, for the copy to meet it.
	shared := len(t.target.tables) > 1
	if t.snapshot == nil && shared {
		err = shardmerge.CheckRows(ctx, r.Router, t.mapping, slices.Concat(unsaved...))
	} else if t.snapshot != nil {
		err = t.target.noteRemoved(t, unsaved)
	}
	if err == nil {
		err = r.remove(ctx, t, unsaved, false)
	}
	if err != nil || t.snapshot == nil || !shared || t.target.scans() {
		return err
	}
	return r.rewrite(ctx, t, rows, false)
}

// restoreByScan reads the copied ranges of the tables that cannot be asked who holds a target key, for the rows with keys that were removed.
func (r *refresh) restoreByScan(ctx context.Context) error {
	for _, t := range r.ordered {
		if len(t.target.removed) == 0 {
			continue
		}
		copied, err := t.snapshot.Outside(t.mapping.From, t.cursors())
		for i := 0; err == nil && i < len(copied); i++ {
			err = t.reader.Read(ctx, t.mapping.From, copied[i], func(page endpoint.Page) error {
				if err := t.watcher.checkUnchanged(ctx, t.Table); err != nil {
					return err
				}
				if err := r.giveWay(ctx, t.tableCopy, true); err != nil {
					return err
				}
				rows, err := r.amongRemoved(t, page.Rows)
				if err != nil {
					return err
				}
				return r.write(ctx, t, rows)
			})
		}
		if err != nil {
			return fmt.Errorf("resuming the copy of %s: %w", t.Table, err)
		}
	}
	return nil
}

func (t *resumedCopy) cursors() []endpoint.Cursor {
	cursors := make([]endpoint.Cursor, len(t.Tasks))
	for i, task := range t.Tasks {
		cursors[i] = task.Cursor
	}
	return cursors
}

// seekByKey returns the rows that have the values of some images in the given columns.
func (r *refresh) seekByKey(ctx context.Context, t *resumedCopy, columns []int, images []model.Row) ([]endpoint.SoughtRow, error) {
	keys, err := t.keysOf(columns, images)
	if err != nil {
		return nil, err
	}
	return t.seek(ctx, endpoint.Query{Table: t.mapping.From, Columns: columns, Keys: keys, Tasks: t.cursors()})
}

// seekHolders returns the rows of each of a target table's source tables that have the target keys of some images.
func (r *refresh) seekHolders(ctx context.Context, t *resumedCopy, images []model.Row) (map[*resumedCopy][]endpoint.SoughtRow, error) {
	keys, err := t.keysOf(t.target.origins[t], images)
	holders := map[*resumedCopy][]endpoint.SoughtRow{}
	for _, holder := range t.target.tables {
		if err == nil {
			holders[holder], err = holder.seek(ctx, endpoint.Query{Table: holder.mapping.From, Columns: t.target.origins[holder], Keys: keys, Tasks: holder.cursors()})
		}
	}
	return holders, err
}

// keysOf returns the different values that images have in some columns.
func (t *resumedCopy) keysOf(columns []int, images []model.Row) ([]model.Row, error) {
	keys := newRowSet(columns, len(t.mapping.From.Columns))
	for _, image := range images {
		if !knows(image, columns) {
			return nil, t.giveUp("the log lacks the key of a row")
		}
		keys.add(image)
	}
	return keys.rows, nil
}

// seek returns each row once, although keys that differ may be equal to the source.
func (t *resumedCopy) seek(ctx context.Context, query endpoint.Query) ([]endpoint.SoughtRow, error) {
	rows, err := t.snapshot.Seek(ctx, query)
	if err == nil {
		err = t.watcher.checkUnchanged(ctx, t.Table)
	}
	if identity := query.Table.Identity(); identity != nil {
		met := newRowSet(identity, len(query.Table.Columns))
		rows = slices.DeleteFunc(rows, func(s endpoint.SoughtRow) bool { return !met.add(s.Row) })
	}
	return rows, err
}

func rowsOf(sought []endpoint.SoughtRow) []model.Row {
	rows := make([]model.Row, len(sought))
	for i := range sought {
		rows[i] = sought[i].Row
	}
	return rows
}

// write copies rows of the new snapshot.
func (r *refresh) write(ctx context.Context, t *resumedCopy, rows []model.Row) (err error) {
	for len(rows) > 0 && err == nil {
		count := 0
		for bytes := 0; count < len(rows) && bytes < endpoint.PageBytes; count++ {
			bytes += rows[count].Size()
		}
		chunk := r.newChunk(t.tableCopy, r.task, r.chunks, false)
		_, _, err = r.copyPortions(ctx, t.tableCopy, &chunk, endpoint.Page{Rows: rows[:count]})
		rows, r.chunks = rows[count:], chunk.Page
	}
	if err != nil {
		return writeError{fmt.Errorf("copying %s: %w", t.Table, err)}
	}
	return nil
}
