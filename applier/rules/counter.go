package rules

import (
	"slices"
	"strconv"

	"binraft/applier/model"
)

// MapID returns the value of a column of To for a row with the given AUTO_INCREMENT value.
// It fails unless that column is a whole number which follows from the value alone.
func (r *Route) MapID(column int, id uint64) (mapped uint64, ok bool) {
	counter := slices.IndexFunc(r.From.Columns, func(c model.Column) bool { return c.AutoIncrement })
	if counter < 0 || r.Origin[column] >= 0 {
		return id, counter >= 0 && r.Origin[column] == counter
	}
	row := make(model.Row, len(r.From.Columns))
	row[counter] = model.Of(strconv.FormatUint(id, 10))
	value, err := r.computed[column].valueFor(&r.To.Columns[column], row)
	if err == nil {
		mapped, err = strconv.ParseUint(value.Text, 10, 64)
	}
	return mapped, err == nil
}
