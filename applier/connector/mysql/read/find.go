package read

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/client"
)

// A statement looks for at most so many keys, in about so many bytes of conditions.
const findKeys, findBytes = 500, 256 << 10

// Find returns the whole rows whose columns equal one of the keys, where keys[i][j] belongs
// to columns[j]. The server compares, so case may not matter, and NULL equals nothing.
func (r *Reader) Find(ctx context.Context, table *model.Table, columns []int, keys []model.Row) ([]model.Row, error) {
	return ask(ctx, r.raw, func(conn *client.Bulk) ([]model.Row, error) { return find(conn, table, columns, keys, "") })
}

// Lock is Find inside a session's transaction, which then holds the rows. It leaves the session answering in the columns' own character sets.
func Lock(conn *client.Bulk, table *model.Table, columns []int, keys []model.Row) ([]model.Row, error) {
	if err := conn.Exec("SET " + rawResults); err != nil {
		return nil, err
	}
	return find(conn, table, columns, keys, " FOR UPDATE")
}

func find(conn *client.Bulk, table *model.Table, columns []int, keys []model.Row, locking string) (rows []model.Row, err error) {
	selection := newSelection(table.Columns)
	for _, where := range conditions(table, columns, keys) {
		for start, again := len(rows), true; again; {
			rows, again = rows[:start], false
			if err := conn.Scan(selection.sql(conn)+" FROM "+table.Name.Quoted()+" AS "+alias+" WHERE "+where+locking, func(result [][]byte) error {
				row, err := selection.row(result)
				if rows = append(rows, row); errors.Is(err, jsondoc.ErrAskAgain) {
					again, err = true, nil
				}
				return err
			}); err != nil {
				return nil, fmt.Errorf("cannot look up rows of %s: %w", table.Name, err)
			}
		}
	}
	return rows, nil
}

// conditions returns the WHERE of each statement.
func conditions(table *model.Table, columns []int, keys []model.Row) (statements []string) {
	seen, bytes := map[string]bool{}, 0
	var terms []string
	for n, key := range keys {
		tests := make([]string, len(columns))
		for i, position := range columns {
			if tests[i] = "FALSE"; key[i].Kind == model.Present {
				tests[i] = part{Column: &table.Columns[position]}.equal(key[i].Text)
			}
		}
		if term := strings.Join(tests, " AND "); !seen[term] {
			seen[term], terms, bytes = true, append(terms, term), bytes+len(term)
		}
		if terms != nil && (len(terms) == findKeys || bytes >= findBytes || n == len(keys)-1) {
			statements, terms, bytes = append(statements, strings.Join(terms, " OR ")), nil, 0
		}
	}
	return statements
}
