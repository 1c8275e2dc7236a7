package binlogserver

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"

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
	// salt is the latest that the client was sent, which its proof is made with. go-mysql does not tell it to an AuthenticationProvider.
	salt []byte
}

// Write takes one whole packet.
func (c *handshakeConn) Write(packet []byte) (int, error) {
	packet = bytes.Clone(packet)
	packet[3] += c.hidden
	if !c.greeted {
		c.greeted = true
		// After the version come the connection id, 8 bytes of salt, a NUL and the flags.
		_, rest, _ := bytes.Cut(packet[packetHeaderSize:], []byte{0})
		flags := rest[13:]
		flags[0] |= byte(mysql.CLIENT_COMPRESS)
		flags[5] |= byte(mysql.CLIENT_MULTI_STATEMENTS >> 16) // the upper half follows the collation and the status
		flags[6] |= byte(mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM >> 24)
		c.salt = slices.Concat(rest[4:12], flags[18:30]) // the second part follows the salt's length and 10 reserved bytes
	} else if packet[packetHeaderSize] == mysql.EOF_HEADER {
		// A switch to another plugin has its name and a new salt, each with a NUL after it.
		_, c.salt, _ = bytes.Cut(packet[packetHeaderSize:len(packet)-1], []byte{0})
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
