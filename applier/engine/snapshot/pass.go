package snapshot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/throttle"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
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
	// locks is the Locks of a reader that is a snapshot.
	locks   bool
	watcher *ddlWatcher
	// mixed tells that a target may refuse a row for a unique value which another had in an earlier snapshot, as no log tells of that.
	mixed bool
}

// pass is one round of the copy. It has, for each source, a watcher if the job follows a log, and a snapshot while it needs one.
type pass struct {
	*Copier
	watchers  []*ddlWatcher
	snapshots []*endpoint.Snapshot
	mixed     map[*checkpoint.Copy]bool
}

// Pass copies each table until it is done or DDL touches it, and notes how far the log must then be replayed.
func (cp *Copier) Pass(ctx context.Context) error {
	if err := cp.clearLeftovers(ctx); err != nil {
		return err
	} else if err := cp.Planner.planPass(ctx); err != nil {
		return err
	}
	cp.Log.Infof("tables to copy: %d", cp.Planner.Remaining())
	sources := len(cp.Router.Sources)
	p := &pass{Copier: cp, watchers: make([]*ddlWatcher, sources), snapshots: make([]*endpoint.Snapshot, sources), mixed: map[*checkpoint.Copy]bool{}}
	for i := range sources {
		defer p.unpin(i)
		if !cp.Checkpoint.Scope.Log {
			continue
		}
		if err := cp.awaitSource(ctx, i); err != nil {
			return err
		}
		p.watchers[i] = watch(ctx, cp.Router.Sources[i], cp.Checkpoint.Sources[i].Start(), cp.Log)
		defer p.watchers[i].stop()
	}
	if err := p.resume(ctx); err != nil {
		return err
	}
	if err := p.copyAll(ctx); err != nil {
		return err
	}
	for i := 0; cp.Checkpoint.Scope.Log && i < sources; i++ {
		// A commit is visible a moment before it is executed. One that never reaches the cluster must not be waited for later.
		holdings, err := p.watchers[i].await(ctx, cp.Router.Sources[i].Snapshots.Holdings, model.Name{})
		if err != nil {
			return err
		}
		cp.Checkpoint.Sources[i].CopiedAt = holdings.Union(p.watchers[i].statements())
	}
	// The replay now passes their snapshots.
	for _, c := range cp.Planner.Reindex() {
		c.Resumable = false
	}
	return nil
}

// clearLeftovers lets the shards take back the rows of a job that was reset, before this one sends any.
func (cp *Copier) clearLeftovers(ctx context.Context) error {
	if !cp.Checkpoint.Leftovers {
		return nil
	}
	if err := cp.withAllTables(func(to *pipeline.Shard, tables []*model.Table) error {
		if to.Writer.Clear == nil {
			return nil
		}
		return to.Writer.Clear(ctx, tables)
	}); err != nil {
		return err
	}
	cp.Checkpoint.Leftovers = false
	return cp.Checkpoint.Save(ctx)
}

func (p *pass) tableCopy(source int, c *checkpoint.Copy) (*tableCopy, error) {
	m, err := p.Router.MappingOf(pipeline.SourceTable{Source: source, Name: c.Table})
	return &tableCopy{Copy: c, mapping: m, reader: p.Router.Sources[source].Reader, watcher: p.watchers[source], mixed: c.Begun && p.mixed[c]}, err
}

// copyAll lets snapshots go first, and one source at a time, as each holds back its source's purge of old row versions.
func (p *pass) copyAll(ctx context.Context) error {
	var unpinned []*tableCopy
	pinned := make([][]*tableCopy, len(p.Router.Sources))
	for i, src := range p.Router.Sources {
		for _, c := range p.Checkpoint.Sources[i].Copies {
			if c.Done() {
				continue
			}
			table, err := p.tableCopy(i, c)
			if err != nil {
				return err
			}
			if src.Reader.Live != nil && (c.Pinned || !p.Checkpoint.Scope.Log) {
				pinned[i] = append(pinned[i], table)
			} else {
				unpinned = append(unpinned, table)
			}
		}
		if len(pinned[i]) == 0 {
			p.unpin(i)
		}
	}
	for i, tables := range pinned {
		if err := p.copyPinned(ctx, i, tables); err != nil {
			return err
		}
	}
	return p.copyTables(ctx, unpinned)
}

// awaitSource waits until a read of the source sees all that the job has passed in the log, or copied.
func (cp *Copier) awaitSource(ctx context.Context, i int) error {
	const looksPerWarning = 500
	at := &cp.Checkpoint.Sources[i]
	// The rows of a pinned copy, once they are on a target, are as of transactions that the log has.
	wanted := at.Position
	for _, c := range at.Copies {
		if c.Resumable && c.Rows > 0 {
			wanted = wanted.Union(c.Snapshot)
		}
	}
	looks := 0
	return cp.Router.Sources[i].AwaitExecuted(ctx, wanted.Subtract(at.Server.Lacks), func(missing gtid.Set) {
		if looks++; looks%looksPerWarning == 0 {
			cp.Log.Warnf("the copy waits for %s to execute %s", cp.Router.Sources[i].CopyURL(), missing)
		}
	})
}

// copyPinned copies tables from one snapshot of their source: that of the refresh, if there was one.
func (p *pass) copyPinned(ctx context.Context, source int, tables []*tableCopy) error {
	if len(tables) == 0 {
		return nil
	}
	defer p.unpin(source)
	if p.snapshots[source] == nil {
		names := make([]model.Name, len(tables))
		for i, table := range tables {
			names[i] = table.Table
		}
		if err := p.pin(ctx, source, names); err != nil {
			return err
		}
	}
	for _, table := range tables {
		if table.reader, table.locks = p.snapshots[source], p.snapshots[source].Locks; table.watcher != nil {
			table.Snapshot = p.snapshots[source].Position
		}
	}
	for _, wave := range inWaves(p.Router, tables) {
		if err := p.copyTables(ctx, wave); err != nil {
			return err
		}
	}
	return nil
}

// pin takes a snapshot of some tables. It leaves out those that DDL has touched, as one that is gone cannot be locked.
func (p *pass) pin(ctx context.Context, source int, names []model.Name) error {
	src := p.Router.Sources[source]
	if err := p.Throttle.AwaitCopy(ctx, source, model.Name{}); err != nil {
		return err
	}
	for {
		snapshot, failure := src.Snapshots.Pin(ctx, names, p.Job.Workers, p.Log)
		if failure == nil {
			p.snapshots[source] = snapshot
			return nil
		}
		touched, err := p.watchers[source].touchedSoFar(ctx)
		if endpoint.IsRetryable(err) {
			failure = endpoint.Retryable(failure)
		}
		count := len(names)
		if names = slices.DeleteFunc(names, func(name model.Name) bool { return touched[name] }); len(names) == count {
			return fmt.Errorf("source %s: %w", src.CopyURL(), failure)
		}
	}
}

func (p *pass) unpin(source int) {
	if p.snapshots[source] != nil {
		p.snapshots[source].Close()
		p.snapshots[source] = nil
	}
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
	table.Begun, table.Estimate, table.Resumable = true, estimate, table.Pinned
	// If a taken key can only be the same row's, from before a crash, every page may overwrite, and none needs a save before it.
	doubt, shape := 0, table.mapping.Shape
	switch {
	case cp.Checkpoint.ExactlyOnce():
	case !cp.Checkpoint.Scope.Log && !table.Pinned && cp.Router.Sources[table.mapping.Source].Reader.Live != nil && !table.mapping.Route.Reshaped &&
		!cp.Router.IsMerged(shape.Name) && uniqueKeys(shape) == 1:
		doubt = math.MaxInt
	case cp.Checkpoint.Scope.Log && table.Pinned && estimate < leastDoubt:
		doubt = leastDoubt // so that many small tables need no save each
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
