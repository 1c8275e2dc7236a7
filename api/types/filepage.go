package types

import (
	"sort"
)

// FilePage picks a stretch of a list of files, which stays oldest first. The zero value picks all.
type FilePage struct {
	// After and Before are the numbers of files that bound it and are left out, or 0.
	After, Before uint64
	// Limit keeps that many of the oldest, and Last that many of the newest. At most one is set.
	Limit, Last int
}

// Range returns the page as list[from:to], for a list of count files in the order of their numbers.
func (p FilePage) Range(count int, number func(i int) uint64) (from, to int) {
	from = sort.Search(count, func(i int) bool { return number(i) > p.After })
	to = max(from, sort.Search(count, func(i int) bool { return p.Before != 0 && number(i) >= p.Before }))
	if p.Limit > 0 && p.Limit < to-from {
		to = from + p.Limit
	}
	if p.Last > 0 && p.Last < to-from {
		from = to - p.Last
	}
	return from, to
}
