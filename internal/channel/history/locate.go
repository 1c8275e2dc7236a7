package history

import (
	"context"
	"errors"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// ErrNotYet reports a transaction that the member does not hold, and never has.
var ErrNotYet = errors.New("this member holds no such transaction")

// Location is the start of a transaction, or the end of the log, where GTID and Time are zero.
type Location struct {
	File, Offset uint64
	GTID         gtid.GTID
	Time         time.Time
	// Before is all that comes before it.
	Before gtid.Set
}

// search is a question for the first transaction that matches.
type search struct {
	// excludes tells a block with no match from its index alone. end is where the block ends.
	excludes func(block state.Block, end uint64) bool
	matches  func(Location) bool
}

// find searches the file and those after it.
func (h History) find(ctx context.Context, file state.Indexed, s search) (Location, error) {
	for {
		at, found, err := h.findIn(ctx, file, s)
		if err != nil || found || !file.Closed() {
			return at, err
		}
		if file, err = h.File(ctx, file.Number+1); err != nil {
			return Location{}, err
		}
	}
}

// findIn returns the end of the file's transactions if none matches.
func (h History) findIn(ctx context.Context, file state.Indexed, s search) (at Location, found bool, err error) {
	at = Location{File: file.Number, Before: file.Previous.Set()}
	for i, block := range file.Blocks {
		end := file.End().Offset
		if i+1 < len(file.Blocks) {
			end = file.Blocks[i+1].Offset
		}
		if s.excludes(block, end) {
			at.Before = at.Before.Union(block.GTIDs)
			continue
		}
		var malformed error
		err := h.Events(ctx, file, block.Offset, func(offset uint64, event binlog.Event) bool {
			if offset >= end || !event.OpensTransaction() {
				return offset < end
			}
			var transaction binlog.Transaction
			transaction, malformed = event.Transaction()
			at.Offset, at.GTID, at.Time = offset, transaction.GTID, transaction.Time(event)
			if found = s.matches(at); !found {
				at.Before.Add(at.GTID)
			}
			return !found && malformed == nil
		})
		if err = errors.Join(err, malformed); err != nil || found {
			return at, found, err
		}
	}
	return Location{File: file.Number, Offset: file.End().Offset, Before: at.Before}, false, nil
}

// FirstOutside locates the first transaction that is not in the set.
func (h History) FirstOutside(ctx context.Context, set gtid.Set) (Location, error) {
	file, err := h.FileAfter(ctx, set)
	if err != nil {
		return Location{}, err
	}
	at, err := h.find(ctx, file, search{
		excludes: func(block state.Block, _ uint64) bool { return set.ContainsSet(block.GTIDs) },
		matches:  func(at Location) bool { return !set.Contains(at.GTID) },
	})
	if err == nil && !set.ContainsSet(at.Before) {
		err = state.ErrPurged // it is one that the cluster never held
	}
	return at, err
}

// Transaction locates the transaction with the given GTID.
func (h History) Transaction(ctx context.Context, id gtid.GTID) (Location, error) {
	if !h.State.Progress().Executed.Contains(id) {
		return Location{}, ErrNotYet
	}
	file, err := h.lastFile(ctx, func(file state.File) bool { return !file.Previous.Contains(id) })
	if err != nil {
		return Location{}, err
	}
	at, found, err := h.findIn(ctx, file, search{
		excludes: func(block state.Block, _ uint64) bool { return !block.GTIDs.Contains(id) },
		matches:  func(at Location) bool { return at.GTID == id },
	})
	if err == nil && !found {
		err = state.ErrPurged
	}
	return at, err
}

// FirstSince locates the first transaction that committed at or after the given time.
func (h History) FirstSince(ctx context.Context, since time.Time) (Location, error) {
	// The index has whole seconds.
	file, err := h.lastFile(ctx, func(file state.File) bool { return file.TimeBefore == 0 || file.TimeBefore < since.Unix() })
	if err != nil {
		return Location{}, err
	}
	at, err := h.find(ctx, file, search{
		excludes: func(block state.Block, _ uint64) bool { return block.Time < since.Unix() },
		matches:  func(at Location) bool { return !at.Time.Before(since) },
	})
	if err == nil {
		err = h.checkHeldSince(ctx, since, at)
	}
	return at, err
}

// Boundary locates an offset at which a transaction starts, or the file's header or last transaction ends.
func (h History) Boundary(ctx context.Context, file state.Indexed, offset uint64) (Location, error) {
	if offset <= binlog.FirstOffset {
		offset = file.Start().Offset
	}
	at, _, err := h.findIn(ctx, file, search{
		excludes: func(_ state.Block, end uint64) bool { return end <= offset },
		matches:  func(at Location) bool { return at.Offset >= offset },
	})
	if err == nil && at.Offset != offset {
		err = ErrNoEvent
	}
	return at, err
}
