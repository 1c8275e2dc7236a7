package router

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// linger is how long a client has to read the last bytes of a server that has hung up. Closing on what it still sends would reset them.
const linger = time.Second

// relay is one client's connection. It has a goroutine for each direction, which takes no lock and allocates nothing while bytes pass.
type relay struct {
	router *Router
	kind   Kind
	client *socket
	ctx    context.Context
	end    context.CancelFunc

	// connected closes once the next two are set, and the client has had the greeting.
	connected chan struct{}
	server    *server
	upstream  *socket

	// requests counts the reads from the client that were passed on, and answered is that count as it was before the last reply.
	requests, answered atomic.Uint64
	// held counts the directions, of the two, whose bytes are being held back.
	held atomic.Int32
}

func newRelay(r *Router, kind Kind, client *net.TCPConn) *relay {
	c := &relay{router: r, kind: kind, client: newSocket(client, &r.buffers), connected: make(chan struct{})}
	c.ctx, c.end = context.WithCancel(context.Background())
	return c
}

func (c *relay) run() {
	defer c.release()
	defer c.end()
	context.AfterFunc(c.ctx, func() { _ = c.client.Close() })
	requestsDone := make(chan struct{})
	go func() {
		defer close(requestsDone)
		c.passRequests()
	}()

	s, conn, greeting, err := c.connect()
	if err != nil {
		if c.ctx.Err() == nil {
			refuse(c.client, mysql.ER_UNKNOWN_ERROR, err.Error())
		}
		return
	}
	c.attach(s, conn)
	defer conn.Close()
	defer context.AfterFunc(s.ctx, c.end)()
	// A deadline interrupts the reads and writes, and leaves the connection fit to be dismissed.
	interrupted := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		_ = conn.SetDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	if _, err := c.client.Write(greeting); err == nil {
		close(c.connected)
		if c.passReplies() {
			_ = c.client.CloseWrite()
			select {
			case <-requestsDone:
			case <-time.After(linger):
			}
		}
	}
	c.end()
	<-requestsDone
	<-interrupted
	if c.requests.Load() == 0 {
		dismiss(conn, greeting)
	}
}

func (c *relay) attach(s *server, conn *net.TCPConn) {
	r := c.router
	r.mu.Lock()
	defer r.mu.Unlock()
	c.server, c.upstream = s, newSocket(conn, &r.buffers)
	r.ports[c.kind].waiting--
}

func (c *relay) release() {
	r := c.router
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.ports[c.kind].relays, c)
	if c.server == nil {
		r.ports[c.kind].waiting--
	} else {
		delete(c.server.relays, c)
	}
}

// passRequests starts while the client still waits, and so notices at once when it hangs up.
func (c *relay) passRequests() {
	defer c.client.releaseBuffer()
	data, err := c.client.receive()
	if err != nil {
		c.end()
		return
	}
	select {
	case <-c.connected:
	case <-c.ctx.Done():
		return
	}
	for ; err == nil; data, err = c.client.receive() {
		// Counting comes before the check, so that a drain either stops this request or awaits its reply.
		for c.requests.Add(1); !c.passes(&c.server.requestsUntil); c.requests.Add(1) {
			c.requests.Add(^uint64(0))
			// A client that has given up may check, and repeat its statement elsewhere. It must not run here later.
			if !c.hold(&c.server.requestsUntil, c.client) {
				if c.client.hungUp() {
					c.end()
				}
				return
			}
		}
		if c.upstream.send(data) != nil {
			return // the server may have said why, and passReplies still brings that
		}
	}
	if errors.Is(err, io.EOF) {
		_ = c.upstream.CloseWrite()
	} else {
		c.end()
	}
}

// passReplies tells whether it has passed on all that the server sent before hanging up.
func (c *relay) passReplies() bool {
	defer c.upstream.releaseBuffer()
	for {
		data, err := c.upstream.receive()
		if err != nil {
			return c.ctx.Err() == nil
		}
		// The check must follow the read: only then is the reply known to be older than the end of the lease.
		if !c.passes(&c.server.repliesUntil) {
			// A source that is shut down answers OK to commits that the cluster lacks, and may be back under the same route.
			if !c.hold(&c.server.repliesUntil, c.upstream) {
				return false
			}
		}
		requests := c.requests.Load()
		if c.client.send(data) != nil {
			return false
		}
		if len(data) < len(buffer{}) { // else more is sure to follow
			c.answered.Store(requests)
		}
	}
}

func (c *relay) awaitsReply() bool { return c.requests.Load() != c.answered.Load() }

func (c *relay) passes(until *atomic.Int64) bool { return int64(c.router.now()) < until.Load() }

// hold waits until bytes may pass again. It returns false if the connection has ended first, or their sender has hung up.
// It looks at each update of the router, which comes at least once in a Renewal.
func (c *relay) hold(until *atomic.Int64, sender *socket) bool {
	c.held.Add(1)
	defer c.held.Add(-1)
	for {
		changed := c.router.watch()
		if passes := c.passes(until); sender.hungUp() {
			return false
		} else if passes {
			return true
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return false
		}
	}
}
