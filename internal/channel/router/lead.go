package router

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"binraft/raftnode"
)

// fenceRepeat is the time after which AwaitClosed tells a member of the fence again.
const fenceRepeat = Renewal

// leadership is the leader's side of a Router. Its mutex is held from reading a route to noting who gets it.
type leadership struct {
	mu      sync.Mutex
	grantor *Grantor // nil unless Lead is running
	// changed closes when Lead starts or ends, and when a member confirms another fence.
	changed chan struct{}
	// pushed is what Lead last told the members. Since then, a grant may have carried a route that Lead never saw.
	pushed       Route
	grantedOther bool
}

func (l *leadership) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *leadership) set(grantor *Grantor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.grantor = grantor
	l.announce()
}

func (l *leadership) confirm(member, closed uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grantor != nil && l.grantor.Confirm(member, closed) {
		l.announce()
	}
}

// withGrantor calls use under the mutex. A leader that was just elected may have yet to start Lead, so it waits for that.
func (r *Router) withGrantor(ctx context.Context, term uint64, use func(*Grantor)) error {
	l := &r.leadership
	for {
		status := r.config.Group.Status()
		if term == 0 || status.Leading != term {
			return raftnode.ErrNotLeader
		}
		l.mu.Lock()
		ready, changed := l.grantor != nil && l.grantor.term == term, l.changed
		if ready {
			use(l.grantor)
		}
		l.mu.Unlock()
		if ready {
			return nil
		}
		select {
		case <-changed:
		case <-status.Changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// route also tells whether its fence is a planned one.
func (r *Router) route() (route Route, planned bool, changed <-chan struct{}) {
	route, changed = r.config.Route()
	failover := r.config.Group.State.Settings().Failover
	return route, failover != nil && failover.Fences == route.Fences && !failover.Automatic, changed
}

func (r *Router) grant(ctx context.Context, request leaseRequest) (update Update, err error) {
	status := r.config.Group.Status()
	if _, member := status.Membership.ByID(request.Member); !member {
		return Update{}, errors.New("only a member of the cluster gets a lease")
	}
	r.leadership.confirm(request.Member, request.Closed)
	if err := r.config.Group.ConfirmLeading(ctx, status.Leading); err != nil {
		return Update{}, err
	}
	err = r.withGrantor(ctx, status.Leading, func(g *Grantor) {
		route, planned, _ := r.route()
		update = g.Grant(request.Member, route, planned, r.now())
		r.leadership.grantedOther = r.leadership.grantedOther || !reflect.DeepEqual(route, r.leadership.pushed)
	})
	return update, err
}

// Lead grants leases, and tells the members at once of a fence, a hold or a new source, until the term ends with ctx.
func (r *Router) Lead(ctx context.Context, term uint64) {
	l, grantor := &r.leadership, NewGrantor(term, r.now())
	l.set(grantor)
	defer l.set(nil)
	var pushes sync.WaitGroup
	defer pushes.Wait()
	for {
		status := r.config.Group.Status()
		_, settingsChanged := r.config.Group.State.WatchSettings()
		l.mu.Lock()
		route, planned, changed := r.route()
		if !reflect.DeepEqual(route, l.pushed) || l.grantedOther {
			l.pushed, l.grantedOther = route, false
			update := grantor.Push(route, planned)
			for _, member := range status.Membership.Members {
				// Any other member passes nothing, and gets the route with its next lease.
				if grantor.Leased(member.ID, r.now()) {
					pushes.Go(func() { r.push(ctx, status.ID, member, update) })
				}
			}
		}
		l.mu.Unlock()
		select {
		case <-changed:
		case <-settingsChanged:
		case <-ctx.Done():
			return
		}
	}
}

func (r *Router) push(ctx context.Context, self uint64, member raftnode.Member, update Update) {
	ctx, cancel := context.WithTimeout(ctx, Lease)
	defer cancel()
	var closed uint64
	if member.ID == self {
		closed = r.pushed(ctx, update)
	} else if err := r.config.Group.Post(ctx, member.PeerURL, PeerPath, message{Push: &update}, &closed); err != nil {
		r.config.Logger.WithError(err).Debugf("%s has not confirmed the route", member.Name)
		return
	}
	r.leadership.confirm(member.ID, closed)
}

// AwaitClosed returns once no member passes on a reply of a connection from before the latest fence: each has
// confirmed that, or its lease has run out. It needs the leader, whose settings must be Fenced. It is quick when repeated.
func (r *Router) AwaitClosed(ctx context.Context, term uint64) error {
	if !r.config.Group.Reached(raftnode.Version3) {
		return nil // there has never been a lease
	}
	var pushes sync.WaitGroup
	defer pushes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fences := r.config.Group.State.Settings().Fences()
	for pushAt := time.Duration(0); ; {
		status := r.config.Group.Status()
		everyone := slices.Clone(status.Membership.Removed)
		for _, member := range status.Membership.Members {
			everyone = append(everyone, member.ID)
		}
		var awaited []uint64
		var until time.Duration
		var confirmed <-chan struct{}
		err := r.withGrantor(ctx, term, func(g *Grantor) {
			now := r.now()
			awaited, until = g.Awaited(fences, everyone, now)
			if confirmed = r.leadership.changed; len(awaited) == 0 || now < pushAt {
				return
			}
			pushAt = now + fenceRepeat
			route, planned, _ := r.route()
			update := g.Push(route, planned)
			for _, member := range status.Membership.Members {
				if slices.Contains(awaited, member.ID) {
					pushes.Go(func() { r.push(ctx, status.ID, member, update) })
				}
			}
		})
		if err != nil || len(awaited) == 0 {
			return err
		}
		select {
		case <-confirmed:
		case <-time.After(min(until, pushAt) - r.now()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
