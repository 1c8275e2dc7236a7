package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/clock"
	"binraft/internal/units"
)

const (
	// greetTimeout is how long a server has to accept a connection and greet. The source gets twice as long after each
	// timeout: it may be slow to resolve this member's name, and it counts each connection given up against this host.
	greetTimeout = time.Second
	// skipTime is how long a replica that has not answered gets no new connections.
	skipTime                       = 3 * time.Second
	minRedialDelay, maxRedialDelay = 5 * time.Millisecond, 100 * time.Millisecond
)

// usableReplicas are those that the read port chooses from. The caller holds the mutex.
func (r *Router) usableReplicas(now time.Duration) []Target {
	if !r.holder.LeasedWithin(Lapse, now) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.holder.Route().Replicas), func(t Target) bool {
		replica := r.replicas[t.Addr]
		return replica != nil && now < replica.skipUntil
	})
}

// choose returns the server for a new connection, or else why it has to wait, and until what.
// The connection counts as that server's from now, so that a burst of them is spread too.
func (r *Router) choose(c *relay, failed []string) (chosen *server, isReplica bool, reason string, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	if c.kind == Read {
		for _, target := range r.usableReplicas(now) {
			replica := r.replicas[target.Addr]
			if replica == nil {
				replica = newServer(target.Addr)
				replica.passUntil(r.holder.LapsesAt(), r.holder.LapsesAt())
				r.replicas[target.Addr] = replica
			}
			if !slices.Contains(failed, target.Addr) && (chosen == nil || cmp.Or(len(replica.relays)-len(chosen.relays), cmp.Compare(replica.picked, chosen.picked)) < 0) {
				chosen, isReplica = replica, true
			}
		}
	}
	if chosen == nil {
		if reason = r.waitReason(now); reason != "" {
			return nil, false, reason, r.changed
		}
		chosen = r.source
	}
	r.picks++
	chosen.picked, chosen.relays[c] = r.picks, struct{}{}
	return chosen, isReplica, "", r.changed
}

// unchoose takes back a choice that has come to nothing. A replica that is to blame is skipped for a while.
func (r *Router) unchoose(c *relay, s *server, blame error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(s.relays, c)
	if now := r.now(); blame != nil && now >= s.skipUntil {
		s.skipUntil = now + skipTime
		r.config.Logger.WithError(blame).WithField("replica", s.addr).Warn("the read port skips a replica")
	}
}

// connect waits for a server that greets, and returns the greeting once that may pass. Until then the client
// has had no byte, so any failure can be made good by another connection. The error is for the client to read.
func (c *relay) connect() (s *server, conn *net.TCPConn, greeting []byte, err error) {
	r := c.router
	ctx, cancel := context.WithTimeout(c.ctx, r.config.Wait)
	defer cancel()
	pauses, sourceTimeout := clock.Backoff(minRedialDelay, maxRedialDelay), greetTimeout
	var failed []string // replicas, since the last pause
	var reason string
	// The first round always runs, so that there is a reason to give.
	for (reason == "" || ctx.Err() == nil) && !c.client.hungUp() {
		s, isReplica, why, changed := r.choose(c, failed)
		var redial <-chan time.Time
		if s != nil {
			timeout := sourceTimeout
			if isReplica {
				timeout = greetTimeout
			}
			conn, greeting, err := greet(ctx, s, timeout)
			// The source's own refusal, such as too many connections, is what the client would hear without the port.
			if code := errorCode(greeting); code == mysql.ER_SERVER_SHUTDOWN || code != 0 && isReplica {
				_ = conn.Close()
				err = fmt.Errorf("refused with error %d", code)
			}
			if err == nil && ctx.Err() == nil && c.passes(&s.repliesUntil) && c.passes(&s.requestsUntil) {
				return s, conn, greeting, nil
			}
			var blame error
			if isReplica && !errors.Is(err, context.Canceled) {
				blame = err
			}
			r.unchoose(c, s, blame)
			switch why = "the source does not answer this member"; {
			case err == nil:
				dismiss(conn, greeting)
				reason = cmp.Or(reason, "the server has answered too late")
				continue
			case isReplica:
				failed, reason = append(failed, s.addr), "no replica answers this member"
				continue
			case errors.Is(err, context.DeadlineExceeded):
				sourceTimeout *= 2
			}
			r.config.Logger.WithError(err).WithField("source", s.addr).Debug("a client waits for the source")
			redial = time.After(pauses.NextBackOff())
		}
		reason, failed = why, nil
		select {
		case <-changed:
		case <-redial:
		case <-ctx.Done():
		}
	}
	return nil, nil, nil, fmt.Errorf("binraft member %s found no server for its %s port within %v: %s", r.config.Group.Self, c.kind, units.Duration(r.config.Wait), reason)
}

// greet connects to a server, and reads its first packet. When ctx ends it goes on for a moment,
// so that the server which a load balancer's bare check has reached can be dismissed.
func greet(ctx context.Context, s *server, timeout time.Duration) (*net.TCPConn, []byte, error) {
	attempt, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(dismissTimeout, cancel) })()
	conn, err := new(net.Dialer).DialContext(attempt, "tcp", s.addr)
	if err != nil {
		return nil, nil, cmp.Or(attempt.Err(), err)
	}
	keep := context.AfterFunc(attempt, func() { _ = conn.Close() })
	greeting, err := readPacket(conn)
	if !keep() || err != nil {
		_ = conn.Close()
		return nil, nil, cmp.Or(attempt.Err(), err)
	}
	return conn.(*net.TCPConn), greeting, nil
}
