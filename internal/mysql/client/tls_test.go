package client

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/sslmode"
)

func framed(sequence byte, payload ...[]byte) []byte {
	body := slices.Concat(payload...)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))|uint32(sequence)<<24), body...)
}

// greeter is a server that answers every TLS handshake with the same bytes, and lets any plain login in.
type greeter struct {
	version string
	noTLS   bool
	answer  []byte
	reset   bool
}

// serve returns "tls" or "plain" for how the client began, or "" if it left first.
func (g greeter) serve(conn *net.TCPConn) string {
	defer conn.Close()
	capabilities := mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_SSL
	if g.noTLS {
		capabilities &^= mysql.CLIENT_SSL
	}
	_, _ = conn.Write(framed(0, []byte("\x0a"+g.version+"\x00\x01\x00\x00\x00saltsalt\x00"), binary.LittleEndian.AppendUint16(nil, uint16(capabilities)),
		[]byte("\x2d\x02\x00\x08\x00\x15"), make([]byte, 10), []byte("saltsaltsalt\x00"+mysql.AUTH_NATIVE_PASSWORD+"\x00")))
	var header [5]byte
	if _, err := io.ReadFull(conn, header[:4]); err != nil {
		return ""
	}
	login := make([]byte, binary.LittleEndian.Uint16(header[:]))
	if _, err := io.ReadFull(conn, login); err != nil {
		return ""
	}
	if binary.LittleEndian.Uint32(login)&mysql.CLIENT_SSL == 0 {
		_, _ = conn.Write(framed(2, make([]byte, 7)))
		return "plain"
	}
	_, _ = io.ReadFull(conn, header[:])
	_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint16(header[3:])))
	if _, _ = conn.Write(g.answer); g.reset {
		_ = conn.SetLinger(0)
	}
	return "tls"
}

func TestOnlyAServerWithoutUsableTLSGetsPlainText(t *testing.T) {
	alert := func(code byte) []byte { return []byte{21, 3, 3, 0, 2, 2, code} }
	badHandshake := framed(2, []byte("\xff\x13\x04Bad handshake"))
	thrice, once := []string{"tls", "tls", "tls"}, []string{"tls"}
	for name, test := range map[string]struct {
		server greeter
		mode   string
		want   []string
	}{
		"a reset":                 {server: greeter{version: "8.4.2", reset: true}, want: thrice},
		"a close":                 {server: greeter{version: "5.7.44"}, want: thrice},
		"half a record":           {server: greeter{version: "8.4.2", answer: []byte{22, 3, 3, 0, 90, 2}}, want: thrice},
		"an internal error":       {server: greeter{version: "8.4.2", answer: alert(80)}, want: thrice},
		"the server gave up":      {server: greeter{version: "8.4.2", answer: badHandshake}, want: thrice},
		"no TLS":                  {server: greeter{version: "8.4.2", noTLS: true}, want: []string{"", "plain"}},
		"no cipher in common":     {server: greeter{version: "8.4.2", answer: alert(40)}, want: []string{"tls", "plain"}},
		"no version in common":    {server: greeter{version: "8.0.20", answer: alert(70)}, want: []string{"tls", "plain"}},
		"yaSSL":                   {server: greeter{version: "5.7.20", answer: badHandshake}, want: []string{"tls", "plain"}},
		"a member without TLS":    {server: greeter{version: "8.4.2-binraft", noTLS: true}, mode: sslmode.Preferred, want: []string{""}},
		"no cipher, but required": {server: greeter{version: "8.4.2", answer: alert(40)}, mode: sslmode.Required, want: once},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			require.NoError(t, err)
			var began []string
			var serving sync.WaitGroup
			serving.Go(func() {
				for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
					began = append(began, test.server.serve(conn))
				}
			})
			conn, err := Connect(t.Context(), Endpoint{Addr: listener.Addr().String(), User: "u", Password: "p", TLS: TLS{Mode: test.mode}})
			require.NoError(t, listener.Close())
			serving.Wait()
			require.Equal(t, test.want, began, "%v", err)
			if slices.Contains(began, "plain") {
				require.NoError(t, err)
				require.Equal(t, NoTLS, conn.TLSInUse())
			} else {
				require.Error(t, err)
				require.True(t, test.mode != "" || Retryable(err), "a job must try again after %v", err)
			}
		})
	}
}
