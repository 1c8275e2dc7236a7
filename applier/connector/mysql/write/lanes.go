package write

import (
	"fmt"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/sqllex"
)

// laneShard names the writer of a lane in binraft's tables and in its locks.
func (w *Writer) laneShard(lane int) string {
	shard := fmt.Sprintf("%d.%d", w.Target, w.Shard)
	if lane > 0 {
		shard += fmt.Sprint("/", lane)
	}
	return shard
}

// governedShards names the other writers that this one shuts out and forgets: the job's own governs the lanes.
func (w *Writer) governedShards() (shards []string) {
	for lane := 1; w.Lane == 0 && lane <= endpoint.MaxLane; lane++ {
		shards = append(shards, w.laneShard(lane))
	}
	return shards
}

func (w *Writer) rowsOf(shard string) string {
	return "job = " + sqllex.QuoteString(w.Job) + " AND shard = " + sqllex.QuoteString(shard)
}

// checkJobEpoch fails for a lane whose runner has lost the job.
func (w *Writer) checkJobEpoch() (err error) {
	if w.Lane > 0 {
		_, err = w.slots(w.control.conn, w.laneShard(0))
	}
	return err
}

// fenceLanes shuts out the lanes of earlier runners, which keep their records.
func (w *Writer) fenceLanes() error {
	conn := w.control.conn
	for _, shard := range w.governedShards() {
		earlier := fmt.Sprint(w.rowsOf(shard), " AND epoch < ", w.epoch)
		rows, err := conn.Query("SELECT 1 FROM binraft.checkpoints WHERE " + earlier + " LIMIT 1")
		if err == nil && len(rows) > 0 {
			if err = w.evict(shard); err == nil {
				err = conn.Exec(fmt.Sprint("UPDATE binraft.checkpoints SET epoch = ", w.epoch, " WHERE ", earlier))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
