package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/internal/clock"
)

// Commit is a write that the source acknowledged to its client.
type Commit struct {
	Key      string // of its row in writers.written
	Returned time.Time
}

// Writers commit rows side by side, and record the commits that returned. A
// writer ends at its first error, as when the source dies.
type Writers struct {
	stop    context.CancelFunc
	conns   []*client.Conn
	running sync.WaitGroup

	mu           sync.Mutex
	acknowledged []Commit
	lastErr      error
}

// StartWriters starts n writers that each pause between commits. It first
// creates their tables, so the source must be able to commit.
func StartWriters(t testing.TB, source *MySQL, n int, pause time.Duration) *Writers {
	t.Helper()
	source.Exec(t, "CREATE DATABASE IF NOT EXISTS writers",
		"CREATE TABLE IF NOT EXISTS writers.written (id VARCHAR(64) PRIMARY KEY)",
		"CREATE TABLE IF NOT EXISTS writers.chain (id INT PRIMARY KEY, digest BIGINT NOT NULL)",
		"INSERT IGNORE INTO writers.chain VALUES (1, 0)")
	ctx, stop := context.WithCancel(context.Background())
	w := &Writers{stop: stop}
	t.Cleanup(w.Abort)
	for range n {
		conn := source.Connect(t)
		w.conns = append(w.conns, conn)
		w.running.Go(func() {
			if err := w.write(ctx, conn, pause); err != nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.lastErr = err
			}
		})
	}
	return w
}

func (w *Writers) write(ctx context.Context, conn *client.Conn, pause time.Duration) error {
	// No key repeats on a later source, where it could stand in for a lost row.
	prefix := rand.Text()
	for i := 0; ctx.Err() == nil && (pause <= 0 || clock.Sleep(ctx, pause) == nil); i++ {
		key := fmt.Sprint(prefix, "-", i)
		statements := []string{"INSERT INTO writers.written VALUES (" + quote(key) + ")"}
		if i%4 == 3 {
			// All writers share this row, so a replica that reorders them ends up different.
			chain := "UPDATE writers.chain SET digest = CRC32(CONCAT(digest, " + quote(key) + "))"
			statements = []string{"BEGIN", statements[0], chain, "COMMIT"}
		}
		if err := execute(conn, statements); err != nil {
			return err
		}
		w.mu.Lock()
		w.acknowledged = append(w.acknowledged, Commit{Key: key, Returned: time.Now()})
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

// Stop lets each writer finish its commit, and requires that none has failed.
func (w *Writers) Stop(t testing.TB) {
	t.Helper()
	w.stop()
	w.running.Wait()
	require.NoError(t, w.Err(), "a writer failed")
}

// Abort hangs up on the source, even inside a commit that waits.
func (w *Writers) Abort() {
	w.stop()
	for _, conn := range w.conns {
		hangUp(conn)
	}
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
