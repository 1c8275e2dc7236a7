package router

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/clock"
)

// Kind tells the two ports apart.
type Kind int

// The ports.
const (
	Write Kind = iota
	Read
)

func (k Kind) String() string { return [...]string{"write", "read"}[k] }

// port is the connections that came through one port. waiting <= len(relays).
type port struct {
	open    bool
	addr    *net.TCPAddr
	relays  map[*relay]struct{}
	waiting int
}

// Serve opens a port, and relays the listener's clients until the caller closes that. Those that are connected then stay.
// limit gives the most connections, waiting or not, of both ports together. Each takes two descriptors.
func (r *Router) Serve(kind Kind, listener *net.TCPListener, limit func() int) {
	r.mu.Lock()
	if p := &r.ports[kind]; p.relays == nil {
		p.relays = map[*relay]struct{}{}
	}
	r.ports[kind].open, r.ports[kind].addr = true, listener.Addr().(*net.TCPAddr)
	r.mu.Unlock()
	select {
	case r.portsChanged <- struct{}{}:
	default:
	}
	go r.accept(kind, listener, limit)
}

// Close ends the connections of a port whose listener is closed.
func (r *Router) Close(kind Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ports[kind].open = false
	for relay := range r.ports[kind].relays {
		relay.end()
	}
}

func (r *Router) stop() {
	r.update(func(h *Holder, now time.Duration) {
		h.SetLeader(0, now)
		r.stopped = true
	})
	r.Close(Write)
	r.Close(Read)
}

func (r *Router) accept(kind Kind, listener *net.TCPListener, limit func() int) {
	pauses := clock.Backoff(10*time.Millisecond, time.Second)
	for {
		client, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			r.config.Logger.WithError(err).Warnf("cannot accept a client on the %s port", kind)
			time.Sleep(pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		r.admit(kind, client, limit())
	}
}

func (r *Router) admit(kind Kind, client *net.TCPConn, limit int) {
	r.mu.Lock()
	p := &r.ports[kind]
	closed, full := !p.open || r.stopped, len(r.ports[Write].relays)+len(r.ports[Read].relays) >= limit
	if !closed && !full {
		relay := newRelay(r, kind, client)
		p.relays[relay] = struct{}{}
		p.waiting++
		go relay.run()
	}
	r.mu.Unlock()
	switch {
	case closed:
		_ = client.Close()
	case full:
		refuse(client, mysql.ER_CON_COUNT_ERROR, fmt.Sprintf("Too many connections: the write port and read port of binraft member %s take %d together; raise its limit on open files", r.config.Group.Self, limit))
	}
}
