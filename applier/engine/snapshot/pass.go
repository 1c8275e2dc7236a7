package snapshot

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
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/throttle"
	"binraft/applier/model"
	"binraft/internal/clock"
)

// Copier reads the tables that the Planner has left to copy, and writes them to the shards.
type Copier struct {
	*pipeline.Router
	Planner  *Planner
	Progress *progress.Tracker
	Rejects  *reject.File
	Throttle throttle.Limiter
}

// CreateTables makes a new job's tables, and refuses all those that would come out wrong.
func (cp *Copier) CreateTables(ctx context.Context) error {
	copies := cp.Checkpoint.Phase == checkpoint.Copying
	var mappings []*pipeline.Mapping
	var problems []error
	for i := range cp.Router.Sources {
		for _, table := range cp.Router.Selected(i) {
			if table.Unknown != "" && !copies {
				continue // its definition may come with its rows in the log
			}
			m, err := cp.Router.Mapping(i, table)
			if err == nil {
				err = cp.Router.CheckTable(m)
			}
			mappings, problems = append(mappings, m), append(problems, err)
		}
	}
	// Nothing is created for a job that cannot run anyway.
	if err := pipeline.JoinProblems(problems); err != nil {
		return err
	}
	for _, m := range mappings {
		found, err := cp.Router.Prepare(ctx, m)
		if endpoint.IsRetryable(err) {
			return err
		}
		for j := 0; err == nil && j < len(found); j++ {
			err = cp.Router.CheckFound(m, j, found[j], copies)
		}
		if problems = append(problems, err); copies {
			at := &cp.Checkpoint.Sources[m.Source]
			at.Copies = append(at.Copies, &checkpoint.Copy{Table: m.From.Name})
		}
	}
	return pipeline.JoinProblems(problems)
}

// tableCopy is a table's part in a pass.
type tableCopy struct {
	*checkpoint.Copy
	mapping *pipeline.Mapping
	reader  endpoint.Reader
	watcher *ddlWatcher
}

// Pass copies each table until it is done or DDL touches it, and notes how far the log must then be replayed.
func (cp *Copier) Pass(ctx context.Context) error {
	if err := cp.Planner.planPass(ctx); err != nil {
		return err
	}
	cp.Log.Infof("tables to copy: %d", cp.Planner.Remaining())
	watchers := make([]*ddlWatcher, len(cp.Router.Sources))
	for i := 0; cp.Checkpoint.Scope.Log && i < len(cp.Router.Sources); i++ {
		if err := cp.awaitSource(ctx, i); err != nil {
			return err
		}
		watchers[i] = watch(ctx, cp.Router.Sources[i], cp.Checkpoint.Sources[i].Start(), cp.Log)
		defer watchers[i].stop()
	}
	// Snapshots go first and one source at a time, as each holds back its source's purge of old row versions.
	var unpinned []*tableCopy
	for i, src := range cp.Router.Sources {
		var pinned []*tableCopy
		at := &cp.Checkpoint.Sources[i]
		for _, c := range at.Copies {
			if c.Done() {
				continue
			}
			m, err := cp.Router.Mapping(i, at.Catalog.Table(c.Table))
			if err != nil {
				return err
			}
			table := &tableCopy{Copy: c, mapping: m, reader: src.Reader, watcher: watchers[i]}
			if src.Reader.Live != nil && (c.Pinned || !cp.Checkpoint.Scope.Log) {
				pinned = append(pinned, table)
			} else {
				unpinned = append(unpinned, table)
			}
		}
		if err := cp.copyPinned(ctx, src, pinned); err != nil {
			return err
		}
	}
	if err := cp.copyTables(ctx, unpinned); err != nil {
		return err
	}
	for i := 0; cp.Checkpoint.Scope.Log && i < len(cp.Router.Sources); i++ {
		// A commit is visible a moment before it is executed. One that never reaches the cluster must not be waited for later.
		holdings, err := watchers[i].await(ctx, cp.Router.Sources[i].Snapshots.Holdings, model.Name{})
		if err != nil {
			return err
		}
		cp.Checkpoint.Sources[i].CopiedAt = holdings.Union(watchers[i].statements())
	}
	return nil
}

// awaitSource waits until a read of the source sees all that the job has passed in the log.
func (cp *Copier) awaitSource(ctx context.Context, i int) error {
	const pause, looksPerWarning = 20 * time.Millisecond, 500
	for look := 1; ; look++ {
		executed, err := cp.Router.Sources[i].Snapshots.Executed(ctx)
		missing := cp.Checkpoint.Sources[i].Position.Subtract(executed).Subtract(cp.Checkpoint.Sources[i].Server.Lacks)
		if err != nil || missing.Empty() {
			return err
		}
		if look%looksPerWarning == 0 {
			cp.Log.Warnf("the copy waits for %s to execute %s", cp.Router.Sources[i].CopyURL(), missing)
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// copyPinned copies tables from one snapshot of their source.
func (cp *Copier) copyPinned(ctx context.Context, src *pipeline.Source, tables []*tableCopy) error {
	if len(tables) == 0 {
		return nil
	}
	names := make([]model.Name, len(tables))
	for i, table := range tables {
		names[i] = table.Table
	}
	if err := cp.giveWay(ctx, tables[0], false); err != nil {
		return err
	}
	snapshot, err := src.Snapshots.Pin(ctx, names, cp.Job.Workers, cp.Log)
	if err != nil {
		// A table that DDL has taken away cannot be locked.
		for _, table := range tables {
			if err = table.explain(ctx, err); errors.Is(err, errRedefined) {
				return nil
			}
		}
		return fmt.Errorf("source %s: %w", src.CopyURL(), err)
	}
	defer snapshot.Close()
	for _, table := range tables {
		if table.reader = snapshot; table.watcher != nil {
			table.Snapshot = snapshot.Position
		}
	}
	return cp.copyTables(ctx, tables)
}

func (cp *Copier) copyTables(ctx context.Context, tables []*tableCopy) error {
	if len(tables) == 0 {
		return nil
	}
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(cp.Job.Workers)
	for _, table := range tables {
		if !table.Begun {
			workers.Go(func() error { return table.unlessDDL(working, cp.split(working, table)) })
		}
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if err := cp.Checkpoint.Save(ctx); err != nil {
		return err
	}
	workers, working = errgroup.WithContext(ctx)
	workers.SetLimit(cp.Job.Workers)
	for _, table := range tables {
		// No worker has met this table yet, so its list stands still.
		for _, task := range slices.Clone(table.Tasks) {
			workers.Go(func() error { return table.unlessDDL(working, cp.copyTask(working, table, task)) })
		}
	}
	return workers.Wait()
}

// split divides a table into tasks.
func (cp *Copier) split(ctx context.Context, table *tableCopy) error {
	if err := cp.giveWay(ctx, table, false); err != nil {
		return err
	}
	cursors, estimate, err := table.reader.Split(ctx, table.mapping.From)
	if err == nil {
		err = table.watcher.checkUnchanged(ctx, table.Table)
	}
	if err != nil {
		return err
	}
	cp.Checkpoint.Lock()
	defer cp.Checkpoint.Unlock()
	table.Begun, table.Estimate = true, estimate
	// If a taken key can only be the same row's, from before a crash, every page may overwrite, and none needs a save before it.
	doubt, shape := 0, table.mapping.Shape
	if !cp.Checkpoint.Scope.Log && !table.Pinned && cp.Router.Sources[table.mapping.Source].Reader.Live != nil && !table.mapping.Route.Reshaped &&
		!cp.Router.IsMerged(shape.Name) && uniqueKeys(shape) == 1 {
		doubt = math.MaxInt
	}
	for _, cursor := range cursors {
		cp.Checkpoint.Tasks++
		table.Tasks = append(table.Tasks, &checkpoint.Task{ID: cp.Checkpoint.Tasks, Cursor: cursor, Doubt: doubt})
	}
	return nil
}

// unlessDDL drops an error that DDL on the table explains.
func (t *tableCopy) unlessDDL(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, errRedefined) {
		return nil
	}
	if _, writing := errors.AsType[writeError](err); !writing {
		if err = t.explain(ctx, err); errors.Is(err, errRedefined) {
			return nil
		}
	}
	return fmt.Errorf("copying %s: %w", t.Table, err)
}

// explain returns errRedefined in place of a read's failure if DDL has touched the table.
// While that cannot be told, the failure is retryable.
func (t *tableCopy) explain(ctx context.Context, failure error) error {
	switch err := t.watcher.checkUnchanged(ctx, t.Table); {
	case errors.Is(err, errRedefined):
		return err
	case endpoint.IsRetryable(err):
		return endpoint.Retryable(failure)
	}
	return failure
}
