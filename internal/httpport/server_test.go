package httpport

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience  = time.Minute
	withToken = "Host: member\r\nAuthorization: token\r\n"
)

func start(t *testing.T, config Config, handler http.HandlerFunc) (addr string) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	config.TLS, config.Logger = &tls.Config{Certificates: donor.TLS.Certificates}, logger
	config.Trusted = func(r *http.Request) bool { return r.Header.Get("Authorization") == "token" }
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(Serve(listener, handler, config))
	return listener.Addr().String()
}

func send(t *testing.T, addr string, secure bool, text string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	if secure {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	}
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn
}

func answer(t *testing.T, conn net.Conn) string {
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func requireClosed(t *testing.T, conn net.Conn) {
	_, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestOnePortTakesTLSAndPlainText(t *testing.T) {
	const get = "GET / HTTP/1.1\r\n" + withToken + "\r\n"
	tell := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS != nil) }
	both := start(t, Config{MaxConnections: 9}, tell)
	send(t, both, false, "") // a silent client holds nobody up
	assert.Equal(t, "true", answer(t, send(t, both, true, get)))
	assert.Equal(t, "false", answer(t, send(t, both, false, get)))

	only := start(t, Config{MaxConnections: 9, OnlyTLS: true}, tell)
	assert.Equal(t, "true", answer(t, send(t, only, true, get)))
	assert.Contains(t, answer(t, send(t, only, false, get)), "https")
}

func TestEveryWaitForAClientEnds(t *testing.T) {
	const brief = 500 * time.Millisecond
	stalled := make(chan error, 1)
	addr := start(t, Config{MaxConnections: 99, Timeouts: Timeouts{brief, brief, brief, brief}}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/endless":
			var err error
			for chunk := make([]byte, 1<<20); err == nil; {
				_, err = w.Write(chunk)
			}
			stalled <- err
		case "/poll":
			_, _ = io.ReadAll(r.Body)
			select {
			case <-time.After(3 * brief):
				fmt.Fprint(w, "waited")
			case <-r.Context().Done():
			}
		}
	})
	polls := []net.Conn{
		send(t, addr, true, "GET /poll HTTP/1.1\r\n"+withToken+"\r\n"),
		send(t, addr, false, "POST /poll HTTP/1.1\r\n"+withToken+"Content-Length: 2\r\n\r\n{}"),
	}
	send(t, addr, false, "GET /endless HTTP/1.1\r\n"+withToken+"\r\n")
	waiting := map[string]net.Conn{}
	for name, text := range map[string]string{
		"silence":                  "",
		"half a handshake":         "\x16\x03\x01",
		"half the headers":         "GET / HTTP/1.1\r\n",
		"no body":                  "POST / HTTP/1.1\r\nHost: member\r\nContent-Length: 9\r\n\r\n",
		"no body, with the token":  "POST / HTTP/1.1\r\n" + withToken + "Content-Length: 9\r\n\r\n",
		"no chunk":                 "GET / HTTP/1.1\r\nHost: member\r\nTransfer-Encoding: chunked\r\n\r\n",
		"no body, with no handler": "OPTIONS * HTTP/1.1\r\nHost: member\r\nContent-Length: 9\r\n\r\n",
		"no second request":        "GET / HTTP/1.1\r\nHost: member\r\n\r\n",
	} {
		waiting[name] = send(t, addr, false, text)
	}
	for name, conn := range waiting {
		t.Run(name, func(t *testing.T) { requireClosed(t, conn) })
	}
	assert.ErrorIs(t, <-stalled, os.ErrDeadlineExceeded, "a reply that nobody reads")
	for _, poll := range polls {
		assert.Equal(t, "waited", answer(t, poll), "a handler may take longer than every timeout")
	}
}

func TestAtTheLimitIdleConnectionsMakeRoom(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	addr := start(t, Config{MaxConnections: 3, Timeouts: Timeouts{time.Hour, time.Hour, time.Hour, time.Hour}}, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.ReadAll(r.Body); r.URL.Path == "/long" {
			close(entered)
			<-release
		}
		fmt.Fprint(w, "served")
	})
	long := send(t, addr, false, "POST /long HTTP/1.1\r\n"+withToken+"Content-Length: 2\r\n\r\n{}")
	<-entered
	idle := []net.Conn{send(t, addr, false, "POST / HTTP/1.1\r\n"+withToken+"Content-Length: 2\r\n\r\n")}
	for range 5 {
		idle = append(idle, send(t, addr, false, ""))
	}
	assert.Equal(t, "served", answer(t, send(t, addr, false, "GET / HTTP/1.1\r\n"+withToken+"\r\n")))
	for _, conn := range idle[:5] {
		requireClosed(t, conn)
	}
	close(release)
	assert.Equal(t, "served", answer(t, long))
}

func TestTheHostWithTheMostIdleConnectionsLosesOne(t *testing.T) {
	ago := func(seconds int) time.Time { return time.Now().Add(-time.Duration(seconds) * time.Second) }
	oldestOfFlood := &conn{}
	g := &limitListener{conns: map[*conn]connState{
		{}: {"member", ago(9)}, {}: {"member", time.Time{}}, {}: {"member", time.Time{}},
		oldestOfFlood: {"flood", ago(2)}, {}: {"flood", ago(1)},
	}}
	assert.Same(t, oldestOfFlood, g.longestIdle())
}
