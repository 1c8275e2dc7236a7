package history

import (
	"context"
	"errors"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

var (
	// ErrNoEvent reports an offset at which no event starts.
	ErrNoEvent = errors.New("no event starts at that offset")

	errEnough = errors.New("enough events")
)

// Events passes visit each event of a file that starts at or after offset,
// until visit returns false. Of a large event it passes only the first piece.
func (h History) Events(ctx context.Context, file state.Indexed, offset uint64, visit func(offset uint64, event binlog.Event) bool) error {
	at := uint64(binlog.FirstOffset)
	next := func(piece []byte, first bool) error {
		start := at
		if at += uint64(len(piece)); first && start >= offset && !visit(start, piece) {
			return errEnough
		}
		return nil
	}
	if offset < file.Start().Offset {
		if format := file.Format(); next(format, true) != nil || next(file.Header()[len(format):], true) != nil {
			return nil
		}
	}
	from := file.NearOffset(offset)
	at = from.Offset
	return h.readFile(ctx, file.File, from, next)
}

// readFile visits the rest of a file, with the rotate event that closes it, or up to an errEnough of visit.
func (h History) readFile(ctx context.Context, file state.File, from state.Position, visit Visit) error {
	reader := h.Open(file, from)
	defer reader.Close()
	end, err := reader.Read(ctx, visit)
	if err == nil && end.Rotate != nil {
		err = visit(end.Rotate, true)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// CheckOffset returns ErrNoEvent unless an event starts at offset, or the file ends there.
func (h History) CheckOffset(ctx context.Context, file state.Indexed, offset uint64) error {
	if offset == file.Size {
		return nil
	}
	found := false
	err := h.Events(ctx, file, offset, func(start uint64, _ binlog.Event) bool {
		found = start == offset
		return false
	})
	if err == nil && !found {
		err = ErrNoEvent
	}
	return err
}
