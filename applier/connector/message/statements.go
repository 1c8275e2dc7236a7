package message

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// This file has what a Writer makes of DDL. A consumer that gets it in order with the rows can act on it. For any other,
// the rows that a statement takes from a table are removed as by a truncate, and a resync brings those that it gives one.

// Alter sends a message for each table of the statement.
func (w *Writer) Alter(ctx context.Context, transaction *model.Transaction) error {
	w.shapes.forget()
	ddl, from := transaction.DDL, originOf(transaction, time.Now())
	if transaction.GTID.IsZero() && len(ddl.Tables) > 0 {
		// DDL of the job's own making has the same ID when it is sent again after a crash.
		table := cmp.Or(ddl.Tables[0].After, ddl.Tables[0].Before)
		from = copyOrigin(table.Name, transaction.Time, int(transaction.Offset), int(crc32.ChecksumIEEE([]byte(ddl.SQL))>>1))
	}
	rowsOnly := w.Truncate == endpoint.TruncateDeletes || w.Truncate == endpoint.TruncateMessage && !w.ddl
	var messages []Message
	moves := false
	for _, e := range tableEvents(ddl, &from) {
		// The resync sends the ALTER in its own words, without a GTID, once the table is empty.
		if e.kind == model.AlterTable && !e.renames() && from.gtid != "" && w.Partitioned && w.Truncate != endpoint.TruncateSkip && w.keysDiffer(e.before, e.after) {
			return &endpoint.Unrepeatable{Cause: errors.New("it changes the key of each row's messages")}
		}
		var err error
		switch {
		case e.kind == model.TruncateTable:
			messages, err = w.appendTruncate(ctx, messages, e, false)
		case !rowsOnly:
		case e.before != nil && (e.after == nil || e.renames()):
			messages, err = w.appendTruncate(ctx, messages, truncateOf(e.before, &from, e.id+"-truncate"), true)
		case e.before == nil && e.after != nil && w.Truncate == endpoint.TruncateDeletes:
			err = w.withSink(ctx, func() error { return w.sink.(Sweeper).Begin(ctx, e.name) })
		}
		if err != nil {
			return err
		} else if w.ddl && e.kind != model.TruncateTable {
			messages = w.appendStatement(messages, &e)
		}
		moves = moves || e.renames() || ddl.MovesRows
	}
	if err := w.deliver(ctx, messages); err != nil || !moves || !rowsOnly {
		return err
	}
	return &endpoint.Unrepeatable{Cause: errors.New("it moves rows, and consumers get only rows in a table's messages")}
}

// keysDiffer tells whether a row may have another key under a table's new definition. Integers and text keep theirs as they grow.
func (w *Writer) keysDiffer(before, after *model.Table) bool {
	was, is := newShape(before), newShape(after)
	w.format.describe(was)
	w.format.describe(is)
	return !slices.Equal(was.keyNames, is.keyNames) || w.Schema && was.keyHead != is.keyHead ||
		!slices.EqualFunc(was.identity, is.identity, func(i, j int) bool {
			a, b := was.columns[i], is.columns[j]
			return a.class == b.class && (a.class == model.Integer || a.class == model.Text || a.SQLType() == b.SQLType())
		})
}

// Clear is WriterParts.Clear. It needs a Sweeper.
func (w *Writer) Clear(ctx context.Context, tables []*model.Table) error {
	if w.Truncate != endpoint.TruncateDeletes {
		return nil
	}
	names, from := make([]model.Name, len(tables)), copyOrigin(model.Name{}, time.Now())
	for i, table := range tables {
		names[i] = table.Name
	}
	r := &Retraction{settings: w.settings, from: &from, id: from.prefix + "truncate"}
	return w.withSink(ctx, func() error { return w.sink.(Sweeper).Clear(ctx, r, names) })
}

// Empty does as a truncate does.
func (w *Writer) Empty(ctx context.Context, table *model.Table) error {
	delete(w.announced, table.Name)
	from := copyOrigin(table.Name, time.Now())
	messages, err := w.appendTruncate(ctx, nil, truncateOf(table, &from, from.prefix+"truncate"), false)
	if err != nil {
		return err
	}
	return w.deliver(ctx, messages)
}

func truncateOf(table *model.Table, from *origin, id string) tableEvent {
	return tableEvent{origin: from, kind: model.TruncateTable, name: table.Name, before: table, after: table, sql: "TRUNCATE TABLE " + table.Name.Quoted(), id: id}
}

// appendTruncate appends the message of a truncate, or sends its deletes. ends tells that the table's name is given up.
func (w *Writer) appendTruncate(ctx context.Context, messages []Message, e tableEvent, ends bool) ([]Message, error) {
	switch w.Truncate {
	case endpoint.TruncateMessage:
		return w.appendStatement(messages, &e), nil
	case endpoint.TruncateDeletes:
		r := &Retraction{settings: w.settings, from: e.origin, id: e.id}
		return messages, w.withSink(ctx, func() error { return w.sink.(Sweeper).Sweep(ctx, r, e.name, ends) })
	}
	return messages, nil
}

func (w *Writer) appendStatement(messages []Message, e *tableEvent) []Message {
	m := Message{Kind: Definition, Table: e.name, ID: []byte(e.id)}
	if e.kind == model.TruncateTable {
		m.Kind = WholeTable
	} else if e.renames() {
		m.Former = e.before.Name
	}
	if m.Key, m.Value = w.format.table(e); m.Value == nil {
		return messages
	}
	return append(messages, m)
}
