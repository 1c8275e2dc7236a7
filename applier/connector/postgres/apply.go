package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
)

// step is a change of a batch.
type step struct {
	transaction *model.Transaction
	change      *model.Change
	layout      *Layout
}

// batchApplier applies one batch in the open transaction.
type batchApplier struct {
	endpoint.Batch
	endpoint.Outcome
	conn   *Conn
	repair bool
}

// Apply implements endpoint.Writer.
func (w *Writer) Apply(ctx context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	a := &batchApplier{Batch: batch, conn: w.conn, repair: !w.policy.StopOnMissingRow}
	var steps []step
	for t := range batch.Transactions {
		transaction := &batch.Transactions[t]
		if w.applied[transaction.Source].Contains(transaction.GTID) {
			continue
		}
		for c := range transaction.Changes {
			steps = append(steps, step{transaction: transaction, change: &transaction.Changes[c]})
		}
	}
	err := w.begin(ctx, steps)
	if err == nil {
		err = a.apply(ctx, steps)
	}
	if err == nil {
		err = w.conn.raiseForSteps(ctx, steps)
	}
	if err != nil {
		w.conn.Close() // lets the locks go at once
		return a.Outcome, err
	}
	if n := len(batch.Transactions); n > 0 {
		w.unfinished = batch.Transactions[n-1].More
	}
	if w.unfinished {
		return a.Outcome, nil
	}
	return a.Outcome, w.commit(ctx, batch.After)
}

// begin opens the transaction, unless it is open, and gives each step its layout.
// The tables are locked first, so that none gets a trigger or another type between its check and the commit.
func (w *Writer) begin(ctx context.Context, steps []step) error {
	opening := "BEGIN"
	if w.unfinished {
		opening = "RELEASE attempt"
	}
	if len(steps) == 0 {
		return w.conn.Exec(ctx, opening, "SAVEPOINT attempt")
	}
	var tables []*model.Table
	var names []string
	seen := map[*model.Table]bool{}
	for _, at := range steps {
		if table := at.change.Table; !seen[table] {
			seen[table], tables, names = true, append(tables, table), append(names, QuoteName(table.Name))
		}
	}
	err := w.conn.Exec(ctx, opening, "LOCK TABLE "+strings.Join(names, ", ")+" IN ROW EXCLUSIVE MODE", "SAVEPOINT attempt")
	if sqlState(err) == undefinedTable {
		err = fmt.Errorf("%w: bring it back with `binraft job resync`", err)
	}
	var current map[*model.Table]*checkedLayout
	if err == nil {
		current, err = w.layouts.current(ctx, w.conn, tables)
	}
	for _, l := range current {
		if err == nil && !l.raised {
			l.raised, err = true, w.conn.RaiseSequences(ctx, l.Layout)
		}
	}
	if err != nil {
		return fmt.Errorf("transaction %s: %w", steps[0].transaction.GTID, err)
	}
	for i := range steps {
		steps[i].layout = current[steps[i].change.Table].Layout
	}
	return nil
}

// apply tries all steps at once. If a row is missing or refused it halves them, which
// keeps their order, until the change at fault stands alone.
func (a *batchApplier) apply(ctx context.Context, steps []step) error {
	if len(steps) == 0 {
		return nil
	}
	var s script
	merged, err := s.steps(steps)
	if err == nil {
		err = a.attempt(ctx, &s)
	}
	switch {
	case err == nil:
		a.Merged += merged
		return nil
	case endpoint.IsRetryable(err) || ctx.Err() != nil:
		return err
	case len(steps) == 1:
		return a.resolveFailure(ctx, steps[0], err)
	}
	if err := a.apply(ctx, steps[:len(steps)/2]); err != nil {
		return err
	}
	return a.apply(ctx, steps[len(steps)/2:])
}

// attempt runs a script whole or not at all.
func (a *batchApplier) attempt(ctx context.Context, s *script) error {
	err := s.run(ctx, a.conn)
	if endpoint.IsRetryable(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	if err == nil {
		return a.conn.Exec(ctx, "RELEASE attempt", "SAVEPOINT attempt")
	}
	return cmp.Or(a.conn.Exec(ctx, "ROLLBACK TO attempt"), err)
}

// resolveFailure handles the one change that failed: it repairs a missing row, rejects a bad one, or returns the error.
func (a *batchApplier) resolveFailure(ctx context.Context, at step, err error) error {
	c := at.change
	if errors.Is(err, errMissing) {
		switch a.Missing++; {
		case !a.repair:
			err = fmt.Errorf("%w: put it back, or set on_missing_row to repair", err)
		case c.After == nil:
			return nil
		case !isComplete(c.After):
			err = fmt.Errorf("%w, and the row image has too little to make it: put it back, or run job check --repair", err)
		default:
			var s script
			if err = s.overwrite(at.layout, []model.Row{c.After}); err == nil {
				err = a.attempt(ctx, &s)
			}
		}
	}
	if err == nil {
		return nil
	} else if refused(err) && a.Reject != nil {
		return a.Reject(at.transaction, c, err)
	}
	return fmt.Errorf("table %s, row %s, transaction %s: %w", c.Table.Name, c.Table.Describe(c.KeyRow()), at.transaction.GTID, err)
}

// steps adds the net changes of each table that allows it, and the others' changes in order.
func (s *script) steps(steps []step) (merged int, err error) {
	inOrder := map[model.Name]bool{}
	for _, at := range steps {
		if c := at.change; len(steps) == 1 || at.layout.identity == nil || at.layout.needsOrder || !isComplete(c.Before) || !isComplete(c.After) {
			inOrder[c.Table.Name] = true
		}
	}
	net, layouts := schedule.NewNet(), map[*model.Table]*Layout{}
	for _, at := range steps {
		if !inOrder[at.change.Table.Name] {
			if !net.Add(at.change) {
				return 0, errors.New("the changes of a key do not follow from each other")
			}
			layouts[at.change.Table] = at.layout
			merged++
		} else if err := s.change(at.layout, at.change); err != nil {
			return 0, err
		}
	}
	tables := net.Tables()
	for _, t := range tables {
		l := layouts[t.Table]
		if err := errors.Join(s.delete(l, t.Deletes, len(t.Deletes)), s.delete(l, t.Removes, 0)); err != nil {
			return 0, err
		}
	}
	for _, t := range tables {
		l := layouts[t.Table]
		if err := errors.Join(s.update(l, t.Updates), s.insert(l, t.Inserts), s.overwrite(l, t.Upserts)); err != nil {
			return 0, err
		}
		merged -= t.Len()
	}
	return max(merged, 0), nil
}
