package router

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Lease is how long, from its asking, a member may pass the source's replies on.
	Lease = time.Second
	// Renewal is the time between a member's requests for a lease.
	Renewal = Lease / 5
	// Lapse is how long a member keeps its connections after its lease has run out.
	Lapse = 5 * time.Second
	// Drain is how long, in a planned switchover, replies that are under way may still reach their clients.
	Drain = 100 * time.Millisecond
)

// Update is a route as a leader sends it: with a lease, or pushed without one.
type Update struct {
	// Term and Sequence order all updates by when their routes were read.
	Term     uint64 `json:"term"`
	Sequence uint64 `json:"sequence"`
	Route    Route  `json:"route"`
	// Planned tells that the latest fence is an operator's switchover, whose old source may be alive.
	Planned bool `json:"planned,omitempty"`
}

// Holder is a member's side of the lease. It does no I/O: each time is an offset, 0 or more, on the member's monotonic clock.
//
// Connections to the source belong to an epoch. That ends, for good, at a fence, a change of source, or the lapse of the lease.
type Holder struct {
	latest     Update
	leaderTerm uint64 // 0 while no leader is known
	epoch      uint64
	// leaseEnd is 0 before the first lease and after a lapse. openUntil <= leaseEnd.
	leaseEnd time.Duration
	// openUntil is when the present epoch's bytes stop passing, or stopped. It is 0 if they never passed.
	openUntil time.Duration
	// drainUntil is the same for the replies of the epoch before. It is within a lease from before the fence.
	drainUntil time.Duration
}

// SetLeader notes the term of the leader that the member knows, or 0 for none.
func (h *Holder) SetLeader(term uint64, now time.Duration) {
	h.Expire(now)
	if term != h.leaderTerm {
		h.leaderTerm, h.drainUntil = term, 0
	}
	h.settle(now)
}

// Granted takes the answer to a request that was sent at asked. A late one still extends
// the lease, as its leader has noted it, but does not bring its route back.
func (h *Holder) Granted(update Update, asked, now time.Duration) {
	h.Pushed(update, now)
	if now < asked+Lease {
		h.leaseEnd = max(h.leaseEnd, asked+Lease)
	}
	h.settle(now)
}

// Pushed takes a route that came without a lease.
func (h *Holder) Pushed(update Update, now time.Duration) {
	h.Expire(now)
	if cmp.Or(cmp.Compare(update.Term, h.latest.Term), cmp.Compare(update.Sequence, h.latest.Sequence)) <= 0 {
		return
	}
	old, route := h.latest.Route, &update.Route
	if route.Fences != old.Fences || route.Source.Addr != old.Source.Addr {
		wasOpenUntil := h.openUntil
		h.endEpoch()
		if update.Planned && route.Fences == old.Fences+1 && route.Source.Addr == "" {
			h.drainUntil = min(wasOpenUntil, now+Drain)
		}
	}
	if route.NoReplicaList && len(route.Replicas) == 0 {
		// An election is no reason to send every reader to the source.
		route.Replicas = slices.DeleteFunc(slices.Clone(old.Replicas), func(replica Target) bool {
			return replica.Addr == route.Source.Addr || replica.Name == route.Source.Name || slices.Contains(route.Lagging, replica)
		})
	}
	h.latest = update
	h.settle(now)
}

// Expire ends the epoch if the lease has lapsed.
func (h *Holder) Expire(now time.Duration) {
	if h.leaseEnd != 0 && now >= h.leaseEnd+Lapse {
		h.leaseEnd, h.latest.Route.Replicas = 0, nil
		h.endEpoch()
	}
}

// EndDrain is for when no reply is under way any more.
func (h *Holder) EndDrain() { h.drainUntil = 0 }

func (h *Holder) endEpoch() {
	h.epoch++
	h.openUntil, h.drainUntil = 0, 0
}

func (h *Holder) settle(now time.Duration) {
	if h.WaitReason(now) == "" {
		h.openUntil = h.leaseEnd
	} else {
		h.openUntil = min(h.openUntil, now)
	}
}

// WaitReason says why nothing passes to or from the source now, or is "". It names no address.
func (h *Holder) WaitReason(now time.Duration) string {
	switch route := &h.latest.Route; {
	case h.leaderTerm == 0:
		return "this member knows no leader; a quorum of the voters must be up and reach each other"
	case now >= h.leaseEnd || h.latest.Term < h.leaderTerm:
		return "this member has no lease from the leader"
	case route.Source.Addr == "":
		return cmp.Or(route.Hold, "the cluster has no source")
	default:
		return route.Hold
	}
}

// Route is the latest that the member has heard.
func (h *Holder) Route() Route { return h.latest.Route }

// Epoch is that of a connection made to the source now.
func (h *Holder) Epoch() uint64 { return h.epoch }

// RepliesUntil is the time before which the source's replies may pass on a connection of that epoch.
func (h *Holder) RepliesUntil(epoch uint64) time.Duration {
	if epoch+1 == h.epoch {
		return h.drainUntil
	}
	return h.RequestsUntil(epoch)
}

// RequestsUntil is the same for what clients send. A request that is held cannot become an errant transaction.
func (h *Holder) RequestsUntil(epoch uint64) time.Duration {
	if epoch != h.epoch {
		return 0
	}
	return h.openUntil
}

// Closed is what the member confirms to the leader: it will never again pass a reply on a connection made under fewer Fences.
func (h *Holder) Closed(now time.Duration) (fences uint64) {
	if now < h.drainUntil {
		return h.latest.Route.Fences - 1
	}
	return h.latest.Route.Fences
}

// LeasedWithin tells whether the lease is valid, or ran out less than grace ago.
func (h *Holder) LeasedWithin(grace, now time.Duration) bool {
	return h.leaseEnd != 0 && now < h.leaseEnd+grace
}

// OpenWithin tells whether the present epoch's bytes pass, or did less than grace ago.
func (h *Holder) OpenWithin(grace, now time.Duration) bool {
	return h.openUntil != 0 && now < h.openUntil+grace
}

// LapsesAt is when all connections end, unless the lease is renewed.
func (h *Holder) LapsesAt() time.Duration { return h.leaseEnd + Lapse }
