// Package history reads the committed binlog: out of the Raft log, and what
// is purged from that out of the archive. It finds transactions by GTID, time
// or position, and writes any range of them as a standard binlog file.
package history

import (
	"context"
	"errors"
	"sort"

	"binraft/internal/channel/archive"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/gtid"
	"binraft/storage"
)

// History is the binlog that one member can serve. Wherever it lacks a file,
// the error is state.ErrPurged; an archive that fails gives another.
type History struct {
	State *state.State
	Log   *storage.Log
	// Archives is nil to read only the member's disk.
	Archives *archive.Opener
	// AwaitRepair, if set, returns when a read that met damage is worth repeating.
	AwaitRepair func(context.Context)
}

// errRestoring covers the moment between a snapshot and the first file after it.
var errRestoring = errors.New("this member is restoring its history from the leader; try again")

// missing is the error for a file that is not on disk and cannot be in the archive.
func (h History) missing() error {
	first, _ := h.State.Range()
	if tail, _ := h.State.Tail(); first == 0 && tail.File > 0 {
		return errRestoring
	}
	return state.ErrPurged
}

func (h History) archive() (*archive.Archive, error) {
	if h.Archives == nil {
		return nil, state.ErrPurged
	}
	opened, err := h.Archives.For(h.State.Settings())
	if err == nil && opened == nil {
		err = state.ErrPurged
	}
	return opened, err
}

// File returns a file and its index.
func (h History) File(ctx context.Context, number uint64) (state.Indexed, error) {
	if file, held := h.State.Indexed(number); held {
		return file, nil
	}
	if first, _ := h.State.Range(); number == 0 || number >= first {
		return state.Indexed{}, h.missing()
	}
	archived, err := h.archive()
	if err != nil {
		return state.Indexed{}, err
	}
	return archived.Describe(ctx, number)
}

// Archived lists the files that only the archive has, oldest first.
func (h History) Archived(ctx context.Context) ([]archive.Entry, error) {
	first, _ := h.State.Range()
	return h.archivedBefore(ctx, first)
}

func (h History) archivedBefore(ctx context.Context, first uint64) ([]archive.Entry, error) {
	archived, err := h.archive()
	if first <= 1 || errors.Is(err, state.ErrPurged) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return archived.Before(ctx, first)
}

// Oldest returns the first file.
func (h History) Oldest(ctx context.Context) (state.Indexed, error) {
	first, _ := h.State.Range()
	archived, err := h.archivedBefore(ctx, first)
	if err != nil {
		return state.Indexed{}, err
	}
	return h.File(ctx, first-uint64(len(archived)))
}

// Unserved returns the transactions that no client can get.
func (h History) Unserved(ctx context.Context) (gtid.Set, error) {
	purged, onDisk := h.State.Progress().Purged, h.State.Files()
	if len(onDisk) == 0 {
		return purged, nil
	}
	oldest, err := h.Oldest(ctx)
	if errors.Is(err, state.ErrPurged) {
		return purged, nil // deleted since the listing
	} else if err != nil {
		return purged, err
	}
	return purged.Subtract(onDisk[0].Previous.Set()).Union(oldest.Previous.Set()).Union(onDisk[0].Skipped), nil
}

// lastFile returns the newest file for which reached holds. It must hold for all before that one too.
func (h History) lastFile(ctx context.Context, reached func(state.File) bool) (state.Indexed, error) {
	onDisk := h.State.Files()
	if len(onDisk) == 0 {
		return state.Indexed{}, h.missing()
	}
	if count := sort.Search(len(onDisk), func(i int) bool { return !reached(onDisk[i]) }); count > 0 {
		return h.File(ctx, onDisk[count-1].Number)
	}
	archived, err := h.archivedBefore(ctx, onDisk[0].Number)
	var found state.Indexed
	for err == nil && len(archived) > 0 {
		middle := len(archived) / 2
		var file state.Indexed
		if file, err = h.File(ctx, archived[middle].Number); errors.Is(err, state.ErrPurged) {
			archived, err = archived[middle+1:], nil // deleted since the listing
		} else if err == nil && reached(file.File) {
			found, archived = file, archived[middle+1:]
		} else {
			archived = archived[:middle]
		}
	}
	if err == nil && found.Number == 0 {
		err = state.ErrPurged
	}
	return found, err
}

// FileAfter returns the newest file whose earlier history the set contains.
func (h History) FileAfter(ctx context.Context, set gtid.Set) (state.Indexed, error) {
	return h.lastFile(ctx, func(file state.File) bool { return file.Previous.Within(set) })
}
