// Package history reads the committed binlog out of the Raft log.
package history

import (
	"errors"

	"go.etcd.io/raft/v3"

	"binraft/internal/state"
	"binraft/storage"
)

// History is the binlog that one member holds.
type History struct {
	State *state.State
	Log   *storage.Log
}

// Reader reads one file's whole transactions from a position on.
type Reader struct {
	state  *state.State
	cursor *storage.Cursor
	file   uint64
}

// Open returns a reader, which must be closed.
func (h History) Open(from state.Position) *Reader {
	return &Reader{state: h.State, cursor: h.Log.NewCursor(from.Index), file: from.File}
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

// Read passes visit all the events that the file has now. A piece is an event,
// or part of a large one; an event's first piece holds its header. A piece is
// valid only during the call. Read returns state.ErrPurged if the file is purged under it.
func (r *Reader) Read(visit func(piece []byte) error) (End, error) {
	for {
		span, err := r.state.Span(r.file, r.cursor.Index())
		if err != nil {
			return End{}, err
		}
		if span.First > span.Last {
			return End{Rotate: span.Rotate, Advanced: span.Advanced}, nil
		}
		if span.First != r.cursor.Index() {
			r.cursor.Seek(span.First)
		}
		if err := r.readTo(span.Last, visit); errors.Is(err, raft.ErrCompacted) {
			return End{}, state.ErrPurged
		} else if err != nil {
			return End{}, err
		}
	}
}

func (r *Reader) readTo(last uint64, visit func([]byte) error) error {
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
				if err := visit(piece); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
