package router

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// This file has all that the router knows of MySQL's protocol: the packets before a client's first byte.

const (
	headerBytes = 4
	// maxHandshakeBytes is well above any greeting, and maxMessageLength what clients keep of an error.
	maxHandshakeBytes, maxMessageLength = 4096, 511

	// checkUser is the name under which a server hears of a client that left without a word.
	checkUser        = "binraft_port_check"
	utf8mb4GeneralCI = 45
	dismissTimeout   = 500 * time.Millisecond
)

// readPacket returns a small packet with its header.
func readPacket(from io.Reader) ([]byte, error) {
	packet := make([]byte, headerBytes, 128)
	if _, err := io.ReadFull(from, packet); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint32(packet) & 0xffffff
	if length == 0 || length > maxHandshakeBytes {
		return nil, errors.New("the answer is not a MySQL server's")
	}
	packet = append(packet, make([]byte, length)...)
	if _, err := io.ReadFull(from, packet[headerBytes:]); err != nil {
		return nil, err
	}
	return packet, nil
}

func newPacket(sequence byte, payload []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(payload))|uint32(sequence)<<24), payload...)
}

// errorCode is 0 unless the packet is an error.
func errorCode(packet []byte) uint16 {
	if len(packet) < headerBytes+3 || packet[headerBytes] != mysql.ERR_HEADER {
		return 0
	}
	return binary.LittleEndian.Uint16(packet[headerBytes+1:])
}

// refuse answers in place of the greeting, and closes. So few bytes never wait for the client.
func refuse(client net.Conn, code uint16, message string) {
	payload := binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, code)
	_, _ = client.Write(newPacket(0, append(payload, message[:min(len(message), maxMessageLength)]...)))
	_ = client.Close()
}

// dismiss closes a connection whose greeting no client will answer. MySQL blocks a host after max_connect_errors
// broken handshakes, which would shut out all of this member's clients. It does not count a refused login, so this makes one.
func dismiss(server net.Conn, greeting []byte) {
	defer server.Close()
	if errorCode(greeting) != 0 || server.SetDeadline(time.Now().Add(dismissTimeout)) != nil {
		return
	}
	login := binary.LittleEndian.AppendUint32(nil, mysql.CLIENT_PROTOCOL_41|mysql.CLIENT_SECURE_CONNECTION|mysql.CLIENT_PLUGIN_AUTH)
	login = binary.LittleEndian.AppendUint32(login, maxHandshakeBytes)
	login = append(append(login, utf8mb4GeneralCI), make([]byte, 23)...)
	login = append(login, checkUser+"\x00\x00"+mysql.AUTH_CACHING_SHA2_PASSWORD+"\x00"...) // with an empty password
	if _, err := server.Write(newPacket(1, login)); err != nil {
		return
	}
	// The server may ask for the password again, by another method.
	if reply, err := readPacket(server); err == nil && reply[headerBytes] == mysql.EOF_HEADER {
		password := []byte{0}
		if bytes.HasPrefix(reply[headerBytes+1:], []byte(mysql.AUTH_NATIVE_PASSWORD)) {
			password = nil // this method takes a zero byte for a broken handshake
		}
		_, _ = server.Write(newPacket(reply[headerBytes-1]+1, password))
		_, _ = readPacket(server)
	}
}
