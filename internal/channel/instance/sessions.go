package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// session is a client's connection, or a scheduled event that runs.
type session struct {
	id, state, statement string
	// killed tells that its socket is shut, though its statement may go on.
	killed bool
	// age is how long its statement has run.
	age time.Duration
}

// listSessions leaves out the caller and the server's own threads. Without PROCESS it sees only those of its own account.
func listSessions(conn *client.Conn) ([]session, error) {
	rows, err := conn.Query(`SELECT id, command, time, state, LEFT(info, 16) AS statement FROM information_schema.processlist
		WHERE id <> CONNECTION_ID() AND user <> 'system user' AND host <> '' AND command <> 'Daemon' LIMIT 1000000`)
	sessions := make([]session, len(rows))
	for i, row := range rows {
		seconds, _ := strconv.Atoi(row["time"])
		sessions[i] = session{
			id: row["id"], state: strings.ToLower(row["state"]), statement: strings.ToUpper(row["statement"]),
			killed: row["command"] == "Killed", age: time.Duration(seconds) * time.Second,
		}
	}
	return sessions, err
}

func (s session) awaitsAck() bool { return strings.HasPrefix(s.state, "waiting for semi-sync ack") }

// commits also holds for the sessions that queue behind the one that awaits the ACK.
func (s session) commits() bool {
	return s.awaitsAck() || s.state == "waiting for handler commit" || s.state == "query end" ||
		strings.HasPrefix(s.statement, "COMMIT") || s.commitsXA()
}

func (s session) commitsXA() bool { return strings.HasPrefix(s.statement, "XA COMMIT") }

func (s session) awaitsReadLock() bool {
	return s.state == "waiting for global read lock" || s.state == "waiting for commit lock"
}

// endSessions returns once each session that is chosen, or that owns a GTID, has gone or has its socket shut.
func endSessions(ctx context.Context, conn *client.Conn, chosen func(session) bool) error {
	for again := false; ; again = true {
		_, owners, err := conn.Owners()
		if err != nil {
			return err
		}
		sessions, err := listSessions(conn)
		sessions = slices.DeleteFunc(sessions, func(s session) bool { return s.killed || !chosen(s) && !slices.Contains(owners, s.id) })
		if err != nil || len(sessions) == 0 {
			return err
		}
		// One session awaits the ACK for a whole group of commits. It goes last, in case a server lets KILL end that wait.
		for _, last := range []bool{false, true} {
			for _, s := range sessions {
				if s.awaitsAck() != last {
					continue
				}
				if err := kill(conn, s.id); err != nil {
					return fmt.Errorf("cannot end session %s: %w", s.id, err)
				}
			}
		}
		if again {
			if err := clock.Sleep(ctx, pollDelay); err != nil {
				return fmt.Errorf("session %s on %s does not end: %w", sessions[0].id, conn.Addr(), err)
			}
		}
	}
}

// whatBlocks says what has kept clients from committing for over the given time, or returns "".
func whatBlocks(sessions []session, after time.Duration) string {
	var cause string
	committing := 0
	for _, s := range sessions {
		switch {
		case s.age <= after:
		case s.awaitsReadLock():
			cause = cmp.Or(cause, "writes wait for a global read lock; look in its SHOW PROCESSLIST for FLUSH TABLES WITH READ LOCK or a backup")
		case s.awaitsAck():
			return "commits wait for a semi-sync ACK; see `binraft source status`"
		case strings.Contains(s.state, "free space"):
			return "its disk is full"
		case s.commits():
			committing++
		}
	}
	// A single one may be a long statement that has only just begun to commit.
	if cause == "" && committing > 1 {
		return "commits do not end; see whether its disk is full or stalls"
	}
	return cause
}

// ConnectBeside makes another session on conn's server, also if that has no free connection: commits that wait
// for an ACK keep theirs, and conn may have the one that is reserved. It raises max_connections for that moment.
func ConnectBeside(ctx context.Context, conn *client.Conn, connect func(context.Context) (*client.Conn, error)) (*client.Conn, error) {
	other, err := connect(ctx)
	if !client.TooManyConnections(err) {
		return other, err
	}
	limit, failure := conn.Value("@@GLOBAL.max_connections")
	if failure != nil {
		return nil, failure
	}
	// Clients that reconnect compete for the room.
	for room := 16; room <= 4096 && failure == nil && client.TooManyConnections(err); room *= 4 {
		if failure = conn.Exec(fmt.Sprintf("SET GLOBAL max_connections = %s + %d", limit, room)); failure == nil {
			other, err = connect(ctx)
		}
	}
	if failure = errors.Join(failure, conn.Exec("SET GLOBAL max_connections = "+limit)); failure != nil && err == nil {
		other.Quit()
		return nil, failure
	}
	return other, err
}
