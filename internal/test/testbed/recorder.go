package testbed

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
)

// Recorder is a relay that keeps all that passes it, so that a test can see what is sent in clear.
type Recorder struct {
	Addr string

	mu     sync.Mutex
	passed [][]byte // one for each direction of each connection
}

// StartRecorder puts a recorder in front of the server at target.
func StartRecorder(t testing.TB, target string) *Recorder {
	t.Helper()
	r := &Recorder{}
	r.Addr = serve(t, anyPort, func(_ context.Context, client net.Conn) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		var both sync.WaitGroup
		both.Go(func() { r.copy(server, client) })
		both.Go(func() { r.copy(client, server) })
		both.Wait()
	})
	return r
}

func (r *Recorder) copy(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	r.mu.Lock()
	i := len(r.passed)
	r.passed = append(r.passed, nil)
	r.mu.Unlock()
	chunk := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(chunk)
		r.mu.Lock()
		r.passed[i] = append(r.passed[i], chunk[:n]...)
		r.mu.Unlock()
		if _, err := to.Write(chunk[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// Passed returns all that has passed so far, in both directions.
func (r *Recorder) Passed() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(r.passed...)
}
