package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// A snapshot ends with its runner. The next one pins another, and refreshes the targets: it makes the ranges
// that are copied equal to the new snapshot, and leaves nothing in the others. The copy then goes on as if it
// had begun under that snapshot.
//
//  1. The log between the snapshots names the stale rows (backlog.go). Those that cascades have
//     changed without a trace are looked up on the targets (cascade.go).
//  2. All stale rows are removed before any is written again, as two may have swapped a unique value (refresh.go).
//  3. The rows that were written after the last saved cursor are removed too.
//
// Each step may be repeated after another crash. Only the save at the end moves the copies to the new snapshot.

// errStartOver ends a refresh in which some table has given up. The others then have another.
var errStartOver = errors.New("a table's copy cannot resume")

// resumedCopy is a pinned copy that has begun under an earlier snapshot.
type resumedCopy struct {
	*tableCopy
	// snapshot is the new one. A job without a log has none.
	snapshot *endpoint.Snapshot
	// hindrance says why no row of it can be removed, if so.
	hindrance string
	// spares tells that its rows are overwritten and not removed, as the targets may have values that the source lacks.
	spares bool
	// again tells that an earlier refresh has not ended.
	again bool
	// changed tells that some row may be stale.
	changed bool
	// cascaded are the rows that cascades may have changed.
	cascaded *rowSet
	// arrivals counts, for each task, the rows that may have come into its range.
	arrivals []int
	target   *targetTable
	// gaveUp says why it must start over, if so.
	gaveUp string
}

func (t *resumedCopy) giveUp(format string, args ...any) error {
	t.gaveUp = fmt.Sprintf(format, args...)
	return errStartOver
}

// resume refreshes the pinned copies that have begun, and starts over those for which that is not possible.
func (p *pass) resume(ctx context.Context) error {
	for {
		r := &refresh{pass: p, tables: map[pipeline.SourceTable]*resumedCopy{}}
		err := r.run(ctx)
		if _, writing := errors.AsType[writeError](err); err != nil && !writing && !errors.Is(err, errStartOver) {
			if cause := r.checkDDL(ctx); errors.Is(cause, errStartOver) {
				err = cause
			} else if endpoint.IsRetryable(cause) {
				err = endpoint.Retryable(err)
			}
		}
		if !errors.Is(err, errStartOver) {
			return err
		}
		for _, t := range r.ordered {
			if t.gaveUp != "" {
				p.Log.Infof("the copy of %s cannot resume: %s", t.Table, t.gaveUp)
				p.Planner.restartPinned(t.Copy)
			}
		}
		if err := p.Planner.Replan(); err != nil {
			return err
		}
		if err := p.Planner.EmptyStale(ctx); err != nil {
			return err
		}
	}
}

// refresh is one try at resuming.
type refresh struct {
	*pass
	ties map[pipeline.SourceTable][]pipeline.SourceTable
	// members are the tables that the new snapshots must have. tables and ordered have those that have begun.
	members []pipeline.SourceTable
	tables  map[pipeline.SourceTable]*resumedCopy
	ordered []*resumedCopy
	// task names the refresh's chunks, and chunks counts them.
	task, chunks int
}

func (r *refresh) run(ctx context.Context) error {
	if err := r.gather(ctx); err != nil || len(r.ordered) == 0 {
		return err
	}
	r.Checkpoint.Tasks++
	r.task = r.Checkpoint.Tasks
	if r.Checkpoint.Scope.Log {
		if err := r.replaceStale(ctx); err != nil {
			return err
		}
	}
	if err := r.removeDoubtful(ctx); err != nil {
		return err
	}
	if err := r.restoreByScan(ctx); err != nil {
		return err
	}
	for _, t := range r.ordered {
		if t.Refresh = nil; t.snapshot != nil {
			t.Snapshot = t.snapshot.Position
		}
		for i := 0; !t.spares && i < len(t.Tasks); i++ {
			t.Tasks[i].Doubt = 0
		}
		if !t.Done() {
			r.Log.Infof("the copy of %s resumes after %d rows", t.Table, t.Rows)
		}
	}
	return r.Checkpoint.Save(ctx)
}

// gather finds the copies that are not done, and those that must move to the new snapshots along with them.
func (r *refresh) gather(ctx context.Context) error {
	r.ties = r.Router.CascadeTies()
	var unfinished []pipeline.SourceTable
	for i := range r.Checkpoint.Sources {
		for _, c := range r.Checkpoint.Sources[i].Copies {
			if c.Pinned && !c.Done() || c.Refresh != nil {
				unfinished = append(unfinished, pipeline.SourceTable{Source: i, Name: c.Table})
			}
		}
	}
	r.members = r.related(unfinished)
	var gaveUp error
	for _, from := range r.members {
		c := r.Planner.Of(from)
		if !c.Begun {
			continue
		}
		table, err := r.tableCopy(from.Source, c)
		if err != nil {
			return err
		}
		t := &resumedCopy{tableCopy: table, again: c.Refresh != nil, changed: c.Refresh != nil, arrivals: make([]int, len(c.Tasks))}
		r.tables[from], r.ordered = t, append(r.ordered, t)
		if err := r.inspect(ctx, t); err != nil {
			return writeError{err}
		} else if t.hindrance != "" && !c.Done() {
			gaveUp = t.giveUp("%s", t.hindrance)
		}
	}
	r.groupByTarget()
	return gaveUp
}

// related returns some tables, and all that share a snapshot with one of them, or a target table with one that has rows there.
func (r *refresh) related(tables []pipeline.SourceTable) (all []pipeline.SourceTable) {
	met := map[pipeline.SourceTable]bool{}
	for queue := slices.Clone(tables); len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		c := r.Planner.Of(from)
		if met[from] || c == nil {
			continue
		}
		met[from], all, queue = true, append(all, from), append(queue, r.ties[from]...)
		if c.Begun {
			queue = append(queue, r.Router.ByTarget[r.Router.TargetOf(from)]...)
		}
	}
	return all
}

// inspect works out whether, and how, the targets can give up single rows of a table.
func (r *refresh) inspect(ctx context.Context, t *resumedCopy) error {
	m := t.mapping
	if m.Route == nil || m.From.Identity() == nil || !m.Keyed {
		t.hindrance = "it has no key"
		return nil
	}
	found, err := r.Router.Prepare(ctx, m)
	if err != nil {
		return err
	}
	for i, to := range r.Router.Shards {
		switch table := found[i].Table; {
		case table != nil && table.Identity() == nil:
			t.hindrance = fmt.Sprintf("it has no key on %s", to.URL)
		case to.Writer.Remove == nil && (table != nil || r.Checkpoint.Scope.Log):
			t.hindrance = fmt.Sprintf("%s cannot remove rows", to.URL)
		case table != nil && r.Job.Accepts(jobfile.AcceptExistingRows) && hasOwnColumns(m.Placed[i], table):
			t.spares = true
		case table != nil && !r.Checkpoint.Scope.Log && !r.Job.Accepts(jobfile.AcceptExistingRows) && r.Router.Sources[m.Source].URL.Can.Tables:
			r.mixed[t.Copy] = r.mixed[t.Copy] || uniqueKeys(table) > 1 || r.Router.IsMerged(m.Shape.Name)
		}
	}
	return nil
}

// checkDDL gives up the copies that DDL has touched, and those related to them, which would start over at the end of the pass.
func (r *refresh) checkDDL(ctx context.Context) (gaveUp error) {
	for i, watcher := range r.watchers {
		if !slices.ContainsFunc(r.ordered, func(t *resumedCopy) bool { return t.mapping.Source == i }) {
			continue
		}
		touched, err := watcher.touchedSoFar(ctx)
		if err != nil {
			return err
		}
		for _, from := range r.members {
			if from.Source != i || !touched[from.Name] {
				continue
			}
			for _, other := range r.related([]pipeline.SourceTable{from}) {
				if t := r.tables[other]; t != nil {
					gaveUp = t.giveUp("DDL has touched %s", from.Name)
				}
			}
		}
	}
	return gaveUp
}

// pinAll takes the new snapshots. They last for the rest of the pass.
func (r *refresh) pinAll(ctx context.Context) error {
	for _, t := range r.ordered {
		source := t.mapping.Source
		if r.snapshots[source] == nil {
			var names []model.Name
			for _, from := range r.members {
				if from.Source == source {
					names = append(names, from.Name)
				}
			}
			if err := r.pin(ctx, source, names); err != nil {
				return err
			}
		}
		t.snapshot, t.reader, t.locks = r.snapshots[source], r.snapshots[source], r.snapshots[source].Locks
	}
	if err := r.checkDDL(ctx); err != nil {
		return err
	}
	var gaveUp error
	for _, t := range r.ordered {
		at := &r.Checkpoint.Sources[t.mapping.Source]
		if lost := t.Snapshot.Subtract(t.snapshot.Position).Subtract(at.Server.Lacks); !lost.Empty() {
			gaveUp = t.giveUp("%s no longer has %s", r.Router.Sources[t.mapping.Source].CopyURL(), lost)
		}
	}
	return gaveUp
}

// mostKeptBytes bounds what the rows that cascades have changed add to the checkpoint.
const mostKeptBytes = 256 << 10

// announce saves that the targets are about to be neither as of the old snapshots nor as of the new ones.
func (r *refresh) announce(ctx context.Context) error {
	room := mostKeptBytes
	for _, t := range r.ordered {
		if t.changed {
			t.Refresh = &checkpoint.Refresh{}
			room -= t.cascaded.keep(t.Refresh, t.mapping.Route, room)
		}
	}
	return r.Checkpoint.Save(ctx)
}
