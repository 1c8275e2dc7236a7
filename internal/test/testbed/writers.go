package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/internal/clock"
)

// reconnectPause keeps a writer that is refused from using up a processor.
const reconnectPause = 2 * time.Millisecond

// Commit is a write that the source acknowledged to its client.
type Commit struct {
	Key               string // of its row in writers.written
	Started, Returned time.Time
	ServerUUID        string // of the server that took it
}

// Writers commit rows side by side, and record the commits that returned.
type Writers struct {
	// stopping ends the writers after their commits, and aborting at once.
	stopping, aborting context.Context
	stop, abort        context.CancelFunc
	running            sync.WaitGroup

	mu           sync.Mutex
	acknowledged []Commit
	lastErr      error
	interrupted  error // why a writer last had to connect again
}

func newWriters(t testing.TB, source *MySQL) *Writers {
	t.Helper()
	source.Exec(t, "CREATE DATABASE IF NOT EXISTS writers",
		"CREATE TABLE IF NOT EXISTS writers.written (id VARCHAR(64) PRIMARY KEY)",
		"CREATE TABLE IF NOT EXISTS writers.chain (id INT PRIMARY KEY, digest BIGINT NOT NULL)",
		"INSERT IGNORE INTO writers.chain VALUES (1, 0)")
	w := &Writers{}
	w.aborting, w.abort = context.WithCancel(context.Background())
	w.stopping, w.stop = context.WithCancel(w.aborting)
	t.Cleanup(w.Abort)
	return w
}

// StartWriters starts n writers with every privilege, that each pause between commits. A writer ends at its first
// error, as when the source dies. It first creates their tables, so the source must be able to commit.
func StartWriters(t testing.TB, source *MySQL, n int, pause time.Duration) *Writers {
	t.Helper()
	w := newWriters(t, source)
	for range n {
		conn := source.Connect(t)
		context.AfterFunc(w.aborting, func() { hangUp(conn) })
		w.running.Go(func() {
			if err := w.write(conn, source.UUID, pause); err != nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.lastErr = err
			}
		})
	}
	return w
}

// StartWriters starts n writers that log in as the application, spread over the members' write ports.
// After any error a writer connects to the next port at once, and goes on with a new row.
func (s *ReplicaSet) StartWriters(t testing.TB, n int, pause time.Duration) *Writers {
	t.Helper()
	var ports []string
	for _, m := range s.Members {
		ports = append(ports, m.WriteAddr)
	}
	return StartWritersAt(t, s.Source(t).MySQL, ports, n, pause)
}

// StartWritersAt is ReplicaSet.StartWriters for any addresses, of which some may refuse writes.
func StartWritersAt(t testing.TB, source *MySQL, ports []string, n int, pause time.Duration) *Writers {
	t.Helper()
	w := newWriters(t, source)
	for first := range n {
		w.running.Go(func() {
			for turn := first; clock.Sleep(w.stopping, reconnectPause) == nil; turn++ {
				err := w.writeThrough(ports[turn%len(ports)], pause)
				w.mu.Lock()
				w.interrupted = err
				w.mu.Unlock()
			}
		})
	}
	return w
}

// writeThrough writes on one connection to a write port.
func (w *Writers) writeThrough(addr string, pause time.Duration) error {
	ctx, hangUp := context.WithCancel(w.aborting)
	defer hangUp()
	keep := context.AfterFunc(w.stopping, hangUp) // Stop waits for a commit, but not for a login
	conn, err := DialContext(ctx, addr, AppUser, AppPassword)
	keep()
	if err != nil {
		return err
	}
	conn.ReadTimeout = Patience
	result, err := conn.Execute("SELECT @@server_uuid")
	if err != nil {
		return err
	}
	server, err := result.GetString(0, 0)
	if err != nil {
		return err
	}
	return w.write(conn, strings.Clone(server), pause)
}

func (w *Writers) write(conn *client.Conn, serverUUID string, pause time.Duration) error {
	// No key repeats on a later source, where it could stand in for a lost row.
	prefix := rand.Text()
	for i := 0; w.stopping.Err() == nil && (pause <= 0 || clock.Sleep(w.stopping, pause) == nil); i++ {
		key := fmt.Sprint(prefix, "-", i)
		statements := []string{"INSERT INTO writers.written VALUES (" + quote(key) + ")"}
		if i%4 == 3 {
			// All writers share this row, so a replica that reorders them ends up different.
			chain := "UPDATE writers.chain SET digest = CRC32(CONCAT(digest, " + quote(key) + "))"
			statements = []string{"BEGIN", statements[0], chain, "COMMIT"}
		}
		started := time.Now()
		if err := execute(conn, statements); err != nil {
			return err
		}
		w.mu.Lock()
		w.acknowledged = append(w.acknowledged, Commit{Key: key, Started: started, Returned: time.Now(), ServerUUID: serverUUID})
		w.mu.Unlock()
	}
	return nil
}

// Acknowledged returns the commits that have returned, oldest first.
func (w *Writers) Acknowledged() []Commit {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.acknowledged)
}

// Err returns what ended a writer, if one has failed.
func (w *Writers) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastErr
}

// WaitForMore waits until n more commits have returned.
func (w *Writers) WaitForMore(t testing.TB, n int) {
	t.Helper()
	want := len(w.Acknowledged()) + n
	Eventually(t, "commits to return", func() error {
		require.NoError(t, w.Err(), "a writer failed")
		if got := len(w.Acknowledged()); got < want {
			return fmt.Errorf("%d of %d are missing", want-got, n)
		}
		return nil
	})
}

// WaitForCommitOn waits until server has acknowledged a commit that began after this call.
func (w *Writers) WaitForCommitOn(t testing.TB, server *MySQL) {
	t.Helper()
	since := time.Now()
	Eventually(t, "a commit on "+server.String(), func() error {
		if slices.ContainsFunc(w.Acknowledged(), func(c Commit) bool { return c.ServerUUID == server.UUID && c.Started.After(since) }) {
			return nil
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		return errors.Join(errors.New("there is none"), w.lastErr, w.interrupted)
	})
}

// Stop lets each writer finish its commit, and requires that none has failed.
func (w *Writers) Stop(t testing.TB) {
	t.Helper()
	w.stop()
	w.running.Wait()
	require.NoError(t, w.Err(), "a writer failed")
}

// Abort hangs up on the source, even inside a commit that waits.
func (w *Writers) Abort() {
	w.abort()
	w.running.Wait()
}

// RequireOn requires server to hold the row of every acknowledged commit.
func (w *Writers) RequireOn(t testing.TB, server *MySQL) {
	t.Helper()
	acknowledged := w.Acknowledged()
	require.NotEmpty(t, acknowledged, "no commit has returned")
	held := map[string]bool{}
	for _, row := range server.Query(t, "SELECT id FROM writers.written") {
		held[row["id"]] = true
	}
	for _, commit := range acknowledged {
		require.True(t, held[commit.Key], "durable: %s lacks the acknowledged row %s", server, commit.Key)
	}
}
