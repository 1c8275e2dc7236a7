package router

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

func routeTo(addr string, fences uint64) Route {
	return Route{Source: Target{Name: "source", Addr: addr}, Fences: fences}
}

func fenced(fences uint64) Route { return Route{Fences: fences, Hold: "a failover is under way"} }

func held(route Route) Route {
	route.Hold = "the source does not answer the leader"
	return route
}

// leased returns a member that asked at time 0, and has had its lease since 100 ms.
func leased() (*Holder, *Grantor) {
	h, g := new(Holder), NewGrantor(1, -time.Hour)
	h.SetLeader(1, 0)
	h.Granted(g.Grant(1, routeTo("a", 0), false, 50*ms), 0, 100*ms)
	return h, g
}

func TestTheLeaseRunsFromTheAsking(t *testing.T) {
	h, g := leased()
	assert.Equal(t, Lease, h.RepliesUntil(h.Epoch()))
	assert.Empty(t, h.WaitReason(Lease-1))
	assert.Contains(t, h.WaitReason(Lease), "no lease")

	h.Granted(g.Grant(1, routeTo("a", 0), false, 2*Lease), Lease, 2*Lease)
	assert.Equal(t, Lease, h.RepliesUntil(h.Epoch()), "an answer that took a lease's time")
	h.Pushed(g.Push(routeTo("a", 0), false), 2*Lease)
	assert.Equal(t, Lease, h.RepliesUntil(h.Epoch()), "a push is no lease")
}

func TestAStaleUpdateUndoesNoFenceOrHold(t *testing.T) {
	for _, closed := range []Route{fenced(1), held(routeTo("a", 0))} {
		h, g := leased()
		epoch := h.Epoch()
		lateGrant, latePush := g.Grant(1, routeTo("a", 0), false, 200*ms), g.Push(routeTo("a", 0), false)
		h.Pushed(g.Push(closed, false), 300*ms)
		h.Granted(lateGrant, 200*ms, 400*ms)
		h.Pushed(latePush, 400*ms)
		h.Pushed(Update{Term: 0, Sequence: 99, Route: routeTo("a", 0)}, 400*ms)
		assert.LessOrEqual(t, h.RepliesUntil(epoch), 300*ms)
		assert.Equal(t, closed.Hold, h.WaitReason(400*ms))
	}
}

func TestOnlyTheSameSourceAndFencesGetTheirConnectionsBack(t *testing.T) {
	for name, c := range map[string]struct {
		route Route
		at    time.Duration
		back  bool
	}{
		"the same":       {routeTo("a", 0), Lease + Lapse - 1, true},
		"after a lapse":  {routeTo("a", 0), Lease + Lapse, false},
		"a missed fence": {routeTo("a", 1), 2 * Lease, false},
		"another source": {routeTo("b", 0), 2 * Lease, false},
	} {
		h, g := leased()
		epoch := h.Epoch()
		h.Granted(g.Grant(1, c.route, true, c.at), c.at, c.at)
		assert.Equal(t, c.back, c.at < h.RepliesUntil(epoch), name)
		assert.Equal(t, c.at+Lease, h.RepliesUntil(h.Epoch()), name)
	}
}

func TestNothingPassesUntilTheKnownLeaderHasSpoken(t *testing.T) {
	h, g := leased()
	epoch := h.Epoch()
	h.SetLeader(0, 200*ms)
	assert.Contains(t, h.WaitReason(200*ms), "no leader")
	h.SetLeader(2, 300*ms)
	h.Granted(g.Grant(1, routeTo("a", 0), false, 300*ms), 150*ms, 300*ms)
	assert.Equal(t, 200*ms, h.RepliesUntil(epoch))
	assert.True(t, h.OpenWithin(Lease, 400*ms))

	h.Granted(NewGrantor(2, 0).Grant(1, routeTo("a", 0), false, 0), 400*ms, 500*ms)
	assert.Equal(t, 400*ms+Lease, h.RepliesUntil(epoch))
}

func TestAPlannedFenceDrainsWithinTheOldLease(t *testing.T) {
	for at, until := range map[time.Duration]time.Duration{200 * ms: 200*ms + Drain, Lease - ms: Lease} {
		h, g := leased()
		epoch := h.Epoch()
		h.Granted(g.Grant(1, fenced(1), true, at), at, at)
		assert.Equal(t, []time.Duration{0, until}, []time.Duration{h.RequestsUntil(epoch), h.RepliesUntil(epoch)})
		assert.Equal(t, []uint64{0, 1}, []uint64{h.Closed(until - 1), h.Closed(until)})
	}
	h, g := leased()
	epoch := h.Epoch()
	h.Pushed(g.Push(held(routeTo("a", 0)), false), 200*ms)
	h.Pushed(g.Push(fenced(1), true), 300*ms)
	assert.LessOrEqual(t, h.RepliesUntil(epoch), 200*ms, "a drain lets no held reply go")
}

func TestANewLeaderInheritsTheReplicas(t *testing.T) {
	h, g := leased()
	route := routeTo("a", 0)
	route.Replicas = []Target{{"db2", "b"}, {"db3", "c"}}
	h.Pushed(g.Push(route, false), 200*ms)
	h.Pushed(NewGrantor(2, 0).Push(Route{Source: Target{"db2", "b"}, Fences: 1, NoReplicaList: true}, false), 300*ms)
	assert.Equal(t, []Target{{"db3", "c"}}, h.Route().Replicas)
}

func TestAFenceAwaitsEachConfirmationOrLease(t *testing.T) {
	const start, later = 10 * time.Second, 20 * time.Second
	g, members := NewGrantor(1, start), []uint64{1, 2, 3}
	check := func(now time.Duration, wantUntil time.Duration, want ...uint64) {
		t.Helper()
		awaited, until := g.Awaited(1, members, now)
		require.Equal(t, want, awaited)
		require.Equal(t, wantUntil, until)
	}
	check(start, start+leaseBound, 1, 2, 3) // for leases of earlier leaders
	check(later, 0)

	g.Grant(1, routeTo("a", 0), false, later)
	g.Grant(4, routeTo("a", 0), false, later+100*ms) // and then it is removed
	g.Grant(1, fenced(1), false, later+200*ms)
	g.Grant(1, fenced(1), false, later+400*ms)
	check(later+400*ms, later+100*ms+leaseBound, 1, 4)
	g.Confirm(4, 1)
	g.Confirm(4, 0)
	check(later+400*ms, later+leaseBound, 1)
	check(later+leaseBound, 0)
}
