package instance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// fenceTime bounds one try. What the server has been sent by then goes on, as when a killed write takes long to roll back.
const fenceTime = 20 * time.Second

// Fence closes a server that is not the source, persisted, and turns its semi-sync off. Commits may be waiting on it,
// and no client may hear that one succeeded: so it shuts out new writes and ends every client's connection first.
// It leaves the clients of a server that is read-only, and has no commit waiting, alone. connect makes another session of the same login.
func Fence(ctx context.Context, conn *client.Conn, connect func(context.Context) (*client.Conn, error)) error {
	ctx, cancel := context.WithTimeout(ctx, fenceTime)
	defer cancel()
	access, err := conn.Access()
	if err != nil {
		return err
	}
	semiSync, err := conn.SemiSync()
	if err != nil {
		return err
	}
	closed := access.SuperReadOnly
	if !closed && (access.ReadOnly || !semiSync.Enabled) {
		if closed, err = closeIfIdle(conn); err != nil {
			return err
		}
	}
	if !closed || semiSync.Enabled {
		// Without PROCESS the list of sessions is short, and nothing says so. This table tells what the session itself may do.
		if err := conn.Exec("SELECT 1 FROM information_schema.innodb_metrics LIMIT 1"); err != nil {
			return fmt.Errorf("cannot see the clients' sessions: %w", err)
		}
	}
	if !closed {
		err = closeByForce(ctx, conn, connect, semiSync)
	} else if semiSync.Enabled {
		// Besides its applier, only the few statements that super_read_only lets into the binlog can be waiting.
		err = endSessions(ctx, conn, func(s session) bool { return s.awaitsAck() || s.commitsXA() })
	}
	if err != nil {
		return err
	}
	if err := Persist(conn, "super_read_only = ON", "read_only = ON"); err != nil {
		return err
	}
	if semiSync.Enabled || !closed && semiSync.Plugin != "" {
		if err := Persist(conn, semiSync.Variable("enabled")+" = OFF"); err != nil {
			return err
		}
	}
	return leaveOfflineMode(conn)
}

// closeIfIdle sets super_read_only, unless a write or a commit holds that up for a second.
func closeIfIdle(conn *client.Conn) (closed bool, err error) {
	usual, err := conn.Value("@@SESSION.lock_wait_timeout")
	if err != nil {
		return false, err
	}
	err = conn.Exec("SET SESSION lock_wait_timeout = 1", "SET GLOBAL super_read_only = ON")
	if err != nil && client.ErrorCode(err) != mysql.ER_LOCK_WAIT_TIMEOUT {
		return false, err
	}
	return err == nil, conn.Exec("SET SESSION lock_wait_timeout = " + usual)
}

// closeByForce sets super_read_only behind commits that wait. That takes turning semi-sync off, which reports success
// to all of them. So by then every session that could commit has lost its socket, and a pending read lock stops the others.
func closeByForce(ctx context.Context, conn *client.Conn, connect func(context.Context) (*client.Conn, error), semiSync client.SemiSync) error {
	// An applier that waits for the rest of a transaction would hold up the lock. If this fails, the fence is tried all the same.
	_ = DropHalfTransaction(ctx, conn)
	// This keeps ordinary clients from taking the free connections, and from XA COMMIT, which the pending lock does not stop.
	if err := conn.Exec("SET GLOBAL offline_mode = ON"); err != nil {
		return err
	}
	locker, err := ConnectBeside(ctx, conn, connect)
	if err != nil {
		return err
	}
	defer locker.Close()
	locker.Timeout = fenceTime
	closing := make(chan error, 1)
	go func() { closing <- locker.ExecBatch(closingBatch(conn.ID())...) }()

	lockerID := fmt.Sprint(locker.ID())
	earlier, err := awaitWritesStopped(ctx, conn, lockerID, closing)
	if err != nil {
		return err
	}
	if err := endSessions(ctx, conn, func(s session) bool { return s.id != lockerID && earlier[s.id] }); err != nil {
		return err
	}
	if !semiSync.Enabled {
		return <-closing
	}
	if len(closing) > 0 {
		return <-closing // no commit was waiting, or the lock is no longer pending
	}
	// This is not persisted yet, so that a crash does not leave the server open without semi-sync.
	enable := "SET GLOBAL " + semiSync.Variable("enabled") + " = "
	if err := conn.Exec(enable + "OFF"); err != nil {
		return err
	}
	if err := <-closing; err != nil {
		return errors.Join(err, conn.Exec(enable+"ON"))
	}
	return nil
}

// closingBatch is sent as one, so the server runs it to its end even if this member dies after turning semi-sync off.
// SET super_read_only alone would not do: it lets go of its lock halfway, and privileged writers that queue for it then commit.
func closingBatch(claimant uint32) []string {
	return []string{
		// A second row is an error, which ends the batch if another leader has claimed the server since.
		fmt.Sprintf(`SET SESSION lock_wait_timeout = (SELECT 31536000 UNION ALL SELECT 0 FROM DUAL
			WHERE NOT EXISTS (SELECT 1 FROM information_schema.processlist WHERE id = %d AND command <> 'Killed'))`, claimant),
		"FLUSH LOCAL TABLES WITH READ LOCK",
		"SET GLOBAL super_read_only = ON",
		"UNLOCK TABLES",
		"SET GLOBAL offline_mode = OFF",
	}
}

// awaitWritesStopped waits until no write can begin, and returns the sessions that there are then. It leaves closing's result in it.
func awaitWritesStopped(ctx context.Context, conn *client.Conn, lockerID string, closing chan error) (map[string]bool, error) {
	for stopped := false; ; {
		select {
		case err := <-closing:
			if err != nil {
				return nil, err
			}
			closing <- nil
			stopped = true
		default:
		}
		sessions, err := listSessions(conn)
		if err != nil {
			return nil, err
		}
		// The list is no snapshot, so only one that began after the lock was seen is complete.
		if stopped {
			ids := map[string]bool{}
			for _, s := range sessions {
				ids[s.id] = true
			}
			return ids, nil
		}
		stopped = slices.ContainsFunc(sessions, func(s session) bool {
			return s.id == lockerID && (s.awaitsReadLock() || s.state == "waiting for table flush")
		})
		if !stopped {
			if err := clock.Sleep(ctx, pollDelay); err != nil {
				return nil, fmt.Errorf("%s does not begin to take its global read lock: %w", conn.Addr(), err)
			}
		}
	}
}

// leaveOfflineMode also mends what a fence left that broke off.
func leaveOfflineMode(conn *client.Conn) error {
	if offline, err := conn.Value("@@GLOBAL.offline_mode"); err != nil || offline != "1" {
		return err
	}
	return conn.Exec("SET GLOBAL offline_mode = OFF")
}
