// Package testbed runs real MySQL servers and real binraft processes on
// loopback, with the faults, readers and writers that tests aim at them.
//
// Whatever a test starts ends with that test. Methods take the test that they
// should fail, so subtests can share what their parent started. The package
// imports none of the server's code: it judges the product from outside.
package testbed

import (
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The replication account, which every MySQL server and every cluster has.
const (
	User     = "repl"
	Password = "repl-Secret-1"
)

// Patience is how long a wait lasts before it fails the test. It is generous,
// as it bounds a hang and says nothing of speed.
const Patience = 90 * time.Second

// Between two checks, a wait pauses for several times as long as the check took, and for
// a share of the time that it has waited, from shortestPause to longestPause.
// A check that starts a process or asks every member would else use up a processor.
const (
	shortestPause  = 20 * time.Millisecond
	pausePerCheck  = 4
	waitedPerPause = 10
)

// leaveOutOfShort skips the test under go test -short, which is how make quick
// picks the tests that need no server. Whatever installs or builds a server calls it.
// Without -short, a server that cannot be had fails the test.
func leaveOutOfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts a server, so it runs in make test and not under -short")
	}
}

// Long leaves a costly scenario to make chaos and make race, so that make test stays within ten minutes.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("TESTBED_LONG") == "" {
		t.Skip("a long scenario: make chaos RUN=Long runs it, as does TESTBED_LONG=1")
	}
}

// Eventually calls check until it returns nil, and fails the test with its last
// error after Patience. It runs check on the caller's goroutine, so check may
// fail the test at once.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > Patience {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(min(max(pausePerCheck*time.Since(began), time.Since(start)/waitedPerPause, shortestPause), longestPause))
	}
}

// Receive returns the next value of ch, or fails the test after Patience.
func Receive[T any](t testing.TB, what string, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(Patience):
		t.Fatalf("waited %v for %s", Patience, what)
		panic("unreachable")
	}
}

// FreeAddr reserves a loopback address until the test ends.
//
// The port lies below the ephemeral range, so no outgoing connection takes it
// while its server restarts. A UDP socket of the same number is the lock that
// keeps other tests off it, in this process or another.
func FreeAddr(t testing.TB) string {
	t.Helper()
	const firstPort, ports = 20000, 12000
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(firstPort+rand.IntN(ports))
		lock, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		// A child that is being forked would hold the probe open past its Close.
		syscall.ForkLock.RLock()
		probe, err := net.Listen("tcp", addr)
		if err == nil {
			err = probe.Close()
		}
		syscall.ForkLock.RUnlock()
		if err != nil {
			lock.Close()
			continue
		}
		t.Cleanup(func() { lock.Close() })
		return addr
	}
	t.Fatal("no free loopback port")
	return ""
}

// SplitAddr returns the host and the port of addr.
func SplitAddr(t testing.TB, addr string) (host, port string) {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	return host, port
}
