package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// admitTables makes a new job's tables, and refuses all those that would come out wrong.
func (r *runner) admitTables(ctx context.Context) error {
	copies := r.state.Phase == checkpoint.Copying
	var feeds []*feed
	var problems []error
	for i := range r.inputs {
		for _, table := range r.selected(i) {
			if table.Unknown != "" && !copies {
				continue // the log will tell
			}
			f, err := r.feed(i, table)
			if err == nil {
				err = r.admit(f)
			}
			feeds, problems = append(feeds, f), append(problems, err)
		}
	}
	// Nothing is created for a job that cannot run anyway.
	if err := listProblems(problems); err != nil {
		return err
	}
	for _, f := range feeds {
		found, err := r.prepare(ctx, f)
		if endpoint.IsRetryable(err) {
			return err
		}
		for o := 0; err == nil && o < len(found); o++ {
			err = r.admitOn(f, o, found[o], copies)
		}
		if problems = append(problems, err); copies {
			at := &r.state.Sources[f.source]
			at.Copies = append(at.Copies, &checkpoint.Copy{Table: f.from.Name})
		}
	}
	return listProblems(problems)
}

func listProblems(problems []error) error {
	const mostListed = 20
	problems = slices.DeleteFunc(slices.Clone(problems), func(err error) bool { return err == nil })
	if more := len(problems) - mostListed; more > 0 {
		problems = append(problems[:mostListed], fmt.Errorf("and %d more", more))
	}
	return errors.Join(problems...)
}

func (r *runner) prepare(ctx context.Context, f *feed) ([]endpoint.Found, error) {
	found := make([]endpoint.Found, len(r.outlets))
	return found, r.eachOutlet(func(i int, o *outlet) (err error) {
		found[i], err = o.writer.Prepare(ctx, f.placed[i])
		return err
	})
}

// admit judges a table by its definition and rule alone.
func (r *runner) admit(f *feed) error {
	if f.route == nil {
		return fmt.Errorf("the definition of %s is unknown (%s): leave it out with `exclude`", f.from.Name, f.from.Unknown)
	}
	if !r.job.TwoWay.IsZero() {
		if err := r.admitTwoWay(f); err != nil {
			return err
		}
	}
	if r.job.HasUnrecordedTarget() && r.state.Scope.Log && f.shape.Identity() == nil {
		return fmt.Errorf("%s has no key, so only a checkpoint in the target can keep its rows from doubling: give it a key, or leave out `checkpoint`", f.from.Name)
	}
	for _, key := range r.unloggedCascades(f.source, f.from) {
		for _, o := range r.outlets {
			if !r.couldCascade(f, key, o) {
				return r.loseCascade(f, key, o)
			}
		}
	}
	return nil
}

// unloggedCascades returns the foreign keys by which a table's rows change without a word in the log.
func (r *runner) unloggedCascades(source int, table *model.Table) []model.ForeignKey {
	if !r.state.Scope.Log || r.state.Sources[source].Server.LogsCascades {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(table.ForeignKeys), func(key model.ForeignKey) bool { return !key.Cascades() })
}

// couldCascade tells whether an outlet gets every parent row, and the columns to find the children by.
func (r *runner) couldCascade(f *feed, key model.ForeignKey, o *outlet) bool {
	in := r.inputs[f.source]
	parent := r.state.Sources[f.source].Catalog.Table(key.Parent)
	if !o.URL.Can.Cascades || len(o.Target.Shards) > 1 || !in.rules.Selects(key.Parent) || !r.job.Checkpoint.IsZero() {
		return false
	}
	reads := func(read, columns []string) bool {
		return slices.ContainsFunc(read, func(a string) bool {
			return slices.ContainsFunc(columns, func(b string) bool { return strings.EqualFold(a, b) })
		})
	}
	if parent != nil {
		if route, err := in.rules.Bind(parent); err != nil || route.Filtered || reads(route.Reads, key.ParentColumns) {
			return false
		}
	}
	return !reads(f.route.Reads, key.Columns)
}

func (r *runner) loseCascade(f *feed, key model.ForeignKey, o *outlet) error {
	if r.job.Accepts(jobfile.AcceptLostCascades) {
		return nil
	}
	return fmt.Errorf("foreign key %s of %s cascades, which MySQL before 9.6 does not log and %s cannot repeat: leave the table out, or say `accept: [%s]`",
		key.Name, f.from.Name, o.URL, jobfile.AcceptLostCascades)
}

// admitOn judges a table by what a target has.
func (r *runner) admitOn(f *feed, i int, found endpoint.Found, copies bool) error {
	o, table := r.outlets[i], f.placed[i]
	for s, at := range r.state.Sources {
		if found.Server != "" && found.Server == at.Server.UUID && r.inputs[s].rules.Selects(table.Name) {
			return endpoint.ReadsItself(table.Name)
		}
	}
	if problems := r.job.Policy().Occupied(o.URL, table.Name, found, copies); problems != nil {
		return errors.Join(problems...)
	}
	if found.Table == nil {
		return nil
	}
	for _, key := range r.unloggedCascades(f.source, f.from) {
		parent := r.place(f.source, o, key.Parent)
		if !slices.ContainsFunc(found.Table.ForeignKeys, func(other model.ForeignKey) bool {
			return strings.EqualFold(other.Parent.String(), parent.String()) && other.Cascades()
		}) {
			if err := r.loseCascade(f, key, o); err != nil {
				return err
			}
		}
	}
	for _, column := range table.Columns {
		// A server rounds digits away without an error.
		if j := found.Table.Index(column.Name); j >= 0 && column.Class() == model.Double && found.Table.Columns[j].Class() == model.Float {
			return fmt.Errorf("column %s of %s on %s is a FLOAT, and would round the source's DOUBLE: widen it", column.Name, table.Name, o.URL)
		}
	}
	return nil
}
