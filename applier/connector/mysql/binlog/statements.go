package binlog

import (
	"context"
	"errors"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Ahead passes visit the DDL that follows config.From, until the log has given all of through.
func Ahead(ctx context.Context, config Config, through gtid.Set, visit func(*Item)) error {
	config.DDLOnly, config.Server = true, client.Endpoint{}
	return Open(ctx, config).scan(through, func(item *Item) {
		if item.DDL != nil {
			visit(item)
		}
	})
}

// TableChanges passes to visit what the DDL after config.From does to tables, until it has seen all of through.
// It ends early, and without an error, at a statement that a job would stop at.
func TableChanges(ctx context.Context, config Config, through gtid.Set, visit func(model.TableChange)) error {
	err := Ahead(ctx, config, through, func(item *Item) {
		for _, change := range item.DDL.Tables {
			visit(change)
		}
	})
	if _, stops := errors.AsType[*TransactionError](err); stops {
		return nil
	}
	return err
}
