package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// binraft.checkpoints has a row for each session (slot) of each shard. `executed` has a GTID set
// for each source, separated by semicolons; the shard has applied the union of its rows.
const createCheckpoints = `CREATE TABLE IF NOT EXISTS binraft.checkpoints (
	job VARBINARY(64) NOT NULL, shard VARBINARY(16) NOT NULL, slot INT NOT NULL,
	epoch BIGINT NOT NULL, writes BIGINT NOT NULL DEFAULT 0,
	origin VARBINARY(128) NOT NULL DEFAULT '', thread BIGINT NOT NULL DEFAULT 0, executed LONGBLOB NOT NULL,
	PRIMARY KEY (job, shard, slot)) ENGINE = InnoDB`

// ddlSlot is that of a session that runs DDL.
const ddlSlot = -1

// ensure creates binraft's tables, without a statement in the target's log if they are there.
func ensure(conn *client.Bulk, tables map[string]string) error {
	for name, create := range tables {
		_, err := conn.Query("SELECT 1 FROM binraft." + name + " LIMIT 0")
		if catalog.IsMissing(err) {
			err = conn.Exec("CREATE DATABASE IF NOT EXISTS binraft", create)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// register takes the session's named lock, by which the next runner finds it. It fails if that runner has come already.
func (s *session) register() error {
	w := s.writer
	if !w.recorded {
		return s.registerUnrecorded()
	}
	if _, err := w.slots(s.conn, w.shard); err != nil {
		return err
	}
	return acquire(s.conn, lockName(w.Job, w.shard, s.slot))
}

func (w *Writer) ownRows() string { return w.rowsOf(w.shard) }

// slots returns a shard's highest slot, or ErrTakenOver if a later runner has written a row.
func (w *Writer) slots(conn *client.Bulk, shard string) (int, error) {
	rows, err := conn.Query("SELECT MAX(slot) AS slot, MAX(epoch) AS epoch FROM binraft.checkpoints WHERE " + w.rowsOf(shard))
	if err != nil {
		return 0, err
	}
	if epoch, _ := strconv.ParseInt(rows[0]["epoch"], 10, 64); w.epoch > 0 && epoch > w.epoch {
		return 0, endpoint.ErrTakenOver
	}
	slot, _ := strconv.Atoi(rows[0]["slot"])
	return slot, nil
}

// evict ends the sessions of earlier runners.
func (w *Writer) evict(shard string) error {
	last, err := w.slots(w.control.conn, shard)
	for slot := ddlSlot; err == nil && slot <= last; slot++ {
		err = w.evictSlot(shard, slot, lockName(w.Job, shard, slot))
	}
	return err
}

// Fence implements endpoint.Fencer.
func (w *Writer) Fence(ctx context.Context, epoch int64) (applied []gtid.Set, err error) {
	defer w.watch(ctx)()
	w.epoch, w.applied = epoch, make([]gtid.Set, w.Sources)
	if w.recorded {
		err = w.fence()
	} else {
		err = w.evictUnrecorded()
	}
	return w.applied, classify(err)
}

func (w *Writer) fence() error {
	conn := w.control.conn
	if err := ensure(conn, map[string]string{"checkpoints": createCheckpoints, "intents": createIntents}); err != nil {
		return err
	}
	if err := w.checkJobEpoch(); err != nil {
		return err
	}
	if err := w.evict(w.shard); err != nil {
		return err
	}
	if err := conn.Exec("BEGIN"); err != nil {
		return err
	}
	// The row locks wait out any commit that is still under way.
	rows, err := conn.Query("SELECT epoch, executed FROM binraft.checkpoints WHERE " + w.ownRows() + " FOR UPDATE")
	if err != nil {
		return err
	}
	for _, row := range rows {
		if epoch, _ := strconv.ParseInt(row["epoch"], 10, 64); epoch > w.epoch {
			return endpoint.ErrTakenOver
		}
		for i, text := range strings.Split(row["executed"], ";") {
			set, err := gtid.Parse(text)
			if err != nil || i >= len(w.applied) {
				return fmt.Errorf("binraft.checkpoints on %s does not fit this job: start over with `binraft job reset`", conn.Addr())
			}
			w.applied[i] = w.applied[i].Union(set)
		}
	}
	var values []string
	for slot := ddlSlot; slot <= w.Workers; slot++ {
		values = append(values, fmt.Sprintf("(%s, %s, %d, %d, '%s')", sqllex.QuoteString(w.Job), sqllex.QuoteString(w.shard), slot, w.epoch, w.executed(nil, nil)))
	}
	if err := conn.Exec("DELETE FROM binraft.checkpoints WHERE "+w.ownRows(),
		"INSERT INTO binraft.checkpoints (job, shard, slot, epoch, executed) VALUES "+strings.Join(values, ", "), "COMMIT"); err != nil {
		return err
	}
	// A lane and the job's own writer each commit and then look at the other, so one of the two sees the other.
	if err := w.checkJobEpoch(); err != nil {
		return err
	}
	return w.fenceLanes()
}

// Forget implements endpoint.Fencer.
func (w *Writer) Forget(ctx context.Context) error {
	defer w.watch(ctx)()
	if !w.recorded {
		return classify(w.evictUnrecorded())
	}
	for _, shard := range append([]string{w.shard}, w.governedShards()...) {
		if err := w.forget(shard); err != nil && !catalog.IsMissing(err) {
			return classify(err)
		}
	}
	return nil
}

func (w *Writer) forget(shard string) error {
	if err := w.evict(shard); err != nil {
		return err
	}
	// A runner that was paused here must not take a later one's records.
	rows := w.rowsOf(shard)
	if w.epoch > 0 {
		rows += fmt.Sprint(" AND epoch <= ", w.epoch)
	}
	return w.control.conn.Exec("DELETE FROM binraft.checkpoints WHERE "+rows, "DELETE FROM binraft.intents WHERE "+w.rowsOf(shard))
}

// executed returns the column of that name: the union of what the target had at the Fence, before and these. Either may be nil.
func (w *Writer) executed(before, these []gtid.Set) string {
	texts := make([]string, len(w.applied))
	for i, set := range w.applied {
		for _, more := range [...][]gtid.Set{before, these} {
			if more != nil {
				set = set.Union(more[i])
			}
		}
		texts[i] = set.String()
	}
	return strings.Join(texts, ";")
}

// mark updates the session's row of binraft.checkpoints, which fails once a later runner has taken over.
// The row also shows the transaction's origin in the target's log: its GTID, or else the source's UUID.
// An empty executed leaves that column as it is.
func (s *session) mark(origin gtid.GTID, executed string) error {
	w := s.writer
	if !w.recorded {
		return w.awaitCutover(s.conn)
	} else if w.epoch == 0 {
		return nil // a reset has no row, and drops only shadows
	}
	s.start("UPDATE binraft.checkpoints SET writes = writes + 1, thread = CONNECTION_ID(), origin = " + sqllex.QuoteString(cmp.Or(origin.String(), w.origin)))
	if executed != "" {
		s.sql = fmt.Appendf(s.sql, ", executed = '%s'", executed)
	}
	s.sql = fmt.Appendf(s.sql, " WHERE %s AND slot = %d AND epoch = %d", w.ownRows(), s.slot, w.epoch)
	return s.finish(expectation{rows: 1, otherwise: endpoint.ErrTakenOver})
}

// markAlone commits mark by itself, before writes that cannot be in a transaction.
func (s *session) markAlone(origin gtid.GTID, executed string) error {
	if err := s.mark(origin, executed); err != nil {
		return err
	}
	if err := s.send(); err != nil {
		return err
	}
	return s.writer.checkProxied()
}

// firstError prefers an error that stops the job to a retryable one.
func firstError(errs []error) error {
	for _, err := range errs {
		if isPermanent(err) || errors.Is(err, endpoint.ErrTakenOver) {
			return err
		}
	}
	return cmp.Or(errs...)
}
