package history

import (
	"context"
	"errors"
	"slices"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/storage"
)

func isDamage(err error) bool {
	_, damaged := errors.AsType[*storage.DamageError](err)
	return damaged
}

// readWithRepair is readLog, but at each damaged place it waits once for a repair and tries again.
func (r *Reader) readWithRepair(ctx context.Context, visit Visit) (End, error) {
	for waitedAt := uint64(0); ; waitedAt = r.cursor.Index() {
		end, err := r.readLog(visit)
		if !isDamage(err) || r.history.AwaitRepair == nil || r.cursor.Index() == waitedAt {
			return end, err
		}
		r.history.AwaitRepair(ctx)
	}
}

// readAround goes on in the archive, if that has the file, where the log's damage is not repaired.
func (r *Reader) readAround(ctx context.Context, damage error, visit Visit) (End, error) {
	if settings := r.history.State.Settings(); r.file.Number > settings.Archive.Through {
		return End{}, damage
	}
	end, err := r.readArchive(ctx, visit)
	if errors.Is(err, state.ErrPurged) {
		err = damage // other members still have it
	}
	return end, err
}

// CheckBlock fails if a reader would not get through the block of the index that starts at from.
// It reads the block only if the log has known damage, or the file is in the archive alone.
func (h History) CheckBlock(ctx context.Context, file state.Indexed, from state.Position) error {
	if _, onDisk := h.State.File(file.Number); onDisk && len(h.Log.Damage()) == 0 {
		return nil
	}
	end := file.End().Offset
	if next := slices.IndexFunc(file.Blocks, func(b state.Block) bool { return b.Offset > from.Offset }); next >= 0 {
		end = file.Blocks[next].Offset
	}
	return h.Events(ctx, file, from.Offset, func(offset uint64, _ binlog.Event) bool { return offset < end })
}
