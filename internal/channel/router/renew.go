package router

import (
	"context"
	"sync"
	"time"

	"binraft/raftnode"
)

// Run renews this member's lease until ctx ends, and then closes every connection.
func (r *Router) Run(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	defer r.stop()
	renewal := time.NewTicker(Renewal)
	defer renewal.Stop()
	for {
		status := r.config.Group.Status()
		_, settingsChanged := r.config.Group.State.WatchSettings()
		leader, known := status.Membership.ByID(status.Leader)
		if !known {
			status.Term = 0
		}
		var needed, leased bool
		r.update(func(h *Holder, now time.Duration) {
			h.SetLeader(status.Term, now)
			needed, leased = r.needsLease(), h.LeasedWithin(Lapse, now)
		})
		if needed && known && status.Membership.InUse() >= raftnode.Version3 {
			// Requests overlap, so that one which is slow or lost does not cost the lease.
			requests.Go(func() { r.renew(ctx, status.ID, leader) })
		}
		due := renewal.C
		if !needed && !leased {
			due = nil
		}
		select {
		case <-due:
		case <-status.Changed:
		case <-settingsChanged:
		case <-r.portsChanged:
		case <-ctx.Done():
			return
		}
	}
}

// needsLease tells whether there is a port, or an instance that a load balancer may ask about. The caller holds the mutex.
func (r *Router) needsLease() bool {
	return r.ports[Write].open || r.ports[Read].open || len(r.config.Group.State.Settings().Topology.Instances) > 0
}

func (r *Router) renew(ctx context.Context, self uint64, leader raftnode.Member) {
	ctx, cancel := context.WithTimeout(ctx, Lease)
	defer cancel()
	closed, _ := r.closed()
	request, asked := leaseRequest{Member: self, Closed: closed}, r.now()
	var update Update
	var err error
	if leader.ID == self {
		update, err = r.grant(ctx, request)
	} else {
		err = r.config.Group.Post(ctx, leader.PeerURL, PeerPath, message{Lease: &request}, &update)
	}
	if err != nil {
		r.config.Logger.WithError(err).Debugf("%s has granted no lease", leader.Name)
		return
	}
	r.update(func(h *Holder, now time.Duration) { h.Granted(update, asked, now) })
}

// closed returns Holder.Closed, and a channel that closes when that may have changed.
func (r *Router) closed() (fences uint64, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holder.Closed(r.now()), r.changed
}

// pushed takes a leader's update, and returns Holder.Closed once any drain has ended.
func (r *Router) pushed(ctx context.Context, update Update) uint64 {
	var fences uint64
	r.update(func(h *Holder, now time.Duration) {
		h.Pushed(update, now)
		fences = h.Route().Fences
	})
	for {
		closed, changed := r.closed()
		if closed >= fences {
			return closed
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return closed
		}
	}
}
