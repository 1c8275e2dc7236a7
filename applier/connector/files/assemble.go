package files

import (
	"bufio"
	"cmp"
	"context"
	"path/filepath"

	"binraft/applier/model"
)

// field is a column of a file that is being written.
type field struct {
	*model.Column
	class model.Class
	slot  int
}

// fieldsOf returns a table's columns, and then a field of inner types for each column that needs one.
func fieldsOf(table *model.Table, typed func(column int) bool) []field {
	var fields []field
	slots, count := newSlots(table), len(table.Columns)
	for slot := range 2 * count {
		if slot < count || typed(slot-count) {
			c := slots.column(slot)
			fields = append(fields, field{c, c.Class(), slot})
		}
	}
	return fields
}

// lineFormat writes the lines of a text file.
type lineFormat interface {
	appendHeader(line []byte) []byte
	appendRow(line []byte, cells []cell) []byte
}

func (w *Writer) guards() bool { return w.format == formatCSV && w.options.guard != "off" }

func (w *Writer) lineFormat(fields []field) lineFormat {
	if w.format == formatJSONL {
		return jsonLines{fields: fields, quoteDecimals: w.options.decimals == "string"}
	}
	return csvLines{fields: fields, delimiter: cmp.Or(w.options.delimiter, ','), guard: w.guards()}
}

// rowSource passes each row of a table to take.
type rowSource func(take func([]cell) error) error

// assemble makes a table's file of its parts. The definition goes first, so that the file is never without it.
func (w *Writer) assemble(ctx context.Context, table *model.Table, file string) error {
	parts, err := w.stage.parts(file)
	if err != nil {
		return err
	}
	marks, err := readMarks(parts, table)
	if err != nil {
		return err
	}
	rows := func(take func([]cell) error) error {
		for _, part := range parts {
			if err := cmp.Or(ctx.Err(), readPart(part, table, take)); err != nil {
				return err
			}
		}
		return nil
	}
	path, sql := filepath.Join(w.dir, file), definitionSQL(table)
	fields := fieldsOf(table, func(i int) bool { return marks[i]&needsTypes != 0 })
	if w.format == formatParquet {
		return w.stage.put(path, func(out *bufio.Writer) error { return w.writeParquet(out, sql, fields, marks, rows) })
	}
	if w.guards() {
		sql = guardedMark + "\n" + sql
	}
	if err := w.stage.put(path+sidecarSuffix, writeBytes([]byte(sql))); err != nil {
		return err
	}
	return w.stage.put(path, func(out *bufio.Writer) error {
		format := w.lineFormat(fields)
		line := format.appendHeader(nil)
		if _, err := out.Write(line); err != nil {
			return err
		}
		return rows(func(cells []cell) error {
			line = format.appendRow(line[:0], cells)
			_, err := out.Write(line)
			return err
		})
	})
}
