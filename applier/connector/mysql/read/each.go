package read

import (
	"errors"
	"fmt"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/client"
)

// Each passes visit the rows that meet a condition, however many they are. They must not change meanwhile.
// It leaves the session answering in the columns' own character sets.
func Each(conn *client.Bulk, table *model.Table, where string, visit func(model.Row) error) error {
	selection, visited := newSelection(table.Columns), 0
	for again := true; again; {
		again = false
		// A statement that is asked again has another select list, and the same rows in the same order.
		skip := visited
		query := strings.Join([]string{"SET " + rawResults + ";", selection.sql(conn), "FROM", table.Name.Quoted(), "AS", alias, "WHERE", where}, " ")
		if err := conn.Scan(query, func(result [][]byte) error {
			if skip--; skip >= 0 {
				return nil
			}
			row, err := selection.row(result)
			if again = again || errors.Is(err, jsondoc.ErrAskAgain); again {
				return nil
			} else if err != nil {
				return err
			}
			visited++
			return visit(row)
		}); err != nil {
			return fmt.Errorf("cannot look up rows of %s: %w", table.Name, err)
		}
	}
	return nil
}
