package message

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// entryBytes ends an entry, after the row that reaches it. That is about as many rows as MySQL puts into one event.
const entryBytes = 32 << 10

// EntryStream is a sink that takes the protobuf entries of Canal's client protocol, one in the Value of each
// Message. A job and its resyncs each open a writer on it, and no entry of one comes inside another's transaction.
type EntryStream struct {
	sink Sink
	// wants is the consumer's filter.
	wants func(context.Context, model.Name) (bool, error)
	// turn is held during a call of a writer, and from the first part of a transaction to its last.
	turn *semaphore.Weighted
}

// NewEntryStream returns a stream of the tables that wants lets through. The sink stays the caller's to close.
func NewEntryStream(sink Sink, wants func(context.Context, model.Name) (bool, error)) *EntryStream {
	return &EntryStream{sink: sink, wants: wants, turn: semaphore.NewWeighted(1)}
}

// Open returns a writer. Of the options, only TimeZone and MaxBytes apply.
func (s *EntryStream) Open(options Options) (*EntryWriter, error) {
	zone, err := endpoint.ParseZone(options.TimeZone)
	return &EntryWriter{stream: s, zone: zone, maxBytes: options.MaxBytes, shapes: map[*model.Table]*entryShape{}}, err
}

// EntryWriter is the endpoint.Writer of an EntryStream.
type EntryWriter struct {
	stream   *EntryStream
	zone     *time.Location
	maxBytes int
	// tables are all of the job's.
	tables atomic.Pointer[[]*model.Table]
	// keepsTurn is set between the parts of a transaction. Only Apply and Close use it, and they do not overlap.
	keepsTurn bool

	// The stream's turn guards the rest.

	shapes map[*model.Table]*entryShape
	origin entryOrigin
	// messages point into buf, or into an array that it has outgrown. Both end at the same place, but for an entry that is being built.
	buf      []byte
	messages []Message
	// begun tells a transaction that has its TRANSACTIONBEGIN, and not yet its TRANSACTIONEND.
	begun bool
	// statements counts the DDL entries of a transaction whose rows follow. lastIndex is the Index of the latest row.
	statements, lastIndex int
	// failure is the first error, after which the writer does nothing.
	failure error
}

// Prepare does nothing, as the target has no tables.
func (w *EntryWriter) Prepare(context.Context, *model.Table) (endpoint.Found, error) {
	return endpoint.Found{}, nil
}

// Finish does nothing, as Canal has no mark for the end of a copy.
func (w *EntryWriter) Finish(context.Context, []*model.Table) error { return nil }

// CheckNames is WriterParts.CheckNames. It only notes the tables.
func (w *EntryWriter) CheckNames(_ context.Context, tables []*model.Table) error {
	w.tables.Store(&tables)
	return nil
}

// checkFilter keeps a mistyped filter from passing over the whole copy, which nothing would bring back.
func (w *EntryWriter) checkFilter(ctx context.Context, copied *model.Table) error {
	all := w.tables.Load()
	if all == nil {
		return nil
	}
	for _, table := range append([]*model.Table{copied}, *all...) {
		if wanted, err := w.stream.wants(ctx, table.Name); wanted || err != nil {
			return err
		}
	}
	return fmt.Errorf("the filter matches none of the subscription's tables, such as %s, so their rows are kept back: subscribe with another", copied.Name)
}

// Copy sends a page as a transaction of inserts.
func (w *EntryWriter) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	if err := w.checkFilter(ctx, chunk.Table); err != nil {
		return err
	}
	return w.sendChunk(ctx, chunk, false)
}

// Remove is WriterParts.Remove. It sends a transaction of deletes.
func (w *EntryWriter) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	return w.sendChunk(ctx, chunk, true)
}

func (w *EntryWriter) sendChunk(ctx context.Context, chunk endpoint.Chunk, deletes bool) error {
	page := &model.Transaction{Time: chunk.Time, Changes: make([]model.Change, len(chunk.Rows))}
	for i, row := range chunk.Rows {
		if page.Changes[i] = (model.Change{Table: chunk.Table, After: row, Index: i}); deletes {
			page.Changes[i].Before, page.Changes[i].After = row, nil
		}
	}
	return w.inTurn(ctx, func() error {
		return w.addTransaction(ctx, page, func(_ *model.Transaction, c *model.Change, cause error) error {
			if chunk.Reject == nil {
				return cause
			}
			return chunk.Reject(c.Index, cause)
		})
	})
}

// Apply sends each transaction that has a row for the consumer.
func (w *EntryWriter) Apply(ctx context.Context, changes endpoint.Batch) (endpoint.Outcome, error) {
	if !w.keepsTurn {
		if err := w.stream.turn.Acquire(ctx, 1); err != nil {
			return endpoint.Outcome{}, err
		}
	}
	err := w.deliver(ctx, func() error {
		for i := range changes.Transactions {
			if err := w.addTransaction(ctx, &changes.Transactions[i], changes.Reject); err != nil {
				return err
			}
		}
		return nil
	})
	if w.keepsTurn = w.begun && err == nil; !w.keepsTurn {
		w.stream.turn.Release(1)
	}
	return endpoint.Outcome{}, err
}

// Alter sends an entry for each table of the statement.
func (w *EntryWriter) Alter(ctx context.Context, t *model.Transaction) error {
	return w.inTurn(ctx, func() error {
		clear(w.shapes)
		return w.addStatements(ctx, t, tableEvents(t.DDL, &origin{}), t.DDL.Session.Schema)
	})
}

// Empty sends a truncate.
func (w *EntryWriter) Empty(ctx context.Context, table *model.Table) error {
	truncate := tableEvent{kind: model.TruncateTable, name: table.Name, sql: "TRUNCATE TABLE " + table.Name.Quoted()}
	return w.inTurn(ctx, func() error {
		return w.addStatements(ctx, &model.Transaction{Time: time.Now()}, []tableEvent{truncate}, table.Name.Schema)
	})
}

// Close gives up a transaction that lacks its last part. The next writer sends it again from its start.
func (w *EntryWriter) Close() {
	if w.keepsTurn {
		w.keepsTurn = false
		w.stream.turn.Release(1)
	}
}

func (w *EntryWriter) inTurn(ctx context.Context, fill func() error) error {
	if err := w.stream.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.stream.turn.Release(1)
	return w.deliver(ctx, fill)
}

// deliver lets fill add entries, and waits for the sink to confirm them.
func (w *EntryWriter) deliver(ctx context.Context, fill func() error) error {
	if w.failure == nil {
		w.failure = fill()
	}
	if w.failure == nil {
		w.failure = w.send(ctx)
	}
	if w.failure == nil {
		w.failure = w.stream.sink.Confirm(ctx)
	}
	return w.failure
}

func (w *EntryWriter) send(ctx context.Context) error {
	err := w.stream.sink.Send(ctx, w.messages)
	clear(w.messages)
	// A buffer that a huge row has grown is not worth keeping.
	if w.buf, w.messages = w.buf[:0], w.messages[:0]; cap(w.buf) > 4*BatchBytes {
		w.buf = nil
	}
	return err
}

// keep makes a message of what buf has from first on.
func (w *EntryWriter) keep(first int) { w.messages = append(w.messages, Message{Value: w.buf[first:]}) }

func (w *EntryWriter) addStatements(ctx context.Context, t *model.Transaction, events []tableEvent, schema string) error {
	w.origin.set(t)
	for i := range events {
		e := &events[i]
		if wanted, err := w.wantsStatement(ctx, e); err != nil {
			return err
		} else if wanted {
			first := len(w.buf)
			w.buf = w.origin.appendStatement(w.buf, e, schema, i)
			w.keep(first)
		}
	}
	if w.statements = 0; t.More {
		w.statements = len(events)
	}
	return nil
}

// wantsStatement does as Canal. It lets a rename through if either name is wanted, and CREATE and DROP DATABASE whatever the filter.
// It leaves views and stored programs out: a consumer that runs each statement would get a trigger's rows twice.
func (w *EntryWriter) wantsStatement(ctx context.Context, e *tableEvent) (bool, error) {
	if e.name.Table == "" {
		return e.kind == model.CreateDatabase || e.kind == model.DropDatabase, nil
	}
	wanted, err := w.stream.wants(ctx, e.name)
	if err == nil && !wanted && e.renames() {
		return w.stream.wants(ctx, e.before.Name)
	}
	return wanted, err
}

type rejectFunc = func(*model.Transaction, *model.Change, error) error

// addTransaction adds one, or a part of one.
func (w *EntryWriter) addTransaction(ctx context.Context, t *model.Transaction, reject rejectFunc) error {
	w.origin.set(t)
	for rest := t.Changes; len(rest) > 0; {
		wanted, err := w.stream.wants(ctx, rest[0].Table.Name)
		if err != nil {
			return err
		} else if !wanted {
			rest = rest[1:]
			continue
		}
		if first := len(w.buf); !w.begun {
			w.buf, w.begun = w.origin.appendBegin(w.buf, t, w.statements), true
			w.keep(first)
		}
		if rest, err = w.addRows(t, rest, reject); err == nil && len(w.buf) >= BatchBytes {
			err = w.send(ctx)
		}
		if err != nil {
			return err
		}
	}
	if t.More {
		return nil
	}
	if first := len(w.buf); w.begun {
		w.buf = w.origin.appendEnd(w.buf, t, w.statements+w.lastIndex+2)
		w.keep(first)
	}
	w.begun, w.statements = false, 0
	return nil
}

// addRows adds one entry, with the first changes that do the same to one table. It returns the others.
func (w *EntryWriter) addRows(t *model.Transaction, changes []model.Change, reject rejectFunc) ([]model.Change, error) {
	table := changes[0].Table
	s := w.shapes[table]
	if s == nil {
		plain := newShape(table)
		plain.printIn(w.zone)
		s = newEntryShape(plain)
		w.shapes[table] = s
	}
	h, first := header{step: w.statements + changes[0].Index + 1, names: s.names, eventType: rowEventType(&changes[0])}, len(w.buf)
	buf, start := openField(w.buf, entryStoreValue)
	buf = appendNumberField(appendNumberField(appendNumberField(buf, changeTableID, uint64(s.id)), changeEventType, h.eventType), changeIsDDL, 0)
	for ; len(changes) > 0 && changes[0].Table == table && rowEventType(&changes[0]) == h.eventType && len(buf)-start < entryBytes; changes = changes[1:] {
		c := &changes[0]
		w.lastIndex = c.Index
		longer, err := s.appendRow(buf, c)
		if size, most := len(longer)-len(buf), w.maxBytes; err == nil && most > 0 && size > most {
			err = fmt.Errorf("its entry has %d bytes, and the limit is %d: drop the large column with a rule", size, most)
		}
		if err == nil {
			buf, h.rows = longer, h.rows+1
		} else if reject == nil {
			return nil, err
		} else if err := reject(t, c, err); err != nil {
			return nil, err
		}
	}
	if h.rows > 0 {
		w.buf = w.origin.closeEntry(buf, start, typeRowData, h)
		w.keep(first)
	}
	return changes, nil
}
