package write

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Remove is WriterParts.Remove.
func (w *Writer) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	defer w.watch(ctx)()
	b, err := w.bind(chunk.Table)
	if err != nil {
		return classify(err)
	}
	key := b.given.Identity()
	var rows []model.Row
	for _, row := range chunk.Rows {
		bare := make(model.Row, len(row))
		for _, i := range key {
			bare[i] = row[i]
		}
		// No row has a key that the target cannot hold.
		if bare, err := b.convert(bare); err == nil {
			rows = append(rows, bare)
		}
	}
	s, err := w.take()
	if err != nil {
		return classify(err)
	}
	defer func() { w.idle <- s }()
	if err = s.copyRows(b, func() error { return s.removeRows(b, key, rows) }); isPermanent(err) {
		err = fmt.Errorf("remove rows from %s on %s: %w", chunk.Table.Name, w.URL, err)
	}
	return classify(err)
}

// removeRows deletes by the source's key, and to the byte: by the target's own keys and collations, it could hit another row of the source.
func (s *session) removeRows(b *binding, key []int, rows []model.Row) error {
	padded := slices.ContainsFunc(key, func(i int) bool { return b.layout.Columns[i].Type == "char" && b.given.Columns[i].Type != "char" })
	// Strict mode would fail at a value that the column cannot have, where it is enough that no row matches.
	return s.between(nonStrictMode, strictMode, func() error {
		for some := range slices.Chunk(rows, deleteKeys) {
			s.start("DELETE FROM " + b.name + " WHERE FALSE")
			for _, row := range some {
				s.sql = append(s.sql, " OR "...)
				s.match(b, row, key, !padded)
			}
			if err := s.finish(expectation{}); err != nil {
				return err
			}
		}
		return nil
	})
}
