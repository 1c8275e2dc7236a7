package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// A batch ends at whichever of these it reaches first. The larger it is, the more changes merge,
// and the fewer commits and page reads they cost the target. Only a backlog fills one.
const (
	batchChanges      = 64_000
	batchMemory       = 40 << 20
	batchTransactions = 50_000
)

// batch is what has been routed and not yet applied.
type batch struct {
	shares []share
	// transactions counts all that the logs gave, and changes those that go to some outlet.
	transactions, changes, bytes, memory int
	// whole tells of a change that must not come again.
	whole bool
	// unfinished is set if the batch is a part of a transaction, and not its last.
	unfinished *model.Transaction
	// claims and vacancies are the keys that loose changes take and give up in tables that several feed.
	claims    map[*feed][]model.Row
	vacancies map[*feed][]vacancy
	// committed is the time of the newest transaction, and latest when a batch was last applied.
	committed, latest time.Time
}

// share is an outlet's part of a batch.
type share struct {
	transactions []model.Transaction
	changes      []model.Change
	// start is where the changes of the transaction being routed begin.
	start int
	// open tells that the outlet has had a part of a transaction, and must get its last.
	open bool
}

func newBatch(outlets int) batch {
	return batch{shares: make([]share, outlets), claims: map[*feed][]model.Row{}, vacancies: map[*feed][]vacancy{}, latest: time.Now()}
}

func (f *follower) full() bool {
	b := &f.batch
	return b.changes >= batchChanges || b.memory >= cmp.Or(f.options.BufferBytes, batchMemory) || b.transactions >= batchTransactions || f.limit.full(b.changes, b.bytes)
}

// portion returns how many of a transaction's changes the limit lets go at once.
func (f *follower) portion(changes []model.Change) (count int) {
	if f.job.Limit == (jobfile.Limit{}) {
		return len(changes)
	}
	for bytes := 0; count < len(changes) && !f.limit.full(count, bytes); count++ {
		bytes += changeBytes(&changes[count])
	}
	return count
}

func changeBytes(change *model.Change) int {
	if change.After == nil {
		return payload(change.Before)
	}
	return payload(change.After)
}

// add routes a transaction's changes into the batch.
func (f *follower) add(transaction *model.Transaction) error {
	var via *feed
	for i := range transaction.Changes {
		change := transaction.Changes[i]
		var err error
		if via == nil || via.from != change.Table {
			if via, err = f.feed(transaction.Source, change.Table); err != nil {
				return fmt.Errorf("transaction %s: %w", transaction.GTID, err)
			}
		}
		change.Upsert = f.doubted[transaction.Source].Contains(transaction.GTID) && f.repeats(via) &&
			f.refused[transaction.Source] != checkpoint.Change{GTID: transaction.GTID, Index: change.Index}
		if f.job.Consistency == jobfile.ByRow && !f.repeats(via) {
			f.batch.whole = true
		}
		if f.unrecorded && !change.Complete() {
			return fmt.Errorf("transaction %s has only some columns of a row of %s, which cannot be written twice as a checkpoint outside the target needs: "+
				"set binlog_row_image=FULL on the source", transaction.GTID, change.Table.Name)
		}
		if len(f.copies) > 0 {
			if wanted, err := f.meetCopy(transaction, &change); err != nil {
				return err
			} else if !wanted {
				continue
			}
		}
		if err := f.route(via, transaction, change); err != nil {
			return err
		}
	}
	if transaction.More {
		f.batch.unfinished = new(*transaction)
	}
	for i := range f.batch.shares {
		s := &f.batch.shares[i]
		own := *transaction
		own.Changes, s.start = s.changes[s.start:len(s.changes):len(s.changes)], len(s.changes)
		if (len(own.Changes) > 0 || s.open && !own.More) && !f.outlets[i].applied[own.Source].Contains(own.GTID) {
			s.transactions, s.open = append(s.transactions, own), own.More
		}
	}
	return nil
}

// repeats tells whether a table's changes are written over whatever is there after a crash. In a table that
// several feed, that would hide a key collision, so those go by transaction wherever the target records them.
func (f *follower) repeats(via *feed) bool {
	return via.keyed && (f.unrecorded || !f.shared(via.shape.Name))
}

// meetCopy decides what a change means for a table that is being copied.
func (f *follower) meetCopy(transaction *model.Transaction, change *model.Change) (wanted bool, err error) {
	c := f.copies[feeder{transaction.Source, change.Table.Name}]
	switch {
	case c == nil:
		return true, nil
	case c.Pinned:
		return c.Done() && !c.Snapshot.Contains(transaction.GTID), nil
	case !c.Begun:
		return false, nil
	case change.Signal != nil:
		return true, nil
	case change.Complete():
		change.Upsert = true
		return true, nil
	}
	f.log.Infof("transaction %s has only some columns of a row of %s, which cannot be replayed over a copy", transaction.GTID, c.Table)
	return false, f.startOver(c)
}

func (f *follower) startOver(c *checkpoint.Copy) error {
	f.repin(c)
	err := f.settle()
	f.copies = f.runner.copies()
	return err
}

func (f *follower) route(via *feed, transaction *model.Transaction, change model.Change) error {
	routed := false
	err := f.eachTarget(func(first, shards int) error {
		return via.route.Change(change, shards, func(shard int, out model.Change) {
			s := &f.batch.shares[first+shard]
			out.Table, out.Before, out.After = via.placed[first+shard], via.lag.apply(out.Before), via.lag.apply(out.After)
			s.changes, routed = append(s.changes, out), true
			if change.Upsert {
				f.noteKeys(via, first+shard, &out)
			}
		})
	})
	if routed {
		f.batch.changes, f.batch.bytes = f.batch.changes+1, f.batch.bytes+changeBytes(&change)
	}
	if err == nil || endpoint.IsRetryable(err) {
		return err
	} else if !change.Complete() {
		return fmt.Errorf("transaction %s: %w", transaction.GTID, err)
	}
	row := change.After
	if row == nil {
		row = change.Before
	}
	change.After = via.route.Conceal(row)
	return f.reject(transaction, &change, err)
}

func (r *runner) reject(transaction *model.Transaction, change *model.Change, cause error) error {
	row := change.After
	if row == nil {
		row = change.Before
	}
	bad := rejectedRow(change.Table, row)
	bad.Place = fmt.Sprintf("row %d of transaction %s", change.Index+1, transaction.GTID)
	return r.rejects.add(bad, cause)
}

// pass notes a transaction, or a part of one, as taken.
func (f *follower) pass(transaction *model.Transaction, bookkeeping bool) {
	source := transaction.Source
	transaction.AddTo(&f.next[source])
	transaction.AddTo(&f.seen[source])
	f.batch.transactions, f.batch.committed = f.batch.transactions+1, transaction.Time
	if !transaction.More {
		f.inside = slices.DeleteFunc(f.inside, func(other int) bool { return other == source })
	} else if !slices.Contains(f.inside, source) {
		f.inside = append(f.inside, source)
	}
	// Saving is bookkeeping on the target. Where the target's log is read in turn, saving for that would never end.
	if !bookkeeping && f.due == 0 {
		f.due = quietInterval
	}
}

// flush applies the batch, and moves the positions past it.
func (f *follower) flush(ctx context.Context) error {
	b := &f.batch
	if b.transactions == 0 {
		return nil
	}
	defer f.progress.apply(b.committed)()
	before, after := f.positions(), make([]gtid.Set, len(f.next))
	for i := range after {
		after[i] = f.next[i].Clone()
	}
	outcomes := make([]endpoint.Outcome, len(f.outlets))
	if slices.ContainsFunc(b.shares, func(s share) bool { return len(s.transactions) > 0 }) {
		if err := f.limit.wait(ctx, b.changes, b.bytes); err != nil {
			return err
		}
		if err := f.guardKeys(ctx); err != nil {
			return err
		}
		mode, splits := endpoint.Exact, func(o *outlet) bool { return o.URL.Can.SplitsTransactions }
		if f.unrecorded || f.job.Consistency == jobfile.ByRow && slices.ContainsFunc(f.outlets, splits) && !b.whole && !f.saver.suspended {
			mode = endpoint.ByRow
			if err := f.attempt(ctx, after); err != nil {
				return err
			}
		}
		if err := f.eachOutlet(func(i int, o *outlet) (err error) {
			if len(b.shares[i].transactions) > 0 {
				outcomes[i], err = o.writer.Apply(ctx, endpoint.Batch{Transactions: b.shares[i].transactions, Before: before, After: after,
					Mode: mode, Reject: f.reject})
			}
			return err
		}); err != nil {
			return f.doubtLess(err)
		}
		f.due = saveInterval
	}
	for i := range after {
		f.moveTo(i, after[i])
	}
	f.saver.suspended = f.saver.suspended && len(f.inside) > 0
	var sum endpoint.Outcome
	for i := range b.shares {
		sum.Add(outcomes[i])
		b.shares[i] = share{open: b.shares[i].open, changes: make([]model.Change, 0, len(b.shares[i].changes))}
	}
	f.progress.update(func(s *Status) {
		s.Changes, s.Bytes = s.Changes+int64(b.changes), s.Bytes+int64(b.bytes)
		s.Merged, s.Missing, s.Conflicts = s.Merged+int64(sum.Merged), s.Missing+int64(sum.Missing), s.Conflicts+int64(sum.Conflicts)
		s.Position, s.LastError = after, ""
		f.progress.lag.set(time.Since(b.committed))
	})
	clear(b.claims)
	clear(b.vacancies)
	*b = batch{shares: b.shares, claims: b.claims, vacancies: b.vacancies, latest: time.Now()}
	return nil
}

func (f *follower) moveTo(source int, position gtid.Set) {
	at := &f.state.Sources[source]
	if at.Position = position; !at.Attempted.Empty() {
		at.Attempted = at.Attempted.Subtract(position)
	}
}

// attempt records the transactions that a crash could leave on a target in part, and that are then to be written over.
func (f *follower) attempt(ctx context.Context, after []gtid.Set) error {
	for i := range after {
		at := &f.state.Sources[i]
		at.Attempted = at.Attempted.Union(after[i].Subtract(at.Position))
		// A change that was refused is in doubt again once it is sent, unless it is refused again.
		at.Refused = checkpoint.Change{}
	}
	if part := f.batch.unfinished; part != nil {
		at := &f.state.Sources[part.Source]
		at.Attempted = at.Attempted.Union(gtid.Of(part.GTID))
	}
	return f.save(ctx)
}

// doubtLess keeps a change that a target has refused from being written over its objection next time.
func (f *follower) doubtLess(err error) error {
	if refusal, is := errors.AsType[*endpoint.Refusal](err); is && !f.state.Sources[refusal.Source].Attempted.Empty() {
		f.state.Sources[refusal.Source].Refused = checkpoint.Change{GTID: refusal.GTID, Index: refusal.Index}
	}
	return err
}
