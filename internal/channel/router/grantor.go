package router

import (
	"maps"
	"slices"
	"time"
)

// leaseBound is how long the leader takes a lease to last. The extra tenth allows for clocks that run at different rates.
const leaseBound = Lease + Lease/10

// Grantor is the leader's side of the leases, for one term. It does no I/O: each time is an offset
// on the leader's monotonic clock, and members are named by their Raft IDs.
//
// The caller reads a route and passes it to Grant or Push in one step, so that no call of Awaited comes between.
type Grantor struct {
	term, sequence uint64
	// inherited is when every lease of an earlier leader has ended. Each was asked for before this term's election.
	inherited time.Duration
	members   map[uint64]grantee
}

// grantee is what the leader knows of one member.
type grantee struct {
	// end is that of the last lease, whose route had fences. endBefore is that of the last one with fewer.
	end, endBefore time.Duration
	fences         uint64
	closed         uint64 // the most that it has confirmed
}

// NewGrantor starts a term, which the leader has won by now.
func NewGrantor(term uint64, now time.Duration) *Grantor {
	return &Grantor{term: term, inherited: now + leaseBound, members: map[uint64]grantee{}}
}

// Grant notes a lease. The leader must have confirmed its leadership since the request came.
func (g *Grantor) Grant(member uint64, route Route, planned bool, now time.Duration) Update {
	m := g.members[member]
	if route.Fences != m.fences {
		m.endBefore, m.fences = m.end, route.Fences
	}
	m.end = now + leaseBound
	g.members[member] = m
	return g.Push(route, planned)
}

// Push numbers a route that goes out without a lease.
func (g *Grantor) Push(route Route, planned bool) Update {
	g.sequence++
	return Update{Term: g.term, Sequence: g.sequence, Route: route, Planned: planned}
}

// Confirm notes a member's Holder.Closed, and tells whether that is news.
func (g *Grantor) Confirm(member, closed uint64) bool {
	m := g.members[member]
	if closed <= m.closed {
		return false
	}
	m.closed = closed
	g.members[member] = m
	return true
}

// Leased tells whether a member may hold a lease of this term.
func (g *Grantor) Leased(member uint64, now time.Duration) bool { return now < g.members[member].end }

// Awaited lists who may still pass on a reply of a connection made under fewer fences, and says when the last of
// their leases ends. members are all who may hold a lease of an earlier leader, so also those that were removed.
func (g *Grantor) Awaited(fences uint64, members []uint64, now time.Duration) (awaited []uint64, until time.Duration) {
	all := slices.AppendSeq(slices.Clone(members), maps.Keys(g.members))
	slices.Sort(all)
	for _, id := range slices.Compact(all) {
		m := g.members[id]
		end := m.end
		if m.fences >= fences {
			end = m.endBefore // a member that takes a later lease learns of the fence with it
		}
		if end = max(end, g.inherited); m.closed < fences && now < end {
			awaited, until = append(awaited, id), max(until, end)
		}
	}
	return awaited, until
}
