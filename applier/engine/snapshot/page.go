package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// copySaveInterval is how much of a copy is repeated after a crash, where repeating is harmless.
const copySaveInterval = time.Second

// A pinned copy saves how many rows it may write before it does. So that few pages need such a save, it asks for several.
const doubtPages, leastDoubt = 4, 1000

// writeError is a failure on the targets' side, which no DDL on the source explains.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func (cp *Copier) copyTask(ctx context.Context, table *tableCopy, task *checkpoint.Task) error {
	if err := cmp.Or(ctx.Err(), cp.giveWay(ctx, table, false)); err != nil {
		return err
	}
	return table.reader.Read(ctx, table.mapping.From, task.Cursor, func(page endpoint.Page) error {
		if err := table.watcher.checkUnchanged(ctx, table.Table); err != nil {
			return err
		}
		copyPage := cp.copyPage
		if cp.Checkpoint.ExactlyOnce() {
			copyPage = cp.commitPage
		}
		if err := copyPage(ctx, table, task, page); err != nil {
			return writeError{err}
		}
		return nil
	})
}

func (cp *Copier) copyPage(ctx context.Context, table *tableCopy, task *checkpoint.Task, page endpoint.Page) error {
	doubt, replayed := task.Doubt, cp.Checkpoint.Scope.Log && !table.Pinned
	setDoubt := func(rows int) {
		cp.Checkpoint.Lock()
		defer cp.Checkpoint.Unlock()
		task.Doubt = rows
	}
	// Unless the log is replayed over it, a key that is taken is a bad row. So the next run must know which rows may be written.
	allowed := doubt
	if !replayed && doubt < len(page.Rows) && (!table.Pinned || table.mapping.Keyed) {
		if allowed = len(page.Rows); cp.Checkpoint.Scope.Log {
			allowed = max(doubtPages*len(page.Rows), leastDoubt)
		}
		setDoubt(allowed)
		if err := cp.Checkpoint.Save(ctx); err != nil {
			return err
		}
	}
	if err := cp.rejectBad(table, task, page); err != nil {
		setDoubt(doubt)
		return err
	}
	// A pinned copy has removed the rows in doubt when it resumed.
	chunk := cp.newChunk(table, task.ID, task.Page, replayed || doubt > 0 && !table.Pinned)
	sent, written, err := cp.copyPortions(ctx, table, &chunk, page)
	if err != nil {
		if !cp.Checkpoint.Scope.Log && len(cp.Router.Shards) == 1 && !endpoint.IsRetryable(err) && ctx.Err() == nil {
			setDoubt(max(doubt, sent)) // the target has refused the rest
		}
		return err
	}
	cp.notePage(table, task, page, checkpoint.Task{Page: chunk.Page, Doubt: max(0, allowed-len(page.Rows))}, written)
	if !cp.Checkpoint.Due(copySaveInterval) {
		return nil
	}
	return cp.Checkpoint.Save(ctx)
}

// commitPage is copyPage for a job that writes exactly once, where no row is ever in doubt.
// All waits come first, as an open transaction holds up consumers and may time out.
func (cp *Copier) commitPage(ctx context.Context, table *tableCopy, task *checkpoint.Task, page endpoint.Page) error {
	if err := cp.rejectBad(table, task, page); err != nil {
		return err
	}
	for admitted := 0; admitted < len(page.Rows); {
		count, err := cp.admit(ctx, table, page.Rows[admitted:])
		if err != nil {
			return err
		}
		admitted += count
	}
	return cp.Checkpoint.Commit(ctx, func() error {
		written, err := cp.copyRows(ctx, table.mapping, cp.newChunk(table, task.ID, task.Page, false), page, 0, len(page.Rows))
		if err == nil {
			cp.notePage(table, task, page, checkpoint.Task{Page: task.Page + 1}, written)
		}
		return err
	})
}

func (cp *Copier) rejectBad(table *tableCopy, task *checkpoint.Task, page endpoint.Page) error {
	for i, bad := range page.Bad {
		if err := cp.Rejects.Add(reject.Input(table.mapping.Route, bad, fmt.Sprintf("bad row %d of page %d of task %d", i+1, task.Page+1, task.ID))); err != nil {
			return err
		}
	}
	return nil
}

// notePage moves a task past a page that the targets have, to the Page and Doubt of next.
func (cp *Copier) notePage(table *tableCopy, task *checkpoint.Task, page endpoint.Page, next checkpoint.Task, written int) {
	cp.Checkpoint.Lock()
	defer cp.Checkpoint.Unlock()
	task.Cursor, task.Page, task.Doubt = page.Rest, next.Page, next.Doubt
	if page.Last {
		table.Tasks = slices.DeleteFunc(table.Tasks, func(other *checkpoint.Task) bool { return other == task })
	}
	read := int64(len(page.Rows) + len(page.Bad))
	table.Rows, table.Written = table.Rows+read, table.Written+int64(written)
	cp.Checkpoint.Read, cp.Checkpoint.Written = cp.Checkpoint.Read+read, cp.Checkpoint.Written+int64(written)
}

// newChunk returns a chunk without rows. overwrites tells that the targets may have other states of them.
func (cp *Copier) newChunk(table *tableCopy, task, page int, overwrites bool) endpoint.Chunk {
	chunk := endpoint.Chunk{Task: task, Page: page, Source: table.mapping.Source, Time: time.Now()}
	if overwrites || cp.Job.Accepts(jobfile.AcceptExistingRows) {
		chunk.Mode = endpoint.Upsert
	}
	if chunk.Mode == endpoint.Upsert && cp.Router.IsMerged(table.mapping.Shape.Name) {
		chunk.Mode = endpoint.CheckedUpsert
		chunk.CheckCollisions = func(ctx context.Context, rows []model.Row) error {
			return shardmerge.CheckRows(ctx, cp.Router, table.mapping, rows)
		}
	}
	if table.mixed {
		chunk.Reject = func(int, error) error {
			cp.Checkpoint.Lock()
			defer cp.Checkpoint.Unlock()
			table.Resumable = false
			return endpoint.Retryable(errors.New("a target refuses a row, maybe for one that has changed since it was copied, so the table is copied anew"))
		}
	}
	return chunk
}

// copyPortions sends a page as fast as the limit allows, and counts the chunks in chunk.Page. It returns
// how many rows it has sent, also along with an error, and how many of them arrived.
func (cp *Copier) copyPortions(ctx context.Context, table *tableCopy, chunk *endpoint.Chunk, page endpoint.Page) (sent, written int, err error) {
	for ; sent < len(page.Rows); chunk.Page++ {
		count, err := cp.admit(ctx, table, page.Rows[sent:])
		if err != nil {
			return sent, written, err
		}
		kept, err := cp.copyRows(ctx, table.mapping, *chunk, page, sent, sent+count)
		if err != nil {
			return sent, written, err
		}
		sent, written = sent+count, written+kept
	}
	return sent, written, nil
}

// admit waits until the limit lets the first rows go, and returns how many.
func (cp *Copier) admit(ctx context.Context, table *tableCopy, rows []model.Row) (int, error) {
	count, bytes := cp.Throttle.Portion(rows)
	if err := cp.giveWay(ctx, table, true); err != nil {
		return 0, err
	}
	if err := cp.Throttle.Wait(ctx, count, bytes); err != nil {
		return 0, err
	}
	cp.Progress.Update(func(s *progress.Status) { s.Bytes += int64(bytes) })
	return count, nil
}

// copyRows sends rows of a page through the rules to their shards, and returns how many arrived.
func (cp *Copier) copyRows(ctx context.Context, m *pipeline.Mapping, chunk endpoint.Chunk, page endpoint.Page, start, end int) (written int, err error) {
	rows, places := make([][]model.Row, len(cp.Router.Shards)), make([][]int, len(cp.Router.Shards))
	var mutex sync.Mutex
	arrived := make([]bool, end-start)
	setAside := func(i int, cause error) error {
		mutex.Lock()
		arrived[i-start] = false
		mutex.Unlock()
		bad := reject.Row(m.From, m.Route.Conceal(page.Rows[i]))
		if page.Places != nil {
			bad.Place = page.Places(i)
		} else if m.From.Identity() == nil {
			bad.Place = fmt.Sprintf("row %d of page %d", i+1, chunk.Page+1)
		} else if m.Route.HidesKey() {
			bad.Place = fmt.Sprintf("row %d of page %d of task %d", i+1, chunk.Page+1, chunk.Task)
		} else if cp.Shadowed != nil && (cp.Rejects.Has(m.From.Name, bad.Key) || cp.Rejects.Has(m.Shape.Name, bad.Key)) {
			return nil // a resync meets the rows that the job has set aside already
		}
		return cp.Rejects.Add(bad, cause)
	}
	for i := start; i < end; i++ {
		err := cp.Router.EachTarget(func(first, shards int) error {
			row, shard, err := m.Route.Row(page.Rows[i], shards)
			if err != nil || shard == rules.Dropped {
				return err
			}
			from, to := first+shard, first+shard+1
			if shard == rules.Everywhere {
				from, to = first, first+max(shards, 1)
			}
			for j := from; j < to; j++ {
				rows[j], places[j], arrived[i-start] = append(rows[j], m.Projection.Apply(row)), append(places[j], i), true
			}
			return nil
		})
		if err != nil && !endpoint.IsRetryable(err) {
			err = setAside(i, err)
		}
		if err != nil {
			return 0, err
		}
	}
	err = cp.Router.Shards.Each(func(i int, to *pipeline.Shard) error {
		if len(rows[i]) == 0 {
			return nil
		}
		own := chunk
		own.Table, own.Rows = m.Placed[i], rows[i]
		if own.Reject == nil {
			own.Reject = func(row int, cause error) error { return setAside(places[i][row], cause) }
		}
		return to.Writer.Copy(ctx, own)
	})
	for _, kept := range arrived {
		if kept {
			written++
		}
	}
	return written, err
}

// expect tells a reader of text the types that the targets have for a table's columns. One that is not text comes first.
func expect(m *pipeline.Mapping, reader endpoint.ReaderParts, found []endpoint.Found) {
	if reader.Expect == nil {
		return
	}
	columns := make([]*model.Column, len(m.From.Columns))
	for _, target := range found {
		for i, origin := range m.Route.Origin {
			if target.Table == nil || origin < 0 {
				continue
			}
			if at := target.Table.Index(m.Route.To.Columns[i].Name); at >= 0 && (columns[origin] == nil || columns[origin].Class() == model.Text) {
				columns[origin] = &target.Table.Columns[at]
			}
		}
	}
	reader.Expect(m.From.Name, columns)
}
