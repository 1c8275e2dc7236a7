package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// editor works out what an edit of the job file means for the targets' tables.
type editor struct {
	*Attempt
	// shapes has the definitions that the former file gave the targets, by the keys of Router.ByTarget.
	shapes map[model.Name]*model.Table
	needs  []editNeed
	// left has the target tables that some source table no longer fills.
	left []pipeline.SourceTable
}

// editNeed is the resync that an edit calls for. It has edits unless a table is new to the job, or has left it.
type editNeed struct {
	resync.Need
	from  pipeline.SourceTable
	edits []rules.Edit
}

// followEdits resyncs the tables that the job file has gained, or whose rules have changed, and makes its scope the checkpoint's.
func (a *Attempt) followEdits(ctx context.Context, scope checkpoint.Scope) error {
	was := a.checkpoint.Scope
	if edited(a.job, was) && !a.checkpoint.Abandoned {
		e := &editor{Attempt: a, shapes: map[model.Name]*model.Table{}}
		if err := e.compare(ctx, was, scope.Outline); err != nil {
			return err
		} else if err := e.apply(ctx); err != nil {
			return err
		}
		a.checkpoint.ObjectsDue = a.checkpoint.ObjectsDue || widens(a.job, was) && len(a.checkpoint.Resyncs) > 0
	}
	now := &a.checkpoint.Scope
	now.Tables, now.Exclude, now.Rules, now.Outline = scope.Tables, scope.Exclude, scope.Rules, scope.Outline
	if !edited(a.job, was) {
		return nil
	}
	return a.checkpoint.Save(ctx)
}

func (e *editor) compare(ctx context.Context, was checkpoint.Scope, outline []checkpoint.Rule) error {
	var known bool
	if was.Outline, known = formerOutline(e.job, outline, was); !known {
		was.Outline = outline
	}
	for i, src := range e.router.Sources {
		former := src.Rules.Former(was)
		for _, table := range e.checkpoint.Sources[i].Catalog.Tables() {
			from := pipeline.SourceTable{Source: i, Name: table.Name}
			selected, selects := former.Selects(table.Name), src.Rules.Selects(table.Name)
			if selects {
				if err := e.forgetIfAhead(ctx, from, table); err != nil {
					return err
				}
			}
			if !selected {
				if selects {
					e.need(from, "the job file has gained it", nil)
				}
				continue
			}
			edits := src.Rules.Edits(former, table)
			if !known && pipeline.KeepsRows(e.job) {
				edits = []rules.Edit{{Part: "rules", Column: "*"}}
			}
			shape := former.Sketch(table)
			if selects && !slices.ContainsFunc(edits, func(edit rules.Edit) bool { return edit.Column != "" }) {
				m, err := e.router.MappingOf(from)
				if err != nil {
					return err
				}
				shape = m.Shape.Named(shape.Name)
			}
			target := e.router.MergeName(shape.Name)
			if e.shapes[target] == nil || e.shapes[target].Unknown != "" {
				e.shapes[target] = shape
			}
			if !selects || target != e.router.TargetOf(from) {
				e.left = append(e.left, pipeline.SourceTable{Source: i, Name: target})
			}
			if selects && len(edits) > 0 && (!e.job.Accepts(jobfile.AcceptChangedRules) || target != e.router.TargetOf(from)) {
				e.need(from, fmt.Sprintf("the rule for %s has changed in `%s`", table.Name, edits[0].Part), edits)
			}
		}
	}
	for _, table := range e.left {
		if merged := e.router.ByTarget[table.Name]; len(merged) > 0 && !e.job.Accepts(jobfile.AcceptKeptRows) {
			e.need(merged[0], "a table that merged into it has left the job file", nil)
		}
	}
	return nil
}

// forgetIfAhead serves a rule that is written for a table as the source has it now, after DDL that the job has yet to pass,
// such as the one at which it has stopped. The job then forgets its own definition, and the resync reads the source's.
func (e *editor) forgetIfAhead(ctx context.Context, from pipeline.SourceTable, table *model.Table) error {
	src, at := e.router.Sources[from.Source], &e.checkpoint.Sources[from.Source]
	if _, misfit := src.Rules.Bind(table); misfit == nil || table.Unknown != "" {
		return nil
	} else if err := e.openReaders(); err != nil {
		return err
	} else if now, err := src.Reader.Definition(ctx, table.Name); err != nil || now == nil {
		return cmp.Or(err, misfit)
	} else if _, err := src.Rules.Bind(now); err != nil {
		return err
	}
	at.Catalog, e.checkpoint.NewDefinitions = at.Catalog.With(&model.Table{Name: table.Name, Unknown: "its rule is for a later definition"}), true
	return nil
}

func (e *editor) need(from pipeline.SourceTable, cause string, edits []rules.Edit) {
	// A job that sends messages without a copy has been told not to send what is there.
	if e.job.Mode == jobfile.ModeIncremental && !pipeline.KeepsRows(e.job) {
		return
	}
	need := resync.NeedOf(e.router, from, cause, time.Now())
	need.Of, need.Undefined = pipeline.SourceTable{}, e.checkpoint.Sources[from.Source].Catalog.Table(from.Name).Unknown != ""
	e.needs = append(e.needs, editNeed{need, from, edits})
}

// apply changes the checkpoint only if all of the edit can be followed.
func (e *editor) apply(ctx context.Context) error {
	var needs []resync.Need
	var problems []error
	for _, need := range e.needs {
		need.Was = cmp.Or(e.shapes[need.Table], e.router.OrphanOf(need.Table))
		m, err := e.router.MappingOf(need.from)
		if err == nil && m.Route != nil {
			err = e.router.CheckTable(m)
		}
		if err != nil {
			return err
		}
		if lagging := e.router.Lagging(need.Table); lagging != nil && slices.ContainsFunc(need.edits, func(edit rules.Edit) bool { return edit.Column != "" }) {
			return fmt.Errorf("%s, while %s has yet to follow an ALTER of the tables that it merges with: run the job with the former rule until it has", need.Cause, lagging.Name)
		}
		if refusal := e.resyncs.Check(ctx, []resync.Need{need.Need}); refusal == nil {
			needs = append(needs, need.Need)
		} else if endpoint.IsRetryable(refusal) {
			return refusal
		} else if harmless, err := e.isHarmless(ctx, m, need.edits); err != nil {
			return err
		} else if !harmless {
			problems = append(problems, fmt.Errorf("%s needs a resync (%s), but %w", need.Name, need.Cause, refusal))
		}
	}
	if err := pipeline.JoinProblems(problems); err != nil {
		return fmt.Errorf("%w. Undo the edit, or empty the targets and start over with `binraft job reset`; "+
			"or, for a rule, say `accept: [%s]` for one run, and mend the rows with `binraft job check --repair`", err, jobfile.AcceptChangedRules)
	}
	for _, table := range e.left {
		if pending := e.checkpoint.ResyncOf(table.Name); len(e.router.ByTarget[table.Name]) == 0 && (pending == nil || pending.Was != nil) {
			e.checkpoint.Sources[table.Source].Lineage.Leave(e.shapes[table.Name])
		}
	}
	for i := range e.checkpoint.Sources {
		at := &e.checkpoint.Sources[i]
		at.Copies = slices.DeleteFunc(at.Copies, func(c *checkpoint.Copy) bool { return !e.router.Sources[i].Rules.Selects(c.Table) })
		// The digests are of rows under the former rules.
		for _, rebuild := range at.Lineage.Rebuilds {
			rebuild.Doubt = cmp.Or(rebuild.Doubt, "the job file has changed meanwhile")
		}
	}
	for _, need := range e.needs {
		e.router.Adopt(need.from)
	}
	e.resyncs.Add(needs...)
	return e.resyncs.Settle(ctx)
}

// isHarmless tells edits after which the targets' rows are right without a resync.
func (e *editor) isHarmless(ctx context.Context, m *pipeline.Mapping, edits []rules.Edit) (bool, error) {
	if len(edits) == 0 {
		return false, nil
	}
	c := e.planner.Reindex()[m.SourceTable()]
	edits = slices.DeleteFunc(slices.Clone(edits), func(edit rules.Edit) bool {
		return c != nil && !c.Begun && edit.Part != rules.PartTo || fixesStop(e.checkpoint.Stop, m, edit)
	})
	if len(edits) == 0 {
		return true, nil
	}
	return fitsTargets(ctx, e.router, m, edits)
}

// formerOutline also serves a checkpoint that has only the digest of all rules, if the job had none, or all but one of today's.
func formerOutline(job *jobfile.Job, now []checkpoint.Rule, was checkpoint.Scope) (outline []checkpoint.Rule, known bool) {
	if was.Outline != nil || was.Rules == new(jobfile.Job).RulesDigest() {
		return was.Outline, true
	}
	for i := range job.Rules {
		if fewer := (jobfile.Job{Rules: slices.Concat(job.Rules[:i], job.Rules[i+1:])}); fewer.RulesDigest() == was.Rules {
			return slices.Concat(now[:i], now[i+1:]), true
		}
	}
	return nil, false
}

// fitsTargets tells edits of columns whose old values no target has: its table is empty, or lacks the column that is dropped.
// Only a database can tell.
func fitsTargets(ctx context.Context, r *pipeline.Router, m *pipeline.Mapping, edits []rules.Edit) (bool, error) {
	if slices.ContainsFunc(edits, func(e rules.Edit) bool { return e.Column == "" }) {
		return false, nil
	}
	for i, to := range r.Shards {
		if !to.URL.Can.Tables {
			if pipeline.Keeps(*to.Target) {
				return false, nil
			}
			continue
		}
		found, err := to.Writer.Prepare(ctx, m.Placed[i])
		if err != nil || found.HasRows && slices.ContainsFunc(edits, func(e rules.Edit) bool { return !e.Drops || found.Table.Index(e.Column) >= 0 }) {
			return false, err
		}
	}
	return true, nil
}

// fixesStop tells an edit of the very part of a rule at which the job stopped. Dropping a column fixes no bad row: earlier rows would keep it.
func fixesStop(stop *checkpoint.Stop, m *pipeline.Mapping, edit rules.Edit) bool {
	if stop == nil || !slices.Contains(stop.Parts, edit.Part) || edit.Drops && !stop.ByDDL {
		return false
	}
	return stop.Table == m.From.Name.String() || slices.ContainsFunc(m.Placed, func(t *model.Table) bool { return stop.Table == t.Name.String() })
}
