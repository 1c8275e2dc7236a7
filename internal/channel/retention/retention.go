// Package retention decides which binlog files to purge, and purges them. A file stays while a hold,
// a connected reader, a failover or the archive needs it, but only the last two outlast the hard cap.
package retention

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/gtid"
)

// Need is the oldest file that a hold or a reader, named in By, still needs. The zero value needs nothing.
type Need struct {
	File uint64
	By   string
}

// Earlier returns the need that keeps more.
func (n Need) Earlier(other Need) Need {
	if n.File == 0 || other.File != 0 && other.File < n.File {
		return other
	}
	return n
}

func (n Need) keeps(file state.File) bool { return n.File != 0 && file.Number >= n.File }

func (n Need) reason(file state.File) string {
	return fmt.Sprintf("%s still needs %s", n.By, file.Name())
}

// Bytes is the size of the files together.
func Bytes(files []state.File) (total int64) {
	for _, file := range files {
		total += int64(file.Size)
	}
	return total
}

// due returns how many of the oldest files to purge, never the open one, and
// a warning if the need keeps more than the settings ask for, or is overridden.
func due(files []state.File, settings state.Retention, need Need, now time.Time) (count int, warning string) {
	held := Bytes(files)
	for ; count < len(files)-1; count++ {
		file, closed := files[count], time.Unix(files[count+1].Created(), 0)
		overCap := settings.Cap() > 0 && held > settings.Cap()
		if !overCap && (settings.Size == 0 || held <= settings.Size) && (settings.Age == 0 || now.Sub(closed) <= settings.Age) {
			break
		}
		if need.keeps(file) && !overCap {
			warning = fmt.Sprintf("%s, so %s is kept beyond the retention settings", need.reason(file), humanize.IBytes(uint64(held)))
			if settings.Cap() > 0 {
				warning += fmt.Sprintf("; past the hard cap of %s it is purged all the same", humanize.IBytes(uint64(settings.Cap())))
			}
			break
		}
		if need.keeps(file) {
			warning = fmt.Sprintf("%s, but the history has passed the hard cap of %s", need.reason(file), humanize.IBytes(uint64(settings.Cap())))
		}
		held -= int64(file.Size)
	}
	return count, warning
}

// archivedCount returns how many of the oldest files need not wait for the archive.
func archivedCount(files []state.File, archive state.Archive) int {
	if waiting := slices.IndexFunc(files, func(f state.File) bool { return f.Number > archive.Through }); waiting >= 0 && archive.URL != "" {
		return waiting
	}
	return len(files)
}

// FirstNeeded returns the place among files of the first that a reader at position needs,
// or -1 if it needs what came before them all.
func FirstNeeded(files []state.File, position gtid.Set) int {
	return sort.Search(len(files), func(i int) bool { return !files[i].Previous.Within(position) }) - 1
}

// needOfHolds returns the need of the hold that keeps the most, and the names of those that have
// lost history. They keep nothing, as no reader can get past a gap.
func needOfHolds(files []state.File, holds map[string]state.Hold) (earliest Need, broken []string) {
	if len(files) == 0 {
		return Need{}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		if first := FirstNeeded(files, holds[name].Position); first < 0 {
			broken = append(broken, name)
		} else {
			earliest = earliest.Earlier(Need{File: files[first].Number, By: fmt.Sprintf("the hold %q", name)})
		}
	}
	return earliest, broken
}
