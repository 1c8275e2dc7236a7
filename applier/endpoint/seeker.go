package endpoint

import (
	"context"

	"binraft/applier/model"
)

// Seeker relates the rows of a Snapshot to the tasks that remain of a copy, which began under an earlier one.
// Only the source can do that, as only it knows the order of its keys. Tasks are given in the order of Split.
type Seeker interface {
	// Seek returns the whole rows that a query describes.
	Seek(ctx context.Context, query Query) ([]SoughtRow, error)
	// Outside returns tasks that hold each row which none of the given ones does.
	Outside(table *model.Table, tasks []Cursor) ([]Cursor, error)
}

// Query describes the rows that have one of Keys in Columns, as LiveSource.Find compares them.
type Query struct {
	Table   *model.Table
	Columns []int
	Keys    []model.Row
	Tasks   []Cursor
	// Limit, if set, is the most rows to return.
	Limit int
}

// SoughtRow is a row, and the index in Query.Tasks of the task that holds it, or NoTask.
type SoughtRow struct {
	Row  model.Row
	Task int
}

// NoTask is the task of a row that the copy has passed.
const NoTask = -1
