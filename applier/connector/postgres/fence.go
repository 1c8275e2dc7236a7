package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

const terminatePoll = 10 * time.Millisecond

// laneShard is the shard of a lane's records: a million for each lane, plus the shard's number.
func laneShard(shard, lane int) string { return strconv.Itoa(lane*1_000_000 + shard) }

// governedShards has the other writers that this one shuts out and forgets: the job's own governs the lanes.
func (w *Writer) governedShards() (shards []string) {
	for lane := 1; w.lane == 0 && lane <= endpoint.MaxLane; lane++ {
		shards = append(shards, laneShard(w.shardPlace, lane))
	}
	return shards
}

// Fence implements endpoint.Fencer.
//
// A session takes an advisory lock and then checks the epoch; Fence raises the epoch and then ends the locking
// sessions. So none of an older runner is left, and no commit is under way, when the GTIDs are read.
func (w *Writer) Fence(ctx context.Context, epoch int64) ([]gtid.Set, error) {
	if err := w.conn.createOwnTables(ctx); err != nil {
		return nil, err
	}
	raised, err := w.conn.queryText(ctx, `INSERT INTO binraft.fences AS f VALUES ($1, $2, $3) ON CONFLICT (job, shard)
		DO UPDATE SET epoch = $3 WHERE f.epoch <= $3 RETURNING epoch`, w.job, w.shard, strconv.FormatInt(epoch, 10))
	if err != nil {
		return nil, err
	} else if raised == "" {
		return nil, endpoint.ErrTakenOver
	}
	w.epoch = raised
	w.copiers.Reset() // its sessions were not opened under this epoch
	if err := w.registerSession(ctx, w.conn); err != nil {
		return nil, err
	}
	if err := w.endOldSessions(ctx, w.shard); err != nil {
		return nil, err
	}
	if err := w.fenceLanes(ctx); err != nil {
		return nil, err
	}
	rows, err := w.conn.Query(ctx, "SELECT source, gtids FROM binraft.applied WHERE job = $1 AND shard = $2", w.job, w.shard)
	if err != nil {
		return nil, err
	}
	w.applied = map[int]gtid.Set{}
	for _, row := range rows {
		source, _ := strconv.Atoi(row[0].Text) // an integer column
		if w.applied[source], err = gtid.Parse(row[1].Text); err != nil {
			return nil, fmt.Errorf("binraft.applied is damaged, so reset the job: %w", err)
		}
	}
	sets := make([]gtid.Set, w.sources)
	for source := range sets {
		sets[source] = w.applied[source].Clone()
	}
	return sets, nil
}

// fenceLanes shuts out the lanes of earlier runners, which keep their records. One that fences later sees the job's epoch.
func (w *Writer) fenceLanes(ctx context.Context) error {
	for _, shard := range w.governedShards() {
		raised, err := w.conn.Query(ctx, "UPDATE binraft.fences SET epoch = $3 WHERE job = $1 AND shard = $2 AND epoch < $3 RETURNING 1", w.job, shard, w.epoch)
		if err == nil && len(raised) > 0 {
			err = w.endOldSessions(ctx, shard)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Forget implements endpoint.Fencer.
func (w *Writer) Forget(ctx context.Context) error {
	if has, err := w.conn.hasOwnTables(ctx); err != nil || !has {
		return err
	}
	for _, shard := range append([]string{w.shard}, w.governedShards()...) {
		if err := w.forget(ctx, shard); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) forget(ctx context.Context, shard string) error {
	if _, err := w.conn.Query(ctx, "DELETE FROM binraft.fences WHERE job = $1 AND shard = $2", w.job, shard); err != nil {
		return err
	}
	if err := w.endOldSessions(ctx, shard); err != nil {
		return err
	}
	_, err := w.conn.Query(ctx, "DELETE FROM binraft.applied WHERE job = $1 AND shard = $2", w.job, shard)
	return err
}

func (w *Writer) advisoryKey(shard string) string { return lockKey("writer", w.job, shard) }

// registerSession takes the advisory lock by which a later runner finds this session, and checks the epoch. Before Fence it does nothing.
func (w *Writer) registerSession(ctx context.Context, conn *Conn) error {
	if w.epoch == "" {
		return nil
	}
	if err := conn.Exec(ctx, "SELECT pg_advisory_lock_shared("+w.advisoryKey(w.shard)+")"); err != nil {
		return err
	}
	current, err := conn.finds(ctx, `SELECT FROM binraft.fences WHERE job = $1 AND shard = $2 AND epoch = $3
		AND NOT EXISTS (SELECT FROM binraft.fences WHERE job = $1 AND shard = $4 AND epoch > $3)`, w.job, w.shard, w.epoch, laneShard(w.shardPlace, 0))
	if err == nil && !current {
		return endpoint.ErrTakenOver
	}
	return err
}

// endOldSessions ends the other sessions that hold a shard's advisory lock, and waits until they are gone.
func (w *Writer) endOldSessions(ctx context.Context, shard string) error {
	for {
		ended, err := w.conn.Query(ctx, "SELECT pg_terminate_backend(pid)"+holdersSQL+" AND pid <> pg_backend_pid()", w.advisoryKey(shard))
		if err != nil {
			return fmt.Errorf("end the sessions of the job's last runner, which takes its role or pg_signal_backend: %w", err)
		} else if len(ended) == 0 {
			return nil
		}
		if err := clock.Sleep(ctx, terminatePoll); err != nil {
			return err
		}
	}
}

// commit ends the open transaction, along with the record that it completes these transactions of each source.
func (w *Writer) commit(ctx context.Context, done []gtid.Set) error {
	var statements []string
	for source, set := range done {
		if w.epoch == "" || w.applied[source].ContainsSet(set) {
			continue
		}
		// If the commit fails, the writer is not used again.
		w.applied[source] = w.applied[source].Union(set)
		statements = append(statements, fmt.Sprintf(
			"INSERT INTO binraft.applied VALUES (%s, %s, %d, %s) ON CONFLICT (job, shard, source) DO UPDATE SET gtids = excluded.gtids",
			Literal(w.job), w.shard, source, Literal(w.applied[source].String())))
	}
	return w.conn.Exec(ctx, append(statements, "COMMIT")...)
}
