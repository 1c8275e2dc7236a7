package httpport

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"time"
)

const (
	// tlsHandshakeRecord is the first byte of a TLS client, with which no HTTP request begins.
	tlsHandshakeRecord = 0x16
	writeChunkBytes    = 64 << 10
)

// conn is a client's connection, in TLS or plain text as its first byte says. That byte is
// awaited in the first Read, and not in Accept, where a silent client would hold up the others.
type conn struct {
	*socket
	listener *limitListener
	// stream is the socket, or TLS over it. net/http reads before it writes or starts another goroutine.
	stream  io.ReadWriter
	sniffed bool
}

func newConn(accepted net.Conn, l *limitListener) *conn {
	s := &socket{Conn: accepted, writeTimeout: l.config.Timeouts.Write}
	return &conn{socket: s, listener: l, stream: s, sniffed: l.config.TLS == nil}
}

func (c *conn) Read(p []byte) (int, error) {
	if !c.sniffed {
		first := make([]byte, 1)
		if _, err := io.ReadFull(c.socket, first); err != nil {
			return 0, err
		}
		if c.sniffed, c.unread = true, first; first[0] == tlsHandshakeRecord {
			c.stream = tls.Server(c.socket, c.listener.config.TLS)
		}
	}
	return c.stream.Read(p)
}

func (c *conn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// Close sends no TLS alert, which could block. HTTP and the peer stream mark their own ends.
func (c *conn) Close() error {
	defer c.listener.remove(c)
	return c.socket.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) tlsState() *tls.ConnectionState {
	if secure, ok := c.stream.(*tls.Conn); ok {
		return new(secure.ConnectionState())
	}
	return nil
}

func (c *conn) setServing(serving bool) { c.listener.setServing(c, serving) }

// socket gives back the byte that was looked at, and gives up on a client that stops reading.
type socket struct {
	net.Conn
	unread       []byte
	writeTimeout time.Duration
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *socket) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, writeChunkBytes) {
		if err := s.SetWriteDeadline(time.Now().Add(s.writeTimeout)); err != nil {
			return written, err
		}
		n, err := s.Conn.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
