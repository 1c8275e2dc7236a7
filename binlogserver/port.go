package binlogserver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus"
)

// PortConfig is what a Port needs.
type PortConfig struct {
	// TLS is for clients that ask for it.
	TLS *tls.Config
	// Greeting returns the version and the way of logging in that a client is told, before it has named its account.
	Greeting func() (version, authPlugin string)
	// Serve serves a client that has named its account, until it leaves or the connection is closed.
	Serve          func(*Conn, Arrival)
	MaxConnections int
	Logger         *logrus.Entry
}

// Port is a member's MySQL listener. It greets each client and starts TLS, and so learns the account, which chooses the Server.
type Port struct {
	config  PortConfig
	workers sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener
	limit    int // PortConfig.MaxConnections, until SetMaxConnections
	lastID   uint32
	// clients has the time since which each has been connected, or zero once it has logged in.
	clients map[net.Conn]time.Time
}

// NewPort returns a port that does not listen yet.
func NewPort(config PortConfig) *Port {
	// Members serve each other's clients, so each begins its ids elsewhere. Some connectors take only 31 bits.
	return &Port{config: config, limit: config.MaxConnections, lastID: rand.Uint32N(1 << 30), clients: map[net.Conn]time.Time{}}
}

// Serve takes clients from the listener in place of any earlier one. Those already connected stay.
func (p *Port) Serve(listener net.Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
	}
	p.listener = listener
	p.workers.Go(func() { p.accept(listener) })
}

// SetMaxConnections changes the limit. Clients that are connected stay.
func (p *Port) SetMaxConnections(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = limit
}

// Connections counts the clients, logged in or not.
func (p *Port) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.clients)
}

// Stop closes the listener and every connection. Serve may follow it.
func (p *Port) Stop() {
	p.mu.Lock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
	for conn := range p.clients {
		_ = conn.Close()
	}
	p.mu.Unlock()
	p.workers.Wait()
}

func (p *Port) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			p.config.Logger.WithError(err).Warn("cannot accept a MySQL client")
			time.Sleep(100 * time.Millisecond)
			continue
		}
		p.admit(listener, newSocket(conn))
	}
}

func (p *Port) admit(listener net.Listener, conn *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != listener || !p.makeRoom() {
		// So few bytes never wait for the client.
		_, _ = conn.Write(errorPacket(0, mysql.ER_CON_COUNT_ERROR, fmt.Sprintf("Too many connections: this member takes %d (--max-connections)", p.limit)))
		_ = conn.Close()
		return
	}
	p.lastID = p.lastID%math.MaxInt32 + 1
	id := p.lastID
	p.clients[conn] = time.Now()
	p.workers.Go(func() {
		if stream, arrival, err := p.greet(conn, id); err == nil {
			p.config.Serve(&Conn{Conn: stream, socket: conn, LoggedIn: func() { p.note(conn, func() { p.clients[conn] = time.Time{} }) }}, arrival)
		}
		_ = conn.Close()
		p.note(conn, func() { delete(p.clients, conn) })
	})
}

// note makes a change, unless the client has had to make room.
func (p *Port) note(conn net.Conn, change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, present := p.clients[conn]; present {
		change()
	}
}

// makeRoom tells whether another client fits under the limit. At the limit it drops the connection that has waited
// longest without logging in, or connections that never log in could shut replicas out. The caller holds p.mu.
func (p *Port) makeRoom() bool {
	if len(p.clients) < p.limit {
		return true
	}
	var oldest net.Conn
	since := time.Now()
	for conn, accepted := range p.clients {
		if !accepted.IsZero() && !accepted.After(since) {
			oldest, since = conn, accepted
		}
	}
	if oldest != nil {
		_ = oldest.Close()
		delete(p.clients, oldest)
	}
	return oldest != nil
}
