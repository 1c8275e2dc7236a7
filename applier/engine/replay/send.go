package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// send gives a statement on tables to every shard, once all sources that share them have brought it.
// It is always the first source's transaction that the targets get, and record. Tables that a shard cannot alter are resynced.
func (d *ddlApplier) send(ctx context.Context, met []*ddlPlan) error {
	plan, stale := met[0], map[model.Name]bool{}
	for _, other := range met {
		d.touch(other.item)
		for _, need := range other.needs {
			stale[need.Table] = true
		}
	}
	steps := slices.DeleteFunc(slices.Clone(plan.steps), func(step pipeline.Step) bool {
		return step.After != nil && (stale[d.TargetOf(step.After.SourceTable())] || d.ResyncOf(step.After.SourceTable()) != nil)
	})
	if len(steps) == 0 {
		return nil
	} else if err := d.saveBefore(ctx, plan.item); err != nil {
		return err
	}
	d.Log.Infof("applying %q", plan.item.DDL.Brief())
	refusals := make([]error, len(d.Shards))
	if err := d.Shards.Each(func(i int, _ *pipeline.Shard) error {
		err := d.sendTo(ctx, i, plan, steps)
		if _, refused := errors.AsType[*endpoint.Unrepeatable](err); refused && plan.item.DDL.Kind != model.CreateTable && steps[0].After != nil {
			refusals[i], err = err, nil
		}
		return err
	}); err != nil {
		return err
	}
	if refusal := cmp.Or(refusals...); refusal != nil {
		(&ddlPlanner{d.Config}).planRefused(plan, refusals, "a target cannot repeat the DDL: "+refusal.Error())
		if err := checkNeeds(ctx, d.Resyncs, plan.needs); err != nil {
			return d.stop(plan.item, err)
		}
	}
	return nil
}

// sendTo gives shard i a statement in its names.
func (d *ddlApplier) sendTo(ctx context.Context, i int, plan *ddlPlan, steps []pipeline.Step) (err error) {
	item, to := plan.item, d.Shards[i]
	if to.Applied[item.Source].Contains(item.GTID) {
		return nil
	}
	if plan.orphaned != nil {
		if err := d.clearOrphan(ctx, item, to, plan.orphaned.Placed[i]); err != nil {
			return fmt.Errorf("transaction %s: %w", item.GTID, err)
		}
	}
	transaction, ddl := item.Transaction, *item.DDL
	transaction.DDL, ddl.Tables = &ddl, nil
	for _, step := range steps {
		var change model.TableChange
		if step.Before != nil {
			change.Before = step.Before.Placed[i]
			if pending := d.ResyncOf(step.Before.SourceTable()); pending != nil && pending.WasOn(i) == nil {
				continue // the job has not made it there yet
			}
		}
		if step.After != nil {
			change.After = step.After.Placed[i]
		}
		ddl.Tables = append(ddl.Tables, change)
	}
	if steps[0].After == nil && (ddl.Kind != model.DropDatabase || !d.Mirrors(to, ddl.Database)) {
		ddl.Kind = model.DropTable
	}
	switch renamed := len(d.Job.Rules) > 0; {
	case len(ddl.Tables) == 0 && ddl.Kind != model.DropDatabase:
		return nil
	case plan.restated:
		if restate(&ddl); ddl.SQL == "" {
			return nil
		}
	case ddl.Kind == model.AlterTable && (to.URL.Can.RunsSourceDDL || renamed):
		ddl.SQL, err = catalog.Rewrite(item.DDL, func(name model.Name) model.Name { return d.Place(item.Source, to, name) })
	// A template under a resync may have another definition on the target, or none.
	case ddl.Kind == model.CreateTable && (renamed || ddl.Template != nil && d.ResyncOf(pipeline.SourceTable{Source: item.Source, Name: ddl.Template.Name}) != nil):
		ddl.SQL = catalog.CreateSQL(ddl.Tables[0].After, nil)
	}
	if err != nil {
		return &endpoint.Unrepeatable{Cause: err}
	}
	if ddl.Kind == model.CreateTable && to.URL.Can.Cascades {
		ddl.Strays = d.strays(item.Source, i, steps[0].After.From.Name)
	}
	if !to.URL.Can.Tables {
		ddl.SQL = d.publish(plan, &ddl)
	} else if to.URL.Can.TranslatesDDL() && ddl.Session.ZoneShifts() {
		ddl.Session.SystemOffset = "" // the offset at the job's start may not be the statement's
	}
	return to.Writer.Alter(ctx, &transaction)
}

// strays gives model.DDL.Strays for a new table on shard i. A key that names it on the source too is meant for it.
func (d *ddlApplier) strays(source, i int, created model.Name) (keys []model.ChildKey) {
	known := d.Checkpoint.Sources[source].Catalog
	for _, table := range d.Selected(source) {
		for _, key := range table.ForeignKeys {
			if known.Table(key.Parent) != nil || known.Fold(key.Parent) == known.Fold(created) {
				continue
			} else if mapping, err := d.Mapping(source, table); err == nil { // a table without one has not reached the target
				placed := mapping.Placed[i]
				if at := slices.IndexFunc(placed.ForeignKeys, func(other model.ForeignKey) bool { return other.Name == key.Name }); at >= 0 {
					keys = append(keys, model.ChildKey{Child: placed.Name, Columns: placed.ForeignKeys[at].Columns})
				}
			}
		}
	}
	return keys
}

// restate makes an ALTER's text anew from the definitions that a shard has before and after it.
func restate(ddl *model.DDL) {
	ddl.SQL = catalog.AlterSQL(ddl.Tables[0].Before, ddl.Tables[0].After)
	ddl.Session = model.Session{Schema: ddl.Tables[0].After.Name.Schema, Micros: ddl.Session.Micros, TimeZone: "+00:00", SQLMode: ddl.Session.SQLMode & model.NoAutoValueOnZero,
		AutoIncrementStep: ddl.Session.AutoIncrementStep, AutoIncrementOffset: ddl.Session.AutoIncrementOffset}
}

// clearOrphan keeps a new table's rows apart from those of an earlier one of its name.
// A database may have their only copy, so there they stay under another name.
func (d *ddlApplier) clearOrphan(ctx context.Context, item *endpoint.Item, to *pipeline.Shard, table *model.Table) error {
	// The time and the number give a message an ID that is the same after a crash.
	statement := func(kind model.DDLKind, verb string, change model.TableChange) *model.Transaction {
		return &model.Transaction{Source: item.Source, Time: item.Time, Offset: uint64(item.GTID.Number),
			DDL: &model.DDL{Kind: kind, SQL: verb + " TABLE " + table.Name.Quoted(), Tables: []model.TableChange{change}}}
	}
	drop := statement(model.DropTable, "DROP", model.TableChange{Before: table})
	if d.Job.Accepts(jobfile.AcceptExistingRows) {
		return nil
	} else if !to.URL.Can.Tables {
		// The truncate is for formats without DDL, and the drop for a consumer that runs the CREATE.
		if err := to.Writer.Alter(ctx, statement(model.TruncateTable, "TRUNCATE", model.TableChange{Before: table, After: table})); err != nil {
			return err
		}
		return to.Writer.Alter(ctx, drop)
	}
	_, hasRows, err := to.Writer.Shadows.Inspect(ctx, table.Name)
	if err != nil {
		return err
	} else if !hasRows {
		return to.Writer.Alter(ctx, drop)
	}
	kept := model.Name{Schema: table.Name.Schema, Table: fmt.Sprintf("%.36s_kept_%d", table.Name.Table, item.GTID.Number)}
	d.Log.Infof("%s is created anew, so the table that has left the job keeps its rows as %s on %s", table.Name, kept, to.URL)
	return to.Writer.Shadows.SetAside(ctx, table.Name, kept)
}

// publish returns a statement's SQL for messages, which tell nothing of tables outside the job. The DDL has a shard's names.
func (d *ddlApplier) publish(plan *ddlPlan, ddl *model.DDL) string {
	selection := d.Sources[plan.item.Source].Rules
	renamed := func(of *pipeline.Mapping) bool { return of != nil && of.Shape.Name != of.From.Name }
	whole := len(ddl.Tables) == len(plan.item.DDL.Tables) && ddl.Kind == plan.item.DDL.Kind &&
		!slices.ContainsFunc(plan.steps, func(step pipeline.Step) bool { return renamed(step.Before) || renamed(step.After) })
	return rules.Restate(ddl, whole, func(name model.Name) bool {
		return selection.Selects(name) || d.ByTarget[name] != nil || ddl.Tables[0].After != nil && ddl.Tables[0].After.Name == name
	})
}
