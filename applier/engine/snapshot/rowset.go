package snapshot

import (
	"encoding/binary"
	"iter"
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// rowSet has the different values that rows of a table have in some columns. A nil one is empty.
type rowSet struct {
	columns []int
	width   int
	// rows have a value for each of columns.
	rows  []model.Row
	met   map[string]bool
	bytes int
}

func newRowSet(columns []int, width int) *rowSet {
	return &rowSet{columns: columns, width: width, met: map[string]bool{}}
}

// add takes a row of the table, and tells whether its values are new.
func (s *rowSet) add(row model.Row) bool {
	key := string(appendValues(nil, row, s.columns))
	if s.met[key] {
		return false
	}
	// The texts are cut from the key, so that they do not keep the memory of a whole page alive.
	values, end := row.Pick(s.columns), 0
	for i := range values {
		end += valueHeader + len(values[i].Text)
		values[i].Text = key[end-len(values[i].Text) : end]
	}
	s.met[key], s.rows, s.bytes = true, append(s.rows, values), s.bytes+values.Size()
	return true
}

// all yields rows of the table, in which the other columns are absent.
func (s *rowSet) all() iter.Seq[model.Row] {
	return func(yield func(model.Row) bool) {
		for i := 0; s != nil && i < len(s.rows); i++ {
			if !yield(s.widen(s.rows[i])) {
				return
			}
		}
	}
}

func (s *rowSet) widen(values model.Row) model.Row {
	row := make(model.Row, s.width)
	for j, i := range s.columns {
		row[i] = values[j]
	}
	return row
}

// keep puts the rows in the checkpoint, and returns about how many bytes they take there.
// The checkpoint lies on a target, so it gets no value that the rule withholds.
func (s *rowSet) keep(record *checkpoint.Refresh, route *rules.Route, room int) (bytes int) {
	const quotesAndComma = 3
	for row := range s.all() {
		for _, i := range s.columns {
			bytes += quotesAndComma + len(row[i].Text)*4/3 + 1
		}
		if bytes > room || !knows(route.Conceal(row), s.columns) {
			*record = checkpoint.Refresh{Incomplete: true}
			return 0
		}
		record.Columns = s.columns
		record.Keep(row)
	}
	return bytes
}

// valueHeader is the bytes that appendValues puts before each text.
const valueHeader = 5

// appendValues appends what is equal only for rows that have the same bytes in some columns.
func appendValues(buf []byte, row model.Row, columns []int) []byte {
	for _, i := range columns {
		buf = append(binary.BigEndian.AppendUint32(append(buf, byte(row[i].Kind)), uint32(len(row[i].Text))), row[i].Text...)
	}
	return buf
}

// knows tells whether an image has all of some columns. A position of -1 is a column that it lacks.
func knows(image model.Row, columns []int) bool {
	return !slices.ContainsFunc(columns, func(i int) bool { return i < 0 || !image[i].Known() })
}

func isPresent(values model.Row) bool {
	return !slices.ContainsFunc(values, func(v model.Value) bool { return v.Kind != model.Present })
}

func covers(columns, some []int) bool {
	return !slices.ContainsFunc(some, func(i int) bool { return !slices.Contains(columns, i) })
}

func overlap(a, b []int) bool {
	return slices.ContainsFunc(a, func(i int) bool { return slices.Contains(b, i) })
}
