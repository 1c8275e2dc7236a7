package postgres

import (
	"context"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Remove is WriterParts.Remove.
func (w *Writer) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	err := w.copiers.Do(ctx, func(conn *Conn) error {
		layout, err := w.layouts.get(ctx, conn, chunk.Table)
		if err != nil {
			return err
		}
		return layout.remove(ctx, conn, chunk.Rows)
	})
	if sqlState(err) == foreignKeyViolation {
		err = fmt.Errorf("%w: tables are copied in any order, so add foreign keys after the copy", err)
	}
	if err != nil {
		return fmt.Errorf("remove rows from %s: %w", chunk.Table.Name, err)
	}
	return nil
}

// remove deletes rows by their identity. It halves them until it has found the keys that the table cannot hold, which no row has.
func (l *Layout) remove(ctx context.Context, conn *Conn, rows []model.Row) error {
	var s script
	err := s.delete(l, rows, 0)
	if err == nil {
		err = s.run(ctx, conn)
	}
	const brokenConstraint = "23"
	if !refused(err) || strings.HasPrefix(sqlState(err), brokenConstraint) {
		return err
	} else if len(rows) == 1 {
		return nil
	}
	if err := l.remove(ctx, conn, rows[:len(rows)/2]); err != nil {
		return err
	}
	return l.remove(ctx, conn, rows[len(rows)/2:])
}
