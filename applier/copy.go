package applier

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// copySaveInterval is how much of a copy is repeated after a crash, where repeating is harmless.
const copySaveInterval = time.Second

// writeError is a failure on the targets' side, which no DDL on the source excuses.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func (r *runner) copyTask(ctx context.Context, table *tableCopy, task *checkpoint.Task) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return table.reader.Read(ctx, table.feed.from, task.Cursor, func(page endpoint.Page) error {
		if err := table.watcher.vouch(ctx, table.Table); err != nil {
			return err
		}
		if err := r.copyPage(ctx, table, task, page); err != nil {
			return writeError{err}
		}
		return nil
	})
}

func (r *runner) copyPage(ctx context.Context, table *tableCopy, task *checkpoint.Task, page endpoint.Page) error {
	doubt, replayed := task.Doubt, r.state.Scope.Log && !table.Pinned
	setDoubt := func(rows int) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		task.Doubt = rows
	}
	// Without a log, a key that is taken is a bad row, unless this very page may have been written before.
	if !r.state.Scope.Log && !table.Pinned && doubt < len(page.Rows) {
		setDoubt(len(page.Rows))
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	for i, bad := range page.Bad {
		if err := r.rejects.add(rejectedInput(table.feed.route, bad, fmt.Sprintf("bad row %d of page %d of task %d", i+1, task.Page+1, task.ID))); err != nil {
			setDoubt(doubt)
			return err
		}
	}
	chunk := endpoint.Chunk{Task: task.ID, Page: task.Page, Source: table.feed.source, Time: time.Now()}
	if replayed || doubt > 0 || r.job.Accepts(jobfile.AcceptExistingRows) {
		chunk.Mode = endpoint.Upsert
	}
	if chunk.Mode == endpoint.Upsert && r.shared(table.feed.shape.Name) {
		chunk.Mode = endpoint.CheckedUpsert
		chunk.CheckCollisions = func(ctx context.Context, rows []model.Row) error { return r.inquire().contested(ctx, table.feed, rows) }
	}
	written := 0
	for start := 0; start < len(page.Rows); chunk.Page++ {
		count, bytes := r.limit.portion(page.Rows[start:])
		if err := r.limit.wait(ctx, count, bytes); err != nil {
			return err
		}
		kept, err := r.copyRows(ctx, table.feed, chunk, page, start, start+count)
		if err != nil {
			if len(r.outlets) == 1 && !endpoint.IsRetryable(err) && ctx.Err() == nil {
				setDoubt(max(doubt, start)) // the target has refused the rest
			}
			return err
		}
		start, written = start+count, written+kept
		r.progress.update(func(s *Status) { s.Bytes += int64(bytes) })
	}

	r.mutex.Lock()
	task.Cursor, task.Page, task.Doubt = page.Rest, chunk.Page, max(0, doubt-len(page.Rows))
	if page.Last {
		table.Tasks = slices.DeleteFunc(table.Tasks, func(other *checkpoint.Task) bool { return other == task })
	}
	read := int64(len(page.Rows) + len(page.Bad))
	table.Rows, table.Written = table.Rows+read, table.Written+int64(written)
	r.state.Read, r.state.Written = r.state.Read+read, r.state.Written+int64(written)
	r.mutex.Unlock()
	if !r.saver.due(copySaveInterval) {
		return nil
	}
	return r.save(ctx)
}

// copyRows sends rows of a page through the rules to their outlets, and returns how many arrived.
func (r *runner) copyRows(ctx context.Context, f *feed, chunk endpoint.Chunk, page endpoint.Page, start, end int) (written int, err error) {
	rows, places := make([][]model.Row, len(r.outlets)), make([][]int, len(r.outlets))
	var mutex sync.Mutex
	arrived := make([]bool, end-start)
	reject := func(i int, cause error) error {
		mutex.Lock()
		arrived[i-start] = false
		mutex.Unlock()
		bad := rejectedRow(f.from, f.route.Conceal(page.Rows[i]))
		if page.Places != nil {
			bad.Place = page.Places(i)
		} else if f.from.Identity() == nil {
			bad.Place = fmt.Sprintf("row %d of page %d", i+1, chunk.Page+1)
		} else if f.route.HidesKey() {
			bad.Place = fmt.Sprintf("row %d of page %d of task %d", i+1, chunk.Page+1, chunk.Task)
		}
		return r.rejects.add(bad, cause)
	}
	for i := start; i < end; i++ {
		err := r.eachTarget(func(first, shards int) error {
			row, shard, err := f.route.Row(page.Rows[i], shards)
			if err != nil || shard == rules.Dropped {
				return err
			}
			from, to := first+shard, first+shard+1
			if shard == rules.Everywhere {
				from, to = first, first+max(shards, 1)
			}
			for o := from; o < to; o++ {
				rows[o], places[o], arrived[i-start] = append(rows[o], f.lag.apply(row)), append(places[o], i), true
			}
			return nil
		})
		if err != nil && !endpoint.IsRetryable(err) {
			err = reject(i, err)
		}
		if err != nil {
			return 0, err
		}
	}
	err = r.eachOutlet(func(i int, o *outlet) error {
		if len(rows[i]) == 0 {
			return nil
		}
		own := chunk
		own.Table, own.Rows = f.placed[i], rows[i]
		own.Reject = func(row int, cause error) error { return reject(places[i][row], cause) }
		return o.writer.Copy(ctx, own)
	})
	for _, kept := range arrived {
		if kept {
			written++
		}
	}
	return written, err
}
