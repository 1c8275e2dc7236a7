package resync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

const (
	// Preparing is the phase of a run's checkpoint until its shadows are there.
	Preparing = "preparing"

	firstPause, longestPause = 100 * time.Millisecond, 3 * time.Second
	// finishPatience is how long the job's replay stands still for a run to come to its position.
	finishPatience = 2 * time.Second
	// finishPause is how long a run then lets the replay go on, if that has not led to a swap.
	finishPause = 2 * time.Second
)

// Run is what Manager.Copy works with. It shares nothing with the job's replay that is not safe for concurrent use.
type Run struct {
	Lane       int
	Checkpoint *checkpoint.Keeper
	// Tables has the target tables that it copies, and Shadows the shadows that they get on each database, by shard.
	Tables  map[model.Name]bool
	Shadows [][]endpoint.Shadow
	// Sources has the tables that fill them.
	Sources []pipeline.SourceTable
	// Writers has, by shard, the job's own writer of a target that takes messages.
	Writers []endpoint.WriterParts

	manager *Manager
	cancel  context.CancelFunc
	// err is set before ended is closed.
	ended chan struct{}
	err   error
	// near tells that it has lately caught up with the job, and final that the job stands still for it.
	near, final atomic.Bool
	// quietUntil is the time, in Unix nanoseconds, before which it does not ask the job to stand still.
	quietUntil atomic.Int64
}

// Lost is the error of a run whose replay cannot keep some of its tables equal. Their resync starts over.
type Lost struct{ Needs []Need }

func (l *Lost) Error() string { return l.Needs[0].Cause }

// Admit holds an item of the run's log back until the job has saved a position after it. The job has then
// found that it is no DDL and no unlogged write on the run's tables, so the run takes only the definitions from it.
func (r *Run) Admit(ctx context.Context, item *endpoint.Item) error {
	for !item.Prepared && !(*r.manager.Checkpoint.Saved.Load())[item.Source].Contains(item.GTID) {
		if err := clock.Sleep(ctx, poll); err != nil {
			return err
		}
	}
	item.DDL, item.Unlogged = nil, nil
	return nil
}

// Done ends the run's replay once it has seen all that the job has, and the job stands still.
func (r *Run) Done(seen []gtid.Set) bool {
	final := r.final.Load()
	if !slices.EqualFunc(seen, *r.manager.Checkpoint.Saved.Load(), gtid.Set.ContainsSet) {
		return false
	}
	if !final && time.Now().UnixNano() >= r.quietUntil.Load() {
		r.quietUntil.Store(time.Now().Add(finishPause).UnixNano())
		r.near.Store(true)
		r.manager.due.Store(true)
	}
	return final
}

func (r *Run) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// finish waits for the run to come to the job's saved position, and tells whether it has ended.
func (r *Run) finish(ctx context.Context) bool {
	r.near.Store(false)
	r.final.Store(true)
	defer r.final.Store(false)
	select {
	case <-r.ended:
		return true
	case <-ctx.Done():
	case <-time.After(finishPatience):
		r.quietUntil.Store(time.Now().Add(finishPause).UnixNano())
	}
	return false
}

// stop ends a run's goroutine, if it has one.
func (m *Manager) stop(id int) {
	if run := m.runs[id]; run != nil {
		run.cancel()
		<-run.ended
		delete(m.runs, id)
	}
}

// resume starts a run's goroutine, for the tables that it has now.
func (m *Manager) resume(record *checkpoint.ResyncRun) error {
	run := &Run{Lane: record.Lane, Tables: map[model.Name]bool{}, Shadows: make([][]endpoint.Shadow, len(m.Shards)),
		Writers: make([]endpoint.WriterParts, len(m.Shards)), manager: m, ended: make(chan struct{})}
	run.quietUntil.Store(m.busyUntil)
	targets := map[pipeline.SourceTable]model.Name{}
	for _, pending := range m.members(record) {
		run.Tables[pending.Table] = true
		for _, from := range m.ByTarget[pending.Table] {
			targets[from], run.Sources = pending.Table, append(run.Sources, from)
		}
		for i, to := range m.Shards {
			if !to.URL.Can.Tables {
				run.Writers[i] = borrow(m.life, to.Lendable)
			} else if shadow, err := m.shadowOf(pending, i); err != nil {
				return m.explain(pending, err)
			} else {
				run.Shadows[i] = append(run.Shadows[i], shadow)
			}
		}
	}
	var ctx context.Context
	ctx, run.cancel = context.WithCancel(m.life)
	m.runs[record.ID] = run
	m.background.Go(func() {
		run.err = m.retry(ctx, func() error {
			if err := run.load(ctx, record, targets); err != nil {
				return err
			}
			return m.Copy(ctx, run)
		})
		// A run without a log ends at once, and asks for no turn that could wait.
		if run.err == nil && !m.Job.HasLog() {
			run.err = clock.Sleep(ctx, time.Until(time.Unix(0, run.quietUntil.Load())))
		}
		close(run.ended)
		m.due.Store(true)
	})
	return nil
}

// load reads the run's checkpoint, without the copies of the tables that it has lost since.
func (r *Run) load(ctx context.Context, record *checkpoint.ResyncRun, targets map[pipeline.SourceTable]model.Name) error {
	store := laneStore{r.manager.Checkpoint, record.Lane}
	state, err := checkpoint.Load(ctx, store)
	if err != nil {
		return err
	} else if state == nil || state.ID != fmt.Sprint(record.ID) {
		return errors.New("its part of the checkpoint is gone: start over with `binraft job reset`")
	}
	for i := range state.Sources {
		state.Sources[i].Copies = slices.DeleteFunc(state.Sources[i].Copies, func(c *checkpoint.Copy) bool {
			_, has := targets[pipeline.SourceTable{Source: i, Name: c.Table}]
			return !has
		})
	}
	r.Checkpoint = &checkpoint.Keeper{State: state, Store: endpoint.StoreParts{Store: store}, Publish: func(state *checkpoint.State) {
		r.manager.Progress.NoteResyncs(progressOf(state, targets))
	}}
	r.Checkpoint.Transaction = r.manager.Checkpoint.Transaction
	r.Checkpoint.Publish(state)
	return nil
}

func progressOf(state *checkpoint.State, targets map[pipeline.SourceTable]model.Name) map[model.Name]progress.ResyncProgress {
	tables := map[model.Name]progress.ResyncProgress{}
	for _, target := range targets {
		tables[target] = progress.ResyncProgress{State: checkpoint.CatchingUp}
	}
	for i := range state.Sources {
		for _, c := range state.Sources[i].Copies {
			target := targets[pipeline.SourceTable{Source: i, Name: c.Table}]
			sum := tables[target]
			if sum.Rows, sum.Estimate = sum.Rows+c.Rows, sum.Estimate+c.Estimate; !c.Done() {
				sum.State = checkpoint.Copying
			}
			tables[target] = sum
		}
	}
	return tables
}

// failed starts over what a run has lost. Any other failure stops the job, and the run resumes with it.
func (m *Manager) failed(ctx context.Context, record *checkpoint.ResyncRun, failure error) error {
	members := m.members(record)
	if shared, is := errors.AsType[writerError](failure); is {
		failure = shared.cause
	}
	lost, is := errors.AsType[*Lost](failure)
	if !is {
		return m.explain(members[0], failure)
	}
	needs := lost.Needs
	if err := m.Check(ctx, needs); err != nil {
		return m.explain(members[0], fmt.Errorf("%w, so it needs a new one, but %w", lost, err))
	}
	// The run has stopped inside a transaction, of which its other tables may have had nothing or all.
	m.Add(needs...)
	for _, pending := range members {
		m.release(pending)
	}
	return m.endRun(ctx, record)
}
