package write

import (
	"fmt"
	"strconv"
	"strings"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// A target whose checkpoint is elsewhere has no epoch. There each session takes a named lock, and then checks
// its runner's claim. A new runner claims, and then ends the holders of those locks. So every earlier session
// is either ended or finds the claim gone.

// unrecordedLock also names the checkpoint, as two jobs that keep theirs apart may share a name.
func (w *Writer) unrecordedLock(slot int) string {
	return lockName(w.Job, w.shard+"/"+w.URL.Database()+"/"+w.Policy.Checkpoint.Path, slot)
}

// evictUnrecorded ends the sessions of earlier runners, or else waits for those runners to end.
func (w *Writer) evictUnrecorded() error {
	conn := w.control.conn
	id, err := conn.Value("CONNECTION_ID()")
	if client.Transient(err) {
		return err
	}
	// Behind a proxy, a lock may stay in its pool, and an id may be that of someone else's session.
	if w.proxied = id != strconv.Itoa(int(conn.ID())); w.Claim != nil {
		if w.proxied {
			return w.Claim.AwaitSole(w.life)
		} else if err := w.Claim.Check(w.life); err != nil {
			return err
		}
	} else if w.proxied {
		return nil
	}
	var holders []string
	for slot := ddlSlot; slot <= endpoint.MaxWorkers; slot++ {
		holders = append(holders, fmt.Sprintf("IS_USED_LOCK(%s) AS `%d`", w.unrecordedLock(slot), slot))
	}
	rows, err := conn.Query("SELECT " + strings.Join(holders, ", "))
	for slot := ddlSlot; err == nil && slot <= endpoint.MaxWorkers; slot++ {
		if slot == w.control.slot {
			err = seize(conn, w.unrecordedLock(slot))
		} else if rows[0][strconv.Itoa(slot)] != "" {
			if err = seize(conn, w.unrecordedLock(slot)); err == nil {
				err = conn.Exec("DO RELEASE_LOCK(" + w.unrecordedLock(slot) + ")")
			}
		}
	}
	return err
}

func (s *session) enlistUnrecorded() error {
	w := s.writer
	if w.Claim == nil || w.proxied {
		return nil
	}
	// The first check spares a stale runner the wait for its successor's lock.
	if err := w.Claim.Check(w.life); err != nil {
		return err
	}
	if err := acquire(s.conn, w.unrecordedLock(s.slot)); err != nil {
		return err
	}
	return w.Claim.Check(w.life)
}

// checkProxied comes last before a write takes effect through a proxy.
func (w *Writer) checkProxied() error {
	if w.Claim == nil || !w.proxied {
		return nil
	}
	return w.Claim.Check(w.life)
}
