package check

import (
	"context"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// HighestRow returns the source's row which, given id as its AUTO_INCREMENT value, gets the highest value in a column after the rules.
// It has only the columns that the rule reads for that one. It is nil if the id is all that it reads, or if there is no row.
func (c *Checker) HighestRow(ctx context.Context, pair Pair, column int, id uint64) (best model.Row, err error) {
	table, inputs := pair.Route.From, pair.Route.IDInputs(column)
	if inputs == nil {
		return nil, nil
	}
	var values []string
	for _, position := range inputs {
		values = append(values, selectValue(&table.Columns[position]))
	}
	var highest uint64
	row := make(model.Row, len(table.Columns))
	err = c.sources[pair.Source].server.do(ctx, func(conn *client.Bulk) error {
		return scanStored(conn, "SELECT "+strings.Join(values, ", ")+" FROM "+table.Name.Quoted(), func(texts [][]byte) error {
			for i, position := range inputs {
				row[position] = readValue(&table.Columns[position], texts[i])
			}
			if mapped, ok := pair.Route.MapID(column, id, row); ok && (best == nil || mapped > highest) {
				highest, best = mapped, append(best[:0], row...)
			}
			return nil
		})
	})
	return best, err
}
