package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Prepare implements endpoint.Writer.
func (w *Writer) Prepare(ctx context.Context, table *model.Table) (endpoint.Found, error) {
	defer w.watch(ctx)()
	found, err := w.prepare(table)
	if err != nil {
		err = fmt.Errorf("table %s on %s: %w", table.Name, w.URL, err)
	}
	return found, classify(err)
}

func (w *Writer) prepare(table *model.Table) (found endpoint.Found, err error) {
	if found, err = Inspect(w.control.conn, w.Policy, table); err == nil && found.Table == nil {
		w.forgetTables(table)
		if err = w.ensureSchema(table.Name.Schema, cmp.Or(table.SchemaCollation, table.Collation)); err != nil {
			return found, err
		}
		if err = w.createTable(nil, table); err != nil {
			return found, err
		}
		found, err = Inspect(w.control.conn, w.Policy, table)
	}
	found.Server = w.uuid
	return found, err
}

// Empty implements endpoint.Writer.
func (w *Writer) Empty(ctx context.Context, table *model.Table) error {
	defer w.watch(ctx)()
	return classify(w.define(nil, "TRUNCATE TABLE "+table.Name.Quoted(), true))
}

// Finish implements endpoint.Writer. Every row is in its place already.
func (w *Writer) Finish(context.Context, []*model.Table) error { return nil }

// Copy implements endpoint.Writer.
func (w *Writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	defer w.watch(ctx)()
	if err := w.recheckTriggers(); err != nil {
		return classify(err)
	}
	b, err := w.bind(chunk.Table)
	if err != nil {
		return classify(err)
	}
	rows := make([]model.Row, len(chunk.Rows)) // nil for one that is rejected
	for i := range rows {
		if rows[i], err = b.convert(chunk.Rows[i]); err != nil {
			if err := chunk.Reject(i, err); err != nil {
				return err
			}
		}
	}
	s, err := w.take()
	if err != nil {
		return classify(err)
	}
	defer func() { w.idle <- s }()

	upsert := chunk.Mode == endpoint.Upsert
	together := func() error { return s.copyInBulk(b, rows, upsert) }
	err = s.copyRows(b, together)
	if chunk.Mode == endpoint.CheckedUpsert && client.ErrorCode(err) == mysql.ER_DUP_ENTRY {
		if err := chunk.CheckCollisions(ctx, chunk.Rows); err != nil {
			return err
		}
		upsert = true
		err = s.copyRows(b, together)
	}
	if refusesRow(err) && b.transactional {
		err = s.copyRows(b, func() error { return s.copyRowByRow(b, rows, upsert, chunk.Reject) })
	}
	if isPermanent(err) {
		err = fmt.Errorf("copy into %s on %s: %w", chunk.Table.Name, w.URL, err)
	}
	return classify(err)
}

// copyRows runs write in a transaction, if the table has them. It tries again after a deadlock or a lock timeout.
func (s *session) copyRows(b *binding, write func() error) (err error) {
	const attempts = 5
	for range attempts {
		if b.transactional {
			err = s.begin(gtid.GTID{}, "")
		} else {
			err = s.markAlone(gtid.GTID{}, "")
		}
		if err == nil {
			err = write()
		}
		if err == nil {
			return s.commit()
		}
		if s.undo("ROLLBACK") != nil || !isLockConflict(err) || !b.transactional {
			break
		}
	}
	return err
}

func (s *session) copyInBulk(b *binding, rows []model.Row, upsert bool) error {
	plain := make([]model.Row, 0, len(rows))
	for _, row := range rows {
		if b.hasInvalidEnum(row) {
			if err := s.putChange(b, &model.Change{Table: b.layout, After: row, Upsert: upsert}); err != nil {
				return err
			}
		} else if row != nil {
			plain = append(plain, row)
		}
	}
	how := insert
	if upsert {
		how = overwrite
	}
	if err := s.putRows(b, how, plain); err != nil {
		return err
	}
	return s.send()
}

// copyRowByRow finds the rows that the target refuses. A statement that fails leaves the transaction as it was.
func (s *session) copyRowByRow(b *binding, rows []model.Row, upsert bool, reject func(int, error) error) error {
	if err := s.send(); err != nil {
		return err
	}
	for i, row := range rows {
		if row == nil {
			continue
		}
		err := s.sendChange(b, &model.Change{Table: b.layout, After: row, Upsert: upsert})
		if refusesRow(err) {
			if client.ErrorCode(err) == mysql.ER_DUP_ENTRY {
				err = fmt.Errorf("key collision: %w", err)
			}
			if err = reject(i, err); err == nil {
				rows[i], err = nil, s.undo("DO 0")
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// refusesRow tells an error that is about a row's values.
func refusesRow(err error) bool {
	const noPartition, wrongSRID, checkViolated = 1526, 3643, 3819
	refusal, ok := errors.AsType[*mysql.MyError](err)
	return ok && (slices.Contains([]string{"01", "22", "23"}, refusal.State[:min(2, len(refusal.State))]) ||
		slices.Contains([]uint16{mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, noPartition, wrongSRID, checkViolated}, refusal.Code))
}

// RaiseCounter is WriterParts.RaiseCounter.
func (w *Writer) RaiseCounter(ctx context.Context, table *model.Table, column string, next uint64) error {
	defer w.watch(ctx)()
	b, err := w.bind(table)
	if err != nil {
		return classify(err)
	} else if i := b.layout.Index(column); i < 0 || !b.layout.Columns[i].AutoIncrement {
		return nil
	}
	has, err := read.NextID(w.control.conn, table.Name)
	if err == nil && max(has, 1) < next {
		err = w.define(nil, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", b.name, next), true)
	}
	// The target generates no ids until the cutover, which carries the counters over.
	if client.ErrorCode(err) == mysql.ER_TABLEACCESS_DENIED_ERROR && w.Policy.Streams {
		return nil
	}
	return classify(err)
}
