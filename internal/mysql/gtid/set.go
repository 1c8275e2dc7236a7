package gtid

import (
	"cmp"
	"math"
	"slices"

	"github.com/google/uuid"
)

// interval is the numbers start <= n < end of one SID, with 1 <= start < end.
type interval struct {
	sid        SID
	start, end int64
}

// Set is a set of GTIDs. The zero value is empty.
//
// Only Add changes a set, and it does so in place: assignment shares memory,
// so keep a Clone of a set that is still being added to. Every other operation
// returns a set that shares no memory with its inputs.
type Set struct {
	// Sorted by SID and start. Those of one SID neither overlap nor touch, and
	// an empty set has nil, so equal sets have one representation.
	intervals []interval
}

// Of returns the set of the given GTIDs, leaving out those that Add ignores.
func Of(gtids ...GTID) Set {
	var intervals []interval
	for _, g := range gtids {
		if g.Number >= 1 && g.Number <= MaxNumber {
			intervals = append(intervals, interval{g.SID, g.Number, g.Number + 1})
		}
	}
	return normalize(intervals)
}

func (iv *interval) compare(other *interval) int {
	return cmp.Or(iv.sid.compare(&other.sid), cmp.Compare(iv.start, other.start))
}

// normalize sorts and merges intervals in place.
func normalize(intervals []interval) Set {
	slices.SortFunc(intervals, func(a, b interval) int { return a.compare(&b) })
	return coalesce(intervals)
}

// coalesce merges sorted intervals in place.
func coalesce(intervals []interval) Set {
	if len(intervals) == 0 {
		return Set{}
	}
	merged := intervals[:1]
	for _, next := range intervals[1:] {
		if last := &merged[len(merged)-1]; last.sid == next.sid && next.start <= last.end {
			last.end = max(last.end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return Set{merged}
}

// search returns the index of the first interval of sid with end >= n, or where
// one would go. It is written out because Add runs for every transaction, and
// slices.BinarySearchFunc copies each element that it compares.
func (s Set) search(sid *SID, n int64) int {
	low, high := 0, len(s.intervals)
	for low < high {
		middle := int(uint(low+high) >> 1)
		iv := &s.intervals[middle]
		if order := iv.sid.compare(sid); order < 0 || order == 0 && iv.end < n {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// Add puts g into the set, without allocating if g extends an interval. It
// ignores a number outside 1 to MaxNumber, such as the zero GTID's.
func (s *Set) Add(g GTID) {
	n := g.Number
	if n < 1 || n > MaxNumber {
		return
	}
	if count := len(s.intervals); count > 0 {
		if last := &s.intervals[count-1]; last.end == n && last.sid == g.SID {
			last.end++
			return
		}
	}
	i := s.search(&g.SID, n)
	if i == len(s.intervals) || s.intervals[i].sid != g.SID || n+1 < s.intervals[i].start {
		s.intervals = slices.Insert(s.intervals, i, interval{g.SID, n, n + 1})
		return
	}
	iv := &s.intervals[i]
	iv.start, iv.end = min(iv.start, n), max(iv.end, n+1)
	if next := i + 1; next < len(s.intervals) && s.intervals[next].start == iv.end && s.intervals[next].sid == g.SID {
		iv.end = s.intervals[next].end
		s.intervals = slices.Delete(s.intervals, next, next+1)
	}
}

func (s Set) covers(sid *SID, start, end int64) bool {
	i := s.search(sid, end)
	return i < len(s.intervals) && s.intervals[i].sid == *sid && s.intervals[i].start <= start
}

// Contains reports whether g is in the set.
func (s Set) Contains(g GTID) bool {
	return g.Number <= MaxNumber && s.covers(&g.SID, g.Number, g.Number+1)
}

// ContainsSet reports whether every GTID of other is in the set.
func (s Set) ContainsSet(other Set) bool {
	for i := range other.intervals {
		if iv := &other.intervals[i]; !s.covers(&iv.sid, iv.start, iv.end) {
			return false
		}
	}
	return true
}

// Equal reports whether both sets hold the same GTIDs.
func (s Set) Equal(other Set) bool { return slices.Equal(s.intervals, other.intervals) }

// Empty reports whether the set holds no GTID.
func (s Set) Empty() bool { return len(s.intervals) == 0 }

// HasTags reports whether any GTID in the set has a tag.
func (s Set) HasTags() bool {
	return slices.ContainsFunc(s.intervals, func(iv interval) bool { return iv.sid.Tag != "" })
}

// Clone returns a copy that Add on either set leaves alone.
func (s Set) Clone() Set { return Set{slices.Clone(s.intervals)} }

// Union returns the GTIDs that are in either set.
func (s Set) Union(other Set) Set {
	a, b := s.intervals, other.intervals
	sorted := make([]interval, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if b[0].compare(&a[0]) < 0 {
			a, b = b, a
		}
		sorted, a = append(sorted, a[0]), a[1:]
	}
	return coalesce(append(append(sorted, a...), b...))
}

// Subtract returns the GTIDs of s that are not in other.
func (s Set) Subtract(other Set) Set {
	var rest []interval
	for _, iv := range s.intervals {
		for _, cut := range other.intervals[other.search(&iv.sid, iv.start+1):] {
			if cut.sid != iv.sid || cut.start >= iv.end {
				break
			}
			if iv.start < cut.start {
				rest = append(rest, interval{iv.sid, iv.start, cut.start})
			}
			iv.start = cut.end
		}
		if iv.start < iv.end {
			rest = append(rest, iv)
		}
	}
	return Set{rest}
}

// Intersect returns the GTIDs that are in both sets.
func (s Set) Intersect(other Set) Set { return s.Subtract(s.Subtract(other)) }

// OfUUID returns the GTIDs of one server, with or without a tag.
func (s Set) OfUUID(id uuid.UUID) Set {
	var own []interval
	for _, iv := range s.intervals {
		if iv.sid.UUID == id {
			own = append(own, iv)
		}
	}
	return Set{own}
}

// Last returns the highest GTID of one SID, or the zero GTID.
func (s Set) Last(sid SID) (last GTID) {
	for _, iv := range s.intervals {
		if iv.sid == sid {
			last = GTID{SID: sid, Number: iv.end - 1}
		}
	}
	return last
}

// Count returns the number of GTIDs, or math.MaxInt64 if there are more.
func (s Set) Count() int64 {
	var count int64
	for _, iv := range s.intervals {
		count += min(iv.end-iv.start, math.MaxInt64-count)
	}
	return count
}
