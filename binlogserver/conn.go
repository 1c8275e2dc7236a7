package binlogserver

import (
	"context"
	"net"
)

// Conn is a client's connection, under its TLS if it has any.
type Conn struct {
	net.Conn
	socket *socket
	// LoggedIn keeps the port from closing the connection to make room.
	LoggedIn func()
}

// Relayed returns the Conn of a client whose bytes another member passes on.
func Relayed(conn net.Conn) *Conn {
	s := newSocket(conn)
	return &Conn{Conn: s, socket: s, LoggedIn: func() {}}
}

// Close sends no TLS alert, which could block.
func (c *Conn) Close() error { return c.socket.Close() }

// Closed ends when this member has closed the connection.
func (c *Conn) Closed() context.Context { return c.socket.closed }

// socket tells those who wait for something else that it was closed.
type socket struct {
	net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

func (s *socket) Close() error {
	s.close()
	return s.Conn.Close()
}
