package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// sequence numbers a column: as its identity, or through its default, as serial does.
type sequence struct {
	Column string
	// Name is the sequence as SQL.
	Name                string
	Identity, Ascending bool
	privileges
}

// counts recognizes a sequence whose next value must lie above its column's. Only a column of numbers has such an order.
func (s *sequence) counts(table *relation) bool {
	return s.Ascending && slices.Contains([]string{"int2", "int4", "int8", "numeric"}, table.field(s.Column).Base)
}

// counter is a sequence that numbers a column of a Layout. A row that comes with its own value does not move it.
type counter struct {
	position int
	name     string
}

// raise makes a sequence's next value exceed highest, which is SQL. It keeps the sequence in its steps, and never lowers it.
func (c counter) raise(ctx context.Context, conn *Conn, highest string) error {
	if err := conn.Exec(ctx, fmt.Sprintf(`SELECT setval(seqrelid, least(last_value + greatest(floor((n - last_value) / seqincrement), 0) * seqincrement, seqmax)::bigint)
		FROM %s, pg_sequence, (SELECT (%s)::numeric) h(n)
		WHERE seqrelid = %s::regclass AND n >= last_value::numeric + CASE WHEN is_called THEN seqincrement ELSE 0 END`, c.name, highest, Literal(c.name))); err != nil {
		return fmt.Errorf("raise the sequence %s: %w", c.name, err)
	}
	return nil
}

// RaiseSequences takes a table's sequences above all its rows.
func (c *Conn) RaiseSequences(ctx context.Context, l *Layout) error {
	for _, counter := range l.counters {
		if err := counter.raise(ctx, c, "SELECT max("+l.Codecs[counter.position].Name+") FROM "+l.From); err != nil {
			return err
		}
	}
	return nil
}

// RaiseCounter is WriterParts.RaiseCounter.
func (w *Writer) RaiseCounter(ctx context.Context, table *model.Table, column string, next uint64) error {
	l, err := w.layouts.get(ctx, w.conn, table)
	if err != nil {
		return err
	}
	return w.conn.raiseTo(ctx, l.Layout, table.Index(column), next)
}

// raiseTo keeps the sequences of the column at a position from giving a value below next.
func (c *Conn) raiseTo(ctx context.Context, l *Layout, position int, next uint64) (err error) {
	for _, counter := range l.counters {
		if err == nil && counter.position == position && next > 0 {
			err = counter.raise(ctx, c, strconv.FormatUint(next-1, 10))
		}
	}
	return err
}

// raiseForSteps takes the sequences above each value that a batch writes, also in a row that it deletes again.
func (c *Conn) raiseForSteps(ctx context.Context, steps []step) error {
	highest := map[counter]int64{}
	for _, at := range steps {
		for _, counter := range at.layout.counters {
			if at.change.After == nil {
				break
			}
			whole, _, _ := strings.Cut(at.change.After[counter.position].Text, ".")
			// No sequence reaches a value beyond 64 bits.
			if value, err := strconv.ParseInt(whole, 10, 64); err == nil {
				if before, seen := highest[counter]; !seen || value > before {
					highest[counter] = value
				}
			}
		}
	}
	for counter, value := range highest {
		if err := counter.raise(ctx, c, strconv.FormatInt(value, 10)); err != nil {
			return err
		}
	}
	return nil
}

// followCounter passes on the table option AUTO_INCREMENT = N of a CREATE or an ALTER, which no definition keeps.
func (c *Conn) followCounter(ctx context.Context, next uint64, table *model.Table) error {
	position := slices.IndexFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement })
	if position < 0 || next == 0 {
		return nil
	}
	l, err := c.Layout(ctx, table)
	if err != nil {
		return err
	}
	return c.raiseTo(ctx, l, position, next)
}

// ownSequence returns the sequence that counts for a column, or nil.
func (r *relation) ownSequence(column string) *sequence {
	f := r.field(column)
	if at := slices.IndexFunc(r.Sequences, func(s sequence) bool { return f != nil && s.Column == f.Name && s.counts(r) }); at >= 0 {
		return &r.Sequences[at]
	}
	return nil
}

// counterOf returns the sequence behind a definition's AUTO_INCREMENT column, or nil.
func (r *relation) counterOf(table *model.Table) *sequence {
	if at := slices.IndexFunc(table.Columns, func(c model.Column) bool { return c.AutoIncrement }); at >= 0 {
		return r.ownSequence(table.Columns[at].Name)
	}
	return nil
}

// NextID is ReaderParts.NextID. It is 0 for a sequence that the role may not read, which Tables refuses where that matters.
func (r *Reader) NextID(ctx context.Context, table *model.Table) (uint64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	described, err := r.holder.describe(ctx, table.Name)
	if err != nil || described == nil {
		return 0, err
	}
	s := described.counterOf(table)
	if s == nil || s.lacks("SELECT") != nil {
		return 0, nil
	}
	rows, err := r.holder.Query(ctx, "SELECT greatest(last_value::numeric + is_called::int, 0) FROM "+s.Name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(rows[0][0].Text, 10, 64)
}
