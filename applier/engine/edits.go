package engine

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/snapshot"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// checkEdits refuses rules under which the rows that the targets have from an earlier run would be wrong.
func checkEdits(ctx context.Context, r *pipeline.Router, planner *snapshot.Planner, scope checkpoint.Scope) error {
	was := r.Checkpoint.Scope
	if was.Rules == scope.Rules || !pipeline.KeepsRows(r.Job) || r.Checkpoint.Abandoned || r.Job.Accepts(jobfile.AcceptChangedRules) {
		return nil
	}
	fix := fmt.Sprintf("undo the edit, or empty the targets and start over with `binraft job reset`; "+
		"or say `accept: [%s]` for one run, and mend the rows, in a database with `binraft job check --repair`", jobfile.AcceptChangedRules)
	outline, known := formerOutline(r.Job, scope.Outline, was)
	if !known {
		return fmt.Errorf("the rules of job %s have changed, and its checkpoint does not tell for which tables, so rows written so far may follow other ones: %s", r.Job.Name, fix)
	}
	var problems []error
	copies := planner.Reindex()
	for i, src := range r.Sources {
		former := src.Rules.Former(outline)
		for _, table := range r.Selected(i) {
			edits := src.Rules.Edits(former, table)
			if len(edits) == 0 {
				continue
			}
			m, err := r.Mapping(i, table)
			if err != nil {
				return err
			}
			c := copies[pipeline.SourceTable{Source: i, Name: table.Name}]
			untouched := c != nil && !c.Begun
			edits = slices.DeleteFunc(edits, func(e rules.Edit) bool {
				return untouched && e.Part != rules.PartTo || fixesStop(r.Checkpoint.Stop, m, e)
			})
			if len(edits) == 0 {
				continue
			}
			if fits, err := fitsTargets(ctx, r, m, edits); err != nil {
				return err
			} else if fits {
				continue
			}
			problems = append(problems, fmt.Errorf("the rule for %s has changed in `%s`, and the rows written so far follow the old one", table.Name, edits[0].Part))
		}
	}
	if err := pipeline.JoinProblems(problems); err != nil {
		return fmt.Errorf("%w: %s", err, fix)
	}
	return nil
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
