// Package replay takes transactions from a job's change sources to its shards. A buffer reads each log ahead, the
// replayer routes what is waiting into a batch, gives each shard its share, and only then moves the checkpoint.
// DDL comes between batches: a ddlPlanner works out what the shards must do, and the ddlApplier sends that.
package replay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/cascade"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/onlineddl"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/reject"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/engine/throttle"
	"binraft/internal/mysql/gtid"
)

const (
	// A position is saved this soon after a write, so that a check or a cutover can wait for it.
	saveInterval = 100 * time.Millisecond
	// turnTransactions lets every source into each batch.
	turnTransactions = 256
)

// Config is what a replay works with.
type Config struct {
	*pipeline.Router
	Progress *progress.Tracker
	Rejects  *reject.File
	Throttle throttle.Limiter
	Copies   Copies
	// TwoWay is nil for a job that goes one way.
	TwoWay TwoWay
	// Resyncs and Rebuilds are nil in a resync's own replay, which has Admit. That may change an item, or hold it back.
	Resyncs  *resync.Queue
	Rebuilds *onlineddl.Tracker
	Admit    func(context.Context, *endpoint.Item) error
	// Skip has the transactions that the job file keeps from the targets.
	Skip gtid.Set
	// BufferBytes, if set, is how much of the log is decoded ahead, and how much makes a batch.
	BufferBytes int
}

// Copies is the part of snapshot.Planner that a replay needs, as changes and DDL may meet a copy that is not finished.
type Copies interface {
	shardmerge.Copies
	Active() bool
	FollowDDL(item *endpoint.Item, sent bool)
	Replan() error
	EmptyStale(context.Context) error
}

// TwoWay is the part of twoway.Sync that a replay needs.
type TwoWay interface {
	Filter(ctx context.Context, item *endpoint.Item, continues bool) error
	TakeReturnedDDL(*endpoint.Item) bool
	ApplyDDL(ctx context.Context, item *endpoint.Item, skipped bool, apply func() error) error
}

// replayer has the batch and the positions. It batches what is waiting, and never waits to fill a batch.
type replayer struct {
	Config
	buffers    []*buffer
	ddl        ddlApplier
	collisions *shardmerge.Collisions
	cascades   *cascade.Repeater
	// unrecorded tells of a target that does not record what it has applied, as the checkpoint is elsewhere.
	unrecorded bool
	// inDoubt may be on a target in part, from an earlier attempt. refused are changes in it that are known not to be.
	inDoubt []gtid.Set
	refused []checkpoint.Change

	// next is each position once the batch is applied. seen also has the XA transactions that are only prepared.
	next, seen []gtid.Set
	batch      batch
	// inside lists the sources that are in the middle of a transaction. Only the first is read.
	// There are several only after a shared CREATE TABLE ... SELECT.
	inside []int
	// due is how soon the positions are to be saved, or 0 if they need not be.
	due time.Duration
}

// writeError is a failure after which the batch must not be applied.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func newReplayer(config Config) *replayer {
	r := &replayer{Config: config, collisions: shardmerge.NewCollisions(config.Router, config.Copies), unrecorded: config.Job.HasUnrecordedTarget(),
		next: config.Checkpoint.Positions(), seen: config.Checkpoint.Positions(), batch: batch{shares: make([]share, len(config.Router.Shards)), latest: time.Now()}}
	for _, at := range config.Checkpoint.Sources {
		r.inDoubt, r.refused = append(r.inDoubt, at.Attempted), append(r.refused, at.Refused)
	}
	r.cascades = r.newRepeater()
	r.ddl = ddlApplier{Config: config, positions: r, inDoubt: r.inDoubt, barrier: shardmerge.NewBarrier[*ddlPlan](config.Router)}
	return r
}

// Run applies the logs from the checkpoint on until done holds, which it asks between transactions.
func Run(ctx context.Context, config Config, done func(seen []gtid.Set) bool) error {
	r := newReplayer(config)
	if r.Rebuilds != nil {
		r.Rebuilds.Resume(ctx)
	}
	reading, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	wake := make(chan struct{}, 1)
	for i := range r.Router.Sources {
		ahead, start := newBuffer(cmp.Or(r.BufferBytes, aheadBytes)/len(r.Router.Sources)), r.Checkpoint.Sources[i].Start()
		r.buffers, ahead.admit = append(r.buffers, ahead), r.Admit
		start.Outage = func(cause error) { r.Progress.NoteOutage(i, cause) }
		readers.Go(func() {
			ahead.fill(reading, r.Router.Sources[i].Changes, start, wake)
			start.Outage(nil)
		})
	}
	checked, tick := time.Now(), time.Tick(saveInterval/2)
	for {
		took, finished, err := r.gather(ctx, done)
		// What came before a fault of the log is still applied.
		if _, ours := errors.AsType[writeError](err); ctx.Err() != nil {
			return cmp.Or(err, ctx.Err()) // although done may hold, the batch is not applied
		} else if !ours {
			if failure := r.flush(ctx); failure != nil {
				return failure
			}
		}
		if err != nil || finished {
			return err
		}
		if r.due > 0 && r.Checkpoint.Age() >= r.due && (!r.Copies.Active() && len(r.Checkpoint.Resyncs) == 0 || r.Checkpoint.Due(r.due)) {
			if err := r.saveNow(ctx); err != nil {
				return err
			}
		}
		if took {
			continue
		}
		select {
		case <-wake:
		case <-tick:
			r.idle()
		case <-ctx.Done():
			return ctx.Err()
		}
		if time.Since(checked) >= checkpoint.QuietInterval {
			if err := r.Checkpoint.Check(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
	}
}

func (r *replayer) saveNow(ctx context.Context) error {
	if !r.Checkpoint.Suspended {
		r.due = 0
	}
	return r.Checkpoint.Save(ctx)
}

// commit saves the checkpoint if writes wait for that.
func (r *replayer) commit(ctx context.Context) error {
	if !r.Checkpoint.Uncommitted() {
		return nil
	}
	return r.saveNow(ctx)
}

func (r *replayer) idle() {
	if lag := r.ddl.barrier.Remind(); r.batch.latest.Before(time.Now().Add(-checkpoint.QuietInterval)) || lag > 0 {
		r.Progress.Idle(lag)
	}
}

// gather takes what is waiting, until the batch is full.
func (r *replayer) gather(ctx context.Context, done func([]gtid.Set) bool) (took, finished bool, err error) {
	for more := true; more && !r.full(); {
		more = false
		for i, ahead := range r.buffers {
			for turn := 0; turn < turnTransactions && !r.ddl.barrier.Waits(i) && (len(r.inside) == 0 || r.inside[0] == i); turn++ {
				if len(r.inside) == 0 && done(r.seen) {
					return took, true, nil
				}
				item, err := ahead.next()
				if err != nil {
					return took, false, err
				} else if item == nil {
					break
				}
				if err := r.take(ctx, item); err != nil {
					return true, false, err
				}
				if took, more = true, true; r.full() {
					break
				}
			}
		}
	}
	return took, len(r.inside) == 0 && done(r.seen), nil
}

// take puts an item into the batch. DDL is applied at once, after all that came before it.
func (r *replayer) take(ctx context.Context, item *endpoint.Item) error {
	if item.Prepared {
		r.seen[item.Source].Add(item.GTID)
		return nil
	}
	if err := r.resyncUnlogged(ctx, item); err != nil {
		return err
	}
	if item.DDL != nil {
		if err := r.flush(ctx); err != nil {
			return writeError{err}
		}
		defer r.Progress.Applying(item.Time)()
		if err := r.giveWay(ctx); err != nil {
			return err
		}
		if err := r.ddl.take(ctx, item); err != nil {
			return writeError{err}
		}
		return r.commit(ctx)
	}
	needs := append(r.undecodedNeeds(item), r.adoptGhosts(&item.Transaction)...)
	if item.Catalog != nil {
		r.Checkpoint.Sources[item.Source].Catalog, r.Checkpoint.NewDefinitions = item.Catalog, true
		r.Router.Reindex()
	}
	if err := r.beginResyncs(ctx, &item.Transaction, needs); err != nil {
		return err
	}
	if r.TwoWay != nil {
		if err := r.TwoWay.Filter(ctx, item, len(r.inside) > 0); err != nil {
			return err
		}
	}
	if r.Skip.Contains(item.GTID) && !item.More {
		r.Log.Warnf("skipped transaction %s, as the job file says", item.GTID)
	}
	if err := r.cascades.Take(ctx, item); err != nil {
		return writeError{err}
	}
	return nil
}

// takeRows puts an item's changes into the batch.
func (r *replayer) takeRows(ctx context.Context, item *endpoint.Item) error {
	// A transaction that is larger than the limit's portion goes in parts, too.
	for rest := item.Changes; ; {
		part := item.Transaction
		part.Changes = rest[:r.portion(rest)]
		rest = rest[len(part.Changes):]
		part.More = part.More || len(rest) > 0
		// A part goes alone. Its target commits nothing until the last, so nothing may count as applied along with it.
		alone := part.More || len(r.inside) > 0
		if alone {
			if err := r.flush(ctx); err != nil {
				return writeError{err}
			}
		}
		if err := r.add(&part); err != nil {
			return writeError{err}
		}
		r.batch.memory += item.Bytes
		r.markTaken(&part, item.Bookkeeping)
		if alone {
			if err := r.flush(ctx); err != nil {
				return writeError{err}
			}
		}
		if len(rest) == 0 {
			return nil
		}
	}
}
