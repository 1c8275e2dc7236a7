package write

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"crypto/sha256"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// lockName is held by a runner's session for its life, so that the next runner can find and end it.
func lockName(job, part string, slot int) string {
	return sqllex.QuoteString(fmt.Sprintf("binraft:%.16x:%d", sha256.Sum256([]byte(job+"/"+part)), slot))
}

// takeOverLock ends the session that holds a lock, and takes the lock once that session has rolled back.
func takeOverLock(conn *client.Bulk, lock string) error {
	holder, err := conn.Value("IS_USED_LOCK(" + lock + ")")
	if err != nil {
		return err
	}
	if holder != "" && holder != strconv.Itoa(int(conn.ID())) {
		if err := conn.Exec("KILL " + holder); client.ErrorCode(err) == mysql.ER_KILL_DENIED_ERROR {
			return fmt.Errorf("session %s on %s runs this job under another account: end it, or grant this one CONNECTION_ADMIN", holder, conn.Addr())
		} else if err != nil && client.ErrorCode(err) != mysql.ER_NO_SUCH_THREAD {
			return err
		}
	}
	return acquire(conn, lock)
}

func acquire(conn *client.Bulk, lock string) error {
	got, err := conn.Value("GET_LOCK(" + lock + ", 30)")
	if err == nil && got != "1" {
		return endpoint.Retryable(fmt.Errorf("an earlier session of this job on %s has not ended yet", conn.Addr()))
	}
	return err
}

// evictSlot ends the session that holds a slot's lock. The control session keeps only the lock of its own slot.
func (w *Writer) evictSlot(shard string, slot int, lock string) error {
	if err := takeOverLock(w.control.conn, lock); err != nil || w.isControl(shard, slot) {
		return err
	}
	return w.control.conn.Exec("DO RELEASE_LOCK(" + lock + ")")
}

func (w *Writer) isControl(shard string, slot int) bool {
	return shard == w.shard && slot == w.control.slot
}

// A target whose checkpoint is elsewhere has no epoch. There each session takes a named lock, and then checks
// its runner's claim. A new runner claims, and then ends the holders of those locks. So every earlier session
// is either ended or finds the claim gone.

// unrecordedLock also names the checkpoint, as two jobs that keep theirs apart may share a name.
func (w *Writer) unrecordedLock(shard string, slot int) string {
	return lockName(w.Job, shard+"/"+w.URL.Database()+"/"+w.Policy.Checkpoint.Path, slot)
}

// evictUnrecorded ends the sessions of earlier runners, or else waits for those runners to end.
func (w *Writer) evictUnrecorded() error {
	conn := w.control.conn
	id, err := conn.Value("CONNECTION_ID()")
	if client.Retryable(err) {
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
	for _, shard := range append([]string{w.shard}, w.governedShards()...) {
		if err := w.evictHolders(shard); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) evictHolders(shard string) error {
	var holders []string
	for slot := ddlSlot; slot <= endpoint.MaxWorkers; slot++ {
		holders = append(holders, fmt.Sprintf("IS_USED_LOCK(%s) AS `%d`", w.unrecordedLock(shard, slot), slot))
	}
	rows, err := w.control.conn.Query("SELECT " + strings.Join(holders, ", "))
	for slot := ddlSlot; err == nil && slot <= endpoint.MaxWorkers; slot++ {
		if w.isControl(shard, slot) || rows[0][strconv.Itoa(slot)] != "" {
			err = w.evictSlot(shard, slot, w.unrecordedLock(shard, slot))
		}
	}
	return err
}

func (s *session) registerUnrecorded() error {
	w := s.writer
	if w.Claim == nil || w.proxied {
		return nil
	}
	// The first check spares a stale runner the wait for its successor's lock.
	if err := w.Claim.Check(w.life); err != nil {
		return err
	}
	if err := acquire(s.conn, w.unrecordedLock(w.shard, s.slot)); err != nil {
		return err
	}
	return w.Claim.Check(w.life)
}

// checkProxied checks the claim just before a write takes effect through a proxy, where locks cannot shut a runner out.
func (w *Writer) checkProxied() error {
	if w.Claim == nil || !w.proxied {
		return nil
	}
	return w.Claim.Check(w.life)
}

// BrakeLock names, as SQL, a lock that a cutover holds on a shard's server while it may yet drop the triggers that it has created.
// A job waits for it before it judges a table's triggers and, if its checkpoint is elsewhere, before each transaction.
func BrakeLock(job string, shard endpoint.URL) string {
	return lockName(job, "brake/"+shard.Database(), 0)
}

// SwapLock names, as SQL, a lock that a swap of shadows holds on a shard's server. A cutover holds it from its pause until the job is retired.
func SwapLock(job string, target, shard int) string {
	return lockName(job, fmt.Sprintf("swap/%d.%d", target, shard), 0)
}

// unlessCutover runs a swap under the SwapLock, or fails with ErrTableBusy. The lock would stay in a proxy's pool.
func (w *Writer) unlessCutover(swap func() error) error {
	if w.proxied {
		return swap()
	}
	conn, lock := w.control.conn, SwapLock(w.Job, w.Target, w.Shard)
	if got, err := conn.Value("GET_LOCK(" + lock + ", 0)"); err != nil {
		return err
	} else if got != "1" {
		return fmt.Errorf("%w, as a cutover of the job is under way", endpoint.ErrTableBusy)
	}
	var err error
	// The cutover that has just let go may have retired the job.
	if w.Claim != nil {
		err = w.Claim.Check(w.life)
	}
	if err == nil {
		err = swap()
	}
	return cmp.Or(err, conn.Exec("DO RELEASE_LOCK("+lock+")"))
}

// awaitCutover takes the lock only if it is in use, so that workers do not queue for it. It would stay in a proxy's pool.
func (w *Writer) awaitCutover(conn *client.Bulk) error {
	if w.proxied {
		return nil
	}
	lock := BrakeLock(w.Job, w.URL)
	return conn.Exec("DO IF(IS_USED_LOCK(" + lock + ") IS NULL, 0, IF(GET_LOCK(" + lock + ", 86400), RELEASE_LOCK(" + lock + "), 0))")
}
