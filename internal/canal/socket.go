package canal

import (
	"io"
	"net"
	"time"
)

const (
	// silenceLimit is about how long a client's host may be gone before its connection ends, and frees its subscription.
	silenceLimit = 25 * time.Second
	writeTimeout = time.Minute
	// lingerTimeout lets a refused client finish sending, so that it sees the refusal and no reset.
	lingerTimeout, maxLingerBytes = time.Second, 16 << 20
)

// socket is a client's connection.
type socket struct {
	net.Conn
	// tcp is the same connection, or nil if it is of another kind.
	tcp *net.TCPConn
}

func newSocket(conn net.Conn) socket {
	tcp, _ := conn.(*net.TCPConn)
	if tcp != nil {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: silenceLimit * 2 / 5, Interval: silenceLimit / 5, Count: 3})
		limitRetransmission(tcp)
	}
	return socket{conn, tcp}
}

// Read acknowledges at once. Canal's client writes a length and a body apart, under Nagle's algorithm, so
// the body of every call would wait 40 ms for a delayed acknowledgement of its length.
func (s socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 && s.tcp != nil {
		acknowledgeNow(s.tcp)
	}
	return n, err
}

// Write gives up on a client that stops reading.
func (s socket) Write(p []byte) (int, error) {
	if err := s.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

// refuse sends a last packet, and waits a moment for the client to close.
func (s socket) refuse(cause error) {
	_ = s.SetDeadline(time.Now().Add(lingerTimeout))
	if _, err := s.Conn.Write(refusal(cause)); err == nil && s.tcp != nil && s.tcp.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, s.Conn, maxLingerBytes)
	}
}
