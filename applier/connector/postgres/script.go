package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"binraft/applier/model"
)

// errMissing means that a statement found fewer rows than it was meant to change.
var errMissing = errors.New("the target has no such row")

// script is statements that go out in one round trip. Outside a transaction they form one of their own.
type script struct {
	batch pgconn.Batch
	// least has, for each statement, how many rows it must find.
	least []int
}

func (s *script) add(sql string, params [][]byte, formats []int16, least int) {
	s.batch.ExecParams(sql, params, nil, formats, nil)
	s.least = append(s.least, least)
}

func (s *script) run(ctx context.Context, conn *Conn) error {
	results, err := conn.pg.ExecBatch(ctx, &s.batch).ReadAll()
	// A missing row comes first, as it may be the cause of a later statement's error.
	for i, result := range results {
		if result.Err == nil && result.CommandTag.RowsAffected() < int64(s.least[i]) && (err == nil || refused(err)) {
			return errMissing
		}
	}
	return classify(err)
}

// inserted is Encode for any value of a new row, where one that is absent stands for MySQL's default.
func (c *Codec) inserted(v model.Value) (text string, null bool, err error) {
	switch v.Kind {
	case model.Patch:
		return "", false, fmt.Errorf("column %s has a partial JSON update without its document: set binlog_row_image = FULL on the source, and reset the job", c.column.Name)
	case model.Absent:
		if v, err = defaultOf(c.column, nil); err != nil {
			return "", false, fmt.Errorf("the row image leaves out column %s, and %w: set binlog_row_image = FULL on the source, and reset the job", c.column.Name, err)
		}
	}
	if v.Kind == model.Null {
		return "", true, nil
	}
	text, err = c.Encode(v)
	return text, false, err
}

// rowSet is rows as parameters: an array of text for each column, which SQL joins as the table r.
type rowSet struct {
	layout    *Layout
	positions []int
	arrays    [][]byte
}

// newRowSet builds the arrays in their binary form, which needs no escapes.
func newRowSet(l *Layout, positions []int, rows []model.Row) (*rowSet, error) {
	const dimensions, hasNulls, textOID, lowerBound = 1, 1, 25, 1
	set := &rowSet{layout: l, positions: positions}
	for _, i := range positions {
		var array []byte
		for _, word := range [...]uint32{dimensions, hasNulls, textOID, uint32(len(rows)), lowerBound} {
			array = binary.BigEndian.AppendUint32(array, word)
		}
		for _, row := range rows {
			text, null, err := l.Codecs[i].inserted(row[i])
			if err != nil {
				return nil, err
			} else if null {
				array = binary.BigEndian.AppendUint32(array, math.MaxUint32)
			} else {
				array = append(binary.BigEndian.AppendUint32(array, uint32(len(text))), text...)
			}
		}
		set.arrays = append(set.arrays, array)
	}
	return set, nil
}

// only returns the same rows with fewer columns.
func (r *rowSet) only(positions []int) *rowSet {
	part := &rowSet{layout: r.layout}
	for n, i := range r.positions {
		if slices.Contains(positions, i) {
			part.positions, part.arrays = append(part.positions, i), append(part.arrays, r.arrays[n])
		}
	}
	return part
}

func (r *rowSet) from() string {
	var arrays, names []string
	for n, i := range r.positions {
		arrays, names = append(arrays, fmt.Sprintf("$%d::text[]", n+1)), append(names, fmt.Sprint("c", i))
	}
	return "unnest(" + strings.Join(arrays, ", ") + ") r(" + strings.Join(names, ", ") + ")"
}

// each fills form with the name and the value of each column, and joins the results.
func (r *rowSet) each(positions []int, form, separator string) string {
	parts := make([]string, len(positions))
	for n, i := range positions {
		codec := &r.layout.Codecs[i]
		parts[n] = fmt.Sprintf(form, codec.Name, fmt.Sprintf("r.c%d::%s", i, codec.Cast))
	}
	return strings.Join(parts, separator)
}

// matches is the condition that the rows t and r agree in a key.
func (r *rowSet) matches(key []int) string { return r.each(key, "t.%s = %s", " AND ") }

func (s *script) addSet(sql string, set *rowSet, least int) {
	s.add(sql, set.arrays, []int16{1}, least)
}

func (r *rowSet) insertSQL() string {
	l := r.layout
	return fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
		QuoteName(l.Table.Name), strings.Join(l.names(l.written), ", "), r.each(l.written, "%[2]s", ", "), r.from())
}

// updateSQL only finds the rows of a table that has nothing but its key.
func (r *rowSet) updateSQL() string {
	l := r.layout
	others := slices.DeleteFunc(slices.Clone(l.written), func(i int) bool { return slices.Contains(l.identity, i) })
	if len(others) == 0 {
		return fmt.Sprintf("SELECT FROM %s t, %s WHERE %s", l.From, r.from(), r.matches(l.identity))
	}
	return fmt.Sprintf("UPDATE %s t SET %s FROM %s WHERE %s", l.From, r.each(others, "%s = %s", ", "), r.from(), r.matches(l.identity))
}

func (r *rowSet) deleteSQL() string {
	return fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", r.layout.From, r.from(), r.matches(r.layout.identity))
}

// addRows adds one statement for the columns at positions of all rows, or none for no rows.
func (s *script) addRows(l *Layout, positions []int, rows []model.Row, sql func(*rowSet) string, least int) error {
	if len(rows) == 0 {
		return nil
	}
	set, err := newRowSet(l, positions, rows)
	if err == nil {
		s.addSet(sql(set), set, least)
	}
	return err
}

func (s *script) insert(l *Layout, rows []model.Row) error {
	return s.addRows(l, l.written, rows, (*rowSet).insertSQL, 0)
}

// update writes rows whose unique keys stay as they are.
func (s *script) update(l *Layout, rows []model.Row) error {
	return s.addRows(l, l.writtenOrKey, rows, (*rowSet).updateSQL, len(rows))
}

// delete removes rows by their identity, and must find least of them.
func (s *script) delete(l *Layout, rows []model.Row, least int) error {
	return s.addRows(l, l.identity, rows, (*rowSet).deleteSQL, least)
}

// overwrite writes rows in the place of all that have one of their keys.
// Unlike ON CONFLICT, it serves several unique keys, and needs none.
func (s *script) overwrite(l *Layout, rows []model.Row) error {
	if len(rows) == 0 || l.identity == nil {
		return s.insert(l, rows)
	}
	set, err := newRowSet(l, l.writtenOrKey, rows)
	if err != nil {
		return err
	}
	same := set.matches(l.identity)
	for _, key := range l.uniques {
		keys := set.only(slices.Concat(key, l.identity))
		s.addSet(fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s AND NOT (%s)", l.From, keys.from(), keys.matches(key), same), keys, 0)
	}
	s.addSet(set.updateSQL(), set, 0)
	s.addSet(fmt.Sprintf("%s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", set.insertSQL(), l.From, same), set, 0)
	return nil
}
