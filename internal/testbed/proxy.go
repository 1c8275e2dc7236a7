package testbed

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy is a Link to one server, with the address that clients dial.
type Proxy struct {
	Link
	Addr string
}

// StartProxy puts a proxy in front of the server at target.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Addr = serve(t, func(ctx context.Context, client net.Conn) { p.carry(ctx, client, client, target) })
	return p
}

// startPeerProxy puts a proxy in front of a member's peer port. A peer stream
// opens with an HTTP request that names its sender, which picks the link.
func startPeerProxy(t testing.TB, target string, linkFrom func(sender string) *Link) (addr string) {
	t.Helper()
	return serve(t, func(ctx context.Context, client net.Conn) {
		var opening bytes.Buffer
		request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(client, &opening)))
		if err != nil {
			return
		}
		linkFrom(request.Header.Get("X-Binraft-From")).carry(ctx, client, io.MultiReader(&opening, client), target)
	})
}

// serve handles each connection to the address that it returns, until the test ends.
func serve(t testing.TB, handle func(context.Context, net.Conn)) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer client.Close()
				defer context.AfterFunc(ctx, func() { client.Close() })()
				handle(ctx, client)
			})
		}
	})
	t.Cleanup(func() {
		cancel()
		listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}
