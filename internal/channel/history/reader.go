package history

import (
	"context"
	"errors"

	"go.etcd.io/raft/v3"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/storage"
)

// Reader reads one file's whole transactions from a position on.
type Reader struct {
	history History
	file    state.File
	cursor  *storage.Cursor
	offset  uint64
	// eventLeft is what remains of an event that comes in pieces.
	eventLeft int
}

// Open returns a reader, which must be closed.
func (h History) Open(file state.File, from state.Position) *Reader {
	return &Reader{history: h, file: file, cursor: h.Log.NewCursor(from.Index), offset: from.Offset}
}

// Close lets go of the log.
func (r *Reader) Close() { r.cursor.Close() }

// End is where a Read stopped, always between two transactions.
type End struct {
	// Rotate is the file's last event if the file is closed. Otherwise
	// Advanced closes when there may be more to read.
	Rotate   []byte
	Advanced <-chan struct{}
}

// Visit takes an event, or a piece of a large one. The first piece holds the
// header and the last all of the checksum. A piece is valid only during the call.
type Visit func(piece []byte, first bool) error

// Read visits all the events that the file has now. If the file is purged
// under it, it goes on in the archive at the same byte.
func (r *Reader) Read(ctx context.Context, visit Visit) (End, error) {
	end, err := r.readWithRepair(ctx, visit)
	if isDamage(err) {
		return r.readAround(ctx, err, visit)
	}
	if errors.Is(err, state.ErrPurged) || errors.Is(err, raft.ErrCompacted) {
		r.cursor.Close()
		return r.readArchive(ctx, visit)
	}
	return end, err
}

func (r *Reader) readLog(visit Visit) (End, error) {
	for {
		span, err := r.history.State.Span(r.file.Number, r.cursor.Index())
		if err != nil {
			return End{}, err
		}
		if span.First > span.Last {
			return End{Rotate: span.Rotate, Advanced: span.Advanced}, nil
		}
		r.cursor.Seek(span.First)
		if err := r.readTo(span.Last, visit); err != nil {
			return End{}, err
		}
	}
}

func (r *Reader) readTo(last uint64, visit Visit) error {
	for r.cursor.Index() <= last {
		batch, err := r.cursor.Next(last)
		if err != nil {
			return err
		}
		records := batch.Records
		for range batch.Count {
			data, normal, rest := storage.NextRecord(records)
			records = rest
			if piece := state.Piece(data); normal && len(piece) > 0 {
				if err := visit(piece, r.pass(piece)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// pass moves past a piece, and tells whether it is an event's first.
func (r *Reader) pass(piece []byte) (first bool) {
	if first = r.eventLeft == 0; first {
		r.eventLeft = binlog.Event(piece).Size()
	}
	r.eventLeft -= len(piece)
	r.offset += uint64(len(piece))
	return first
}
