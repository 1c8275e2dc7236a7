package applier

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/preflight"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

const (
	// A position is saved this soon after a write, so that a check or a cutover can wait for it.
	saveInterval = 100 * time.Millisecond
	// quietInterval is for saving a position that has only passed other tables, and for looking whether the job is still ours.
	quietInterval = time.Second
	// turnTransactions lets every source into each batch.
	turnTransactions = 256
)

// follower takes the logs to the targets. It batches what is waiting, and never waits to fill a batch.
type follower struct {
	*runner
	inlets []*inlet
	copies map[feeder]*checkpoint.Copy
	skip   gtid.Set
	// unrecorded tells of a MySQL target whose checkpoint is elsewhere.
	unrecorded bool
	// doubted may be on a target in part, from an earlier attempt.
	doubted []gtid.Set
	refused []checkpoint.Change

	// next is each position once the batch is applied. seen also has the XA transactions that are only prepared.
	next, seen []gtid.Set
	batch      batch
	// inside lists the sources that are in the middle of a transaction. Only the first is read.
	// There are several only after a shared CREATE TABLE ... SELECT.
	inside []int
	// echoing tells that the latest transaction came from the target of a two-way sync.
	echoing   bool
	crossings crossings
	fittings  map[*model.Table]fitting
	// due is how soon the positions are to be saved, or 0 if they need not be.
	due time.Duration
}

// follow applies the logs until done holds, which it asks between transactions.
func (r *runner) follow(ctx context.Context, done func(seen []gtid.Set) bool) error {
	watched, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	atStart := &preflight.Attempt{Job: r.job, Checkpoint: &checkpoint.State{Sources: slices.Clone(r.state.Sources)}, Connectors: r.options.Connectors, Log: r.log}
	watching.Go(func() { watchFilters(watched, atStart, stop) })
	err := r.applyLogs(watched, done)
	if err != nil && ctx.Err() == nil && watched.Err() != nil {
		return context.Cause(watched)
	}
	return r.lookAhead(ctx, err)
}

func (r *runner) applyLogs(ctx context.Context, done func(seen []gtid.Set) bool) error {
	f := &follower{runner: r, copies: r.copies(), next: r.positions(), seen: r.positions(), batch: newBatch(len(r.outlets))}
	f.crossings, f.fittings = crossings{runner: r}, map[*model.Table]fitting{}
	f.unrecorded, f.skip = r.job.HasUnrecordedTarget(), skipped(r.job)
	if merges := slices.ContainsFunc(slices.Collect(maps.Values(r.feeders)), func(feeders []feeder) bool { return len(feeders) > 1 }); merges && f.unrecorded &&
		slices.ContainsFunc(r.state.Sources, func(at checkpoint.Source) bool { return !at.Attempted.Empty() }) {
		// The sources are asked before a repeated insert overwrites a row.
		if err := r.openReaders(); err != nil {
			return err
		}
	}
	reading, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	wake := make(chan struct{}, 1)
	for i := range r.inputs {
		in, start := newInlet(cmp.Or(r.options.BufferBytes, aheadBytes)/len(r.inputs)), r.state.Sources[i].Start()
		f.inlets, f.doubted = append(f.inlets, in), append(f.doubted, r.state.Sources[i].Attempted)
		f.refused = append(f.refused, r.state.Sources[i].Refused)
		start.Outage = func(cause error) { r.progress.noteOutage(i, cause) }
		readers.Go(func() {
			in.fill(reading, r.inputs[i].changes, start, wake)
			start.Outage(nil)
		})
	}
	checked, tick := time.Now(), time.Tick(saveInterval/2)
	for {
		took, finished, err := f.gather(ctx, done)
		// What came before a fault of the log is still applied.
		if _, ours := errors.AsType[writeError](err); !ours && ctx.Err() == nil {
			if failure := f.flush(ctx); failure != nil {
				return failure
			}
		}
		if err != nil || finished {
			return err
		}
		if f.due > 0 && r.saver.age() >= f.due && (len(f.copies) == 0 || r.saver.due(f.due)) {
			if err := f.saveNow(ctx); err != nil {
				return err
			}
		}
		if took {
			continue
		}
		select {
		case <-wake:
		case <-tick:
			f.idle()
		case <-ctx.Done():
			return ctx.Err()
		}
		if time.Since(checked) >= quietInterval {
			if err := (claim{r.store, &r.saver}).Check(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
	}
}

func (f *follower) saveNow(ctx context.Context) error {
	if !f.saver.suspended {
		f.due = 0
	}
	return f.save(ctx)
}

func (f *follower) idle() {
	lag := time.Duration(0)
	for _, in := range f.inlets {
		if a := in.waiting; a != nil {
			lag = max(lag, time.Since(a.item.Time))
			f.remind(a)
		}
	}
	if f.batch.latest.Before(time.Now().Add(-quietInterval)) || lag > 0 {
		f.progress.idle(lag)
	}
}

// gather takes what is waiting, until the batch is full.
func (f *follower) gather(ctx context.Context, done func([]gtid.Set) bool) (took, finished bool, err error) {
	for more := true; more && !f.full(); {
		more = false
		for i, in := range f.inlets {
			for turn := 0; turn < turnTransactions && in.waiting == nil && (len(f.inside) == 0 || f.inside[0] == i); turn++ {
				if len(f.inside) == 0 && done(f.seen) {
					return took, true, nil
				}
				item, err := in.next()
				if err != nil {
					return took, false, err
				} else if item == nil {
					break
				}
				if err := f.take(ctx, item); err != nil {
					return true, false, err
				}
				if took, more = true, true; f.full() {
					break
				}
			}
		}
	}
	return took, len(f.inside) == 0 && done(f.seen), nil
}

func (f *follower) take(ctx context.Context, item *endpoint.Item) error {
	if item.Prepared {
		f.seen[item.Source].Add(item.GTID)
		return nil
	}
	if item.DDL != nil {
		if err := f.flush(ctx); err != nil {
			return writeError{err}
		}
		defer f.progress.apply(item.Time)()
		if !f.job.TwoWay.IsZero() && !f.isEcho(item) {
			return f.crossings.carry(ctx, item, f.skip.Contains(item.GTID), func() error { return f.takeDDL(ctx, item) })
		}
		return f.takeDDL(ctx, item)
	}
	if item.Catalog != nil {
		f.adopt(item)
	}
	if !f.job.TwoWay.IsZero() {
		if err := f.dropEchoes(ctx, item); err != nil {
			return err
		}
		f.fitAhead(item)
	}
	if f.skip.Contains(item.GTID) && !item.More {
		f.log.Warnf("skipped transaction %s, as the job file says", item.GTID)
	}
	// A transaction that is larger than the limit's portion goes in parts, too.
	for rest := item.Changes; ; {
		part := item.Transaction
		part.Changes = rest[:f.portion(rest)]
		rest = rest[len(part.Changes):]
		part.More = part.More || len(rest) > 0
		// A part goes alone. Its target commits nothing until the last, so nothing may count as applied along with it.
		alone := part.More || len(f.inside) > 0
		if alone {
			if err := f.flush(ctx); err != nil {
				return writeError{err}
			}
		}
		if err := f.add(&part); err != nil {
			return writeError{err}
		}
		f.batch.memory += item.Bytes
		f.pass(&part, item.Bookkeeping)
		if alone {
			if err := f.flush(ctx); err != nil {
				return writeError{err}
			}
		}
		if len(rest) == 0 {
			return nil
		}
	}
}

// adopt takes over the definitions that an item brings.
func (f *follower) adopt(item *endpoint.Item) {
	f.state.Sources[item.Source].Catalog, f.saver.definitions = item.Catalog, true
	f.indexFeeders()
}
