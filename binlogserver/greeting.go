package binlogserver

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	// tlsRequestBytes is the length of the packet that asks for TLS. An answer to the greeting has the account's name after as many.
	tlsRequestBytes = 32
	saltBytes       = 20

	capabilities = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_LONG_FLAG | mysql.CLIENT_CONNECT_WITH_DB | mysql.CLIENT_PROTOCOL_41 |
		mysql.CLIENT_TRANSACTIONS | mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_CONNECT_ATTRS |
		mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA | mysql.CLIENT_SESSION_TRACK | mysql.CLIENT_MULTI_RESULTS | mysql.CLIENT_PS_MULTI_RESULTS |
		mysql.CLIENT_SSL | mysql.CLIENT_COMPRESS | mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_ZSTD_COMPRESSION_ALGORITHM
)

// Arrival is a login as far as a Port has taken it. Any member that has the account's channel can finish it.
type Arrival struct {
	ID uint32 `json:"id"`
	// User is the account as the client has named it, and Account the name that its channel has for it.
	User    string `json:"user"`
	Account string `json:"account"`
	// Answer is the client's packet, with a proof that was made for Salt.
	Answer []byte `json:"answer"`
	Salt   []byte `json:"salt"`
	// From is the client's address, and Port what it has dialled. Via names the member there, if that is another.
	From       netip.AddrPort `json:"from"`
	Port       int            `json:"port"`
	Via        string         `json:"via,omitempty"`
	TLSVersion string         `json:"tls_version,omitempty"`
	TLSCipher  string         `json:"tls_cipher,omitempty"`
	// Private is set for a child process of a member.
	Private *Private `json:"private,omitempty"`
}

// Private is the login of a job or a subscription that a member runs, which needs no account.
type Private struct {
	Password string `json:"password"`
	// Hold is the one that all its calls on holds mean. With "" it changes none, as its hold is moved for it.
	Hold string `json:"hold,omitempty"`
	// Of names the job or the subscription.
	Of string `json:"of"`
}

// Refuse ends the login with an error.
func (a Arrival) Refuse(conn io.Writer, code uint16, message string) {
	_, _ = conn.Write(errorPacket(a.Answer[3]+1, code, "#HY000"+message))
}

// PassLogin copies a server's packets to its client, up to the one that lets it in.
func PassLogin(client io.Writer, server io.Reader) error {
	for {
		packet, err := readLoginPacket(server)
		if err == nil {
			_, err = client.Write(packet)
		}
		if err != nil || len(packet) > packetHeaderSize && packet[packetHeaderSize] == mysql.OK_HEADER {
			return err
		}
	}
}

func errorPacket(sequence byte, code uint16, message string) []byte {
	return framed(sequence, append(binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, code), message...))
}

func framed(sequence byte, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))|uint32(sequence)<<24), body...)
}

// greeting is MySQL's Protocol::HandshakeV10. go-mysql's cannot offer compression, or several statements at once.
func greeting(version, plugin string, id uint32, salt []byte) []byte {
	le, flags := binary.LittleEndian, capabilities
	body := le.AppendUint32(fmt.Appendf([]byte{10}, "%s\x00", version), id)
	body = le.AppendUint16(append(append(body, salt[:8]...), 0), uint16(flags))
	body = le.AppendUint16(append(body, utf8mb4GeneralCI, 0, 0), uint16(flags>>16))
	body = append(append(body, saltBytes+1), make([]byte, 10)...)
	return framed(0, fmt.Appendf(body, "%s\x00%s\x00", salt[8:], plugin))
}

// greet returns the connection under the TLS that the client may have asked for.
func (p *Port) greet(conn net.Conn, id uint32) (net.Conn, Arrival, error) {
	arrival := Arrival{ID: id, Salt: []byte(rand.Text()[:saltBytes])}
	if local, is := conn.LocalAddr().(*net.TCPAddr); is {
		from := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
		arrival.Port, arrival.From = local.Port, netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
	}
	version, plugin := p.config.Greeting()
	err := conn.SetDeadline(time.Now().Add(loginTimeout))
	if err == nil {
		_, err = conn.Write(greeting(version, plugin, id, arrival.Salt))
	}
	if err == nil {
		arrival.Answer, err = readLoginPacket(conn)
	}
	if len(arrival.Answer) == packetHeaderSize+tlsRequestBytes {
		secure := tls.Server(conn, p.config.TLS)
		conn = secure
		arrival.Answer, err = readLoginPacket(secure)
		arrival.TLSCipher = tls.CipherSuiteName(secure.ConnectionState().CipherSuite)
		arrival.TLSVersion = strings.Replace(tls.VersionName(secure.ConnectionState().Version), " ", "v", 1)
	}
	if err == nil {
		arrival.User, err = userIn(arrival.Answer)
	}
	if refusal, is := errors.AsType[*mysql.MyError](err); is {
		p.config.Logger.WithField("client", arrival.From.String()).WithField("reason", refusal.Message).Debug("refused a login")
		arrival.Refuse(conn, refusal.Code, refusal.Message)
	}
	arrival.Account = arrival.User
	return conn, arrival, err
}

func userIn(answer []byte) (string, error) {
	user, _, ended := bytes.Cut(answer[min(packetHeaderSize+tlsRequestBytes, len(answer)):], []byte{0})
	if !ended {
		return "", mysql.NewDefaultError(mysql.ER_HANDSHAKE_ERROR)
	}
	return string(user), nil
}

// readLoginPacket returns a packet with its header, or only that with errLoginTooLarge.
func readLoginPacket(conn io.Reader) ([]byte, error) {
	var packet bytes.Buffer
	if _, err := io.CopyN(&packet, conn, packetHeaderSize); err != nil {
		return nil, err
	}
	size := int64(binary.LittleEndian.Uint32(packet.Bytes())) & int64(mysql.MaxPayloadLen)
	if size >= maxLoginBytes {
		return packet.Bytes(), errLoginTooLarge
	}
	if _, err := io.CopyN(&packet, conn, size); err != nil {
		return nil, err
	}
	return packet.Bytes(), nil
}
