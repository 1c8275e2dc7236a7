package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
)

// takeDDL follows a statement, once every source that shares its tables has come to it. The batch is empty.
func (f *follower) takeDDL(ctx context.Context, item *endpoint.Item) error {
	at := &f.state.Sources[item.Source]
	item.DDL.Session.SystemOffset, item.DDL.Session.SystemZone = at.Server.SystemOffset, at.Server.SystemZone
	if f.isEcho(item) {
		at.EchoThread = 0
		return f.conclude(ctx, &alteration{item: item, leads: at.Leads, lineage: at.Lineage})
	}
	// `skip` does not get a job past this: it spares the targets the statement, and they would still get the rows after it.
	inherited, err := f.inputs[item.Source].rules.Follow(rules.Statement{DDL: item.DDL, Before: at.Catalog, Fills: item.More})
	if err != nil {
		f.noteStop(item.DDL)
		return fmt.Errorf("transaction %s: %w", item.GTID, err)
	}
	lineage := at.Lineage
	lineage.Inherited = inherited
	a, err := f.sift(item, lineage)
	if err != nil {
		f.noteStop(item.DDL)
		return fmt.Errorf("transaction %s: %w; make the change on the target by hand, then add the GTID to `skip`", item.GTID, err)
	}
	if kind := item.DDL.Kind; len(a.steps)+len(a.arrivals) > 0 && (kind == model.CreateTable || kind == model.RenameTable || kind == model.AlterTable) {
		if err := checkPlaces(ctx, f.runner, slices.Concat(a.steps, a.arrivals), false); err != nil {
			return fmt.Errorf("transaction %s: %w", item.GTID, err)
		}
	}
	if len(a.steps) == 0 {
		if err := f.sendOther(ctx, a); err != nil {
			return err
		}
		return f.conclude(ctx, a)
	}
	f.inlets[item.Source].waiting, a.reminded = a, time.Now()
	var met []*alteration
	for _, source := range a.parties {
		if other := f.inlets[source].waiting; other != nil && other.meaning == a.meaning {
			met = append(met, other)
		} else if other != nil && slices.Contains(other.parties, item.Source) {
			return fmt.Errorf("the sources differ in their DDL: %s has %q in transaction %s, where %s has %q in %s; make the change on the target by hand, then add both GTIDs to `skip`",
				f.inputs[source].URL, brief(other.item.DDL.SQL), other.item.GTID, f.inputs[item.Source].URL, brief(item.DDL.SQL), item.GTID)
		}
	}
	if len(met) < len(a.parties) {
		f.log.Infof("%q waits for the same from the other sources", brief(item.DDL.SQL))
		return nil
	}
	// It is always the first source's transaction that the targets get, and record.
	if err := f.send(ctx, met[0]); err != nil {
		return err
	}
	return f.conclude(ctx, met...)
}

func (f *follower) noteStop(ddl *model.DDL) {
	if keepsRows(f.job) {
		f.state.Stop = stopAtAlter(ddl)
	}
}

func brief(statement string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(statement), " "))
}

func (f *follower) remind(a *alteration) {
	const interval = 30 * time.Second
	if time.Since(a.reminded) < interval {
		return
	}
	a.reminded = time.Now()
	for _, source := range a.parties {
		if f.inlets[source].waiting == nil {
			f.log.Warnf("%s waits at %q: run the same on %s", f.inputs[a.item.Source].URL, brief(a.item.DDL.SQL), f.inputs[source].URL)
		}
	}
}

// announce saves the checkpoint, so that only the statement that follows can be in doubt after a crash.
func (f *follower) announce(ctx context.Context, item *endpoint.Item) error {
	if err := f.emptyStale(ctx); err != nil {
		return err
	}
	if at := &f.state.Sources[item.Source]; !f.job.Checkpoint.IsZero() {
		item.DDL.Again = f.doubted[item.Source].Contains(item.GTID)
		at.Attempted = at.Attempted.Union(gtid.Of(item.GTID))
	}
	return f.saveNow(ctx)
}

// send gives a statement on tables to every outlet, in its names.
func (f *follower) send(ctx context.Context, a *alteration) error {
	item := a.item
	if err := f.announce(ctx, item); err != nil {
		return err
	}
	f.log.Infof("applying %q", brief(item.DDL.SQL))
	return f.eachOutlet(func(i int, o *outlet) (err error) {
		if o.applied[item.Source].Contains(item.GTID) {
			return nil
		}
		if a.orphaned != nil {
			if err := clearOrphan(ctx, f.job, o, a.orphaned.placed[i]); err != nil {
				return fmt.Errorf("transaction %s: %w", item.GTID, err)
			}
		}
		transaction, ddl := item.Transaction, *item.DDL
		transaction.DDL, ddl.Tables = &ddl, nil
		for _, step := range a.steps {
			var change model.TableChange
			if step.before != nil {
				change.Before = step.before.placed[i]
			}
			if step.after != nil {
				change.After = step.after.placed[i]
			}
			ddl.Tables = append(ddl.Tables, change)
		}
		if ddl.Kind == model.DropDatabase && !f.mirrors(o, ddl.Database) {
			ddl.Kind = model.DropTable
		}
		renamed := len(f.job.Rules) > 0
		if ddl.Kind == model.AlterTable && (o.URL.Can.RunsSourceDDL || renamed) {
			ddl.SQL, err = catalog.Rewrite(item.DDL, func(name model.Name) model.Name { return f.place(item.Source, o, name) })
		} else if ddl.Kind == model.CreateTable && renamed {
			ddl.SQL = catalog.CreateSQL(ddl.Tables[0].After, nil)
		}
		if err != nil {
			return fmt.Errorf("transaction %s: %w", item.GTID, err)
		}
		if !o.URL.Can.Tables {
			ddl.SQL = f.restate(a, &ddl)
		} else if o.URL.Can.TranslatesDDL() && ddl.Session.ZoneShifts() {
			ddl.Session.SystemOffset = "" // the offset at the job's start may not be the statement's
		}
		return o.writer.Alter(ctx, &transaction)
	})
}

// clearOrphan keeps a new table's rows apart from those of an earlier one of its name. A database may have their only copy, so it is not emptied.
func clearOrphan(ctx context.Context, job *jobfile.Job, o *outlet, table *model.Table) error {
	if job.Accepts(jobfile.AcceptExistingRows) {
		return nil
	} else if !o.URL.Can.Tables {
		return o.writer.Empty(ctx, table)
	}
	found, err := o.writer.Prepare(ctx, table)
	if endpoint.IsRetryable(err) || err == nil && !found.HasRows {
		return err
	}
	return errors.Join(err, fmt.Errorf("%s is created anew, and %s still has the table of that name which was renamed out of the job: "+
		"rename or drop it there and run the job again, or say `accept: [%s]` to keep the rows of both", table.Name, o.URL, jobfile.AcceptExistingRows))
}

// restate returns a statement's SQL for messages, which tell nothing of tables outside the job. The DDL has an outlet's names.
func (f *follower) restate(a *alteration, ddl *model.DDL) string {
	selection := f.inputs[a.item.Source].rules
	renamed := func(of *feed) bool { return of != nil && of.shape.Name != of.from.Name }
	whole := len(a.steps) == len(a.item.DDL.Tables) && ddl.Kind == a.item.DDL.Kind &&
		!slices.ContainsFunc(a.steps, func(step alterStep) bool { return renamed(step.before) || renamed(step.after) })
	return rules.Restate(ddl, whole, func(name model.Name) bool {
		return selection.Selects(name) || f.feeders[name] != nil || ddl.Tables[0].After != nil && ddl.Tables[0].After.Name == name
	})
}

// sendOther gives a statement on a schema or an object to the outlets that it concerns.
func (f *follower) sendOther(ctx context.Context, a *alteration) error {
	item, ddl, selection := a.item, a.item.DDL, f.inputs[a.item.Source].rules
	if ddl.Drops {
		ddl = rules.DropOnly(ddl, func(name model.Name) bool { return selection.SelectsSchema(name.Schema) })
	}
	if ddl == nil || ddl.Database == "" || !selection.SelectsSchema(ddl.Database) || f.skip.Contains(item.GTID) {
		return nil
	}
	if err := f.announce(ctx, item); err != nil {
		return err
	}
	if ddl.Kind == model.DefineObject {
		transaction := item.Transaction
		transaction.DDL = ddl
		if err := f.defineObject(ctx, &transaction); err != nil {
			return err
		}
		return f.publishObject(ctx, a, transaction)
	}
	if ddl.Kind != model.CreateDatabase && ddl.Kind != model.AlterDatabase && ddl.Kind != model.DropDatabase {
		return nil
	}
	return f.eachOutlet(func(_ int, o *outlet) error {
		if !f.mirrors(o, ddl.Database) || o.applied[item.Source].Contains(item.GTID) {
			return nil
		}
		return o.writer.Alter(ctx, &item.Transaction)
	})
}

// publishObject sends a statement on an object as a message, as far as it concerns only tables that the job sends whole.
func (f *follower) publishObject(ctx context.Context, a *alteration, transaction model.Transaction) error {
	takesMessages := func(o *outlet) bool { return o.URL.Can.Messages }
	if !slices.ContainsFunc(f.outlets, takesMessages) || isGuard(transaction.DDL) {
		return nil
	}
	source := transaction.Source
	transaction.DDL, a.lineage.Published = f.inputs[source].rules.PublishObject(transaction.DDL, f.state.Sources[source].Catalog, a.lineage.Published)
	return f.eachOutlet(func(_ int, o *outlet) error {
		if transaction.DDL == nil || !takesMessages(o) || o.applied[source].Contains(transaction.GTID) {
			return nil
		}
		return o.writer.Alter(ctx, &transaction)
	})
}

// conclude moves the checkpoint past statements that the targets have had.
func (f *follower) conclude(ctx context.Context, all ...*alteration) error {
	matters := false
	for _, a := range all {
		item, at := a.item, &f.state.Sources[a.item.Source]
		f.inlets[item.Source].waiting = nil
		at.Leads, at.Lineage = a.leads, a.lineage
		f.inputs[item.Source].rules.Inherit(at.Lineage.Inherited)
		f.moveCopies(at, a)
		if item.Catalog != nil {
			at.Catalog, f.saver.definitions = item.Catalog, true
		}
		if item.More {
			// The rows of a CREATE TABLE ... SELECT follow.
			f.saver.suspended = true
		}
		f.pass(&item.Transaction, item.Bookkeeping)
		f.moveTo(item.Source, f.next[item.Source].Clone())
		matters = matters || item.Catalog != nil || len(a.steps) > 0
	}
	if !matters {
		return nil
	}
	f.indexFeeders()
	if err := f.settle(); err != nil {
		return err
	}
	f.copies = f.runner.copies()
	return f.saveNow(ctx)
}

// moveCopies keeps the copies with their tables.
func (r *runner) moveCopies(at *checkpoint.Source, a *alteration) {
	ddl := a.item.DDL
	for _, change := range ddl.Tables {
		i := slices.IndexFunc(at.Copies, func(c *checkpoint.Copy) bool { return change.Before != nil && c.Table == change.Before.Name })
		if i < 0 {
			continue
		}
		c := at.Copies[i]
		// A table that both ends have truncated is complete.
		if change.After == nil || !r.inputs[a.item.Source].rules.Selects(change.After.Name) || ddl.Kind == model.TruncateTable && len(a.steps) > 0 {
			at.Copies = slices.Delete(at.Copies, i, i+1)
			continue
		}
		c.Table = change.After.Name
		if !c.Done() && c.Begun && (ddl.MovesRows || cursorKey(change.Before) != cursorKey(change.After) ||
			len(fillsOf(change.Before, change.After, &ddl.Session, r.shared(r.inputs[a.item.Source].rules.Rename(c.Table)))) > 0) {
			r.repin(c)
		}
	}
}

// cursorKey is equal for definitions under which a task's bounds mean the same rows.
func cursorKey(table *model.Table) (key string) {
	for _, i := range table.Identity() {
		column := &table.Columns[i]
		key += fmt.Sprintln(column.ID, column.SQLType(), column.Collation)
	}
	return key
}

// numbersRows tells an ALTER that adds an AUTO_INCREMENT column, whose values depend on all other rows.
func numbersRows(before, after *model.Table) bool {
	return slices.ContainsFunc(after.Columns, func(c model.Column) bool {
		return c.AutoIncrement && !slices.ContainsFunc(before.Columns, func(old model.Column) bool { return old.ID == c.ID })
	})
}
