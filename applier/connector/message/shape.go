package message

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"binraft/applier/model"
)

// shape caches the fragments of JSON that are the same for every row of a table.
type shape struct {
	table    *model.Table
	columns  []column
	identity []int
	// The format decides what these hold.
	head, middle, tail, keyHead string
	keyNames                    []string
	// wide, if set, is Debezium's shape for a row or key with a BIGINT UNSIGNED that its schema's int64 cannot hold.
	wide *shape
}

type column struct {
	*model.Column
	class model.Class
	// field is `"name":`.
	field string
	// zone, unless it is nil, is that in which Canal prints a TIMESTAMP.
	zone *time.Location
	// decimals is Debezium's handling of a column that it takes for a decimal, and empty for any other.
	decimals string
}

func newShape(table *model.Table) *shape {
	s := &shape{table: table, identity: table.Identity(), columns: make([]column, len(table.Columns))}
	for i := range table.Columns {
		c := &table.Columns[i]
		s.columns[i] = column{Column: c, class: c.Class(), field: quoted(c.Name) + ":"}
	}
	return s
}

// shapes caches a shape for each version of a table.
type shapes struct{ known sync.Map }

func (c *shapes) of(table *model.Table, f format) *shape {
	s, known := c.known.Load(table)
	if !known {
		fresh := newShape(table)
		f.describe(fresh)
		s, _ = c.known.LoadOrStore(table, fresh)
	}
	return s.(*shape)
}

// forget keeps old versions of tables from piling up.
func (c *shapes) forget() { c.known.Clear() }

// valueFunc appends a present value. If that loses something, it also returns the value's exact text.
type valueFunc func(buf []byte, c *column, v model.Value) (_ []byte, exact string, _ error)

// losses are the members of a message's source_values: the exact text of each value that its format cannot hold.
type losses []byte

func (l losses) appendTo(buf []byte) []byte {
	if len(l) == 0 {
		return buf
	}
	return append(append(append(buf, `,"source_values":{`...), l[1:]...), '}')
}

// appendImage appends the known columns of a row as an object, without those
// that are the same in other, if that is given. Name is what lost calls this image.
func (s *shape) appendImage(buf []byte, row, other model.Row, value valueFunc, name string, lost *losses) ([]byte, error) {
	buf = append(buf, '{')
	start := len(buf)
	for i := range s.columns {
		c, v := &s.columns[i], &row[i]
		if v.Kind == model.Patch {
			return buf, fmt.Errorf("the log has only a partial update of column %s: set binlog_row_image = FULL or binlog_row_value_options = '' on the source", c.Name)
		} else if v.Kind == model.Absent || other != nil && (other[i] == *v || other[i].Kind == model.Absent) {
			continue
		}
		if len(buf) > start {
			buf = append(buf, ',')
		}
		buf = append(buf, c.field...)
		if v.Kind == model.Null {
			buf = append(buf, "null"...)
			continue
		}
		var exact string
		var err error
		if buf, exact, err = value(buf, c, *v); err != nil {
			return buf, err
		} else if exact != "" {
			*lost = appendString(append(appendString(append(*lost, ','), name+"."+c.Name), ':'), exact)
		}
	}
	return append(buf, '}'), nil
}

// appendIdentity appends each of keyNames and its value.
func (s *shape) appendIdentity(buf []byte, row model.Row, value valueFunc) (_ []byte, err error) {
	for n, i := range s.identity {
		c := &s.columns[i]
		if row[i].Kind != model.Present {
			return buf, fmt.Errorf("the log lacks the key column %s: set binlog_row_image = FULL on the source", c.Name)
		}
		if buf, _, err = value(append(buf, s.keyNames[n]...), c, row[i]); err != nil {
			return buf, err
		}
	}
	return buf, nil
}

func (s *shape) keyChanges(c *model.Change) bool {
	return slices.ContainsFunc(s.identity, func(i int) bool { return c.After[i].Known() && c.Before[i] != c.After[i] })
}

func identityNames(table *model.Table) []string {
	var names []string
	for _, i := range table.Identity() {
		names = append(names, table.Columns[i].Name)
	}
	return names
}

// charsetOf returns the character set of a collation, or nil for none.
func charsetOf(collation string) any {
	charset, _, _ := strings.Cut(collation, "_")
	return orNull(charset)
}
