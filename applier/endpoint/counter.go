package endpoint

import (
	"context"

	"binraft/applier/model"
)

// CounterReader is a Reader whose tables number their rows.
type CounterReader interface {
	// NextID returns the value that a table's AutoIncrement column gives next, or 0 if it has none or is gone.
	NextID(ctx context.Context, table *model.Table) (uint64, error)
}

// CounterWriter is a Writer whose tables can number their rows.
type CounterWriter interface {
	// RaiseCounter makes sure that a column gives no value below next, if it gives any. It follows Finish, and may be repeated.
	RaiseCounter(ctx context.Context, table *model.Table, column string, next uint64) error
}
