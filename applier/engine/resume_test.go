package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// This file has the calls of the simulation's connector by which rows are looked up, and by which a pinned copy resumes.

func bounds(task endpoint.Cursor) (from, to int) {
	_, _ = fmt.Sscan(string(task), &from, &to) // only cursor makes one
	return from, to
}

func hasKey(row model.Row, columns []int, keys []model.Row) bool {
	return slices.ContainsFunc(keys, func(key model.Row) bool { return slices.Equal(key, row.Pick(columns)) })
}

func (r reader) Seek(_ context.Context, query endpoint.Query) ([]endpoint.SoughtRow, error) {
	return ask(r.runner, "Seek", func() (sought []endpoint.SoughtRow, err error) {
		t, err := r.find(query.Table)
		if err != nil {
			return nil, err
		}
		for i, row := range t.rowsAs(query.Table) {
			if hasKey(row, query.Columns, query.Keys) {
				sought = append(sought, endpoint.SoughtRow{Row: row, Task: slices.IndexFunc(query.Tasks, func(task endpoint.Cursor) bool {
					from, to := bounds(task)
					return from <= number(t.rows[i][0]) && number(t.rows[i][0]) < to
				})})
			}
		}
		return sought, nil
	})
}

func (r reader) Outside(_ *model.Table, tasks []endpoint.Cursor) (gaps []endpoint.Cursor, err error) {
	end := 0
	for _, task := range append(tasks, cursor(ids, ids)) {
		from, to := bounds(task)
		if end < from {
			gaps = append(gaps, cursor(end, from))
		}
		end = to
	}
	return gaps, nil
}

func (w *writer) Remove(_ context.Context, chunk endpoint.Chunk) error {
	return w.commit("Remove", func() (err error) {
		for _, row := range chunk.Rows {
			err = errors.Join(err, w.write(model.Change{Table: chunk.Table, Before: row, Upsert: true}))
		}
		return err
	})
}

func (w *writer) Definition(_ context.Context, name model.Name) (*model.Table, error) {
	return ask(w.runner, "Definition", func() (*model.Table, error) {
		t := w.target.tables[name.Table]
		if t == nil {
			return nil, nil
		}
		// The targets have no foreign keys, so the job repeats the cascades.
		definition := *t.definition
		definition.ForeignKeys = nil
		return &definition, nil
	})
}

func (w *writer) Find(_ context.Context, search endpoint.Search, visit func(model.Row) error) error {
	rows, err := ask(w.runner, "Find", func() ([]model.Row, error) {
		if w.fence != w.target.fence {
			return nil, endpoint.ErrTakenOver
		}
		t := w.target.tables.clone()[search.Table.Name.Table]
		for _, change := range w.open {
			if change.Table.Name != search.Table.Name {
				continue
			} else if err := t.write(change.Before, change.After, change.Upsert); err != nil {
				return nil, w.fail(fmt.Errorf("not faithful: %w", err))
			}
		}
		return slices.DeleteFunc(t.rows, func(row model.Row) bool { return !hasKey(row, search.Columns, search.Keys) }), nil
	})
	for i := 0; err == nil && i < len(rows); i++ {
		err = visit(rows[i])
	}
	return err
}
