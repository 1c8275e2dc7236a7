package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/throttle"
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
	// transactions counts all that the logs gave, and changes those that go to some shard.
	transactions, changes, bytes, memory int
	// whole tells of a change that cannot be written twice, so that transactions must not be split.
	whole bool
	// unfinished is set if the batch is a part of a transaction, and not its last.
	unfinished *model.Transaction
	// continues tells that some shard has a transaction open from an earlier batch.
	continues bool
	// committed is the time of the newest transaction, and latest when a batch was last applied.
	committed, latest time.Time
}

// share is a shard's part of a batch.
type share struct {
	transactions []model.Transaction
	changes      []model.Change
	// start is where the changes of the transaction being routed begin.
	start int
	// open tells that the shard has had a part of a transaction, and must get its last.
	open bool
}

func (r *replayer) full() bool {
	b := &r.batch
	return b.changes >= batchChanges || b.memory >= cmp.Or(r.BufferBytes, batchMemory) || b.transactions >= batchTransactions || r.Throttle.Full(b.changes, b.bytes)
}

// portion returns how many of a transaction's changes the limit lets go at once.
func (r *replayer) portion(changes []model.Change) (count int) {
	if r.Throttle.Unlimited() {
		return len(changes)
	}
	for bytes := 0; count < len(changes) && !r.Throttle.Full(count, bytes); count++ {
		bytes += changeBytes(&changes[count])
	}
	return count
}

func changeBytes(change *model.Change) int {
	if change.After == nil {
		return throttle.Payload(change.Before)
	}
	return throttle.Payload(change.After)
}

// add routes a transaction's changes into the batch.
func (r *replayer) add(transaction *model.Transaction) error {
	if r.Rebuilds != nil {
		r.Rebuilds.Observe(transaction)
	}
	for i := range transaction.Changes {
		change := transaction.Changes[i]
		if change.OnlyFor > 0 {
			r.addDerived(change)
			continue
		}
		m, err := r.Router.Written(transaction.Source, change.Table)
		if err != nil {
			return fmt.Errorf("transaction %s: %w", transaction.GTID, err)
		} else if m == nil {
			continue
		}
		change.Upsert = r.inDoubt[transaction.Source].Contains(transaction.GTID) && r.upsertsAgain(m) &&
			r.refused[transaction.Source] != checkpoint.Change{GTID: transaction.GTID, Index: change.Index}
		if r.Job.Consistency == jobfile.ByRow && !r.upsertsAgain(m) {
			r.batch.whole = true
		}
		if r.unrecorded && !change.Complete() {
			return fmt.Errorf("transaction %s has only some columns of a row of %s, which cannot be written twice as a checkpoint outside the target needs: "+
				"set binlog_row_image=FULL on the source", transaction.GTID, change.Table.Name)
		}
		if r.Copies.Active() {
			if wanted, err := r.checkCopy(transaction, &change); err != nil {
				return err
			} else if !wanted {
				continue
			}
		}
		if err := r.routeChange(m, transaction, change); err != nil {
			return err
		}
	}
	if transaction.More {
		r.batch.unfinished = new(*transaction)
	}
	r.batch.whole = r.batch.whole || transaction.Ordered
	for i := range r.batch.shares {
		s := &r.batch.shares[i]
		own := *transaction
		own.Changes, s.start = s.changes[s.start:len(s.changes):len(s.changes)], len(s.changes)
		if (len(own.Changes) > 0 || s.open && !own.More || own.Ordered && r.Router.Shards[i].URL.Can.Tables) && !r.Router.Shards[i].Applied[own.Source].Contains(own.GTID) {
			s.transactions, s.open = append(s.transactions, own), own.More
		}
	}
	return nil
}

// upsertsAgain tells whether a table's changes are written over whatever is there after a crash. In a merged
// table that would hide a key collision, so those go by transaction wherever the target records them.
func (r *replayer) upsertsAgain(m *pipeline.Mapping) bool {
	return m.Keyed && (r.unrecorded || !r.Router.IsMerged(m.Shape.Name))
}

// checkCopy decides what a change means for a table that is being copied: it is left out, becomes an upsert, or restarts the copy.
func (r *replayer) checkCopy(transaction *model.Transaction, change *model.Change) (wanted bool, err error) {
	c := r.Copies.Of(pipeline.SourceTable{Source: transaction.Source, Name: change.Table.Name})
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
	r.Log.Infof("transaction %s has only some columns of a row of %s, which cannot be replayed over a copy", transaction.GTID, c.Table)
	return false, r.Copies.Restart(c)
}

// routeChange puts a change, after its rule, into the shares of the shards that get it.
func (r *replayer) routeChange(m *pipeline.Mapping, transaction *model.Transaction, change model.Change) error {
	routed := false
	err := r.Router.EachTarget(func(first, shards int) error {
		return m.Route.Change(change, shards, func(shard int, out model.Change) {
			s := &r.batch.shares[first+shard]
			out.Table, out.Before, out.After = m.Placed[first+shard], m.Projection.Apply(out.Before), m.Projection.Apply(out.After)
			s.changes, routed = append(s.changes, out), true
			if change.Upsert {
				r.collisions.Note(m, first+shard, &out)
			}
		})
	})
	if routed {
		r.batch.changes, r.batch.bytes = r.batch.changes+1, r.batch.bytes+changeBytes(&change)
	}
	if err == nil || endpoint.IsRetryable(err) {
		return err
	} else if !change.Complete() {
		return fmt.Errorf("transaction %s: %w", transaction.GTID, err)
	}
	change.After = m.Route.Conceal(change.LastRow())
	return r.Rejects.AddChange(transaction, &change, err)
}

// markTaken notes a transaction, or a part of one, as taken.
func (r *replayer) markTaken(transaction *model.Transaction, bookkeeping bool) {
	source := transaction.Source
	transaction.AddTo(&r.next[source])
	transaction.AddTo(&r.seen[source])
	r.batch.transactions, r.batch.committed = r.batch.transactions+1, transaction.Time
	if !transaction.More {
		r.inside = slices.DeleteFunc(r.inside, func(other int) bool { return other == source })
	} else if !slices.Contains(r.inside, source) {
		r.inside = append(r.inside, source)
	}
	// A save is itself a transaction in binraft's schema. If the job reads that log, a save for each such transaction would never end.
	if !bookkeeping && r.due == 0 {
		r.due = checkpoint.QuietInterval
	}
	// A resync follows the saved position, and must get past such transactions too.
	if len(r.Checkpoint.Runs) > 0 {
		r.due = saveInterval
	}
}

// passDDL moves a source's position past a statement that the targets have had.
func (r *replayer) passDDL(item *endpoint.Item) {
	r.markTaken(&item.Transaction, item.Bookkeeping)
	r.moveTo(item.Source, r.next[item.Source].Clone())
}

// flush applies the batch, and moves the positions past it.
func (r *replayer) flush(ctx context.Context) error {
	b := &r.batch
	if b.transactions == 0 {
		return nil
	}
	defer r.Progress.Applying(b.committed)()
	before, after := r.Checkpoint.Positions(), make([]gtid.Set, len(r.next))
	for i := range after {
		after[i] = r.next[i].Clone()
	}
	outcomes := make([]endpoint.Outcome, len(r.Router.Shards))
	if slices.ContainsFunc(b.shares, func(s share) bool { return len(s.transactions) > 0 }) {
		if err := r.giveWay(ctx); err != nil {
			return err
		}
		if err := r.Throttle.Wait(ctx, b.changes, b.bytes); err != nil {
			return err
		}
		if err := r.collisions.Check(ctx); err != nil {
			return err
		}
		mode, splits := endpoint.Exact, func(to *pipeline.Shard) bool { return to.URL.Can.SplitsTransactions }
		if r.unrecorded || r.Job.Consistency == jobfile.ByRow && slices.ContainsFunc(r.Router.Shards, splits) && !b.whole && !r.Checkpoint.Suspended {
			mode = endpoint.ByRow
			if err := r.saveAttempted(ctx, after); err != nil {
				return err
			}
		}
		if err := r.Router.Shards.Each(func(i int, to *pipeline.Shard) (err error) {
			if len(b.shares[i].transactions) > 0 {
				outcomes[i], err = to.Writer.Apply(ctx, endpoint.Batch{Transactions: b.shares[i].transactions, Before: before, After: after,
					Mode: mode, Reject: r.Rejects.AddChange})
			}
			return err
		}); err != nil {
			return r.noteRefusal(err)
		}
		r.due = saveInterval
	}
	for i := range after {
		r.moveTo(i, after[i])
	}
	r.Checkpoint.Suspended = (r.Checkpoint.Suspended || r.Checkpoint.ExactlyOnce()) && len(r.inside) > 0
	if r.Rebuilds != nil && len(r.inside) == 0 {
		r.Rebuilds.Commit()
	}
	var sum endpoint.Outcome
	for i := range b.shares {
		sum.Add(outcomes[i])
		b.shares[i] = share{open: b.shares[i].open, changes: make([]model.Change, 0, len(b.shares[i].changes))}
	}
	r.Progress.Applied(b.committed, func(s *progress.Status) {
		s.Changes, s.Bytes = s.Changes+int64(b.changes), s.Bytes+int64(b.bytes)
		s.Merged, s.Missing, s.Conflicts = s.Merged+int64(sum.Merged), s.Missing+int64(sum.Missing), s.Conflicts+int64(sum.Conflicts)
		s.Position, s.LastError = after, ""
	})
	r.collisions.Clear()
	r.cascades.Applied()
	*b = batch{shares: b.shares, latest: time.Now(), continues: slices.ContainsFunc(b.shares, func(s share) bool { return s.open })}
	return r.commit(ctx)
}

// giveWay waits while the targets' replicas lag, but never inside a transaction.
func (r *replayer) giveWay(ctx context.Context) error {
	if r.batch.continues {
		return nil
	}
	return r.Throttle.AwaitReplicas(ctx)
}

func (r *replayer) moveTo(source int, position gtid.Set) {
	at := &r.Checkpoint.Sources[source]
	if at.Position = position; !at.Attempted.Empty() {
		at.Attempted = at.Attempted.Subtract(position)
	}
}

// saveAttempted records the transactions that a crash could leave on a target in part, and that are then to be written over.
func (r *replayer) saveAttempted(ctx context.Context, after []gtid.Set) error {
	for i := range after {
		at := &r.Checkpoint.Sources[i]
		at.Attempted = at.Attempted.Union(after[i].Subtract(at.Position))
		// A change that was refused is in doubt again once it is sent, unless it is refused again.
		at.Refused = checkpoint.Change{}
	}
	if part := r.batch.unfinished; part != nil {
		at := &r.Checkpoint.Sources[part.Source]
		at.Attempted = at.Attempted.Union(gtid.Of(part.GTID))
	}
	return r.Checkpoint.Save(ctx)
}

// noteRefusal keeps a change that a target has refused from coming as an upsert next time, which would hide the cause.
func (r *replayer) noteRefusal(err error) error {
	if refusal, is := errors.AsType[*endpoint.Refusal](err); is && !r.Checkpoint.Sources[refusal.Source].Attempted.Empty() {
		r.Checkpoint.Sources[refusal.Source].Refused = checkpoint.Change{GTID: refusal.GTID, Index: refusal.Index}
	}
	return err
}
