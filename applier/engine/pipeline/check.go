package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// JoinProblems makes one error of the first few that are not nil.
func JoinProblems(problems []error) error {
	const mostListed = 20
	problems = slices.DeleteFunc(slices.Clone(problems), func(err error) bool { return err == nil })
	if more := len(problems) - mostListed; more > 0 {
		problems = append(problems[:mostListed], fmt.Errorf("and %d more", more))
	}
	return errors.Join(problems...)
}

// Prepare creates a table on the shards that lack it, and returns what each has.
func (r *Router) Prepare(ctx context.Context, m *Mapping) ([]endpoint.Found, error) {
	found := make([]endpoint.Found, len(r.Shards))
	return found, r.Shards.Each(func(i int, to *Shard) (err error) {
		found[i], err = to.Writer.Prepare(ctx, m.Placed[i])
		return err
	})
}

// CheckTable refuses a table that would come out wrong, by its definition and rule alone.
func (r *Router) CheckTable(m *Mapping) error {
	if m.Route == nil {
		return fmt.Errorf("the definition of %s is unknown (%s): leave it out with `exclude`", m.From.Name, m.From.Unknown)
	}
	if r.CheckMore != nil {
		if err := r.CheckMore(m); err != nil {
			return err
		}
	}
	if r.Job.HasUnrecordedTarget() && r.Checkpoint.Scope.Log && m.Shape.Identity() == nil {
		return fmt.Errorf("%s has no key, so only a checkpoint in the target can keep its rows from doubling: give it a key, or leave out `checkpoint`", m.From.Name)
	}
	return r.checkCascades(m)
}

// CheckFound refuses a table for what Prepare has found on shard i.
func (r *Router) CheckFound(m *Mapping, i int, found endpoint.Found, copies bool) error {
	to, table := r.Shards[i], m.Placed[i]
	for s, at := range r.Checkpoint.Sources {
		if found.Server != "" && found.Server == at.Server.UUID && r.Sources[s].Rules.Selects(table.Name) {
			return endpoint.ReadsItself(table.Name)
		}
	}
	if problems := r.Job.Policy().Occupied(to.URL, table.Name, found, copies); problems != nil {
		return errors.Join(problems...)
	}
	if found.Table == nil {
		return nil
	}
	for _, column := range table.Columns {
		// A server rounds digits away without an error.
		if j := found.Table.Index(column.Name); j >= 0 && column.Class() == model.Double && found.Table.Columns[j].Class() == model.Float {
			return fmt.Errorf("column %s of %s on %s is a FLOAT, and would round the source's DOUBLE: widen it", column.Name, table.Name, to.URL)
		}
	}
	return nil
}

// CheckPlaces refuses tables that would end up in one place by accident. Steps are those of a statement that
// the targets are about to get. Arriving tells that the tables are new to the job, if there are no steps.
func (r *Router) CheckPlaces(ctx context.Context, steps []Step, arriving bool) error {
	mappings, fresh := map[SourceTable]*Mapping{}, map[*Mapping]bool{}
	for _, merged := range r.ByTarget {
		for _, from := range merged {
			// A table that does not bind has its own error, once it has rows.
			if m, err := r.MappingOf(from); err == nil && m.Route != nil {
				mappings[from], fresh[m] = m, arriving
			}
		}
	}
	for _, step := range steps {
		if step.Before != nil {
			delete(mappings, step.Before.SourceTable())
		}
		if m := step.After; m != nil && m.Route != nil {
			mappings[m.SourceTable()], fresh[m] = m, step.Before == nil
		}
	}
	var targets []*Mapping
	first := map[model.Name]*Mapping{}
	for _, m := range slices.SortedFunc(maps.Values(mappings), func(a, b *Mapping) int { return a.From.Name.Compare(b.From.Name) }) {
		name := r.MergeName(m.Shape.Name)
		if other := first[name]; other == nil {
			first[name], targets = m, append(targets, m)
		} else if err := checkMerge(r.Shards, other, m, (fresh[m] || fresh[other]) && len(r.Checkpoint.Sources[m.Source].Leads) == 0); err != nil {
			return err
		}
	}
	for i, to := range r.Shards {
		if to.Writer.CheckNames == nil {
			continue
		}
		tables := make([]*model.Table, len(targets))
		for j, m := range targets {
			tables[j] = m.Placed[i]
		}
		if err := to.Writer.CheckNames(ctx, tables); err != nil {
			return fmt.Errorf("target %s: %w", to.URL, err)
		}
	}
	return nil
}

// checkMerge judges two tables that are one on some shard. Once they have merged, one may have an ALTER before the other.
func checkMerge(shards []*Shard, a, b *Mapping, fresh bool) error {
	for i, to := range shards {
		if a.Placed[i].Name != b.Placed[i].Name {
			return fmt.Errorf("%s and %s are one table on the target whose URL names a database, and two on %s, so their DDL cannot suit both: "+
				"give each target a job of its own, or say with a rule's `to` what they are to be called", a.From.Name, b.From.Name, to.URL)
		}
	}
	asked := a.From.Name == b.From.Name || a.Shape.Name != a.From.Name && b.Shape.Name != b.From.Name
	lacking := func(m, other *Mapping) bool {
		return slices.ContainsFunc(other.Route.To.Columns, func(c model.Column) bool { return m.Route.To.Index(c.Name) < 0 })
	}
	if fresh && !asked && (lacking(a, b) || lacking(b, a)) {
		return fmt.Errorf("%s and %s have different columns, and would both become %s: give one another name with a rule's `to`, or both the same to merge them",
			a.From.Name, b.From.Name, a.Placed[0].Name)
	}
	return nil
}
