package replay

import (
	"fmt"
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/model"
)

// unrepeatable says why the targets cannot follow a statement, where a resync of its tables would bring the outcome.
type unrepeatable string

func (u unrepeatable) Error() string { return string(u) }

func unrepeatablef(format string, args ...any) error {
	return unrepeatable(fmt.Sprintf(format, args...))
}

// need asks for the resync of the target table that a source table fills, before or after the statement.
func (p *ddlPlanner) need(plan *ddlPlan, table *model.Table, cause string) {
	item := plan.item
	need := resync.NeedOf(p.Router, pipeline.SourceTable{Source: item.Source, Name: table.Name}, fmt.Sprintf("in transaction %s, %s", item.GTID, cause), item.Time)
	need.Undefined = table.Unknown != ""
	plan.needs = append(plan.needs, need)
}

// movesTables tells a statement that gives one name the rows of another: a rename, or an exchange of a partition.
func movesTables(ddl *model.DDL) bool {
	return ddl.MovesRows && len(ddl.Tables) == 2 || slices.ContainsFunc(ddl.Tables, func(c model.TableChange) bool {
		return c.Before != nil && c.After != nil && c.Before.Name != c.After.Name
	})
}

// move is all that a statement does to one table, which may pass through several names.
type move struct{ first, last *model.Table }

func movesOf(ddl *model.DDL) (moves []move) {
	for _, change := range ddl.Tables {
		if i := slices.IndexFunc(moves, func(m move) bool { return m.last.Name == change.Before.Name }); i >= 0 {
			moves[i].last = change.After
		} else {
			moves = append(moves, move{change.Before, change.After})
		}
	}
	return moves
}

// planReplacement follows such a statement without giving it to the targets: each target table that it concerns is
// resynced. One that no table fills any more is dropped if its rows stay in the job, and else keeps them.
func (p *ddlPlanner) planReplacement(plan *ddlPlan, cause string) error {
	source, moves := plan.item.Source, movesOf(plan.item.DDL)
	selection, filled := p.Sources[source].Rules, map[model.Name]bool{}
	for _, m := range moves {
		after, err := p.selectedMapping(source, m.last)
		if err != nil {
			return err
		} else if after != nil {
			filled[p.TargetOf(after.SourceTable())] = true
			// A table that takes the place of one of its name is no new one, which could merge with others by accident.
			former, err := p.selectedMapping(source, p.Checkpoint.Sources[source].Catalog.Table(m.last.Name))
			if err != nil {
				return err
			}
			plan.arrivals = append(plan.arrivals, pipeline.Step{Before: former, After: after})
			p.need(plan, m.last, cause)
		}
	}
	moved := func(from pipeline.SourceTable) bool {
		return from.Source == source && slices.ContainsFunc(moves, func(m move) bool { return m.first.Name == from.Name })
	}
	for _, m := range moves {
		before, err := p.selectedMapping(source, m.first)
		if err != nil {
			return err
		} else if before == nil {
			continue
		}
		plan.merge.StopWaiting(m.first.Name)
		plan.arrivals = slices.Insert(plan.arrivals, 0, pipeline.Step{Before: before})
		switch target := p.TargetOf(before.SourceTable()); {
		case filled[target]:
		case slices.ContainsFunc(p.ByTarget[target], func(from pipeline.SourceTable) bool { return !moved(from) }):
			p.need(plan, m.first, cause)
		case selection.Selects(m.last.Name):
			// The need makes sure that the table has nothing of the target's own. It ends at once, as nothing fills it.
			p.need(plan, m.first, cause)
			plan.steps, filled[target] = append(plan.steps, pipeline.Step{Before: before}), true
		default:
			p.leave(plan, before)
		}
	}
	return nil
}

// leave notes that a table is renamed out of the job. Its target table keeps its rows.
func (p *ddlPlanner) leave(plan *ddlPlan, table *pipeline.Mapping) {
	shape := table.Shape
	if pending := p.ResyncOf(table.SourceTable()); pending != nil {
		if shape = forgotten(pending); shape == nil {
			return
		}
	}
	plan.lineage.Leave(shape)
	plan.leftOut = append(plan.leftOut, fmt.Sprintf("the end of %s in transaction %s: its rows stay in %s", table.From.Name, plan.item.GTID, shape.Name))
}

// forgotten returns what all shards have in common of a table under a resync: the names of its columns. It is nil if the job has made no such table.
func forgotten(pending *checkpoint.Resync) *model.Table {
	if pending.Was == nil {
		return nil
	}
	shape := &model.Table{Name: pending.Name, Unknown: "the targets have it in different forms", Columns: pending.Was.Columns}
	for _, other := range pending.Ahead {
		shape.Columns = slices.Concat(shape.Columns, other.Columns)
	}
	return shape
}

// planRefused resyncs the tables of a statement that some shards have refused, and the others have had.
func (p *ddlPlanner) planRefused(plan *ddlPlan, refusals []error, cause string) {
	moves := movesTables(plan.item.DDL)
	var columns []model.Column
	for _, step := range plan.steps {
		for _, m := range []*pipeline.Mapping{step.Before, step.After} {
			if m != nil {
				columns = append(columns, m.Shape.Columns...)
			}
		}
	}
	for _, step := range plan.steps {
		if step.After == nil {
			continue
		}
		p.need(plan, step.After.From, cause)
		need := &plan.needs[len(plan.needs)-1]
		for i := 0; !moves && i < len(refusals); i++ {
			if refusals[i] == nil {
				need.SetWas(i, step.After.Shape)
			}
		}
		if moves {
			need.Was = &model.Table{Name: need.Name, Unknown: "only some targets have renamed it", Columns: columns}
		}
	}
	if last := len(plan.merge.Leads) - 1; last >= len(p.Checkpoint.Sources[plan.item.Source].Leads) {
		plan.merge.Leads[last].Unrepeatable = true
	}
}
