package write

import (
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// BrakeLock names, as SQL, a lock that a cutover holds on a shard's server while it may yet drop the triggers that it has created.
// A job waits for it before it judges a table's triggers and, if its checkpoint is elsewhere, before each transaction.
func BrakeLock(job string, shard endpoint.URL) string {
	return lockName(job, "brake/"+shard.Database(), 0)
}

// awaitBrake takes the lock only if it is in use, so that workers do not queue for it. It would stay in a proxy's pool.
func (w *Writer) awaitBrake(conn *client.Bulk) error {
	if w.proxied {
		return nil
	}
	lock := BrakeLock(w.Job, w.URL)
	return conn.Exec("DO IF(IS_USED_LOCK(" + lock + ") IS NULL, 0, IF(GET_LOCK(" + lock + ", 86400), RELEASE_LOCK(" + lock + "), 0))")
}
