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
)

const anyPort = "127.0.0.1:0"

// Proxy is a Link to one server, with the address that clients dial.
type Proxy struct {
	Link
	Addr string
}

// StartProxy puts a proxy in front of the server at target.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return StartProxyAt(t, anyPort, target)
}

// StartProxyAt is StartProxy at a given loopback address, for which it waits while another test has it.
func StartProxyAt(t testing.TB, addr, target string) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Addr = serve(t, addr, func(ctx context.Context, client net.Conn) { p.carry(ctx, client, client, target) })
	return p
}

// startPeerProxy puts a proxy in front of a member's peer port. A peer stream
// opens with an HTTP request that names its sender, which picks the link.
func startPeerProxy(t testing.TB, target string, linkFrom func(sender string) *Link) (addr string) {
	t.Helper()
	return serve(t, anyPort, func(ctx context.Context, client net.Conn) {
		var opening bytes.Buffer
		request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(client, &opening)))
		if err != nil {
			return
		}
		linkFrom(request.Header.Get("X-Binraft-From")).carry(ctx, client, io.MultiReader(&opening, client), target)
	})
}

// serve handles each connection to the address that it returns, until the test ends.
func serve(t testing.TB, addr string, handle func(context.Context, net.Conn)) (bound string) {
	t.Helper()
	var listener net.Listener
	Eventually(t, addr+" to be free", func() (err error) {
		listener, err = net.Listen("tcp", addr)
		return err
	})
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
