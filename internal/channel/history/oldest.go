package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/internal/channel/state"
)

// NotHeldError reports a time after which transactions may have committed that the cluster never held.
type NotHeldError struct {
	// Next is the first transaction after them, or the end of the log.
	Next Location
}

func (e *NotHeldError) Error() string {
	if e.Next.GTID.IsZero() {
		return "the cluster attached to its source after that, and has had no commit since"
	}
	return fmt.Sprintf("the cluster lacks transactions that may have committed after that; the next that it has is %s, committed at %s",
		e.Next.GTID, e.Next.Time.Format(time.RFC3339Nano))
}

// Unwrap makes it a kind of missing history.
func (e *NotHeldError) Unwrap() error { return state.ErrPurged }

// checkHeldSince fails if a transaction that the cluster skipped may be the first since that time, in place
// of next. Of those it knows only that they committed before next, and before the file that skipped them opened.
func (h History) checkHeldSince(ctx context.Context, since time.Time, next Location) error {
	if next.Time.Equal(since) {
		return nil
	}
	file, err := h.File(ctx, next.File)
	if err != nil || !file.Previous.Set().Equal(next.Before) {
		return err // a held transaction of the same file came before that time
	}
	// Files without transactions may lie between the gap and next.
	for file.Created() >= since.Unix() {
		if !file.Skipped.Empty() {
			return &NotHeldError{Next: next}
		}
		earlier, err := h.File(ctx, file.Number-1)
		switch gone := errors.Is(err, state.ErrPurged); {
		case gone && file.TimeBefore == 0 && !file.Previous.Empty():
			return &NotHeldError{Next: next} // nothing before it was ever held
		case gone || err == nil && earlier.LastTime != 0:
			return nil
		case err != nil:
			return err
		}
		file = earlier
	}
	return nil
}

// OldestCommit returns when the first transaction on this member's disk committed, or zero if there is none.
func (h History) OldestCommit(ctx context.Context) (time.Time, error) {
	for number, open := h.State.Range(); number <= open; number++ {
		file, held := h.State.Indexed(number)
		if !held {
			continue // purged meanwhile
		}
		at, found, err := h.findIn(ctx, file, search{
			excludes: func(state.Block, uint64) bool { return false },
			matches:  func(Location) bool { return true },
		})
		if !errors.Is(err, state.ErrPurged) && (err != nil || found) {
			return at.Time, err
		}
	}
	return time.Time{}, nil
}
