package instance

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
)

// A killed session keeps its lock for as long as its commit waits for an ACK, and only a fence can end that wait.
// So there is a spare lock. Whoever has taken one of the two then ends the session that has the other.
const (
	claimLock = "'binraft.claim'"
	spareLock = "'binraft.claim.spare'"
)

// Claim makes this the only session by which a member changes the server: it takes a named lock, and first ends the
// session that has it. A leader confirms that it still leads after that, and so a deposed one that wakes up can change nothing.
// If the login may not end the other session, Claim waits briefly and fails.
func Claim(conn *client.Conn) error {
	alone, err := conn.Value("GET_LOCK(" + claimLock + ", 0) AND IS_FREE_LOCK(" + spareLock + ")")
	if err != nil || alone == "1" {
		return err
	}
	for _, locks := range [][2]string{{claimLock, spareLock}, {spareLock, claimLock}} {
		// A holder that may not be killed may have quit just now, so the lock is awaited all the same.
		denied := endHolder(conn, locks[0])
		if denied != nil && client.ErrorCode(denied) != mysql.ER_KILL_DENIED_ERROR {
			return denied
		}
		switch taken, err := conn.Value("GET_LOCK(" + locks[0] + ", 1)"); {
		case err != nil:
			return err
		case taken == "1":
			return endHolder(conn, locks[1])
		case denied != nil:
			return denied
		}
	}
	return fmt.Errorf("%s: other sessions keep the lock %s; look for them in its SHOW PROCESSLIST", conn.Addr(), claimLock)
}

func endHolder(conn *client.Conn, lock string) error {
	holder, err := conn.Value("NULLIF(IS_USED_LOCK(" + lock + "), CONNECTION_ID())")
	if err != nil || holder == "" {
		return err
	}
	if err := kill(conn, holder); err != nil {
		return fmt.Errorf("cannot end session %s, by which another login changes the server; KILL it, or grant CONNECTION_ADMIN and SYSTEM_USER: %w", holder, err)
	}
	return nil
}

// kill ends a session, unless it has ended.
func kill(conn *client.Conn, id string) error {
	if err := conn.Exec("KILL " + id); client.ErrorCode(err) != mysql.ER_NO_SUCH_THREAD {
		return err
	}
	return nil
}
