package applier

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// keeps tells a target that holds a table's present rows. Messages only tell what happened, under the rule of their day.
func keeps(t jobfile.Target) bool {
	return !t.Can().Messages || t.Cache == "set"
}

func keepsRows(job *jobfile.Job) bool { return slices.ContainsFunc(job.Targets, keeps) }

// checkEdits refuses rules under which the rows that the targets have from an earlier run would be wrong.
func checkEdits(ctx context.Context, r *runner, scope checkpoint.Scope) error {
	was := r.state.Scope
	if was.Rules == scope.Rules || !keepsRows(r.job) || r.state.Abandoned || r.job.Accepts(jobfile.AcceptChangedRules) {
		return nil
	}
	fix := fmt.Sprintf("undo the edit, or empty the targets and start over with `binraft job reset`; "+
		"or say `accept: [%s]` for one run, and mend the rows, in a database with `binraft job check --repair`", jobfile.AcceptChangedRules)
	outline, known := formerOutline(r.job, scope.Outline, was)
	if !known {
		return fmt.Errorf("the rules of job %s have changed, and its checkpoint does not tell for which tables, so rows written so far may follow other ones: %s", r.job.Name, fix)
	}
	var problems []error
	copies := r.copies()
	for i, in := range r.inputs {
		former := in.rules.Former(outline)
		for _, table := range r.selected(i) {
			edits := in.rules.Edits(former, table)
			if len(edits) == 0 {
				continue
			}
			f, err := r.feed(i, table)
			if err != nil {
				return err
			}
			c := copies[feeder{i, table.Name}]
			untouched := c != nil && !c.Begun
			edits = slices.DeleteFunc(edits, func(e rules.Edit) bool { return untouched && e.Part != rules.PartTo || mends(r.state.Stop, f, e) })
			if len(edits) == 0 {
				continue
			}
			if fits, err := fitsTargets(ctx, r, f, edits); err != nil {
				return err
			} else if fits {
				continue
			}
			problems = append(problems, fmt.Errorf("the rule for %s has changed in `%s`, and the rows written so far follow the old one", table.Name, edits[0].Part))
		}
	}
	if err := listProblems(problems); err != nil {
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
func fitsTargets(ctx context.Context, r *runner, f *feed, edits []rules.Edit) (bool, error) {
	if slices.ContainsFunc(edits, func(e rules.Edit) bool { return e.Column == "" }) {
		return false, nil
	}
	for i, o := range r.outlets {
		if !o.URL.Can.Tables {
			if keeps(*o.Target) {
				return false, nil
			}
			continue
		}
		found, err := o.writer.Prepare(ctx, f.placed[i])
		if err != nil || found.HasRows && slices.ContainsFunc(edits, func(e rules.Edit) bool { return !e.Drops || found.Table.Index(e.Column) >= 0 }) {
			return false, err
		}
	}
	return true, nil
}

// mends tells an edit of the very part at which the job stopped. To drop a column mends no row: the earlier ones would keep it.
func mends(stop *checkpoint.Stop, f *feed, edit rules.Edit) bool {
	if stop == nil || !slices.Contains(stop.Parts, edit.Part) || edit.Drops && !stop.ByDDL {
		return false
	}
	return stop.Table == f.from.Name.String() || slices.ContainsFunc(f.placed, func(t *model.Table) bool { return stop.Table == t.Name.String() })
}

// blamedPart matches how the errors of rules and of targets name a part of a rule.
var blamedPart = regexp.MustCompile("(?i)column (?:'([^']+)'|\"([^\"]+)\"|([\\pL\\d_$]+))|: (where|shard_by)\\b")

func stopAtRow(table string, cause error) *checkpoint.Stop {
	stop := &checkpoint.Stop{Table: table}
	for _, match := range blamedPart.FindAllStringSubmatch(cause.Error(), -1) {
		part := match[4]
		if part == "" {
			part = rules.ColumnPart(strings.Join(match[1:4], ""))
		}
		stop.Parts = append(stop.Parts, part)
	}
	return stop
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
