package read

import (
	"context"
	"strconv"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// NextID is ReaderParts.NextID.
func (r *Reader) NextID(ctx context.Context, table *model.Table) (next uint64, err error) {
	err = r.Do(ctx, func(conn *client.Bulk) (err error) {
		next, err = NextID(conn, table.Name)
		return err
	})
	return next, err
}

// NextID returns the value that a table's AUTO_INCREMENT column gives next, or 0 if it has none or is gone.
func NextID(conn *client.Bulk, table model.Name) (uint64, error) {
	// MySQL 8 would answer from statistics that are up to a day old.
	if conn.AtLeast(8, 0, 3) {
		if err := conn.Exec("SET information_schema_stats_expiry = 0"); err != nil {
			return 0, err
		}
		defer func() { _ = conn.Exec("SET information_schema_stats_expiry = DEFAULT") }() // fails only with the session
	}
	next, err := conn.Value("IFNULL((SELECT auto_increment FROM information_schema.tables WHERE table_schema = " +
		client.Quote(table.Schema) + " AND table_name = " + client.Quote(table.Table) + "), 0)")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(next, 10, 64)
}
