package write

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// checkFills refuses an ALTER that would give rows here other values than it gave on the source.
func (w *Writer) checkFills(ddl *model.DDL) error {
	conn := w.control.conn
	for _, fill := range ddl.Fills {
		table := ddl.Tables[0].Before
		switch {
		case fill.ByOrder:
			actual, err := catalog.LoadTable(conn, table.Name)
			if err != nil {
				return err
			} else if actual != nil && storageOrder(actual) == storageOrder(table) {
				continue
			}
		case fill.ByZone:
			zone, err := conn.Value(catalog.SystemZoneSQL())
			if err != nil {
				return err
			} else if zone == ddl.Session.SystemZone {
				continue
			}
		}
		rows, err := conn.Query("SELECT 1 FROM " + table.Name.Quoted() + " WHERE " + cmp.Or(fill.Rows, "TRUE") + " LIMIT 1")
		if err != nil {
			return err
		} else if len(rows) > 0 {
			return &endpoint.Unrepeatable{Cause: fmt.Errorf("the values of column %s of %s %s, and the log does not have them, so the target's would differ", fill.Column, table.Name, fill.Cause)}
		}
	}
	return nil
}

// storageOrder is equal for InnoDB tables that keep the same rows in the same order, and that count from the same start.
func storageOrder(table *model.Table) string {
	counts := slices.ContainsFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement })
	order := fmt.Sprint(table.Engine, counts, strings.NewReplacer("`", "", " ", "").Replace(table.Partitions.SQL))
	if len(table.Keys) > 0 && table.Keys[0].Unique {
		for j, i := range table.Positions(table.Keys[0]) {
			if i >= 0 {
				column, part := &table.Columns[i], table.Keys[0].Parts[j]
				order += fmt.Sprintln(column.Name, column.Class(), column.Labels, column.Collation, column.Nullable, part.Prefix, part.Descending)
			}
		}
	}
	return strings.ToLower(order)
}
