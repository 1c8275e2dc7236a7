package applier

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// A copy goes in rounds. A round reads every table as far as DDL allows, and the job then catches up
// with the log to the round's end. Without DDL, or changes that cannot be replayed, there is one.

// advanceCopy takes the copy through its present phase.
func (r *runner) advanceCopy(ctx context.Context) error {
	if r.state.Phase == checkpoint.Copying {
		if err := r.copyRound(ctx); err != nil {
			return err
		}
		if r.state.Scope.Log {
			r.state.Phase = checkpoint.CatchingUp
			return r.save(ctx)
		}
	} else {
		if err := r.settle(); err != nil {
			return err
		}
		r.log.Info("catching up with what was written during the copy")
		if err := r.follow(ctx, r.caughtUp); err != nil {
			return err
		}
	}
	phase := checkpoint.Copying
	if r.tablesToCopy() == 0 {
		if err := r.finishCopy(ctx); err != nil {
			return err
		}
		if phase = checkpoint.Streaming; !r.state.Scope.Log {
			phase = checkpoint.Done
		}
	}
	r.publish()
	for i := range r.state.Sources {
		at := &r.state.Sources[i]
		at.Copies, at.CopiedAt = slices.DeleteFunc(at.Copies, (*checkpoint.Copy).Done), gtid.Set{}
	}
	r.state.Phase = phase
	return r.save(ctx)
}

func (r *runner) tablesToCopy() (count int) {
	for _, c := range r.copies() {
		if !c.Done() {
			count++
		}
	}
	return count
}

func (r *runner) caughtUp(seen []gtid.Set) bool {
	for i := range seen {
		if !seen[i].ContainsSet(r.state.Sources[i].CopiedAt) {
			return false
		}
	}
	return true
}

func (r *runner) finishCopy(ctx context.Context) error {
	// A writer drops what it has staged in Finish, so no page may come again after that.
	if err := r.save(ctx); err != nil {
		return err
	}
	var feeds []*feed
	for _, feeders := range r.feeders {
		f, err := r.feedOf(feeders[0])
		if err != nil {
			return err
		}
		feeds = append(feeds, f)
	}
	slices.SortFunc(feeds, func(a, b *feed) int { return a.shape.Name.Compare(b.shape.Name) })
	if err := r.eachOutlet(func(i int, o *outlet) error {
		tables := make([]*model.Table, len(feeds))
		for j, f := range feeds {
			tables[j] = f.placed[i]
		}
		return o.writer.Finish(ctx, tables)
	}); err != nil {
		return err
	}
	if err := r.copyCounters(ctx); err != nil {
		return err
	}
	if err := r.copyObjects(ctx); err != nil {
		return err
	}
	r.log.Infof("the copy is complete: %d rows read, %d written", r.state.Read, r.state.Written)
	return nil
}

// tableCopy is a table's part in a round.
type tableCopy struct {
	*checkpoint.Copy
	feed    *feed
	reader  endpoint.Reader
	watcher *watcher
}

func (r *runner) copyRound(ctx context.Context) error {
	if err := r.planRound(ctx); err != nil {
		return err
	}
	r.log.Infof("tables to copy: %d", r.tablesToCopy())
	watchers := make([]*watcher, len(r.inputs))
	for i := 0; r.state.Scope.Log && i < len(r.inputs); i++ {
		if err := r.awaitSource(ctx, i); err != nil {
			return err
		}
		watchers[i] = watch(ctx, r.inputs[i], r.state.Sources[i].Start(), r.log)
		defer watchers[i].stop()
	}
	// Snapshots go first and one source at a time, as each holds back its source's purge of old row versions.
	var loose []*tableCopy
	for i, in := range r.inputs {
		var pinned []*tableCopy
		at := &r.state.Sources[i]
		for _, c := range at.Copies {
			if c.Done() {
				continue
			}
			f, err := r.feed(i, at.Catalog.Table(c.Table))
			if err != nil {
				return err
			}
			table := &tableCopy{Copy: c, feed: f, reader: in.reader, watcher: watchers[i]}
			if in.reader.Live != nil && (c.Pinned || !r.state.Scope.Log) {
				pinned = append(pinned, table)
			} else {
				loose = append(loose, table)
			}
		}
		if err := r.copyPinned(ctx, in, pinned); err != nil {
			return err
		}
	}
	if err := r.copyTables(ctx, loose); err != nil {
		return err
	}
	for i := 0; r.state.Scope.Log && i < len(r.inputs); i++ {
		// A commit is visible a moment before it is executed. One that never reaches the cluster must not be waited for later.
		holdings, err := watchers[i].await(ctx, r.inputs[i].snapshots.Holdings, model.Name{})
		if err != nil {
			return err
		}
		r.state.Sources[i].CopiedAt = holdings.Union(watchers[i].statements())
	}
	return nil
}

// awaitSource waits until a read of the source sees all that the job has passed in the log.
func (r *runner) awaitSource(ctx context.Context, i int) error {
	const pause, looksPerWarning = 20 * time.Millisecond, 500
	for look := 1; ; look++ {
		executed, err := r.inputs[i].snapshots.Executed(ctx)
		missing := r.state.Sources[i].Position.Subtract(executed).Subtract(r.state.Sources[i].Server.Lacks)
		if err != nil || missing.Empty() {
			return err
		}
		if look%looksPerWarning == 0 {
			r.log.Warnf("the copy waits for %s to execute %s", r.inputs[i].CopyURL(), missing)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (r *runner) copyPinned(ctx context.Context, in *input, tables []*tableCopy) error {
	if len(tables) == 0 {
		return nil
	}
	names := make([]model.Name, len(tables))
	for i, table := range tables {
		names[i] = table.Table
	}
	snapshot, err := in.snapshots.Pin(ctx, names, r.job.Workers, r.log)
	if err != nil {
		// A table that DDL has taken away cannot be locked.
		if slices.ContainsFunc(tables, func(t *tableCopy) bool { return errors.Is(t.watcher.vouch(ctx, t.Table), errRedefined) }) {
			return nil
		}
		return fmt.Errorf("source %s: %w", in.CopyURL(), err)
	}
	defer snapshot.Close()
	for _, table := range tables {
		if table.reader = snapshot; table.watcher != nil {
			table.Snapshot = snapshot.Position
		}
	}
	return r.copyTables(ctx, tables)
}

func (r *runner) copyTables(ctx context.Context, tables []*tableCopy) error {
	if len(tables) == 0 {
		return nil
	}
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(r.job.Workers)
	for _, table := range tables {
		if !table.Begun {
			workers.Go(func() error { return table.excuse(working, r.split(working, table)) })
		}
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	workers, working = errgroup.WithContext(ctx)
	workers.SetLimit(r.job.Workers)
	for _, table := range tables {
		// No worker has met this table yet, so its list stands still.
		for _, task := range slices.Clone(table.Tasks) {
			workers.Go(func() error { return table.excuse(working, r.copyTask(working, table, task)) })
		}
	}
	return workers.Wait()
}

func (r *runner) split(ctx context.Context, table *tableCopy) error {
	cursors, estimate, err := table.reader.Split(ctx, table.feed.from)
	if err == nil {
		err = table.watcher.vouch(ctx, table.Table)
	}
	if err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	table.Begun, table.Estimate = true, estimate
	// Where a row can only meet itself, all may be in doubt, and no page needs a save of its own.
	doubt, shape := 0, table.feed.shape
	if !r.state.Scope.Log && !table.Pinned && r.inputs[table.feed.source].reader.Live != nil && !table.feed.route.Reshaped &&
		!r.shared(shape.Name) && uniqueKeys(shape) == 1 {
		doubt = math.MaxInt
	}
	for _, cursor := range cursors {
		r.state.Tasks++
		table.Tasks = append(table.Tasks, &checkpoint.Task{ID: r.state.Tasks, Cursor: cursor, Doubt: doubt})
	}
	return nil
}

// excuse drops an error that DDL on the table explains.
func (t *tableCopy) excuse(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, errRedefined) {
		return nil
	}
	if _, writing := errors.AsType[writeError](err); !writing && errors.Is(t.watcher.vouch(ctx, t.Table), errRedefined) {
		return nil
	}
	return fmt.Errorf("copying %s: %w", t.Table, err)
}
