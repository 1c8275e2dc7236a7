package read

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/client"
)

// Seek implements endpoint.Seeker.
func (s *Snapshot) Seek(ctx context.Context, query endpoint.Query) (rows []endpoint.SoughtRow, err error) {
	table := query.Table
	k, spans, err := spansOf(table, query.Tasks)
	if err != nil {
		return nil, err
	}
	selection, task := newSelection(table.Columns), k.indexAmong(spans)
	for _, where := range conditions(table, query.Columns, query.Keys) {
		if query.Limit > 0 {
			where += " LIMIT " + strconv.Itoa(query.Limit-len(rows))
		}
		for start, again := len(rows), true; again; {
			rows, again = rows[:start], false
			if err := s.Do(ctx, func(conn *client.Bulk) error {
				return conn.Scan(selection.sql(conn)+","+task+" FROM "+table.Name.Quoted()+" AS "+alias+" WHERE "+where, func(result [][]byte) error {
					row, err := selection.row(result)
					if errors.Is(err, jsondoc.ErrAskAgain) {
						again = true
						return nil
					} else if err != nil {
						return err
					}
					index, err := strconv.Atoi(string(result[len(result)-1]))
					rows = append(rows, endpoint.SoughtRow{Row: row, Task: index})
					return err
				})
			}); err != nil {
				return nil, fmt.Errorf("cannot look up rows of %s: %w", table.Name, err)
			}
		}
	}
	return rows, s.requireLock(ctx, table.Name)
}

// Outside implements endpoint.Seeker.
func (s *Snapshot) Outside(table *model.Table, tasks []endpoint.Cursor) (gaps []endpoint.Cursor, err error) {
	_, spans, err := spansOf(table, tasks)
	if err != nil {
		return nil, err
	}
	var end bound
	for _, next := range spans {
		if next.after != nil {
			gaps = append(gaps, span{after: end, through: next.after}.cursor())
		}
		if end = next.through; end == nil {
			return gaps, nil
		}
	}
	return append(gaps, span{after: end}.cursor()), nil
}

// spansOf returns a table's key, and the range of it that each task has left.
func spansOf(table *model.Table, tasks []endpoint.Cursor) (*key, []span, error) {
	k, err := keyOf(table)
	if err != nil {
		return nil, nil, err
	}
	spans := make([]span, len(tasks))
	for i, task := range tasks {
		var ok bool
		if spans[i], ok = k.spanOf(task); !ok {
			return nil, nil, fmt.Errorf("the saved place in the copy of %s does not fit the table's key; reset the job", table.Name)
		}
	}
	return k, spans, nil
}

// indexAmong is an expression for the index of the span that holds a row.
func (k *key) indexAmong(spans []span) string {
	none := strconv.Itoa(endpoint.NoTask)
	if len(spans) == 0 {
		return none
	}
	sql := "CASE"
	for i, s := range spans {
		sql += " WHEN " + k.within(s) + " THEN " + strconv.Itoa(i)
	}
	return sql + " ELSE " + none + " END"
}
