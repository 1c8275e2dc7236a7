package binlogserver

import (
	"bytes"
	"encoding/binary"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// handshakeConn lets go-mysql finish a login that a Port has begun. It drops go-mysql's own greeting, and gives it the client's answer.
type handshakeConn struct {
	net.Conn
	greeted bool
	// hidden counts the packets that go-mysql has not seen: the request for TLS.
	hidden byte
	unread []byte
	// salt is the latest that the client was sent, which its proof is made with.
	salt []byte
}

func newHandshakeConn(conn net.Conn, arrival Arrival) *handshakeConn {
	answer := bytes.Clone(arrival.Answer)
	hidden := answer[3] - 1
	answer[3] = 1
	// go-mysql fails on the zstd level that follows a client's attributes.
	flags := answer[packetHeaderSize:]
	binary.LittleEndian.PutUint32(flags, binary.LittleEndian.Uint32(flags)&^mysql.CLIENT_CONNECT_ATTRS)
	return &handshakeConn{Conn: conn, hidden: hidden, unread: answer, salt: arrival.Salt}
}

// Write takes one whole packet.
func (c *handshakeConn) Write(packet []byte) (int, error) {
	if !c.greeted {
		c.greeted = true
		return len(packet), nil
	}
	packet = bytes.Clone(packet)
	if packet[3] += c.hidden; packet[packetHeaderSize] == mysql.EOF_HEADER {
		// A switch to another plugin has its name and a new salt, each with a NUL after it.
		_, c.salt, _ = bytes.Cut(packet[packetHeaderSize:len(packet)-1], []byte{0})
	}
	return c.Conn.Write(packet)
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		packet, err := readLoginPacket(c.Conn)
		if err != nil {
			return 0, err
		}
		packet[3] -= c.hidden
		c.unread = packet
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
