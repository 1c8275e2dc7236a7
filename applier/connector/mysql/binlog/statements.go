package binlog

import (
	"context"
	"errors"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// TableChanges passes to visit what the DDL after config.From does to tables, until it has seen all of through.
// It ends early, and without an error, at a statement that a job would stop at.
func TableChanges(ctx context.Context, config Config, through gtid.Set, visit func(model.TableChange)) error {
	config.DDLOnly = true
	err := Open(ctx, config).scan(through, func(item *Item) {
		for i := 0; item.DDL != nil && i < len(item.DDL.Tables); i++ {
			visit(item.DDL.Tables[i])
		}
	})
	if _, stops := errors.AsType[*TransactionError](err); stops {
		return nil
	}
	return err
}
