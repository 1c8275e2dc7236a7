package gtid

import "slices"

// Shared is an immutable set that shares memory with the one that it grew from, so that a series
// of growing sets costs what was added, and not its length times their size. The zero value is empty.
type Shared struct{ top *layer }

// layer adds to those below it. The lowest holds a whole set.
type layer struct {
	below *layer
	added Set
	// room is how many more intervals may go on top before a copy of the whole set is cheaper.
	// So a set has fewer intervals in its upper layers than in its lowest.
	room int
}

// With returns the union. It keeps added, which must not change afterwards.
func (s Shared) With(added Set) Shared {
	switch size := len(added.intervals); {
	case size == 0:
		return s
	case s.top != nil && size < s.top.room:
		return Shared{&layer{below: s.top, added: added, room: s.top.room - size}}
	}
	whole := s.Set().Union(added).Clone() // without the spare room of a union
	return Shared{&layer{added: whole, room: len(whole.intervals)}}
}

// Set returns a copy.
func (s Shared) Set() Set {
	if s.top == nil {
		return Set{}
	}
	var upper []interval
	l := s.top
	for ; l.below != nil; l = l.below {
		upper = append(upper, l.added.intervals...)
	}
	slices.Reverse(upper) // they are mostly in order then
	return l.added.Union(normalize(upper))
}

// Contains reports whether g is in the set.
func (s Shared) Contains(g GTID) bool {
	for l := s.top; l != nil; l = l.below {
		if l.added.Contains(g) {
			return true
		}
	}
	return false
}

// Within reports whether every GTID of the set is in other.
func (s Shared) Within(other Set) bool {
	for l := s.top; l != nil; l = l.below {
		if !other.ContainsSet(l.added) {
			return false
		}
	}
	return true
}

// Empty reports whether the set holds no GTID.
func (s Shared) Empty() bool { return s.top == nil }
