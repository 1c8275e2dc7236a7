package postgres

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const copyNull = `\N`

// load copies one chunk into a table.
type load struct {
	endpoint.Chunk
	conn   *Conn
	layout *Layout
	// text has, in COPY's format, the rows that could be encoded, and lines says where.
	text  []byte
	lines []line
}

// line is where the chunk's row of that number lies in a load's text.
type line struct{ row, start, end int }

// Copy implements endpoint.Writer.
func (w *Writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	err := w.copiers.Do(ctx, func(conn *Conn) error {
		layout, err := w.layouts.get(ctx, conn, chunk.Table)
		if err != nil {
			return err
		}
		l := &load{Chunk: chunk, conn: conn, layout: layout.Layout}
		if err := l.encode(); err != nil || len(l.lines) == 0 {
			return err
		}
		return l.send(ctx, l.lines)
	})
	if err != nil {
		return fmt.Errorf("copy into %s: %w", chunk.Table.Name, err)
	}
	return nil
}

func (l *load) encode() error {
	size := 0
	for _, row := range l.Rows {
		for i := range row {
			size += len(row[i].Text) + len(copyNull)
		}
	}
	l.text, l.lines = make([]byte, 0, size), make([]line, 0, len(l.Rows))
	for n, row := range l.Rows {
		text, err := l.layout.appendLine(l.text, row)
		if err == nil {
			l.text, l.lines = text, append(l.lines, line{n, len(l.text), len(text)})
		} else if err := l.reject(n, err); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) reject(row int, cause error) error {
	if l.Reject == nil || !refused(cause) {
		return fmt.Errorf("row %s: %w", l.Table.Describe(l.Rows[row]), cause)
	}
	return l.Reject(row, cause)
}

func (l *Layout) appendLine(text []byte, row model.Row) ([]byte, error) {
	for n, i := range l.written {
		if n > 0 {
			text = append(text, '\t')
		}
		value, null, err := l.Codecs[i].inserted(row[i])
		if err != nil {
			return nil, err
		} else if null {
			text = append(text, copyNull...)
		} else {
			text = appendEscaped(text, value)
		}
	}
	return append(text, '\n'), nil
}

func appendEscaped(text []byte, value string) []byte {
	// Few values need an escape, and four vectorized searches beat one loop over a long one.
	const special, long = "\\\t\n\r", 24
	if len(value) >= long && !strings.Contains(value, `\`) && !strings.Contains(value, "\t") && !strings.Contains(value, "\n") && !strings.Contains(value, "\r") {
		return append(text, value...)
	}
	start := 0
	for i := range len(value) {
		b := value[i]
		if b > '\r' && b != '\\' {
			continue
		}
		if at := strings.IndexByte(special, b); at >= 0 {
			text, start = append(append(text, value[start:i]...), '\\', `\tnr`[at]), i+1
		}
	}
	return append(text, value[start:]...)
}

// send writes consecutive lines, and halves them until it has found those that the server refuses.
func (l *load) send(ctx context.Context, lines []line) error {
	sql := fmt.Sprintf("COPY %s (%s) FROM STDIN", QuoteName(l.Table.Name), strings.Join(l.layout.names(l.layout.written), ", "))
	_, err := l.conn.pg.CopyFrom(ctx, bytes.NewReader(l.text[lines[0].start:lines[len(lines)-1].end]), sql)
	if err = classify(err); sqlState(err) == uniqueViolation && l.Mode != endpoint.Exact && l.layout.identity != nil {
		rows := make([]model.Row, len(lines))
		for n, line := range lines {
			rows[n] = l.Rows[line.row]
		}
		if l.Mode == endpoint.CheckedUpsert {
			if err := l.CheckCollisions(ctx, rows); err != nil {
				return err
			}
		}
		var s script
		if err = s.overwrite(l.layout, rows); err == nil {
			err = s.run(ctx, l.conn)
		}
	}
	switch {
	case sqlState(err) == foreignKeyViolation:
		return fmt.Errorf("%w: tables are copied in any order, so add foreign keys after the copy", err)
	case !refused(err):
		return err
	case len(lines) == 1:
		return l.reject(lines[0].row, err)
	}
	if err := l.send(ctx, lines[:len(lines)/2]); err != nil {
		return err
	}
	return l.send(ctx, lines[len(lines)/2:])
}
