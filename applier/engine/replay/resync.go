package replay

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/model"
)

// resync has tables of a source copied again, as the log lacks what a transaction did to them. The targets get no more
// of their changes. It ignores tables that the job does not select. The error tells why the job must stop instead.
func (r *replayer) resync(ctx context.Context, transaction *model.Transaction, names []model.Name, cause string) error {
	var needs []resync.Need
	for _, name := range names {
		if table := r.Checkpoint.Sources[transaction.Source].Catalog.Table(name); table != nil {
			needs = append(needs, r.needOf(transaction, table.Name, cause)...)
		}
	}
	return r.beginResyncs(ctx, transaction, needs)
}

// needOf returns the need of a table whose changes the log lacks, or none if the targets do not get it.
func (r *replayer) needOf(transaction *model.Transaction, name model.Name, cause string) []resync.Need {
	from := pipeline.SourceTable{Source: transaction.Source, Name: name}
	wanted := r.Writes(from) || r.ResyncOf(from) != nil
	if r.Rebuilds != nil {
		r.Rebuilds.Doubt(from, cause)
		wanted = wanted || slices.Contains(r.Rebuilds.Unclaimed(from.Source), name)
	}
	if !wanted {
		return nil
	}
	return []resync.Need{resync.NeedOf(r.Router, from, fmt.Sprintf("in transaction %s, %s", transaction.GTID, cause), transaction.Time)}
}

// undecodedNeeds comes before the item's catalog is the job's, which may have a table that the targets lack.
func (r *replayer) undecodedNeeds(item *endpoint.Item) (needs []resync.Need) {
	for _, missed := range item.Undecoded {
		for _, need := range r.needOf(&item.Transaction, missed.Table, missed.Cause.Error()) {
			need.Undefined = true
			needs = append(needs, need)
		}
	}
	return needs
}

// adoptGhosts makes ordinary tables of those that only look like a tool's. It returns their needs.
func (r *replayer) adoptGhosts(transaction *model.Transaction) (needs []resync.Need) {
	if r.Rebuilds == nil {
		return nil
	}
	for _, name := range r.Rebuilds.Unclaimed(transaction.Source) {
		if !slices.ContainsFunc(transaction.Changes, func(c model.Change) bool { return c.Table.Name == name }) {
			continue
		}
		from := pipeline.SourceTable{Source: transaction.Source, Name: name}
		needs = append(needs, resync.NeedOf(r.Router, from, "no online schema change has claimed it, so it is an ordinary table", transaction.Time))
	}
	return needs
}

// beginResyncs saves the checkpoint, which must tell of a resync before any target can record a transaction without the table's changes.
func (r *replayer) beginResyncs(ctx context.Context, transaction *model.Transaction, needs []resync.Need) error {
	if len(needs) > 0 && r.Resyncs == nil {
		return &resync.Lost{Needs: needs}
	}
	if needs = slices.DeleteFunc(needs, r.Resyncs.Covers); len(needs) == 0 {
		return nil
	} else if err := checkNeeds(ctx, r.Resyncs, needs); err != nil {
		return fmt.Errorf("%w. To go on without the changes of transaction %s, add it to `skip`", err, transaction.GTID)
	}
	for _, need := range needs {
		if err := r.CheckGhost(need.Of); err != nil {
			return fmt.Errorf("transaction %s: %w", transaction.GTID, err)
		}
		r.Adopt(need.Of)
	}
	r.Resyncs.Add(needs...)
	if err := r.Resyncs.Settle(ctx); err != nil {
		return err
	} else if err := r.Copies.Replan(); err != nil {
		return err
	}
	return r.Checkpoint.Save(ctx)
}

// checkNeeds tells both why a resync is needed and why there can be none.
func checkNeeds(ctx context.Context, queue *resync.Queue, needs []resync.Need) error {
	if len(needs) == 0 {
		return nil
	} else if err := queue.Check(ctx, needs); err != nil {
		return fmt.Errorf("%s needs a resync (%s), but %w", needs[0].Name, needs[0].Cause, err)
	}
	return nil
}
