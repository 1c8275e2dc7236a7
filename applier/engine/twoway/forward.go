package twoway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// A write can reach a table that its target has meanwhile altered, renamed or dropped. The other job runs that
// DDL on the source, so it lies ahead in the log, and tells what becomes of the write's table and columns.

// ErrFitted ends an attempt that has made progress, so the next need not wait.
var ErrFitted = errors.New("they will be fitted to it")

// LookAhead makes a two-way job try again after a change that did not fit, and notes the next statement on its table in the checkpoint.
func (s *Sync) LookAhead(ctx context.Context, failure error) error {
	mismatch, is := errors.AsType[*endpoint.SchemaMismatch](failure)
	if !is || s.router.Job.TwoWay.IsZero() || s.router.Checkpoint.Suspended {
		return failure
	}
	at := &s.router.Checkpoint.Sources[0]
	at.Forwards = slices.DeleteFunc(at.Forwards, func(x checkpoint.Forward) bool { return at.Position.Contains(x.Until) })
	var ahead []endpoint.Item
	if err := s.router.Sources[0].Changes.ScanDDL(ctx, at.Start(), func(item *endpoint.Item) { ahead = append(ahead, *item) }); err != nil {
		return err
	}
	for _, table := range s.router.Selected(0) {
		forward := checkpoint.Forward{Before: table, After: table}
		i := slices.IndexFunc(at.Forwards, func(x checkpoint.Forward) bool { return x.Before.Name == table.Name })
		if i >= 0 {
			forward = at.Forwards[i]
		}
		if forward.After == nil || s.router.Place(0, s.router.Shards[0], forward.After.Name) != mismatch.Table || !advance(&forward, ahead) {
			continue
		}
		if i >= 0 {
			at.Forwards = slices.Delete(at.Forwards, i, i+1)
		}
		at.Forwards = append(at.Forwards, forward)
		return endpoint.Retryable(fmt.Errorf("writes to %s crossed DDL on %s, and %w", table.Name, s.router.Shards[0].URL, ErrFitted))
	}
	return endpoint.Retryable(fmt.Errorf("%w; if DDL there did that, this job goes on once the job in the other direction has run it on the source", failure))
}

// advance takes one more of the statements on a table into account, and tells whether there is one.
func advance(forward *checkpoint.Forward, ahead []endpoint.Item) bool {
	table, count := forward.Before, 0
	for _, item := range ahead {
		was := table
		for _, change := range item.DDL.Tables {
			if table != nil && change.Before != nil && change.Before.Name == table.Name && item.DDL.Kind != model.TruncateTable {
				table = change.After
			}
		}
		if table == was {
			continue
		}
		if count++; count == 1 {
			forward.Until = item.GTID
		}
		if count > forward.Statements {
			forward.After, forward.Statements = table, count
			return true
		}
	}
	return false
}

// fitting is a table's definition after a checkpoint.Forward, and the way there for its rows.
type fitting struct {
	shape *model.Table
	rows  *pipeline.Projection
}

// fitAhead gives changes the tables that their target has already, and drops those whose table it has dropped.
func (s *Sync) fitAhead(item *endpoint.Item) {
	at := &s.router.Checkpoint.Sources[item.Source]
	at.Forwards = slices.DeleteFunc(at.Forwards, func(x checkpoint.Forward) bool { return at.Position.Contains(x.Until) })
	if len(at.Forwards) == 0 {
		return
	}
	kept := item.Changes[:0]
	for _, change := range item.Changes {
		name := change.Table.Name
		if i := slices.IndexFunc(at.Forwards, func(x checkpoint.Forward) bool { return x.Before.Name == name }); i >= 0 {
			forward := at.Forwards[i]
			if forward.After == nil {
				continue
			}
			fit, known := s.fittings[change.Table]
			if !known {
				fit.shape, fit.rows = pipeline.Project(change.Table, name, []checkpoint.Lead{{Before: forward.Before, After: forward.After, Waiting: []model.Name{name}}})
				fit.shape = fit.shape.Named(forward.After.Name)
				s.fittings[change.Table] = fit
			}
			change.Table, change.Before, change.After = fit.shape, fit.rows.Apply(change.Before), fit.rows.Apply(change.After)
		}
		kept = append(kept, change)
	}
	item.Changes = kept
}
