package httpport

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minIdle is how long a connection has to show the token before it may be closed to make room.
	minIdle         = 100 * time.Millisecond
	roomPoll        = 5 * time.Millisecond
	warningInterval = time.Minute
)

// limitListener keeps at most Config.MaxConnections open, and one more that waits for room. A plain limit
// would let idle clients without the token shut everyone out, so a new connection replaces an idle one.
type limitListener struct {
	net.Listener
	config Config
	closed atomic.Bool
	warned time.Time

	mu    sync.Mutex
	conns map[*conn]connState
}

type connState struct {
	host string
	// idleSince is when the connection came, or its last trusted request ended. It is zero during such a request.
	idleSince time.Time
}

func (l *limitListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := newConn(socket, l)
	for !l.add(c) {
		if l.closed.Load() {
			_ = socket.Close()
			return nil, net.ErrClosed
		}
		if time.Since(l.warned) > warningInterval {
			l.warned = time.Now()
			l.config.Logger.Warnf("%s has reached its limit of %d connections, so idle ones are being closed", l.Addr(), l.config.MaxConnections)
		}
		if idle := l.longestIdle(); idle != nil {
			_ = idle.Close()
		} else {
			time.Sleep(roomPoll)
		}
	}
	return c, nil
}

func (l *limitListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *limitListener) add(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) >= l.config.MaxConnections {
		return false
	}
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String())
	l.conns[c] = connState{host: host, idleSince: time.Now()}
	return true
}

func (l *limitListener) remove(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, c)
}

func (l *limitListener) setServing(c *conn, serving bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state, open := l.conns[c]; open {
		if state.idleSince = time.Now(); serving {
			state.idleSince = time.Time{}
		}
		l.conns[c] = state
	}
}

// longestIdle returns the connection to close, or nil if none may be closed yet. It comes from the
// host with the most idle ones, so that a flood does not push out a distant member's slow handshake.
func (l *limitListener) longestIdle() *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle, most := map[string]int{}, 0
	for _, state := range l.conns {
		if !state.idleSince.IsZero() {
			idle[state.host]++
			most = max(most, idle[state.host])
		}
	}
	var oldest *conn
	since := time.Now().Add(-minIdle)
	for c, state := range l.conns {
		if !state.idleSince.IsZero() && idle[state.host] == most && state.idleSince.Before(since) {
			oldest, since = c, state.idleSince
		}
	}
	return oldest
}
