// Package retention decides which binlog files to purge.
package retention

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/state"
)

// Hold is a reader's need for a file and all after it. The zero value holds nothing.
type Hold struct {
	File uint64 `json:"file"`
	By   string `json:"by"`
}

// Earlier returns the hold that keeps more.
func (h Hold) Earlier(other Hold) Hold {
	if h.File == 0 || other.File != 0 && other.File < h.File {
		return other
	}
	return h
}

// Keeps tells whether the hold covers a file.
func (h Hold) Keeps(file state.File) bool { return h.File != 0 && file.Number >= h.File }

// Reason says what the hold keeps from being purged.
func (h Hold) Reason(file state.File) string {
	return fmt.Sprintf("%s still needs %s", h.By, file.Name())
}

// Bytes is the size of the files together.
func Bytes(files []state.File) (total int64) {
	for _, file := range files {
		total += int64(file.Size)
	}
	return total
}

// Due returns how many of the oldest files to purge, never the open one, and
// a warning if the hold keeps more than the settings ask for, or is overridden.
func Due(files []state.File, settings state.Retention, hold Hold, now time.Time) (count int, warning string) {
	held := Bytes(files)
	for ; count < len(files)-1; count++ {
		file, closed := files[count], time.Unix(files[count+1].Created(), 0)
		overCap := settings.Cap() > 0 && held > settings.Cap()
		if !overCap && (settings.Size == 0 || held <= settings.Size) && (settings.Age == 0 || now.Sub(closed) <= settings.Age) {
			break
		}
		if hold.Keeps(file) && !overCap {
			warning = fmt.Sprintf("%s, so %s is kept beyond the retention settings", hold.Reason(file), humanize.IBytes(uint64(held)))
			if settings.Cap() > 0 {
				warning += fmt.Sprintf("; past the hard cap of %s it is purged all the same", humanize.IBytes(uint64(settings.Cap())))
			}
			break
		}
		if hold.Keeps(file) {
			warning = fmt.Sprintf("%s, but the history has passed the hard cap of %s", hold.Reason(file), humanize.IBytes(uint64(settings.Cap())))
		}
		held -= int64(file.Size)
	}
	return count, warning
}

// Archived returns how many of the oldest files need not wait for the archive.
func Archived(files []state.File, archive state.Archive) int {
	if waiting := slices.IndexFunc(files, func(f state.File) bool { return f.Number > archive.Through }); waiting >= 0 && archive.URL != "" {
		return waiting
	}
	return len(files)
}
