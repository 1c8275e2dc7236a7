package testbed

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func startEcho(t *testing.T) string {
	return serve(t, anyPort, func(_ context.Context, conn net.Conn) { _, _ = io.Copy(conn, conn) })
}

func send(t *testing.T, addr, text string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(Patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn
}

func requireRead(t *testing.T, conn net.Conn, want string) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func requireClosed(t *testing.T, conn net.Conn) {
	_, err := conn.Read(make([]byte, 1))
	require.Error(t, err)
}

func TestBlackholeHoldsBytesUntilHealed(t *testing.T) {
	proxy := StartProxy(t, startEcho(t))
	held := proxy.BlackholeAfter(ToClient, 3)
	conn := send(t, proxy.Addr, "abcdef")
	Receive(t, "the limit", held)
	requireRead(t, conn, "abc")
	require.EqualValues(t, 3, proxy.Passed(ToClient))
	proxy.Heal()
	requireRead(t, conn, "def")
}

func TestCutAfterDropsOnce(t *testing.T) {
	proxy := StartProxy(t, startEcho(t))
	cut := proxy.CutAfter(ToClient, 2)
	conn := send(t, proxy.Addr, "abcdef")
	requireRead(t, conn, "ab")
	requireClosed(t, conn)
	Receive(t, "the cut", cut)
	requireRead(t, send(t, proxy.Addr, "again"), "again")
}

func TestCutRefusesUntilHealed(t *testing.T) {
	proxy := StartProxy(t, startEcho(t))
	conn := send(t, proxy.Addr, "a")
	requireRead(t, conn, "a")
	proxy.Cut()
	requireClosed(t, conn)
	requireClosed(t, send(t, proxy.Addr, "b"))
	proxy.Heal()
	requireRead(t, send(t, proxy.Addr, "c"), "c")
}

func TestDelayAndThrottleHoldBytesBack(t *testing.T) {
	proxy := StartProxy(t, startEcho(t))
	proxy.Delay(ToServer, 30*time.Millisecond)
	proxy.Throttle(ToClient, 100)
	start := time.Now()
	requireRead(t, send(t, proxy.Addr, "abc"), "abc")
	require.GreaterOrEqual(t, time.Since(start), 60*time.Millisecond)
}

func TestDelayDoesNotHoldTheSenderBack(t *testing.T) {
	proxy := StartProxy(t, startEcho(t))
	proxy.Delay(ToServer, time.Hour)
	// This is far more than the sockets can buffer.
	_, err := send(t, proxy.Addr, "a").Write(make([]byte, 64<<20))
	require.NoError(t, err)
	require.Zero(t, proxy.Passed(ToServer))
}

func TestPeerProxyPicksTheSendersLink(t *testing.T) {
	links := map[string]*Link{"n1": {}, "n2": {}}
	addr := startPeerProxy(t, startEcho(t), func(sender string) *Link { return links[sender] })
	opening := func(sender string) string {
		return fmt.Sprintf("GET /stream HTTP/1.1\r\nHost: peer\r\nX-Binraft-From: %s\r\n\r\nmessages", sender)
	}
	links["n1"].Cut()
	requireClosed(t, send(t, addr, opening("n1")))
	requireRead(t, send(t, addr, opening("n2")), opening("n2"))
}
