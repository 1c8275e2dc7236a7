package decode

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/applier/model/jsondoc/packed"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
)

const (
	writeV1, updateV1, deleteV1 binlog.Type = 23, 24, 25
	writeV2, updateV2, deleteV2 binlog.Type = 30, 31, 32
	partialUpdate               binlog.Type = 39
)

// Flags of a rows event.
const (
	noForeignKeyChecks = 1 << 1
	// cascadesLogged is set from MySQL 9.6 on, unless innodb_native_foreign_keys is.
	cascadesLogged = 1 << 4
)

var errCutShort = errors.New("it is cut short")

// IsRows tells the events that Rows decodes.
func IsRows(t binlog.Type) bool {
	return t >= writeV1 && t <= deleteV1 || t >= writeV2 && t <= deleteV2 || t == partialUpdate
}

// Rows decodes the rows events of one table. It is safe for concurrent use.
type Rows struct {
	table *model.Table
	// columns has the table's, and then the hidden ones of its functional indexes.
	columns   []column
	documents int // how many are JSON
}

// NewRows checks a definition against the table map.
func NewRows(m *TableMap, table *model.Table) (*Rows, error) {
	if err := m.match(table); err != nil {
		return nil, err
	}
	r := &Rows{table: table, columns: make([]column, len(m.fields))}
	for i, f := range m.fields {
		if r.columns[i].field = f; i < len(table.Columns) {
			r.columns[i] = newColumn(f, &table.Columns[i])
		}
		if f.code == mysql.MYSQL_TYPE_JSON {
			r.documents++
		}
	}
	return r, nil
}

// Append adds the changes in the body of an event, and keeps no reference to it.
// The rows of one event share their memory.
func (r *Rows) Append(changes []model.Change, t binlog.Type, body []byte) ([]model.Change, error) {
	e := event{Rows: r, in: fields.Reader{Rest: body}}
	err := e.readHeader(t)
	if err == nil {
		var all []model.Change
		if all, err = e.appendChanges(changes); err == nil {
			return all, nil
		}
	}
	return changes, fmt.Errorf("cannot decode a rows event of %s: %w", r.table.Name, err)
}

// image is which columns the rows on one side of an event have. An insert or delete lacks one side.
type image struct {
	present bitmap
	count   int
	// mayDiff tells that a row opens by saying which of its documents are diffs.
	mayDiff bool
}

// event is the state of decoding one event.
type event struct {
	*Rows
	in            fields.Reader
	before, after image
	cascades      bool

	text   strings.Builder
	values []model.Value
	// old has the binary documents of the latest before image, by column, if diffs may follow.
	old [][]byte
}

func (e *event) readHeader(t binlog.Type) error {
	const lengthSize = 2
	if !IsRows(t) {
		return fmt.Errorf("type %d has no rows", t)
	}
	e.in.Take(tableIDSize)
	e.cascades = e.in.Fixed(2)&(noForeignKeyChecks|cascadesLogged) == 0
	if t >= writeV2 {
		e.in.Take(e.in.Fixed(lengthSize) - lengthSize) // extra row info, such as the partition
	}
	if width := e.in.Packed(); width != uint64(len(e.columns)) && !e.in.Failed {
		return fmt.Errorf("it has %d columns, and its table map has %d", width, len(e.columns))
	}
	if t != writeV1 && t != writeV2 {
		e.before = e.readImage()
	}
	if t != deleteV1 && t != deleteV2 {
		e.after = e.readImage()
	}
	if t == partialUpdate {
		e.after.mayDiff, e.old = true, make([][]byte, len(e.columns))
	}
	if e.in.Failed {
		return errCutShort
	} else if e.before.count+e.after.count == 0 {
		return errors.New("its rows have no columns, so that they cannot be counted; set binlog_row_image = FULL on the source")
	}
	return nil
}

func (e *event) readImage() image {
	side := image{present: e.in.Take(bitmapSize(len(e.columns)))}
	for i := range min(len(e.columns), 8*len(side.present)) {
		if side.present.has(i) {
			side.count++
		}
	}
	return side
}

func (e *event) appendChanges(changes []model.Change) (_ []model.Change, err error) {
	// A first pass checks the framing, and finds how much to allocate.
	start, count, images, textSize := e.in, 0, 0, 0
	for ; len(e.in.Rest) > 0; count++ {
		for _, side := range [...]*image{&e.before, &e.after} {
			if side.present != nil {
				images, textSize = images+1, textSize+e.measure(side)
			}
		}
	}
	if e.in.Failed {
		return nil, errCutShort
	}
	e.in, e.values = start, make([]model.Value, images*len(e.table.Columns))
	e.text.Grow(textSize)
	changes = slices.Grow(changes, count)
	for range count {
		change := model.Change{Table: e.table, Cascades: e.cascades}
		clear(e.old)
		if change.Before, err = e.readRow(&e.before); err != nil {
			return nil, err
		}
		if change.After, err = e.readRow(&e.after); err != nil {
			return nil, err
		}
		if change.Before != nil && e.after.count < len(e.columns) || e.after.mayDiff {
			e.repeatUnchanged(change.Before, change.After)
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// repeatUnchanged fills in what an update left out. A stored generated column is logged
// whenever a column that it reads is, while nothing is promised of a virtual one.
func (e *event) repeatUnchanged(before, after model.Row) {
	for i := range after {
		if after[i].Kind == model.Absent && e.table.Columns[i].Generated != model.Virtual {
			after[i] = before[i]
		}
	}
}

// openRow reads what precedes the values: a bit for each JSON column of the table, if
// any is a diff, and a bit for each present column.
func (e *event) openRow(side *image) (diffs, nulls bitmap) {
	const partialJSON = 1
	if side.mayDiff && e.in.Packed()&partialJSON != 0 {
		diffs = e.in.Take(bitmapSize(e.documents))
	}
	return diffs, e.in.Take(bitmapSize(side.count))
}

func (e *event) take(c *column) []byte {
	if c.prefix == 0 {
		return e.in.Take(uint64(c.size))
	}
	return e.in.Take(packed.LittleEndian(e.in.Take(uint64(c.prefix))))
}

// measure skips a row, and returns the most that its text takes.
func (e *event) measure(side *image) (textSize int) {
	_, nulls := e.openRow(side)
	for i, seen := 0, 0; i < len(e.columns) && !e.in.Failed; i++ {
		if !side.present.has(i) {
			continue
		}
		if c := &e.columns[i]; !nulls.has(seen) {
			if data := e.take(c); c.verbatim {
				textSize += max(len(data), c.textSize)
			} else {
				textSize += c.textSize
			}
		}
		seen++
	}
	return textSize
}

func (e *event) readRow(side *image) (row model.Row, err error) {
	if side.present == nil {
		return nil, nil
	}
	width := len(e.table.Columns)
	row, e.values = e.values[:width:width], e.values[width:]
	diffs, nulls := e.openRow(side)
	seen, documents := 0, 0
	for i := range e.columns {
		c := &e.columns[i]
		if c.code == mysql.MYSQL_TYPE_JSON {
			documents++
		}
		if !side.present.has(i) {
			continue
		}
		null := nulls.has(seen)
		seen++
		switch {
		case i >= width:
			if !null {
				e.take(c)
			}
		case null:
			row[i].Kind = model.Null
		case c.code == mysql.MYSQL_TYPE_JSON:
			if row[i], err = e.document(i, e.take(c), diffs != nil && diffs.has(documents-1)); err != nil {
				return nil, fmt.Errorf("column %s: %w", e.table.Columns[i].Name, err)
			}
		default:
			start := e.text.Len()
			c.write(&e.text, e.take(c))
			row[i].Kind, row[i].Text = model.Present, e.text.String()[start:]
		}
	}
	return row, nil
}

func (e *event) document(i int, data []byte, isDiff bool) (model.Value, error) {
	switch {
	case isDiff && e.old[i] == nil:
		return jsondoc.Patch(data)
	case isDiff:
		return jsondoc.Apply(e.old[i], data)
	case e.old != nil:
		e.old[i] = data
	}
	return jsondoc.Decode(data)
}
