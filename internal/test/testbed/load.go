package testbed

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

// Script returns the statements of a session's next round.
type Script func(*rand.Rand) []string

// LoadOptions describe a load.
type LoadOptions struct {
	Seed     uint64
	Pause    time.Duration // after each round
	Database string        // the sessions' default, if any
	// MayConflict rolls back a round that the server refuses, where else the test would fail.
	MayConflict bool
}

// Load runs a test's own statements on a server, in the background.
type Load struct {
	rounds  atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

// StartLoad repeats each script in a session of its own, until Stop or the end of the test.
func StartLoad(t testing.TB, server *MySQL, options LoadOptions, scripts ...Script) *Load {
	t.Helper()
	l := &Load{}
	for i, script := range scripts {
		conn, random := server.Connect(t), rand.New(rand.NewPCG(options.Seed, uint64(i)))
		if options.Database != "" {
			require.NoError(t, conn.UseDB(options.Database))
		}
		l.running.Go(func() {
			for ; !l.stopped.Load(); time.Sleep(options.Pause) {
				err := execute(conn, script(random))
				if code := ErrorCode(err); err == nil {
					l.rounds.Add(1)
				} else if !options.MayConflict || code == 0 || code == mysql.ER_PARSE_ERROR || execute(conn, []string{"ROLLBACK"}) != nil {
					t.Errorf("the load failed: %v", err)
					return
				}
			}
		})
	}
	t.Cleanup(l.Stop)
	return l
}

// execute runs statements up to the first error.
func execute(conn *client.Conn, statements []string) error {
	for _, statement := range statements {
		if _, err := conn.Execute(statement); err != nil {
			return fmt.Errorf("%.200s: %w", statement, err)
		}
	}
	return nil
}

// Stop lets each session finish its round.
func (l *Load) Stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

// WaitForMore waits until n more rounds have succeeded.
func (l *Load) WaitForMore(t testing.TB, n int) {
	t.Helper()
	want := l.rounds.Load() + int64(n)
	Eventually(t, "more commits", func() error {
		if got := l.rounds.Load(); got < want {
			return fmt.Errorf("%d to go", want-got)
		}
		return nil
	})
}
