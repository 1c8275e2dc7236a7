package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"binraft/internal/test/testbed"
)

const (
	writers    = 3
	writerRest = 30 * time.Millisecond // at most, between two commits
	largeBytes = 5 << 19
	rowPrefix  = "commit-"
)

func rowName(n int64) string { return fmt.Sprintf("%s%07d", rowPrefix, n) }

// load writes to whichever server takes writes, so it also finds a source that was not fenced.
type load struct {
	ctx      context.Context
	servers  pair
	running  sync.WaitGroup
	stopping atomic.Bool
	lastRow  atomic.Int64

	mu           sync.Mutex
	acknowledged []string
}

func startLoad(t *testing.T, seed uint64, servers pair) *load {
	l := &load{ctx: t.Context(), servers: servers}
	for i := range uint64(writers) {
		l.running.Go(func() { l.write(rand.New(rand.NewPCG(seed, 100+i))) })
	}
	t.Cleanup(l.running.Wait)
	return l
}

func (l *load) write(random *rand.Rand) {
	for turn := 0; l.active(); turn++ {
		l.session(l.servers[turn%len(l.servers)], func(conn *client.Conn) {
			for l.active() && l.writeOnce(conn, random) == nil {
				time.Sleep(time.Duration(random.Int64N(int64(writerRest))))
			}
		})
		time.Sleep(writerRest)
	}
}

func (l *load) active() bool { return !l.stopping.Load() && l.ctx.Err() == nil }

func (l *load) session(server *testbed.MySQL, use func(*client.Conn)) {
	ctx, hangUp := context.WithCancel(l.ctx)
	defer hangUp()
	if conn, err := testbed.DialContext(ctx, server.Addr, testbed.AdminUser, testbed.AdminPassword); err == nil {
		use(conn)
	}
}

func (l *load) writeOnce(conn *client.Conn, random *rand.Rand) error {
	switch draw := random.IntN(100); {
	case draw == 0:
		_, err := conn.Execute("FLUSH BINARY LOGS")
		return err
	case draw < 25:
		return l.commit(conn, 2+random.IntN(4), random.IntN(8<<10))
	default:
		return l.commit(conn, 1, random.IntN(256))
	}
}

// commit writes one transaction with about size bytes in all, and records it if it returns.
func (l *load) commit(conn *client.Conn, rows, size int) error {
	name := rowName(l.lastRow.Add(1))
	var statements []string
	for part := range rows {
		statements = append(statements, fmt.Sprintf("INSERT INTO chaos.written VALUES ('%[1]s', %[2]d, REPEAT(HEX(CRC32('%[1]s%[2]d')), %[3]d))", name, part, size/rows/8))
	}
	if rows > 1 {
		statements = slices.Concat([]string{"BEGIN"}, statements, []string{
			fmt.Sprintf("UPDATE chaos.written SET payload = 'changed' WHERE name = '%s' AND part = 0", name),
			fmt.Sprintf("DELETE FROM chaos.written WHERE name = '%s' AND part = 1", name), "COMMIT",
		})
	}
	for _, statement := range statements {
		if _, err := conn.Execute(statement); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = append(l.acknowledged, name)
	return nil
}

// writeLarge tries one transaction of several MiB, and closes the channel when that has ended, however.
func (l *load) writeLarge(source *testbed.MySQL, rows int) <-chan struct{} {
	ended := make(chan struct{})
	l.running.Go(func() {
		defer close(ended)
		l.session(source, func(conn *client.Conn) { _ = l.commit(conn, rows, largeBytes) })
	})
	return ended
}

// returned lists the rows of the commits that have returned.
func (l *load) returned() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.acknowledged)
}

// awaitCommits waits for n more commits.
func (l *load) awaitCommits(t *testing.T, n int) {
	want := len(l.returned()) + n
	testbed.Eventually(t, "commits to return", func() error {
		if have := len(l.returned()); have < want {
			return fmt.Errorf("only %d of %d have", have, want)
		}
		return nil
	})
}

// stop lets each writer finish its commit.
func (l *load) stop(t *testing.T) {
	l.stopping.Store(true)
	stopped := make(chan struct{})
	go func() { l.running.Wait(); close(stopped) }()
	testbed.Receive(t, "the last commits to return", stopped)
}
