// Package router is a member's write port and read port: TCP relays to the source and its replicas.
//
// It keeps the promise of a single writer. A reply of the source reaches its client only while the member holds a
// lease from the leader, and a failover opens the next source only once every member has confirmed the fence or
// lost its lease. Holder and Grantor are the two sides of that lease, without I/O; the rest carries them out.
package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/raftnode"
)

// Config is what a Router needs.
type Config struct {
	Group *group.Group
	// Route is asked only on the leader. Its channel closes when the route may have changed. It is cheap, and reads the latest applied settings.
	Route func() (Route, <-chan struct{})
	// Wait is how long a new connection waits for a server.
	Wait   time.Duration
	Logger *logrus.Entry
}

// Router is one member's relays and lease. While the member leads, it also grants the leases.
type Router struct {
	config  Config
	started time.Time
	buffers sync.Pool
	// portsChanged has Run ask for a lease at once.
	portsChanged chan struct{}
	leadership   leadership

	mu     sync.Mutex
	holder Holder
	// changed closes when a connection that waits, or is held, should look again.
	changed chan struct{}
	source  *server
	// draining is the source before a planned fence, until its last replies have passed.
	draining *server
	replicas map[string]*server // by address
	ports    [2]port
	picks    uint64 // counts the choices of a replica
	stopped  bool
	reported string // the wait reason that was logged last
}

// server is the source during one epoch, or a replica while the route lists it.
type server struct {
	addr string
	// ctx ends with it, and so do its connections.
	ctx context.Context
	end context.CancelFunc
	// Bytes pass while the router's clock is before these. They copy the Holder's, for relays to read without a lock.
	requestsUntil, repliesUntil atomic.Int64

	// The router's mutex guards the rest.
	epoch     uint64
	relays    map[*relay]struct{}
	picked    uint64        // Router.picks when it was last chosen
	skipUntil time.Duration // for a replica that has not answered
}

func newServer(addr string) *server {
	s := &server{addr: addr, relays: map[*relay]struct{}{}}
	s.ctx, s.end = context.WithCancel(context.Background())
	return s
}

func (s *server) passUntil(requests, replies time.Duration) {
	s.requestsUntil.Store(int64(requests))
	s.repliesUntil.Store(int64(replies))
}

// close stops its replies at once. The sockets follow.
func (s *server) close() {
	s.passUntil(0, 0)
	s.end()
}

// New returns a router without ports.
func New(config Config) *Router {
	r := &Router{
		config: config, started: time.Now(), portsChanged: make(chan struct{}, 1),
		changed: make(chan struct{}), source: newServer(""), replicas: map[string]*server{},
	}
	r.buffers.New = func() any { return new(buffer) }
	r.leadership.changed = make(chan struct{})
	return r
}

// now reads the monotonic clock.
func (r *Router) now() time.Duration { return time.Since(r.started) }

// update changes the Holder, and makes the connections follow it.
func (r *Router) update(change func(h *Holder, now time.Duration)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	change(&r.holder, now)
	r.followSource(now)
	r.followReplicas(now)
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *Router) followSource(now time.Duration) {
	h := &r.holder
	if r.source.epoch != h.Epoch() {
		if r.draining != nil {
			r.draining.close()
		}
		r.logClosing(r.source)
		r.draining, r.source = r.source, newServer(h.Route().Source.Addr)
		r.source.epoch = h.Epoch()
		if now < h.RepliesUntil(r.draining.epoch) {
			go r.drain(r.draining)
		}
	}
	if old := r.draining; old != nil {
		old.passUntil(0, h.RepliesUntil(old.epoch))
		if now >= h.RepliesUntil(old.epoch) {
			old.close()
			r.draining = nil
		}
	}
	r.source.passUntil(h.RequestsUntil(h.Epoch()), h.RepliesUntil(h.Epoch()))
	if reason := h.WaitReason(now); reason != r.reported && r.ports[Write].open {
		if r.reported = reason; reason == "" {
			r.config.Logger.WithField("source", r.source.addr).Info("the write port leads to the source")
		} else {
			r.config.Logger.Info("the write port waits: " + reason)
		}
	}
}

func (r *Router) logClosing(source *server) {
	held := 0
	for relay := range source.relays {
		held += min(int(relay.held.Load()), 1)
	}
	if len(source.relays) > 0 {
		r.config.Logger.WithFields(logrus.Fields{"source": source.addr, "connections": len(source.relays), "held": held}).Info("closing the connections to the source")
	}
}

// drain ends each connection to the old source once it awaits no reply, or the time is up.
func (r *Router) drain(old *server) {
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for r.endIdle(old) {
		<-ticker.C
	}
	r.update(func(h *Holder, _ time.Duration) {
		if r.draining == old {
			h.EndDrain()
		}
	})
}

// endIdle tells whether the drain goes on. A pool that finds its connection closed does not risk a commit on it.
func (r *Router) endIdle(old *server) (busy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for relay := range old.relays {
		if relay.awaitsReply() {
			busy = true
		} else if relay.server != nil { // one that has not been greeted goes on to the next source
			relay.end()
		}
	}
	return busy && r.now() < r.holder.RepliesUntil(old.epoch)
}

// followReplicas ends the connections to a server that is no longer a sound replica. It may have become
// the source, and the lease does not guard these connections. A member whose lease has lapsed cannot know.
func (r *Router) followReplicas(now time.Duration) {
	route := r.holder.Route()
	for addr, replica := range r.replicas {
		has := func(t Target) bool { return t.Addr == addr }
		listed := slices.ContainsFunc(route.Replicas, has) || slices.ContainsFunc(route.Lagging, has) || route.NoReplicaList
		if !listed || addr == route.Source.Addr || !r.holder.LeasedWithin(Lapse, now) {
			replica.close()
			delete(r.replicas, addr)
		} else {
			replica.passUntil(r.holder.LapsesAt(), r.holder.LapsesAt())
		}
	}
}

// watch returns a channel that closes at the next update.
func (r *Router) watch() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// waitReason is the Holder's, unless the cluster is too old to have leases. The caller holds the mutex.
func (r *Router) waitReason(now time.Duration) string {
	reason := r.holder.WaitReason(now)
	if reason != "" && !r.holder.LeasedWithin(Lapse, now) {
		if err := r.config.Group.Status().Membership.Require(raftnode.Version3, "routing to the source"); err != nil {
			return err.Error()
		} else if !r.needsLease() {
			return "this member has no write port or read port, and the cluster has no instances"
		}
	}
	return reason
}

// Status describes where the ports lead, and their connections. The caller adds their addresses.
func (r *Router) Status() types.Router {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, route := r.now(), r.holder.Route()
	status := types.Router{WaitReason: r.waitReason(now), Readers: []string{}}
	if status.WaitReason == "" {
		status.Source = route.Source.Addr
	}
	for _, replica := range r.usableReplicas(now) {
		status.Readers = append(status.Readers, replica.Addr)
	}
	if len(status.Readers) == 0 && status.Source != "" {
		status.Readers = append(status.Readers, status.Source)
	}
	write, read := &r.ports[Write], &r.ports[Read]
	status.WriteConnections, status.ReadConnections = len(write.relays)-write.waiting, len(read.relays)-read.waiting
	status.Waiting = write.waiting + read.waiting
	return status
}

// grace is how long the health routes overlook a missing lease or a hold. A proxy cuts
// its sessions when a check fails, and an election is no reason for that.
func (r *Router) grace() time.Duration {
	return min(2*max(r.config.Group.ElectionTimeout, Lease), Lapse)
}

// Writable returns nil if the instance is the source and takes writes, or else why not.
func (r *Router) Writable(instance string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writable(instance, r.now())
}

func (r *Router) writable(instance string, now time.Duration) error {
	switch source := r.holder.Route().Source; {
	case source.Addr != "" && source.Name != instance:
		return errors.New("it is not the source")
	case !r.holder.OpenWithin(r.grace(), now):
		return errors.New(r.waitReason(now))
	}
	return nil
}

// Readable returns nil for a replica within the lag bound and for a writable source, or else why not.
// With preferReplicas the source is readable only while no replica is.
func (r *Router) Readable(instance string, preferReplicas bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, route := r.now(), r.holder.Route()
	named := func(t Target) bool { return t.Name == instance }
	switch {
	case !r.holder.LeasedWithin(r.grace(), now):
		return errors.New(r.waitReason(now))
	case slices.ContainsFunc(route.Replicas, named):
		return nil
	case slices.ContainsFunc(route.Lagging, named):
		return errors.New("it lags behind the source, or takes part in a failover")
	case !named(route.Source):
		return errors.New("it is neither the source nor a healthy replica")
	case preferReplicas && len(route.Replicas) > 0:
		return errors.New("it is the source, and a replica is readable")
	}
	return r.writable(instance, now)
}
