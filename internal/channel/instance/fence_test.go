package instance

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/test/testbed"
)

// writers have every privilege, and connect again as soon as they can. Nobody acknowledges
// their server's commits, so each success that they hear of is one that the cluster lacks.
type writers struct {
	stop               func()
	succeeded, refused atomic.Int64
}

func startWriters(t *testing.T, s server, n int) *writers {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	w := &writers{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(w.stop)
	root := s.root()
	root.TLS.Mode = sslmode.Disabled
	scripts := [][]string{
		{"INSERT INTO shop.t VALUES ()"},
		{"BEGIN", "INSERT INTO shop.t VALUES ()", "COMMIT"},
		{"INSERT INTO shop.plain VALUES ()"},
		{"ALTER DATABASE other CHARACTER SET latin1"},
	}
	for i := range n {
		running.Go(func() {
			for ctx.Err() == nil {
				conn, err := client.Connect(ctx, root)
				if err == nil {
					conn.Timeout = testbed.Patience
					err = conn.Exec(scripts[i%len(scripts)]...)
					conn.Close()
				}
				if err == nil {
					w.succeeded.Add(1)
				} else if client.ErrorCode(err) == mysql.ER_OPTION_PREVENTS_STATEMENT {
					w.refused.Add(1)
				}
				_ = clock.Sleep(ctx, pollDelay/10)
			}
		})
	}
	return w
}

func (w *writers) requireShutOut(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, "the writers to be refused", func() error {
		if refused := w.refused.Load(); refused < 10 {
			return fmt.Errorf("%d were", refused)
		}
		return nil
	})
	w.stop()
	require.Zero(t, w.succeeded.Load(), "clients heard of commits that nobody has acknowledged")
}

func testFence(t *testing.T, s server) {
	s.Exec(t, "CREATE DATABASE IF NOT EXISTS shop", "CREATE DATABASE other",
		"CREATE TABLE shop.t (id SERIAL)", "CREATE TABLE shop.plain (id SERIAL) ENGINE = MyISAM")
	blind := s.sessionWith(t, "blind", "SUPER, RELOAD")
	open := func(t *testing.T) {
		s.fence(t)
		s.do(t, func(conn *client.Conn) error { return Open(conn, lossless(), "") })
	}

	t.Run("an admin that cannot see the clients changes nothing", func(t *testing.T) {
		open(t)
		require.ErrorContains(t, Fence(t.Context(), blind, s.connect), "PROCESS")
		require.True(t, s.status(t).SemiSync.Enabled)
	})

	t.Run("no client hears of a commit", func(t *testing.T) {
		open(t)
		idle := login(t, s.root())
		require.NoError(t, idle.Exec("BEGIN", "INSERT INTO shop.t VALUES ()"))
		w := startWriters(t, s, 8)
		conn := s.session(t)
		await(t, conn, inState("Waiting for semi-sync%"), "1")
		await(t, conn, "(SELECT COUNT(*) FROM information_schema.processlist WHERE info RLIKE '^(INSERT|COMMIT|ALTER)')", "8")
		// A rotation that waits behind the commits holds up whatever asks for the binlog's position.
		rotation := start(login(t, s.root()), "FLUSH BINARY LOGS")
		await(t, conn, "EXISTS (SELECT 1 FROM information_schema.processlist WHERE info LIKE 'FLUSH%')", "1")
		assert.False(t, s.status(t).Owned.Empty())
		assert.Contains(t, s.setup(t).Blocked, "ACK")
		s.fence(t)
		require.Error(t, idle.Exec("COMMIT"))
		require.Error(t, testbed.Receive(t, "the rotation's outcome", rotation))
		w.requireShutOut(t)
		require.True(t, s.status(t).Owned.Empty())
	})

	t.Run("waiting commits hold every connection", func(t *testing.T) {
		open(t)
		conn := s.session(t)
		await(t, conn, "(SELECT COUNT(*) FROM information_schema.processlist WHERE command <> 'Daemon')", "1")
		require.NoError(t, conn.Exec("SET GLOBAL max_connections = 10"))
		w := startWriters(t, s, 14)
		await(t, conn, "(SELECT COUNT(*) FROM information_schema.processlist WHERE info RLIKE '^(INSERT|COMMIT|ALTER)')", "10")
		require.NoError(t, Fence(t.Context(), conn, s.connect))
		w.requireShutOut(t)
		await(t, conn, "@@GLOBAL.max_connections", "10")
		require.NoError(t, conn.Exec("SET GLOBAL max_connections = DEFAULT"))
		s.requireFenced(t)
	})

	// Each case is a member that dies after that many of closeByForce's steps.
	for steps, name := range []string{"before it has ended the sessions", "after it has turned semi-sync off"} {
		t.Run("a fence breaks off "+name, func(t *testing.T) {
			open(t)
			w := startWriters(t, s, 8)
			conn, locker := s.session(t), s.session(t)
			await(t, conn, inState("Waiting for semi-sync%"), "1")
			require.NoError(t, conn.Exec("SET GLOBAL offline_mode = ON"))
			closing, lockerID := make(chan error, 1), fmt.Sprint(locker.ID())
			go func() { closing <- locker.ExecBatch(closingBatch(conn.ID())...) }()
			earlier, err := awaitWritesStopped(t.Context(), conn, lockerID, closing)
			require.NoError(t, err)
			locker.Close()
			if steps > 0 {
				require.NoError(t, endSessions(t.Context(), conn, func(s session) bool { return s.id != lockerID && earlier[s.id] }))
				await(t, conn, "(SELECT COUNT(*) > 1 FROM information_schema.processlist WHERE state = 'Waiting for global read lock' AND command <> 'Killed')", "1")
				require.NoError(t, DisableSemiSync(conn))
				await(t, conn, "@@GLOBAL.super_read_only AND NOT @@GLOBAL.offline_mode", "1")
			}
			conn.Close()
			s.fence(t)
			w.requireShutOut(t)
		})
	}

	t.Run("a deposed leader's own commit waits", func(t *testing.T) {
		open(t)
		deposed, late := login(t, s.root()), s.session(t)
		require.NoError(t, Claim(deposed))
		outcome := start(deposed, "INSERT INTO shop.t VALUES ()")
		await(t, late, inState("Waiting for semi-sync%"), "1")
		require.NoError(t, endHolder(late, claimLock))
		require.EqualValues(t, mysql.ER_SUBQUERY_NO_1_ROW, client.ErrorCode(late.ExecBatch(closingBatch(deposed.ID())...)), "its fence still ran")
		s.fence(t)
		require.Error(t, testbed.Receive(t, "the commit's outcome", outcome))
	})

	t.Run("a replica that was made writable keeps its clients", func(t *testing.T) {
		s.fence(t)
		s.Exec(t, "SET GLOBAL read_only = OFF")
		reader := login(t, s.root())
		s.fence(t)
		require.NoError(t, reader.Exec("DO 0"))
	})

	t.Run("but not one that holds a write lock", func(t *testing.T) {
		s.Exec(t, "SET GLOBAL read_only = OFF")
		holder := login(t, s.root())
		require.NoError(t, holder.Exec("LOCK TABLES shop.t WRITE"))
		s.fence(t)
		require.Error(t, holder.Exec("DO 0"))
	})
}
