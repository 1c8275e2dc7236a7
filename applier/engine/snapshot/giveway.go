package snapshot

import (
	"context"

	"binraft/applier/model"
)

// giveWay waits while the source is busy or the targets' replicas lag. reading tells that a read of the table is under way.
// A snapshot that keeps the source's writers waiting does least harm by ending soon, so it never gives way.
func (cp *Copier) giveWay(ctx context.Context, table *tableCopy, reading bool) error {
	if table.locks {
		return nil
	}
	var name model.Name
	if reading {
		name = table.Table
	}
	return cp.Throttle.AwaitCopy(ctx, table.mapping.Source, name)
}
