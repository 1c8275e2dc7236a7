package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
)

// ddlApplier gives statements to the shards, and moves the checkpoint past them.
type ddlApplier struct {
	Config
	positions interface {
		passDDL(*endpoint.Item)
		saveNow(context.Context) error
	}
	barrier *shardmerge.Barrier[*ddlPlan]
	// inDoubt may have run on a target, in an earlier attempt.
	inDoubt []gtid.Set
}

// take follows a statement. The batch is empty.
func (d *ddlApplier) take(ctx context.Context, item *endpoint.Item) error {
	at := &d.Checkpoint.Sources[item.Source]
	item.DDL.Session.SystemOffset, item.DDL.Session.SystemZone = at.Server.SystemOffset, at.Server.SystemZone
	if d.TwoWay == nil {
		return d.apply(ctx, item)
	} else if d.TwoWay.TakeReturnedDDL(item) {
		return d.conclude(ctx, &ddlPlan{item: item, merge: shardmerge.NewStatement(d.Router, item), lineage: at.Lineage})
	}
	return d.TwoWay.ApplyDDL(ctx, item, d.Skip.Contains(item.GTID), func() error { return d.apply(ctx, item) })
}

// apply plans a statement, and sends it once every source that shares its tables has come to it.
func (d *ddlApplier) apply(ctx context.Context, item *endpoint.Item) error {
	at := &d.Checkpoint.Sources[item.Source]
	// `skip` does not get a job past this: it spares the targets the statement, and they would still get the rows after it.
	inherited, err := d.Router.Sources[item.Source].Rules.Follow(rules.Statement{DDL: item.DDL, Before: at.Catalog, Fills: item.More})
	if err = cmp.Or(err, d.checkGhosts(item)); err != nil {
		d.noteStop(item.DDL)
		return fmt.Errorf("transaction %s: %w", item.GTID, err)
	}
	plan, err := (&ddlPlanner{d.Config}).plan(ctx, item, inherited)
	if err == nil {
		err = checkNeeds(ctx, d.Resyncs, plan.needs)
	}
	if err != nil {
		return d.stop(item, err)
	}
	if kind := item.DDL.Kind; len(plan.steps)+len(plan.arrivals) > 0 && (kind == model.CreateTable || kind == model.RenameTable || kind == model.AlterTable) {
		if err := d.Router.CheckPlaces(ctx, slices.Concat(plan.steps, plan.arrivals), false); err != nil {
			return fmt.Errorf("transaction %s: %w", item.GTID, err)
		}
	}
	if len(plan.steps) == 0 {
		if err := d.sendOther(ctx, plan); err != nil {
			return err
		}
		return d.conclude(ctx, plan)
	}
	met, err := d.barrier.Arrive(plan.item, plan.steps, plan)
	if len(met) == 0 {
		return err
	}
	if err := d.send(ctx, met); err != nil {
		return err
	}
	return d.conclude(ctx, met...)
}

// checkGhosts judges each ghost that a statement renames, or whose table it takes away. After that, nothing tells where its columns came from.
func (d *ddlApplier) checkGhosts(item *endpoint.Item) error {
	for _, rebuild := range d.Checkpoint.Sources[item.Source].Lineage.Rebuilds {
		if !slices.ContainsFunc(item.DDL.Tables, func(c model.TableChange) bool {
			ends := c.Before != nil && (c.After == nil || c.After.Name != c.Before.Name)
			return ends && (c.Before.Name == rebuild.Table && item.DDL.Kind != model.DropDatabase || c.Before.Name == rebuild.Ghost && c.After != nil)
		}) {
			continue
		} else if err := d.CheckGhost(pipeline.SourceTable{Source: item.Source, Name: rebuild.Ghost}); err != nil {
			return err
		}
	}
	return nil
}

// stop makes the error of a statement that the job cannot get past.
func (d *ddlApplier) stop(item *endpoint.Item, err error) error {
	if endpoint.IsRetryable(err) {
		return err
	}
	d.noteStop(item.DDL)
	return fmt.Errorf("transaction %s: %w; or make the change on the target by hand, then add the GTID to `skip`", item.GTID, err)
}

// noteStop records the parts of a rule that a later run may edit to get past an ALTER.
func (d *ddlApplier) noteStop(ddl *model.DDL) {
	if pipeline.KeepsRows(d.Job) {
		d.Checkpoint.Stop = stopAtAlter(ddl)
	}
}

// stopAtAlter blames the columns that an ALTER names. It is nil for another statement.
func stopAtAlter(ddl *model.DDL) *checkpoint.Stop {
	if ddl.Kind != model.AlterTable || len(ddl.Tables) == 0 || ddl.Tables[0].Before == nil {
		return nil
	}
	stop := &checkpoint.Stop{Table: ddl.Tables[0].Before.Name.String(), ByDDL: true}
	for _, column := range ddl.Columns {
		stop.Parts = append(stop.Parts, rules.ColumnPart(column))
	}
	return stop
}

// saveBefore saves the checkpoint, so that only the statement that follows can be in doubt after a crash.
func (d *ddlApplier) saveBefore(ctx context.Context, item *endpoint.Item) error {
	if err := d.Copies.EmptyStale(ctx); err != nil {
		return err
	}
	if at := &d.Checkpoint.Sources[item.Source]; !d.Job.Checkpoint.IsZero() {
		item.DDL.Again = d.inDoubt[item.Source].Contains(item.GTID)
		at.Attempted = at.Attempted.Union(gtid.Of(item.GTID))
	}
	return d.positions.saveNow(ctx)
}

// sendOther gives a statement on a schema or an object to the shards that it concerns.
func (d *ddlApplier) sendOther(ctx context.Context, plan *ddlPlan) error {
	item, ddl, selection := plan.item, plan.item.DDL, d.Router.Sources[plan.item.Source].Rules
	if ddl.Drops {
		ddl = rules.DropOnly(ddl, func(name model.Name) bool { return selection.SelectsSchema(name.Schema) })
	}
	if ddl == nil || ddl.Database == "" || !selection.SelectsSchema(ddl.Database) || d.Skip.Contains(item.GTID) {
		return nil
	}
	if err := d.saveBefore(ctx, item); err != nil {
		return err
	}
	if ddl.Kind == model.DefineObject {
		transaction := item.Transaction
		transaction.DDL = ddl
		if err := d.Router.DefineObject(ctx, &transaction); err != nil {
			return err
		}
		return d.publishObject(ctx, plan, transaction)
	}
	if ddl.Kind != model.CreateDatabase && ddl.Kind != model.AlterDatabase && ddl.Kind != model.DropDatabase {
		return nil
	}
	return d.Router.Shards.Each(func(_ int, to *pipeline.Shard) error {
		if !d.Router.Mirrors(to, ddl.Database) || to.Applied[item.Source].Contains(item.GTID) {
			return nil
		}
		return to.Writer.Alter(ctx, &item.Transaction)
	})
}

// publishObject sends a statement on an object as a message, as far as it concerns only tables that the job sends whole.
func (d *ddlApplier) publishObject(ctx context.Context, plan *ddlPlan, transaction model.Transaction) error {
	takesMessages := func(to *pipeline.Shard) bool { return to.URL.Can.Messages }
	if !slices.ContainsFunc(d.Router.Shards, takesMessages) || pipeline.IsGuard(transaction.DDL) {
		return nil
	}
	source := transaction.Source
	transaction.DDL, plan.lineage.Published = d.Router.Sources[source].Rules.PublishObject(transaction.DDL, d.Checkpoint.Sources[source].Catalog, plan.lineage.Published)
	for i, to := range d.Router.Shards {
		if transaction.DDL == nil || !takesMessages(to) || to.Applied[source].Contains(transaction.GTID) {
			continue
		}
		complete, err := d.introduceTables(ctx, i, &transaction)
		if err == nil && complete {
			err = to.Writer.Alter(ctx, &transaction)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// introduceTables reports whether shard i has had a CREATE of each table that a statement on an object names.
func (d *ddlApplier) introduceTables(ctx context.Context, i int, transaction *model.Transaction) (bool, error) {
	ddl := transaction.DDL
	for _, name := range d.Checkpoint.Sources[transaction.Source].Catalog.Mentioned(ddl) {
		pending := d.ResyncOf(pipeline.SourceTable{Source: transaction.Source, Name: name})
		if pending == nil {
			continue
		} else if has, err := d.Resyncs.Introduce(ctx, pending, i); err != nil {
			return false, err
		} else if !has {
			d.LeaveOut(fmt.Sprintf("the message of the %s %s in transaction %s: it names %s, whose definition the log lacks", ddl.Object, ddl.Objects[0], transaction.GTID, name))
			return false, nil
		}
	}
	return true, nil
}

// touch starts over the resyncs of a statement's tables.
func (d *ddlApplier) touch(item *endpoint.Item) {
	for _, change := range item.DDL.Tables {
		for _, table := range [...]*model.Table{change.Before, change.After} {
			if table != nil {
				d.Resyncs.Touch(pipeline.SourceTable{Source: item.Source, Name: table.Name})
			}
		}
	}
}

// conclude moves the checkpoint past statements that the targets have had.
func (d *ddlApplier) conclude(ctx context.Context, all ...*ddlPlan) error {
	matters := false
	for _, plan := range all {
		item, at := plan.item, &d.Checkpoint.Sources[plan.item.Source]
		at.Leads, at.Lineage = plan.merge.Leads, plan.lineage
		d.Router.Sources[item.Source].Rules.Inherit(at.Lineage.Inherited)
		d.touch(item)
		d.Copies.FollowDDL(item, len(plan.steps) > 0)
		for _, note := range plan.leftOut {
			d.LeaveOut(note)
		}
		if item.Catalog != nil {
			at.Catalog, d.Checkpoint.NewDefinitions = item.Catalog, true
		}
		if item.More {
			// The rows of a CREATE TABLE ... SELECT follow.
			d.Checkpoint.Suspended = true
		}
		d.positions.passDDL(item)
		matters = matters || item.Catalog != nil || len(plan.steps)+len(plan.needs) > 0
	}
	if d.Rebuilds != nil {
		d.Rebuilds.Resume(ctx)
	}
	if !matters {
		return nil
	}
	d.Router.Reindex()
	for _, plan := range all {
		d.Resyncs.Add(slices.DeleteFunc(plan.needs, func(need resync.Need) bool { return d.ByTarget[need.Table] == nil })...)
	}
	if err := d.Resyncs.Settle(ctx); err != nil {
		return err
	}
	if err := d.Copies.Replan(); err != nil {
		return err
	}
	return d.positions.saveNow(ctx)
}
