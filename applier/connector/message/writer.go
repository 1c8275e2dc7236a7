package message

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Writer is the endpoint.Writer of a Sink.
type Writer struct {
	*settings
	sink    Sink
	shapes  shapes
	batches sync.Pool

	// sinkLock is held during a call of the sink. Unlike a mutex, it can be waited for with a context.
	sinkLock *semaphore.Weighted
	// failure is the sink's first error, after which it is not called again. sinkLock guards it and announced.
	failure error
	// announced has the tables whose bootstrap-start has been sent.
	announced map[model.Name]bool
}

// NewWriter returns a writer that owns the sink. It closes the sink if it fails.
func NewWriter(sink Sink, options Options) (*Writer, error) {
	_, sweeps := sink.(Sweeper)
	settings, err := options.settle(sweeps)
	if err != nil {
		sink.Close()
		return nil, err
	}
	w := &Writer{settings: settings, sink: sink, sinkLock: semaphore.NewWeighted(1), announced: map[model.Name]bool{}}
	w.batches.New = func() any { return &batch{settings: settings} }
	return w, nil
}

// Prepare does nothing, as the target has no tables.
func (w *Writer) Prepare(context.Context, *model.Table) (endpoint.Found, error) {
	return endpoint.Found{}, nil
}

// Copy sends a message for each row.
func (w *Writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	return w.sendChunk(ctx, chunk, false)
}

// Remove is WriterParts.Remove. It sends a delete for each row.
func (w *Writer) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	return w.sendChunk(ctx, chunk, true)
}

func (w *Writer) sendChunk(ctx context.Context, chunk endpoint.Chunk, deletes bool) error {
	if err := w.announce(ctx, chunk.Table.Name); err != nil {
		return err
	}
	from := copyOrigin(chunk.Table.Name, chunk.Time, chunk.Source, chunk.Task, chunk.Page)
	s := w.shapes.of(chunk.Table, w.format)
	return w.encode(ctx, func(b *batch) error {
		for i, row := range chunk.Rows {
			change := model.Change{Table: chunk.Table, After: row, Index: i}
			if deletes {
				change.Before, change.After = row, nil
			}
			err := b.add(&from, s, &change, deletes)
			if err != nil && chunk.Reject != nil {
				err = chunk.Reject(i, err)
			}
			if err != nil {
				return err
			} else if err := w.sendIfFull(ctx, b); err != nil {
				return err
			}
		}
		return nil
	})
}

// Apply sends the messages of each change.
func (w *Writer) Apply(ctx context.Context, changes endpoint.Batch) (endpoint.Outcome, error) {
	now := time.Now()
	return endpoint.Outcome{}, w.encode(ctx, func(b *batch) error {
		var s *shape
		for n := range changes.Transactions {
			t := &changes.Transactions[n]
			from := originOf(t, now)
			for i := range t.Changes {
				c := &t.Changes[i]
				if s == nil || s.table != c.Table {
					s = w.shapes.of(c.Table, w.format)
				}
				err := b.add(&from, s, c, i == len(t.Changes)-1 && !t.More)
				if err != nil && changes.Reject != nil {
					err = changes.Reject(t, c, err)
				}
				if err != nil {
					return err
				} else if err := w.sendIfFull(ctx, b); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Finish sends Maxwell's bootstrap-complete for each table. Nothing else marks the end.
func (w *Writer) Finish(ctx context.Context, tables []*model.Table) error {
	if !w.OutputBootstrap {
		return nil
	}
	var messages []Message
	for _, table := range tables {
		messages = append(messages, bootstrapMark(table.Name, "complete", copyOrigin(table.Name, time.Now())))
	}
	return w.deliver(ctx, messages)
}

// Close closes the sink.
func (w *Writer) Close() { w.sink.Close() }

// announce sends Maxwell's bootstrap-start before this writer's first rows of a table.
func (w *Writer) announce(ctx context.Context, table model.Name) error {
	if !w.OutputBootstrap {
		return nil
	}
	return w.withSink(ctx, func() error {
		if w.announced[table] {
			return nil
		}
		w.announced[table] = true
		return w.sink.Send(ctx, []Message{bootstrapMark(table, "start", copyOrigin(table, time.Now()))})
	})
}

// encode lets fill add to a batch, and delivers what it leaves there.
func (w *Writer) encode(ctx context.Context, fill func(*batch) error) error {
	b := w.batches.Get().(*batch)
	err := fill(b)
	if err == nil {
		err = w.deliver(ctx, b.messages)
	}
	// A sink whose call was cancelled may still be reading the batch. One that a huge row has grown is not worth keeping.
	if err == nil && cap(b.buf) <= 4*BatchBytes {
		b.buf, b.messages, b.event = b.buf[:0], b.messages[:0], rowEvent{}
		w.batches.Put(b)
	}
	return err
}

func (w *Writer) sendIfFull(ctx context.Context, b *batch) error {
	if len(b.buf) < BatchBytes {
		return nil
	}
	messages := b.messages
	b.buf, b.messages = b.buf[:0], b.messages[:0]
	return w.withSink(ctx, func() error { return w.sink.Send(ctx, messages) })
}

// deliver sends the last messages of a call, and waits for the target to confirm all of them.
func (w *Writer) deliver(ctx context.Context, messages []Message) error {
	return w.withSink(ctx, func() error {
		for len(messages) > 0 {
			n := 0
			for size := 0; n < len(messages) && size < BatchBytes; n++ {
				size += len(messages[n].Value)
			}
			if err := w.sink.Send(ctx, messages[:n]); err != nil {
				return err
			}
			messages = messages[n:]
		}
		return w.sink.Confirm(ctx)
	})
}

func (w *Writer) withSink(ctx context.Context, call func() error) error {
	if err := w.sinkLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.sinkLock.Release(1)
	if w.failure == nil {
		w.failure = call()
	}
	return w.failure
}

// NameChecker is a Sink that derives names, such as topics, from those of tables.
type NameChecker interface {
	CheckNames(ctx context.Context, tables []*model.Table) error
}

// CheckNames is WriterParts.CheckNames. It passes all names unless the sink is a NameChecker.
func (w *Writer) CheckNames(ctx context.Context, tables []*model.Table) error {
	if namer, names := w.sink.(NameChecker); names {
		return namer.CheckNames(ctx, tables)
	}
	return nil
}
