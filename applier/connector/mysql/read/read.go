package read

import (
	"errors"
	"fmt"

	"context"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/client"
)

// A task's first statement asks for few rows, as their size is not yet known, and each next for at most so many times more.
const firstLimit, limitGrowth = 64, 16

// task is the state of one Read.
type task struct {
	key       *key
	selection *selection
	emit      func(endpoint.Page) error

	rest  span // what follows the rows that were taken
	rows  []model.Row
	bytes int
	limit int
	// refused is emit's error, which reaches the caller as it is.
	refused error
}

// read passes a task's rows to emit. It runs each statement through do, so that it holds no session between them.
func (r *Reader) read(ctx context.Context, do func(context.Context, func(*client.Bulk) error) error, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	k, spans, err := spansOf(table, []endpoint.Cursor{from})
	if err != nil {
		return err
	}
	t := task{key: k, selection: newSelection(table.Columns), emit: emit, rest: spans[0], limit: firstLimit}
	for last := false; !last; {
		if last = len(k.parts) == 0 || k.ordered < len(k.parts); last {
			err = r.yielding(ctx, table.Name, func(ctx context.Context) error { return do(ctx, t.stream) })
		} else {
			err = do(ctx, func(conn *client.Bulk) (err error) {
				last, err = t.fetch(conn)
				return err
			})
		}
		if t.refused != nil {
			return t.refused
		} else if err != nil {
			return fmt.Errorf("cannot read %s: %w", table.Name, err)
		}
		if last || len(t.rows) > 0 {
			if err := t.flush(last); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch takes the rows of one short statement, and tells whether they were the last.
func (t *task) fetch(conn *client.Bulk) (last bool, err error) {
	query := fmt.Sprintf("%s%s%s%s LIMIT %d", t.selection.sql(conn), t.key.from, t.key.where(t.rest), t.key.orderBy(len(t.key.parts), false), t.limit)
	count, bytes, again := 0, 0, false
	err = conn.Scan(query, func(result [][]byte) error {
		// After a row that must be read again, the others serve only the JSON probes.
		row, err := t.selection.row(result)
		if errors.Is(err, jsondoc.ErrAskAgain) {
			again = true
		} else if err != nil {
			return err
		}
		size := row.Size()
		if count, bytes = count+1, bytes+size; again {
			return nil
		}
		return t.take(row, size)
	})
	last = count < t.limit && !again
	if count > 0 {
		// Aiming below a full page leaves room for rows that vary.
		fitting := endpoint.PageBytes * 7 / 8 * count / bytes
		if again {
			fitting = min(fitting, t.limit)
		}
		t.limit = max(1, min(fitting, t.limit*limitGrowth, endpoint.PageRows))
	}
	return last, err
}

// stream takes all rows from one statement. That is the only way without a key, and the only
// quick one for a key that the server must sort by, such as one of prefixes.
func (t *task) stream(conn *client.Bulk) error {
	if len(t.selection.probes) > 0 && isLegacy(conn) {
		if err := t.sample(conn); err != nil {
			return err
		}
	}
	// The statement cannot be repeated, so no row may ask for that.
	for i := range t.selection.probes {
		t.selection.probes[i].Freeze()
	}
	query := t.selection.sql(conn) + t.key.from + t.key.where(t.rest)
	if len(t.key.parts) > 0 {
		query += t.key.orderBy(len(t.key.parts), false)
	}
	return conn.Scan(query, func(result [][]byte) error {
		row, err := t.selection.row(result)
		if err == nil {
			err = t.take(row, row.Size())
		}
		if err != nil {
			conn.Close() // the rest may be huge
		}
		return err
	})
}

// sample reads the first rows, so that the JSON probes learn the shapes of their documents.
func (t *task) sample(conn *client.Bulk) error {
	return conn.Scan(fmt.Sprintf("%s%s LIMIT %d", t.selection.sql(conn), t.key.from, endpoint.PageRows), func(result [][]byte) error {
		if _, err := t.selection.row(result); !errors.Is(err, jsondoc.ErrAskAgain) {
			return err
		}
		return nil
	})
}

// take adds a row to the page, after passing on a full one.
func (t *task) take(row model.Row, size int) error {
	if len(t.rows) >= endpoint.PageRows || t.bytes >= endpoint.PageBytes {
		if t.refused = t.flush(false); t.refused != nil {
			return t.refused
		}
	}
	if t.rows == nil {
		t.rows = make([]model.Row, 0, t.limit)
	}
	t.rows, t.bytes = append(t.rows, row), t.bytes+size
	return nil
}

func (t *task) flush(last bool) error {
	page := endpoint.Page{Rows: t.rows, Last: last}
	if !last {
		t.rest.after = t.key.boundOf(t.rows[len(t.rows)-1])
		page.Rest = t.rest.cursor()
	}
	t.rows, t.bytes = nil, 0
	return t.emit(page)
}
