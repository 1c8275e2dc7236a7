package binlog

import (
	"context"

	"binraft/internal/mysql/gtid"
)

// Ahead passes visit the DDL that follows config.From, until the log has given all of through.
func Ahead(ctx context.Context, config Config, through gtid.Set, visit func(*Item)) error {
	config.DDLOnly = true
	return Open(ctx, config).scan(through, func(item *Item) {
		if item.DDL != nil {
			visit(item)
		}
	})
}
