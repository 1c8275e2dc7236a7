package rules

import (
	"slices"
	"strconv"

	"binraft/applier/model"
)

// MapID returns the value of a column of To for a row with the given AUTO_INCREMENT value and, if not nil, other values.
// It fails unless these give a whole number.
func (r *Route) MapID(column int, id uint64, others model.Row) (mapped uint64, ok bool) {
	counter := slices.IndexFunc(r.From.Columns, func(c model.Column) bool { return c.AutoIncrement })
	if counter < 0 || r.Origin[column] >= 0 {
		return id, counter >= 0 && r.Origin[column] == counter
	}
	row := make(model.Row, len(r.From.Columns))
	copy(row, others)
	row[counter] = model.Of(strconv.FormatUint(id, 10))
	value, err := r.computed[column].valueFor(&r.To.Columns[column], row)
	if err == nil {
		mapped, err = strconv.ParseUint(value.Text, 10, 64)
	}
	return mapped, err == nil
}

// IDInputs returns the columns of From that MapID needs in others. There are none for a column that does not follow from the AUTO_INCREMENT value.
func (r *Route) IDInputs(column int) (inputs []int) {
	if r.Origin[column] >= 0 {
		return nil
	}
	reads := r.computed[column].reads
	for _, position := range reads {
		if !r.From.Columns[position].AutoIncrement {
			inputs = append(inputs, position)
		}
	}
	if len(inputs) == len(reads) {
		return nil
	}
	return inputs
}
