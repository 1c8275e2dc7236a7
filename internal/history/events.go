package history

import (
	"errors"

	"binraft/internal/binlog"
	"binraft/internal/state"
)

var (
	// ErrNoEvent reports an offset at which no event starts.
	ErrNoEvent = errors.New("no event starts at that offset")

	errEnough = errors.New("enough events")
)

// Events passes visit each event of a file that starts at or after offset,
// until visit returns false. Of a large event it passes only the first piece.
func (h History) Events(number, offset uint64, visit func(offset uint64, event binlog.Event) bool) error {
	file, held := h.State.File(number)
	from, stillHeld := h.State.NearOffset(number, offset)
	if !held || !stillHeld {
		return state.ErrPurged
	}
	at, left := uint64(binlog.FirstOffset), 0
	next := func(piece []byte) error {
		if left > 0 {
			left -= len(piece)
			return nil
		}
		event, start := binlog.Event(piece), at
		at, left = at+uint64(event.Size()), event.Size()-len(piece)
		if start >= offset && !visit(start, event) {
			return errEnough
		}
		return nil
	}
	if format := file.Format(); next(format) != nil || next(file.Header[len(format):]) != nil {
		return nil
	}
	at = from.Offset
	reader := h.Open(from)
	defer reader.Close()
	end, err := reader.Read(next)
	if err == nil && end.Rotate != nil {
		err = next(end.Rotate)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// Seek returns a position at most a block before offset, if an event starts there or the file ends there.
func (h History) Seek(number, offset uint64) (state.Position, error) {
	file, held := h.State.File(number)
	from, stillHeld := h.State.NearOffset(number, offset)
	if !held || !stillHeld {
		return from, state.ErrPurged
	}
	if offset == file.Size {
		return from, nil
	}
	found := false
	err := h.Events(number, offset, func(start uint64, _ binlog.Event) bool {
		found = start == offset
		return false
	})
	if err == nil && !found {
		err = ErrNoEvent
	}
	return from, err
}
