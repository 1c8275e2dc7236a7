package binlogserver

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// tlsRequestBytes is the length of the packet that asks for TLS.
const tlsRequestBytes = 32

// handshakeConn edits the login, because go-mysql cannot offer compression or
// several statements at once, and fails on the zstd level that follows a client's
// attributes. It starts TLS itself, so that it sees the client's answer in the clear.
type handshakeConn struct {
	net.Conn
	tls               *tls.Config
	greeted, answered bool
	// hidden counts the packets that go-mysql has not seen: the request for TLS.
	hidden byte
	unread []byte
}

// Write takes one whole packet.
func (c *handshakeConn) Write(packet []byte) (int, error) {
	packet = bytes.Clone(packet)
	packet[3] += c.hidden
	if !c.greeted {
		c.greeted = true
		// After the version: its NUL, the connection id, 8 bytes of salt and a NUL.
		flags := packet[packetHeaderSize+bytes.IndexByte(packet[packetHeaderSize:], 0)+14:]
		flags[0] |= byte(mysql.CLIENT_COMPRESS)
		flags[5] |= byte(mysql.CLIENT_MULTI_STATEMENTS >> 16) // the upper half follows the collation and the status
		flags[6] |= byte(mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM >> 24)
	}
	return c.Conn.Write(packet)
}

func (c *handshakeConn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		packet, err := c.readPacket()
		if err != nil {
			return 0, err
		}
		packet[3] -= c.hidden
		if body := packet[packetHeaderSize:]; !c.answered && len(body) >= tlsRequestBytes {
			if len(body) == tlsRequestBytes && c.hidden == 0 {
				c.Conn, c.hidden = tls.Server(c.Conn, c.tls), 1
				continue
			}
			c.answered = true
			binary.LittleEndian.PutUint32(body, binary.LittleEndian.Uint32(body)&^mysql.CLIENT_CONNECT_ATTRS)
		}
		c.unread = packet
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *handshakeConn) readPacket() ([]byte, error) {
	var packet bytes.Buffer
	if _, err := io.CopyN(&packet, c.Conn, packetHeaderSize); err != nil {
		return nil, err
	}
	size := int64(binary.LittleEndian.Uint32(packet.Bytes())) & int64(mysql.MaxPayloadLen)
	if size >= maxLoginBytes {
		return nil, errLoginTooLarge
	}
	_, err := io.CopyN(&packet, c.Conn, size)
	return packet.Bytes(), err
}
