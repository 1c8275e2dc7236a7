package retention

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/gtid"
)

// Needs returns the place among files of the first that a reader at position needs,
// or -1 if it needs what came before them all.
func Needs(files []state.File, position gtid.Set) int {
	return sort.Search(len(files), func(i int) bool { return !files[i].Previous.Within(position) }) - 1
}

// OfPositions returns the registered hold that keeps the most, and the names of those that have
// lost history. They keep nothing, as no reader can get past a gap.
func OfPositions(files []state.File, holds map[string]state.Hold) (earliest Hold, broken []string) {
	if len(files) == 0 {
		return Hold{}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		if first := Needs(files, holds[name].Position); first < 0 {
			broken = append(broken, name)
		} else {
			earliest = earliest.Earlier(Hold{File: files[first].Number, By: fmt.Sprintf("the hold %q", name)})
		}
	}
	return earliest, broken
}
