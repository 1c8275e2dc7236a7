package write

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// groupChanges is the fewest changes that are worth a commit on another connection.
const groupChanges = 200

// step is a change with its values converted for the target's table.
type step struct {
	model.Change
	binding     *binding
	transaction *model.Transaction
}

// Apply implements endpoint.Writer.
func (w *Writer) Apply(ctx context.Context, batch endpoint.Batch) (outcome endpoint.Outcome, err error) {
	defer w.watch(ctx)()
	if err := w.recheckTriggers(); err != nil {
		return outcome, classify(err)
	}
	steps, err := w.steps(batch, &outcome)
	if first := &batch.Transactions[0]; err == nil && (first.More || w.open != nil) {
		err = w.applyPart(batch.Before, first, steps, &outcome)
	} else if err == nil {
		err = w.applyWhole(batch, steps, &outcome)
	}
	return outcome, classify(err)
}

// steps binds the transactions' changes. It writes those of tables without transactions at once, and returns the rest.
func (w *Writer) steps(batch endpoint.Batch, outcome *endpoint.Outcome) ([]step, error) {
	transactions, count := batch.Transactions, 0
	for i := range transactions {
		count += len(transactions[i].Changes)
	}
	steps := make([]step, 0, count)
	var nonTransactional []step
	var b *binding
	for i := range transactions {
		transaction := &transactions[i]
		for j := range transaction.Changes {
			change := &transaction.Changes[j]
			var err error
			if b == nil || b.given != change.Table {
				if b, err = w.bind(change.Table); err != nil {
					return nil, err
				}
			}
			next := step{Change: *change, binding: b, transaction: transaction}
			next.Table = b.layout
			if err := b.checkRepeatable(w.Policy, change); err != nil {
				return nil, fmt.Errorf("%s: %w", next.describe(w), err)
			}
			if next.Before, err = b.convert(change.Before); err == nil {
				next.After, err = b.convert(change.After)
			}
			switch {
			case err != nil:
				if err := batch.Reject(transaction, change, err); err != nil {
					return nil, err
				}
			case b.transactional:
				steps = append(steps, next)
			default:
				next.Upsert = true // no checkpoint can commit along with it
				nonTransactional = append(nonTransactional, next)
			}
		}
	}
	if len(nonTransactional) == 0 {
		return steps, nil
	}
	// GTID mode demands that tables without transactions are written outside any.
	if err := w.control.markAlone(nonTransactional[0].transaction.GTID, ""); err != nil {
		return nil, err
	}
	return steps, w.control.putMerged(nonTransactional, outcome)
}

// applyWhole runs the groups that do not depend on each other side by side, each as one transaction.
func (w *Writer) applyWhole(batch endpoint.Batch, steps []step, outcome *endpoint.Outcome) error {
	transactions := batch.Transactions
	// A transaction may be split among workers only if each of its changes is safe to repeat.
	before, byRow := batch.Before, batch.Mode == endpoint.ByRow && !slices.ContainsFunc(steps, func(s step) bool {
		return !s.binding.replaceable || !s.binding.merges(&s.Change)
	})
	var units [][]step
	if byRow {
		units = slices.Collect(slices.Chunk(steps, 1))
	} else {
		for i := range transactions {
			count := 0
			for count < len(steps) && steps[count].transaction == &transactions[i] {
				count++
			}
			units, steps = append(units, steps[:count]), steps[count:]
		}
	}
	graph := schedule.NewGraph(len(units))
	for i, unit := range units {
		if !byRow && transactions[i].Ordered {
			graph.Chain(i)
		}
		for j := range unit {
			graph.Add(i, unit[j].binding.keys, &unit[j].Change)
		}
	}
	groups, origin := graph.Groups(w.Workers, groupChanges), transactions[0].GTID
	outcomes, errs := make([]endpoint.Outcome, len(groups)), make([]error, len(groups))
	run := func(g int) {
		var steps []step
		these := make([]gtid.Set, len(before))
		for _, i := range groups[g] {
			steps = append(steps, units[i]...)
			if !byRow {
				transactions[i].AddTo(&these[transactions[i].Source])
			}
		}
		outcomes[g], errs[g] = w.commitGroup(origin, w.executed(before, these), steps)
	}
	var running sync.WaitGroup
	for g := range groups {
		running.Go(func() { run(g) })
	}
	running.Wait()
	for g := range groups {
		// Independent groups can still meet at a gap lock. Alone, one meets only other people's locks.
		if isLockConflict(errs[g]) {
			run(g)
		}
		outcome.Add(outcomes[g])
	}
	return firstError(errs)
}

func (w *Writer) commitGroup(origin gtid.GTID, executed string, steps []step) (outcome endpoint.Outcome, err error) {
	s, err := w.take()
	if err != nil {
		return outcome, err
	}
	defer func() { w.idle <- s }()
	if err = s.put(steps, &outcome, "ROLLBACK", func() error { return s.begin(origin, executed) }); err == nil {
		err = s.commit()
	}
	if err != nil {
		_ = s.undo("ROLLBACK") // if this fails, the connection has gone, and the transaction with it
	}
	return outcome, err
}

// applyPart writes a part of a transaction that is too large to hold, and commits after the last.
func (w *Writer) applyPart(before []gtid.Set, part *model.Transaction, steps []step, outcome *endpoint.Outcome) (err error) {
	if w.open == nil {
		if w.open, err = w.take(); err != nil {
			return err
		}
		these, done := make([]gtid.Set, len(before)), *part
		done.More = false
		done.AddTo(&these[part.Source])
		if err := w.open.begin(part.GTID, w.executed(before, these)); err != nil {
			return err
		}
	}
	s := w.open
	// The savepoint is sent by itself: if it were lost with a script, the rollback would reach into the part before.
	if err := s.send(); err != nil {
		return err
	}
	if err := s.put(steps, outcome, "ROLLBACK TO part", func() error { return s.conn.Exec("SAVEPOINT part") }); err != nil || part.More {
		return err
	}
	w.open = nil
	defer func() { w.idle <- s }()
	return s.commit()
}
