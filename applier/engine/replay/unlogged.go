package replay

import (
	"context"

	"binraft/applier/endpoint"
)

// resyncUnlogged has the tables copied again that an item's transaction has written without logging the rows.
func (r *replayer) resyncUnlogged(ctx context.Context, item *endpoint.Item) error {
	for _, write := range item.Unlogged {
		if err := r.resync(ctx, &item.Transaction, write.Tables, write.Cause); err != nil {
			return err
		} else if write.Series && r.Resyncs != nil {
			r.Resyncs.Postpone(item.Source, write.Tables)
		}
	}
	// The catalog tells which names are temporary. It must not be saved with a position before the statements on those.
	if item.Catalog != nil && item.DDL == nil && len(r.inside) == 0 {
		if err := r.flush(ctx); err != nil {
			return writeError{err}
		}
	}
	return nil
}
