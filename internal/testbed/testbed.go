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
	"path/filepath"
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

const pollInterval = 20 * time.Millisecond

// Eventually calls check until it returns nil, and fails the test with its last
// error after Patience. It runs check on the caller's goroutine, so check may
// fail the test at once.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pollInterval)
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

// CacheDir returns the folder for what is kept between runs.
func CacheDir(t testing.TB) string {
	t.Helper()
	base := os.Getenv("XDG_CACHE_HOME")
	if base == "" {
		home, err := os.UserHomeDir()
		require.NoError(t, err)
		base = filepath.Join(home, ".cache")
	}
	dir := filepath.Join(base, "binraft")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	return dir
}

// Cached returns the folder of that name in the cache. If it is missing, fill
// makes it under a temporary name, while other tests that want it wait.
func Cached(t testing.TB, name string, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), name)
	defer lockCache(t, name)()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	unfinished := dir + ".unfinished"
	require.NoError(t, os.RemoveAll(unfinished))
	require.NoError(t, os.Mkdir(unfinished, 0o700))
	fill(unfinished)
	require.NoError(t, os.Rename(unfinished, dir))
	return dir
}

// lockCache takes the named lock, which holds across processes.
func lockCache(t testing.TB, name string) (unlock func()) {
	t.Helper()
	file, err := os.Create(filepath.Join(CacheDir(t), name+".lock"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { file.Close() }
}

// moduleRoot returns the folder of go.mod. Tests run in their package's folder.
func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test does not run inside the module")
	return ""
}
