package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/jobfile"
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
	if err != nil {
		d.noteStop(item.DDL)
		return fmt.Errorf("transaction %s: %w", item.GTID, err)
	}
	lineage := at.Lineage
	lineage.Inherited = inherited
	plan, err := (&ddlPlanner{d.Config}).plan(item, lineage)
	if err != nil {
		d.noteStop(item.DDL)
		return fmt.Errorf("transaction %s: %w; make the change on the target by hand, then add the GTID to `skip`", item.GTID, err)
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
	met, err := d.barrier.Arrive(item, plan.steps, plan)
	if len(met) == 0 {
		return err
	}
	// It is always the first source's transaction that the targets get, and record.
	if err := d.send(ctx, met[0]); err != nil {
		return err
	}
	return d.conclude(ctx, met...)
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

// send gives a statement on tables to every shard, in its names.
func (d *ddlApplier) send(ctx context.Context, plan *ddlPlan) error {
	item := plan.item
	if err := d.saveBefore(ctx, item); err != nil {
		return err
	}
	d.Log.Infof("applying %q", item.DDL.Brief())
	return d.Router.Shards.Each(func(i int, to *pipeline.Shard) (err error) {
		if to.Applied[item.Source].Contains(item.GTID) {
			return nil
		}
		if plan.orphaned != nil {
			if err := clearOrphan(ctx, d.Job, to, plan.orphaned.Placed[i]); err != nil {
				return fmt.Errorf("transaction %s: %w", item.GTID, err)
			}
		}
		transaction, ddl := item.Transaction, *item.DDL
		transaction.DDL, ddl.Tables = &ddl, nil
		for _, step := range plan.steps {
			var change model.TableChange
			if step.Before != nil {
				change.Before = step.Before.Placed[i]
			}
			if step.After != nil {
				change.After = step.After.Placed[i]
			}
			ddl.Tables = append(ddl.Tables, change)
		}
		if ddl.Kind == model.DropDatabase && !d.Router.Mirrors(to, ddl.Database) {
			ddl.Kind = model.DropTable
		}
		renamed := len(d.Job.Rules) > 0
		if ddl.Kind == model.AlterTable && (to.URL.Can.RunsSourceDDL || renamed) {
			ddl.SQL, err = catalog.Rewrite(item.DDL, func(name model.Name) model.Name { return d.Router.Place(item.Source, to, name) })
		} else if ddl.Kind == model.CreateTable && renamed {
			ddl.SQL = catalog.CreateSQL(ddl.Tables[0].After, nil)
		}
		if err != nil {
			return fmt.Errorf("transaction %s: %w", item.GTID, err)
		}
		if !to.URL.Can.Tables {
			ddl.SQL = d.restate(plan, &ddl)
		} else if to.URL.Can.TranslatesDDL() && ddl.Session.ZoneShifts() {
			ddl.Session.SystemOffset = "" // the offset at the job's start may not be the statement's
		}
		return to.Writer.Alter(ctx, &transaction)
	})
}

// clearOrphan keeps a new table's rows apart from those of an earlier one of its name. A database may have their only copy, so it is not emptied.
func clearOrphan(ctx context.Context, job *jobfile.Job, to *pipeline.Shard, table *model.Table) error {
	if job.Accepts(jobfile.AcceptExistingRows) {
		return nil
	} else if !to.URL.Can.Tables {
		return to.Writer.Empty(ctx, table)
	}
	found, err := to.Writer.Prepare(ctx, table)
	if endpoint.IsRetryable(err) || err == nil && !found.HasRows {
		return err
	}
	return errors.Join(err, fmt.Errorf("%s is created anew, and %s still has the table of that name which was renamed out of the job: "+
		"rename or drop it there and run the job again, or say `accept: [%s]` to keep the rows of both", table.Name, to.URL, jobfile.AcceptExistingRows))
}

// restate returns a statement's SQL for messages, which tell nothing of tables outside the job. The DDL has a shard's names.
func (d *ddlApplier) restate(plan *ddlPlan, ddl *model.DDL) string {
	selection := d.Router.Sources[plan.item.Source].Rules
	renamed := func(of *pipeline.Mapping) bool { return of != nil && of.Shape.Name != of.From.Name }
	whole := len(plan.steps) == len(plan.item.DDL.Tables) && ddl.Kind == plan.item.DDL.Kind &&
		!slices.ContainsFunc(plan.steps, func(step pipeline.Step) bool { return renamed(step.Before) || renamed(step.After) })
	return rules.Restate(ddl, whole, func(name model.Name) bool {
		return selection.Selects(name) || d.Router.ByTarget[name] != nil || ddl.Tables[0].After != nil && ddl.Tables[0].After.Name == name
	})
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
	return d.Router.Shards.Each(func(_ int, to *pipeline.Shard) error {
		if transaction.DDL == nil || !takesMessages(to) || to.Applied[source].Contains(transaction.GTID) {
			return nil
		}
		return to.Writer.Alter(ctx, &transaction)
	})
}

// conclude moves the checkpoint past statements that the targets have had.
func (d *ddlApplier) conclude(ctx context.Context, all ...*ddlPlan) error {
	matters := false
	for _, plan := range all {
		item, at := plan.item, &d.Checkpoint.Sources[plan.item.Source]
		at.Leads, at.Lineage = plan.merge.Leads, plan.lineage
		d.Router.Sources[item.Source].Rules.Inherit(at.Lineage.Inherited)
		d.Copies.FollowDDL(item, len(plan.steps) > 0)
		if item.Catalog != nil {
			at.Catalog, d.Checkpoint.NewDefinitions = item.Catalog, true
		}
		if item.More {
			// The rows of a CREATE TABLE ... SELECT follow.
			d.Checkpoint.Suspended = true
		}
		d.positions.passDDL(item)
		matters = matters || item.Catalog != nil || len(plan.steps) > 0
	}
	if !matters {
		return nil
	}
	d.Router.Reindex()
	if err := d.Copies.Replan(); err != nil {
		return err
	}
	return d.positions.saveNow(ctx)
}
