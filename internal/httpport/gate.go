package httpport

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// grace is the time that a connection has to show the token before it can lose its place.
	grace           = 100 * time.Millisecond
	roomPoll        = 5 * time.Millisecond
	warningInterval = time.Minute
)

// gate is a listener that keeps at most Config.MaxConnections open, and one more that waits for its place.
// A plain limit would let idle strangers shut everyone out, so a newcomer replaces one of those.
type gate struct {
	net.Listener
	config Config
	closed atomic.Bool
	warned time.Time

	mu    sync.Mutex
	conns map[*conn]place
}

type place struct {
	host string
	// idleSince is when the connection came, or its last trusted request ended. It is zero during such a request.
	idleSince time.Time
}

func newGate(listener net.Listener, config Config) *gate {
	return &gate{Listener: listener, config: config, conns: map[*conn]place{}}
}

func (g *gate) Accept() (net.Conn, error) {
	socket, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := newConn(socket, g)
	for !g.enter(c) {
		if g.closed.Load() {
			_ = socket.Close()
			return nil, net.ErrClosed
		}
		if time.Since(g.warned) > warningInterval {
			g.warned = time.Now()
			g.config.Logger.Warnf("%s has reached its limit of %d connections, so idle ones are being closed", g.Addr(), g.config.MaxConnections)
		}
		if idle := g.longestIdle(); idle != nil {
			_ = idle.Close()
		} else {
			time.Sleep(roomPoll)
		}
	}
	return c, nil
}

func (g *gate) Close() error {
	g.closed.Store(true)
	return g.Listener.Close()
}

func (g *gate) enter(c *conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.conns) >= g.config.MaxConnections {
		return false
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	g.conns[c] = place{host: host, idleSince: time.Now()}
	return true
}

func (g *gate) leave(c *conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.conns, c)
}

func (g *gate) setServing(c *conn, serving bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p, open := g.conns[c]; open {
		if p.idleSince = time.Now(); serving {
			p.idleSince = time.Time{}
		}
		g.conns[c] = p
	}
}

// longestIdle returns the connection to close, or nil if none may be closed yet. It comes from the
// host with the most idle ones, so that a flood does not push out a distant member's slow handshake.
func (g *gate) longestIdle() *conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	idle, most := map[string]int{}, 0
	for _, p := range g.conns {
		if !p.idleSince.IsZero() {
			idle[p.host]++
			most = max(most, idle[p.host])
		}
	}
	var oldest *conn
	since := time.Now().Add(-grace)
	for c, p := range g.conns {
		if !p.idleSince.IsZero() && idle[p.host] == most && p.idleSince.Before(since) {
			oldest, since = c, p.idleSince
		}
	}
	return oldest
}
