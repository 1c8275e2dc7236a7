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

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

const (
	writers    = 3
	writerRest = 30 * time.Millisecond
	largeBytes = 5 << 19
	rowPrefix  = "commit-"
)

func rowName(n int64) string { return fmt.Sprintf("%s%07d", rowPrefix, n) }

// load is the writers, and the record of what they were told.
type load struct {
	ctx      context.Context
	login    testbed.Login
	rest     time.Duration // at most, between two commits
	running  sync.WaitGroup
	stopping atomic.Bool
	lastRow  atomic.Int64

	mu           sync.Mutex
	acknowledged []promise.Acknowledged // without their GTIDs
	logins       []promise.Login
}

// session is a connection, and the UUID of the server that it has reached.
type session struct {
	*client.Conn
	server string
}

// startLoad starts a writer for each list of addresses. After an error it goes on to the next in its list.
func startLoad(t *testing.T, seed uint64, login testbed.Login, rest time.Duration, addrs [][]string) *load {
	l := &load{ctx: t.Context(), login: login, rest: rest}
	for i, own := range addrs {
		l.running.Go(func() { l.write(own, rand.New(rand.NewPCG(seed, 100+uint64(i)))) })
	}
	t.Cleanup(l.running.Wait)
	return l
}

func (l *load) write(addrs []string, random *rand.Rand) {
	for turn := 0; l.active(); turn++ {
		l.connect(addrs[turn%len(addrs)], func(conn session) {
			for l.active() && l.writeOnce(conn, random) == nil {
				time.Sleep(time.Duration(random.Int64N(int64(l.rest))))
			}
		})
		time.Sleep(writerRest)
	}
}

func (l *load) active() bool { return !l.stopping.Load() && l.ctx.Err() == nil }

// connect calls use if addr leads to a server that takes writes.
func (l *load) connect(addr string, use func(session)) {
	ctx, hangUp := context.WithCancel(l.ctx)
	defer hangUp()
	conn, err := testbed.DialContext(ctx, addr, l.login.User, l.login.Password)
	if err != nil {
		return
	}
	login := promise.Login{Asked: time.Now()}
	result, err := conn.Execute("SELECT @@server_uuid, @@GLOBAL.gtid_executed FROM DUAL WHERE NOT @@read_only")
	if err != nil || result.RowNumber() == 0 {
		return
	}
	login.Server = string(result.Values[0][0].AsString())
	// A set that does not parse stays empty, and so fails the checker.
	login.Executed, _ = gtid.Parse(string(result.Values[0][1].AsString()))
	l.mu.Lock()
	l.logins = append(l.logins, login)
	l.mu.Unlock()
	use(session{conn, login.Server})
}

func (l *load) writeOnce(conn session, random *rand.Rand) error {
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
func (l *load) commit(conn session, rows, size int) error {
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
	commit := promise.Acknowledged{Row: name, Server: conn.server, Returned: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = append(l.acknowledged, commit)
	return nil
}

// writeLarge tries one transaction of several MiB, and closes the channel when that has ended, however.
func (l *load) writeLarge(addr string, rows int) <-chan struct{} {
	ended := make(chan struct{})
	l.running.Go(func() {
		defer close(ended)
		l.connect(addr, func(conn session) { _ = l.commit(conn, rows, largeBytes) })
	})
	return ended
}

// returned lists the commits that have returned.
func (l *load) returned() []promise.Acknowledged {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.acknowledged)
}

// record returns what the writers saw, once they have stopped.
func (l *load) record(writerOf map[string]gtid.GTID) ([]promise.Acknowledged, []promise.Login) {
	for i, commit := range l.acknowledged {
		l.acknowledged[i].GTID = writerOf[commit.Row]
	}
	return l.acknowledged, l.logins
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
