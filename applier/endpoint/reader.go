// Package endpoint declares what a job needs of the systems at its two ends.
// A new system is one package that implements Reader, Writer or both.
package endpoint

import (
	"context"

	"binraft/applier/model"
)

// A page ends at whichever of these it reaches first, so that a copy's memory does not depend on its rows.
const (
	PageRows  = 10_000
	PageBytes = 4 << 20 // by Row.Size
)

// Reader is the source of a full copy. It is safe for concurrent use.
type Reader interface {
	// Tables returns the definitions of the tables for which selected holds.
	Tables(ctx context.Context, selected func(model.Name) bool) ([]*model.Table, error)
	// Split divides a table into tasks that hold each row once, and estimates its rows.
	Split(ctx context.Context, table *model.Table) (tasks []Cursor, rows int64, err error)
	// Read passes the rest of a task to emit, page by page, and stops at emit's first error.
	// It emits at least one page, and emit may keep it.
	Read(ctx context.Context, table *model.Table, from Cursor, emit func(Page) error) error
	Close()
}

// Cursor is what remains of a task, in UTF-8 text that only its Reader understands.
// It is stored in checkpoints. A job never resumes inside a table without a key.
type Cursor string

// Page is some rows of a task.
type Page struct {
	Rows []model.Row
	// Places, if the source has such a notion, says where each row stood, as "shop.orders.csv line 7".
	Places func(row int) string
	// Bad has what could not be read as a row.
	Bad []BadRow
	// Rest resumes after this page, unless it is the Last.
	Rest Cursor
	Last bool
}

// BadRow is input that is no row of its table.
type BadRow struct {
	// PlacedByKey tells that Place has the values of the row's key, where a file would have a line.
	PlacedByKey bool
	Place       string
	Text        string
	Cause       error
}
