package router

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience, poll = 20 * time.Second, time.Millisecond

func listen(t testing.TB) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// end is a test's end of a connection: a client's or a server's.
type end struct {
	*net.TCPConn
	t testing.TB
}

func newEnd(t testing.TB, conn net.Conn, err error) end {
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	return end{conn.(*net.TCPConn), t}
}

func (e end) say(text string) {
	_, err := e.Write(newPacket(0, []byte(text)))
	require.NoError(e.t, err)
}

func (e end) hear() string {
	e.t.Helper()
	packet, err := readPacket(e)
	require.NoError(e.t, err)
	return string(packet[headerBytes:])
}

func (e end) requireClosedWithoutAByte() {
	e.t.Helper()
	rest, err := io.ReadAll(e)
	require.NotErrorIs(e.t, err, os.ErrDeadlineExceeded)
	require.Empty(e.t, rest)
}

// fakeServer is a listener whose connections the test accepts and answers.
type fakeServer struct {
	t        testing.TB
	listener *net.TCPListener
	Target
}

func newFakeServer(t testing.TB, name string) fakeServer {
	listener := listen(t)
	require.NoError(t, listener.SetDeadline(time.Now().Add(patience)))
	return fakeServer{t, listener, Target{Name: name, Addr: listener.Addr().String()}}
}

func (s fakeServer) accept() end {
	conn, err := s.listener.Accept()
	return newEnd(s.t, conn, err)
}

func (s fakeServer) greet(client end) end {
	server := s.accept()
	server.say(s.Name)
	require.Equal(s.t, s.Name, client.hear())
	return server
}

// ports is a lone member with both ports. The test hands it each route, with a lease that lasts.
type ports struct {
	*Router
	t       testing.TB
	grantor *Grantor
	addrs   [2]string
}

func newPorts(t testing.TB, wait time.Duration, limit int) *ports {
	p := &ports{Router: newCluster(t, 1, Route{}).members[0].Router, t: t, grantor: NewGrantor(1, 0)}
	p.config.Wait = wait
	for _, kind := range []Kind{Write, Read} {
		listener := listen(t)
		p.addrs[kind] = listener.Addr().String()
		p.Serve(kind, listener, func() int { return limit })
	}
	t.Cleanup(func() {
		p.stop()
		p.awaitConnections(0, 0)
	})
	return p
}

func (p *ports) grant(route Route, planned bool) {
	p.update(func(h *Holder, now time.Duration) {
		h.SetLeader(1, now)
		h.Granted(p.grantor.Push(route, planned), now+time.Hour, now)
	})
}

func (p *ports) dial(kind Kind) end {
	conn, err := net.Dial("tcp", p.addrs[kind])
	return newEnd(p.t, conn, err)
}

func (p *ports) awaitConnections(open, waiting int) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		status := p.Status()
		return status.WriteConnections+status.ReadConnections == open && status.Waiting == waiting
	}, patience, poll)
}

// onlyRelay is the one connection to the source.
func (p *ports) onlyRelay() *relay {
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Len(p.t, p.source.relays, 1)
	return slices.Collect(maps.Keys(p.source.relays))[0]
}

func (p *ports) awaitHeld() {
	require.Eventually(p.t, func() bool { return p.onlyRelay().held.Load() == 1 }, patience, poll)
}

// session is a client that has sent a request through a port, and the source that has it.
func session(t testing.TB, kind Kind) (p *ports, route Route, client, server end) {
	p, source := newPorts(t, time.Minute, 10), newFakeServer(t, "source")
	route = Route{Source: source.Target}
	p.grant(route, false)
	client = p.dial(kind)
	server = source.greet(client)
	client.say("COMMIT")
	require.Equal(t, "COMMIT", server.hear())
	return p, route, client, server
}

func TestLargeStreamsAndHalfClosesPass(t *testing.T) {
	t.Parallel()
	p, _, client, server := session(t, Write)
	data := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	for _, direction := range [][2]end{{client, server}, {server, client}} {
		var sending sync.WaitGroup
		sending.Go(func() {
			_, err := direction[0].Write(data)
			assert.NoError(t, err)
			assert.NoError(t, direction[0].CloseWrite())
		})
		got, err := io.ReadAll(direction[1])
		sending.Wait()
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
	}
	p.awaitConnections(0, 0)
}

func TestAHeldReply(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(p *ports, route Route, server end) (passes bool){
		"passes when the hold ends": func(p *ports, route Route, _ end) bool { p.grant(route, false); return true },
		"ends at a fence":           func(p *ports, _ Route, _ end) bool { p.grant(fenced(1), false); return false },
		"ends at a planned fence":   func(p *ports, _ Route, _ end) bool { p.grant(fenced(1), true); return false },
		"ends at a missed fence": func(p *ports, route Route, _ end) bool {
			p.grant(routeTo(route.Source.Addr, 1), false)
			return false
		},
		"ends with the lapse of the lease": func(p *ports, _ Route, _ end) bool {
			p.update(func(h *Holder, _ time.Duration) { h.Expire(h.LapsesAt()) })
			return false
		},
		"ends if its source has shut down, although the hold goes on": func(p *ports, route Route, server end) bool {
			require.NoError(p.t, server.Close())
			require.Eventually(p.t, func() bool { return p.onlyRelay().upstream.hungUp() }, patience, poll)
			p.grant(held(route), false)
			return false
		},
		"ends if its source has shut down": func(p *ports, route Route, server end) bool {
			require.NoError(p.t, server.Close())
			require.Eventually(p.t, func() bool { return p.onlyRelay().upstream.hungUp() }, patience, poll)
			p.grant(route, false)
			return false
		},
	} {
		for _, kind := range []Kind{Write, Read} {
			t.Run(name, func(t *testing.T) {
				p, route, client, server := session(t, kind)
				p.grant(held(route), false)
				server.say("OK")
				p.awaitHeld()
				if then(p, route, server) {
					assert.Equal(t, "OK", client.hear())
				} else {
					client.requireClosedWithoutAByte()
				}
			})
		}
	}
}

func TestAReplyIsHeldOnceTheLeaseHasRunOut(t *testing.T) {
	t.Parallel()
	p, _, client, server := session(t, Write)
	p.update(func(h *Holder, now time.Duration) {
		h.leaseEnd = now + ms
		h.settle(now)
	})
	require.Eventually(t, func() bool { return p.Status().WaitReason != "" }, patience, poll)
	server.say("OK")
	p.awaitHeld()
	p.grant(fenced(1), false)
	client.requireClosedWithoutAByte()
}

func TestAPlannedFenceLetsTheLastReplyThroughAndNoRequest(t *testing.T) {
	t.Parallel()
	p, _, client, server := session(t, Write)
	p.update(func(h *Holder, now time.Duration) {
		h.Pushed(p.grantor.Push(fenced(1), true), now+time.Minute) // the drain lasts until the reply
	})
	closed, _ := p.closed()
	require.Zero(t, closed)
	client.say("INSERT")
	server.say("OK")
	assert.Equal(t, "OK", client.hear())
	client.requireClosedWithoutAByte()
	server.requireClosedWithoutAByte()
	assert.EqualValues(t, 1, p.pushed(t.Context(), Update{}))
}

func TestAPlannedFenceDoesNotAwaitALongQuery(t *testing.T) {
	t.Parallel()
	p, _, client, _ := session(t, Write)
	assert.EqualValues(t, 1, p.pushed(t.Context(), p.grantor.Push(fenced(1), true)))
	client.requireClosedWithoutAByte()
}

func TestANewClientOutwaitsEachKindOfDeadSource(t *testing.T) {
	t.Parallel()
	p, old, next := newPorts(t, time.Minute, 10), newFakeServer(t, "old"), newFakeServer(t, "next")
	client := p.dial(Write)
	p.awaitConnections(0, 1)
	p.grant(Route{Source: old.Target}, false)
	require.NoError(t, old.accept().Close())
	refuse(old.accept(), mysql.ER_SERVER_SHUTDOWN, "Server shutdown in progress")
	old.accept().requireClosedWithoutAByte() // it has not greeted in time
	silent := old.accept()
	p.grant(fenced(1), false)
	silent.requireClosedWithoutAByte()
	p.grant(Route{Source: next.Target, Fences: 1}, false)
	next.greet(client)
	p.awaitConnections(1, 0)
}

func TestAClientHearsWhyItGetsNoServer(t *testing.T) {
	t.Parallel()
	p, source := newPorts(t, 100*ms, 10), newFakeServer(t, "source")
	p.grant(fenced(1), false)
	assert.Equal(t, "\xff\x51\x04binraft member n1 found no server for its write port within 100ms: a failover is under way", p.dial(Write).hear())

	require.NoError(t, source.listener.Close())
	p.grant(Route{Source: source.Target, Fences: 1}, false)
	assert.Contains(t, p.dial(Read).hear(), "read port within 100ms: the source does not answer this member")
}

func TestTheSourcesOwnRefusalReachesTheClient(t *testing.T) {
	t.Parallel()
	p, source := newPorts(t, time.Minute, 10), newFakeServer(t, "source")
	p.grant(Route{Source: source.Target}, false)
	client := p.dial(Write)
	refuse(source.accept(), mysql.ER_CON_COUNT_ERROR, "Too many connections")
	assert.Equal(t, "\xff\x10\x04Too many connections", client.hear())
	client.requireClosedWithoutAByte()
}

func TestWaitingClientsAreBoundedAndLetGo(t *testing.T) {
	t.Parallel()
	p := newPorts(t, time.Minute, 2)
	first, second := p.dial(Write), p.dial(Read)
	p.awaitConnections(0, 2)
	assert.Contains(t, p.dial(Write).hear(), "\xff\x10\x04Too many connections")
	require.NoError(t, first.Close())
	p.awaitConnections(0, 1)
	p.Close(Read)
	second.requireClosedWithoutAByte()
}

func TestABareCheckLeavesNoBrokenHandshake(t *testing.T) {
	t.Parallel()
	p, source := newPorts(t, time.Minute, 10), newFakeServer(t, "source")
	p.grant(Route{Source: source.Target}, false)
	for method, want := range map[string]string{"sha256_password": "\x01\x00\x00\x01\x00", "mysql_native_password": "\x00\x00\x00\x01"} {
		awaitsGreeting := method == "sha256_password"
		check := p.dial(Write)
		server := source.accept()
		if !awaitsGreeting {
			require.NoError(t, check.Close())
		}
		if server.say("source"); awaitsGreeting {
			check.hear()
			require.NoError(t, check.Close())
		}
		assert.Contains(t, server.hear(), checkUser)
		server.say("\xfe" + method + "\x00")
		answer := make([]byte, len(want))
		_, err := io.ReadFull(server, answer)
		require.NoError(t, err)
		assert.Equal(t, want, string(answer))
	}
}

func TestTheReadPort(t *testing.T) {
	t.Parallel()
	p, source, a, b := newPorts(t, time.Minute, 10), newFakeServer(t, "source"), newFakeServer(t, "a"), newFakeServer(t, "b")
	connect := func(want fakeServer) (client, server end) {
		t.Helper()
		client = p.dial(Read)
		server = want.greet(client)
		client.say("SELECT")
		require.Equal(t, "SELECT", server.hear())
		return client, server
	}
	// A hold concerns only the source.
	p.grant(held(Route{Source: source.Target, Replicas: []Target{a.Target, b.Target}}), false)
	onA, serverA := connect(a)
	_, serverB := connect(b)
	require.NoError(t, serverB.Close())
	p.awaitConnections(1, 0)
	onB, _ := connect(b) // it has the fewest

	// One that lags keeps its connections, and one that is promoted does not.
	p.grant(Route{Source: b.Target, Fences: 1, Lagging: []Target{a.Target}}, false)
	onB.requireClosedWithoutAByte()
	serverA.say("row")
	assert.Equal(t, "row", onA.hear())
	connect(b)

	require.NoError(t, a.listener.Close())
	p.grant(Route{Source: source.Target, Fences: 2, Replicas: []Target{a.Target, b.Target}}, false)
	connect(b)
	connect(b) // after a has refused
	require.NoError(t, b.listener.Close())
	connect(source)

	p.update(func(h *Holder, _ time.Duration) { h.Expire(h.LapsesAt()) })
	onA.requireClosedWithoutAByte()
}

func FuzzReadPacket(f *testing.F) {
	f.Add(newPacket(0, []byte("\xff\x10\x04")))
	f.Add([]byte("HTTP/1.1 400"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if packet, err := readPacket(bytes.NewReader(data)); err == nil {
			require.Equal(t, data[:len(packet)], packet)
			require.Greater(t, len(packet), headerBytes)
			require.True(t, errorCode(packet) == 0 || packet[headerBytes] == mysql.ERR_HEADER)
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	_, _, client, server := session(b, Write)
	go func() {
		for packet := make([]byte, 64); ; {
			if _, err := io.ReadFull(server.TCPConn, packet); err != nil {
				return
			}
			_, _ = server.Write(packet)
		}
	}()
	b.ReportAllocs()
	for packet := make([]byte, 64); b.Loop(); {
		_, _ = client.Write(packet)
		if _, err := io.ReadFull(client.TCPConn, packet); err != nil {
			b.Fatal(err)
		}
	}
}

func TestAHeldRequestOfAClientThatHasLeftNeverReachesTheSource(t *testing.T) {
	t.Parallel()
	p, route, client, server := session(t, Write)
	p.grant(held(route), false)
	client.say("COMMIT")
	p.awaitHeld()
	relay := p.onlyRelay()
	require.NoError(t, client.Close())
	require.Eventually(t, relay.client.hungUp, patience, poll)
	p.grant(route, false)
	server.requireClosedWithoutAByte()
}
