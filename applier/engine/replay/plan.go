package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/onlineddl"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/engine/shardmerge"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// ddlPlan is what a statement means for the targets.
type ddlPlan struct {
	item *endpoint.Item
	// steps are the tables that change on the targets.
	steps []pipeline.Step
	// arrivals are the tables that it creates, also those that merge into one which the targets have.
	arrivals []pipeline.Step
	// orphaned is a table that it creates under one of the names in checkpoint.Lineage.Orphans.
	orphaned *pipeline.Mapping
	merge    *shardmerge.Statement
	// needs are the tables to resync, as the targets cannot follow the statement there.
	needs []resync.Need
	// restated tells an ALTER whose text does not suit the targets, so that each gets one made from its definitions.
	restated bool
	leftOut  []string
	// lineage is the source's after the statement.
	lineage checkpoint.Lineage
}

// ddlPlanner decides on statements. It writes nothing.
type ddlPlanner struct{ Config }

// plan works out what the targets must do for a statement, or why they cannot follow it.
func (p *ddlPlanner) plan(ctx context.Context, item *endpoint.Item, inherited []checkpoint.Inheritance) (*ddlPlan, error) {
	lineage := p.Checkpoint.Sources[item.Source].Lineage
	lineage.Inherited = inherited
	var swap *onlineddl.Swap
	if p.Rebuilds != nil {
		var err error
		if swap, err = p.Rebuilds.Follow(ctx, item, &lineage); err != nil {
			return nil, err
		}
	}
	blank := func() *ddlPlan {
		return &ddlPlan{item: item, lineage: lineage, merge: shardmerge.NewStatement(p.Router, item)}
	}
	plan := blank()
	switch {
	case p.Skip.Contains(item.GTID):
		p.Log.Warnf("skipped %q of transaction %s, as the job file says", item.DDL.Brief(), item.GTID)
		for _, change := range item.DDL.Tables {
			if change.Before != nil && change.After == nil {
				plan.merge.StopWaiting(change.Before.Name)
			}
		}
		return plan, nil
	case swap != nil:
		return plan, p.planSwap(plan, swap)
	}
	err := p.planSteps(plan)
	if cause, is := errors.AsType[unrepeatable](err); is {
		plan = blank()
		err = p.planReplacement(plan, string(cause))
	}
	return plan, err
}

// planSwap puts the ALTER that an online schema change stands for in the place of its cut-over.
func (p *ddlPlanner) planSwap(plan *ddlPlan, swap *onlineddl.Swap) (err error) {
	if swap.Alter.After == nil {
		return nil
	}
	item := *plan.item
	item.DDL = &model.DDL{Kind: model.AlterTable, Session: item.DDL.Session, Tables: []model.TableChange{swap.Alter},
		SQL: "ALTER TABLE " + swap.Alter.Before.Name.Quoted() + " /* by an online schema change */"}
	item.DDL.Session.SQLMode = model.NoAutoValueOnZero // the ghost has the table's values, zeros too
	plan.item, plan.restated = &item, true
	var step pipeline.Step
	if step.Before, err = p.Mapping(item.Source, swap.Alter.Before); err != nil {
		return err
	} else if step.After, err = p.Mapping(item.Source, swap.Alter.After); err != nil {
		return err
	}
	if swap.Doubt != "" {
		p.need(plan, swap.Alter.After, fmt.Sprintf("a rebuilt table takes the place of %s, and %s", swap.Alter.Before.Name, swap.Doubt))
	}
	plan.lineage.Reclaim(step.Before.Shape.Name)
	if err := p.CheckTable(step.After); err != nil || onlyRebuilds(step.Before, step.After) {
		return err
	}
	first, err := p.lead(plan, step)
	if first {
		plan.steps = []pipeline.Step{step}
	}
	return err
}

// planSteps fails with an unrepeatable only for a statement that movesTables.
func (p *ddlPlanner) planSteps(plan *ddlPlan) error {
	item, moves := plan.item, movesTables(plan.item.DDL)
	for _, change := range item.DDL.Tables {
		var step pipeline.Step
		var err error
		if step.Before, err = p.selectedMapping(item.Source, change.Before); err == nil {
			step.After, err = p.selectedMapping(item.Source, change.After)
		}
		if err != nil {
			return err
		}
		for _, m := range [...]*pipeline.Mapping{step.Before, step.After} {
			if moves && m != nil && p.ResyncOf(m.SourceTable()) != nil {
				return unrepeatablef("%s changes places during its resync", m.From.Name)
			}
		}
		wanted, err := p.planStep(plan, change, step)
		if cause, is := errors.AsType[unrepeatable](err); is && !moves {
			p.need(plan, cmp.Or(change.After, change.Before), string(cause))
			// The tables that merge with it still have to make the same change.
			if err = nil; item.DDL.Kind == model.AlterTable && step.Before.Route != nil && step.After.Route != nil && !onlyRebuilds(step.Before, step.After) {
				wanted, err = p.lead(plan, step)
			}
		}
		if err != nil {
			return err
		} else if wanted {
			plan.steps = append(plan.steps, step)
		}
	}
	if item.DDL.MovesRows && len(plan.steps) == 2 && !sameRule(plan.steps[0].Before, plan.steps[1].Before) {
		return unrepeatablef("%s exchanges rows with %s, which has another rule", plan.steps[0].Before.From.Name, plan.steps[1].Before.From.Name)
	}
	return nil
}

// lead tells whether the targets are to get the ALTER of a table that may merge with others.
func (p *ddlPlanner) lead(plan *ddlPlan, step pipeline.Step) (first bool, err error) {
	name := step.Before.From.Name
	if i := slices.IndexFunc(plan.merge.Leads, func(lead checkpoint.Lead) bool { return slices.Contains(lead.Waiting, name) }); i >= 0 && plan.merge.Leads[i].Unrepeatable {
		p.need(plan, step.After.From, "a target cannot repeat the ALTER of "+name.String())
	}
	return plan.merge.Lead(step, plan.merge.Siblings(step.Before))
}

// onlyRebuilds tells an ALTER after which the source's table has the same definition.
func onlyRebuilds(before, after *pipeline.Mapping) bool {
	return before.Route != nil && after.Route != nil && catalog.CreateSQL(before.From, nil) == catalog.CreateSQL(after.From, nil)
}

func (p *ddlPlanner) selectedMapping(source int, table *model.Table) (*pipeline.Mapping, error) {
	if table == nil || !p.Router.Sources[source].Rules.Selects(table.Name) {
		return nil, nil
	}
	return p.Router.Mapping(source, table)
}

// planStep tells whether the targets are to get what a statement does to one table.
func (p *ddlPlanner) planStep(plan *ddlPlan, change model.TableChange, step pipeline.Step) (wanted bool, err error) {
	ddl, before, after := plan.item.DDL, step.Before, step.After
	switch {
	case before == nil && after == nil:
		if ddl.MovesRows && slices.ContainsFunc(ddl.Tables, func(c model.TableChange) bool { return p.Router.Sources[plan.item.Source].Rules.Selects(c.Before.Name) }) {
			return false, unrepeatablef("rows are exchanged with %s, which is not in the job", change.Before.Name)
		}
		return false, nil
	case change.Before == nil:
		plan.arrivals = append(plan.arrivals, step)
		if after.Route == nil {
			return false, unrepeatablef("%s is created, and the log does not tell its definition: %s", after.From.Name, after.From.Unknown)
		} else if slices.Contains(plan.lineage.Orphans, after.Shape.Name) {
			plan.orphaned = after
			plan.lineage.Reclaim(after.Shape.Name)
		}
		return len(plan.merge.Siblings(after)) == 0, p.Router.CheckTable(after)
	case before == nil:
		return false, unrepeatablef("%s, whose rows the job does not have, becomes %s", change.Before.Name, change.After.Name)
	case after == nil:
		err := p.checkEnd(plan, change, before)
		plan.merge.Remove(before)
		if plan.merge.StopWaiting(before.From.Name); err != nil {
			return false, err
		}
		if change.After != nil && !p.Router.IsMerged(before.Shape.Name) {
			p.leave(plan, before)
			return false, nil
		} else if change.After != nil || len(plan.merge.Siblings(before)) > 0 {
			if change.After != nil || plan.merge.Survivor(before) != nil {
				plan.leftOut = append(plan.leftOut, fmt.Sprintf("the end of %s in transaction %s: its rows stay in %s", before.From.Name, plan.item.GTID, before.Shape.Name))
			}
			return false, nil
		}
		return true, nil
	}
	siblings := plan.merge.Siblings(before)
	moved := p.Router.MergeName(before.Shape.Name) != p.Router.MergeName(after.Shape.Name)
	if before.From.Name != after.From.Name {
		if slices.Contains(plan.lineage.Orphans, after.Shape.Name) {
			return false, unrepeatablef("%s takes the name of %s, which has left the job", before.From.Name, after.From.Name)
		}
		plan.merge.Remove(before)
		if moved && len(siblings)+len(plan.merge.Siblings(after)) > 0 {
			return false, unrepeatablef("%s is renamed, and shares a target table with others", before.From.Name)
		} else if !sameRule(before, after) {
			return false, unrepeatablef("%s becomes %s, which has another rule", before.From.Name, after.From.Name)
		}
	}
	switch ddl.Kind {
	case model.RenameTable:
		return moved, nil
	case model.TruncateTable:
		if other := p.otherSource(before); other != "" {
			return false, unrepeatablef("%s is truncated, and the targets have its rows among those of %s", before.From.Name, other)
		} else if len(siblings) > 0 {
			return false, unrepeatablef("%s is truncated, and %s also has the rows of %s", before.From.Name, before.Shape.Name, siblings[0])
		}
		return true, nil
	}
	// An ALTER that only rebuilds one of several merged tables changes nothing on a target.
	if !ddl.MovesRows && p.Router.IsMerged(before.Shape.Name) && onlyRebuilds(before, after) {
		return false, nil
	}
	if changesOnlyWithheld(ddl, before, after) {
		return false, nil
	}
	if before.Route != nil && before.Route.Reshaped {
		catalog.Reanchor(ddl, func(column string) (string, bool) { return before.Route.Anchor(column, ddl.Columns) })
	}
	if err := p.checkAlter(plan, before, after); err != nil {
		return false, err
	}
	return p.lead(plan, step)
}

// otherSource names another source that fills a table's target, or is "". A job that can resync
// does not wait for that to give up its rows too, as it may never do so.
func (p *ddlPlanner) otherSource(of *pipeline.Mapping) string {
	for _, other := range p.ByTarget[p.TargetOf(of.SourceTable())] {
		if other.Source != of.Source && resync.Automatic(p.Job) {
			return p.Sources[other.Source].URL.String()
		}
	}
	return ""
}

// checkEnd fails at the end of one of several tables that merge, as nothing on a target tells its rows from the others'.
func (p *ddlPlanner) checkEnd(plan *ddlPlan, change model.TableChange, of *pipeline.Mapping) error {
	if other := p.otherSource(of); other != "" {
		return unrepeatablef("%s ends, and the targets have its rows among those of %s", of.From.Name, other)
	}
	other, c := plan.merge.Survivor(of), p.Copies.Of(of.SourceTable())
	if other == nil || c != nil && !c.Begun && !c.Stale || p.Job.Accepts(jobfile.AcceptKeptRows) {
		return nil
	}
	end := "dropped"
	if change.After != nil {
		end = "renamed out of the job"
	}
	return unrepeatablef("%s is %s, and the targets have its rows among those of %s, where only `accept: [%s]` leaves them", of.From.Name, end, other, jobfile.AcceptKeptRows)
}

// sameRule is true if either definition is unknown, as nothing then tells.
func sameRule(first, second *pipeline.Mapping) bool {
	return first.Route == nil || second.Route == nil || first.Route.SameRule(second.Route)
}

// changesOnlyWithheld tells an ALTER that touches nothing but what the rule leaves out, so that no target need hear of it.
func changesOnlyWithheld(ddl *model.DDL, before, after *pipeline.Mapping) bool {
	if before.Route == nil || after.Route == nil || ddl.MovesRows || before.From.Name != after.From.Name || changedInput(before.Route, after.From) != "" {
		return false
	}
	sources := func(route *rules.Route) (ids []int) {
		for _, origin := range route.Origin {
			if origin >= 0 {
				ids = append(ids, route.From.Columns[origin].ID)
			}
		}
		return ids
	}
	return catalog.CreateSQL(before.From, nil) != catalog.CreateSQL(after.From, nil) && slices.Equal(sources(before.Route), sources(after.Route)) &&
		catalog.CreateSQL(before.Route.To, nil) == catalog.CreateSQL(after.Route.To, nil)
}

// changedInput names a column that a rule's expressions read, and whose values an ALTER may have changed or replaced.
func changedInput(route *rules.Route, after *model.Table) string {
	for _, i := range route.Inputs() {
		if old := &route.From.Columns[i]; !keepsValues(old, after.ColumnByID(old.ID)) {
			return old.Name
		}
	}
	return ""
}

// keepsValues tells a change of a column's definition after which a rule's expression reads every value as before.
func keepsValues(old, now *model.Column) bool {
	switch class := old.Class(); {
	case now == nil || now.Class() != class || now.Name != old.Name || now.Charset != old.Charset || now.Scale != old.Scale:
		return false
	case now.Generated != "":
		return old.Generated != "" && old.Computation().SQL == now.Computation().SQL
	case class.HasLabels():
		return len(now.Labels) >= len(old.Labels) && slices.Equal(old.Labels, now.Labels[:len(old.Labels)])
	case now.Type == "binary" || now.Type == "char":
		return old.Type == now.Type && (now.Type == "char" || old.Length == now.Length) // padding comes or goes
	}
	return true
}

// leftOutParts describes the keys, checks and partitions that a route's target lacks.
func leftOutParts(route *rules.Route) (parts []string) {
	from, to := route.From, route.To
	for _, key := range from.Keys {
		if !slices.ContainsFunc(to.Keys, func(k model.Key) bool { return k.Name == key.Name }) {
			parts = append(parts, fmt.Sprint(key))
		}
	}
	for _, key := range from.ForeignKeys {
		if !slices.ContainsFunc(to.ForeignKeys, func(k model.ForeignKey) bool { return k.Name == key.Name }) {
			parts = append(parts, fmt.Sprint(key.Columns, key.ParentColumns))
		}
	}
	for _, check := range from.Checks {
		if !slices.ContainsFunc(to.Checks, func(c model.Check) bool { return c.Name == check.Name }) {
			parts = append(parts, check.Expression.SQL)
		}
	}
	if to.Partitions.SQL == "" && from.Partitions.SQL != "" {
		parts = append(parts, from.Partitions.SQL)
	}
	return parts
}

// checkAlter fails for an ALTER that would give other rows on a target than on the source.
func (p *ddlPlanner) checkAlter(plan *ddlPlan, before, after *pipeline.Mapping) error {
	ddl, name := plan.item.DDL, before.From.Name
	if before.Route == nil || after.Route == nil {
		if len(p.Job.Rules) > 0 || p.IsMerged(before.Shape.Name) || p.ResyncOf(before.SourceTable()) != nil || slices.ContainsFunc(p.Router.Shards, func(to *pipeline.Shard) bool { return to.URL.Can.TranslatesDDL() }) {
			return unrepeatablef("the definition of %s is unknown: %s", name, after.From.Unknown)
		}
		return nil
	}
	route := before.Route
	whole := !route.Filtered && !route.Sharded && !p.Router.IsMerged(before.Shape.Name)
	for _, column := range ddl.Columns {
		i := route.To.Index(column)
		computed := i >= 0 && (route.Origin[i] < 0 || !strings.EqualFold(before.From.Columns[route.Origin[i]].Name, column))
		copied := slices.ContainsFunc(route.To.Columns, func(c model.Column) bool {
			origin := route.Origin[route.To.Index(c.Name)]
			return origin >= 0 && origin == before.From.Index(column) && !strings.EqualFold(c.Name, column)
		})
		plan.restated = plan.restated || route.Reshaped && (computed || copied || i < 0 && before.From.Index(column) >= 0)
	}
	plan.restated = plan.restated || !slices.Equal(leftOutParts(route), leftOutParts(after.Route))
	switch input := changedInput(route, after.From); {
	case input != "":
		return unrepeatablef("the ALTER of %s may change the values of column %s, by which its rule has filtered, placed or computed rows", name, input)
	case plan.restated && (ddl.Session.TimeZone != "" || ddl.MovesRows || name != after.From.Name):
		return unrepeatablef("the ALTER of %s concerns a column that a rule maps or drops", name)
	case ddl.Tablespace:
		return unrepeatablef("the rows of %s are replaced from a file, which the log does not have", name)
	case ddl.MovesRows && (route.Reshaped || p.Router.IsMerged(before.Shape.Name)):
		return unrepeatablef("a partition of %s loses its rows, and the target's partitions have other rows", name)
	case numbersRows(before.From, after.From) && !whole:
		return unrepeatablef("%s gets an AUTO_INCREMENT column, and the target would number its rows otherwise", name)
	}
	// A copy that is not done starts over, and so brings the values.
	if c := p.Copies.Of(pipeline.SourceTable{Source: before.Source, Name: name}); c == nil || c.Done() {
		ddl.Fills = model.FillsOf(before.From, after.From, &ddl.Session, p.Router.IsMerged(before.Shape.Name))
	}
	sameRows := whole && p.Job.TwoWay.IsZero() && !p.Job.Accepts(jobfile.AcceptExistingRows) &&
		slices.EqualFunc(route.To.Identity(), before.From.Identity(), func(to, from int) bool { return route.Origin[to] == from })
	for i := range ddl.Fills {
		ddl.Fills[i].ByOrder = ddl.Fills[i].ByOrder && sameRows
	}
	if slices.ContainsFunc(p.Router.Shards, func(to *pipeline.Shard) bool { return !to.URL.Can.Tables }) {
		if err := checkForMessages(ddl, before.From, after.From); err != nil {
			return err
		}
	}
	// A writer that translates DDL judges values itself, but does not know of a merge.
	if len(ddl.Fills) > 0 && p.Router.IsMerged(before.Shape.Name) && slices.ContainsFunc(p.Router.Shards, func(to *pipeline.Shard) bool { return to.URL.Can.TranslatesDDL() }) {
		if fill := ddl.Fills[0]; fill.Rows == "" {
			return unrepeatablef("the values of column %s of %s %s", fill.Column, name, fill.Cause)
		}
	}
	return p.Router.CheckTable(after)
}

// numbersRows tells an ALTER that adds an AUTO_INCREMENT column, whose values depend on all other rows.
func numbersRows(before, after *model.Table) bool {
	return slices.ContainsFunc(after.Columns, func(c model.Column) bool {
		return c.AutoIncrement && !slices.ContainsFunc(before.Columns, func(old model.Column) bool { return old.ID == c.ID })
	})
}

// checkForMessages fails for an ALTER whose outcome a consumer can neither work out from the statement nor find in a message.
func checkForMessages(ddl *model.DDL, before, after *model.Table) error {
	if ddl.MovesRows && len(ddl.Tables) == 2 {
		return unrepeatablef("%s exchanges rows with another table, and no message would have them", before.Name)
	}
	for _, fill := range ddl.Fills {
		column := &after.Columns[after.Index(fill.Column)]
		// A key has no NULL and at most one zero, and dumps make a key AUTO_INCREMENT after they have loaded its rows.
		if wasKey := slices.ContainsFunc(before.Identity(), func(i int) bool { return before.Columns[i].ID == column.ID }); !column.AutoIncrement || !wasKey {
			return unrepeatablef("the values of column %s of %s %s, and no message would have them", fill.Column, before.Name, fill.Cause)
		}
	}
	return nil
}
