package applier

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"binraft/applier/model"
)

// checkPlaces refuses tables that would end up in one place by accident. Steps are those of a statement that
// the targets are about to get. Arriving tells that the tables are new to the job, if there are no steps.
func checkPlaces(ctx context.Context, r *runner, steps []alterStep, arriving bool) error {
	feeds, fresh := map[feeder]*feed{}, map[*feed]bool{}
	for _, feeders := range r.feeders {
		for _, from := range feeders {
			// A table that does not bind has its own error, once it has rows.
			if f, err := r.feedOf(from); err == nil && f.route != nil {
				feeds[from], fresh[f] = f, arriving
			}
		}
	}
	for _, step := range steps {
		if step.before != nil {
			delete(feeds, feeder{step.before.source, step.before.from.Name})
		}
		if f := step.after; f != nil && f.route != nil {
			feeds[feeder{f.source, f.from.Name}], fresh[f] = f, step.before == nil
		}
	}
	var targets []*feed
	first := map[model.Name]*feed{}
	for _, f := range slices.SortedFunc(maps.Values(feeds), func(a, b *feed) int { return a.from.Name.Compare(b.from.Name) }) {
		name := r.mergeName(f.shape.Name)
		if other := first[name]; other == nil {
			first[name], targets = f, append(targets, f)
		} else if err := checkMerge(r.outlets, other, f, (fresh[f] || fresh[other]) && len(r.state.Sources[f.source].Leads) == 0); err != nil {
			return err
		}
	}
	for i, o := range r.outlets {
		if o.writer.CheckNames == nil {
			continue
		}
		tables := make([]*model.Table, len(targets))
		for j, f := range targets {
			tables[j] = f.placed[i]
		}
		if err := o.writer.CheckNames(ctx, tables); err != nil {
			return fmt.Errorf("target %s: %w", o.URL, err)
		}
	}
	return nil
}

// checkMerge judges two tables that are one on some outlet. Once they have merged, one may have an ALTER before the other.
func checkMerge(outlets []*outlet, a, b *feed, fresh bool) error {
	for i, o := range outlets {
		if a.placed[i].Name != b.placed[i].Name {
			return fmt.Errorf("%s and %s are one table on the target whose URL names a database, and two on %s, so their DDL cannot suit both: "+
				"give each target a job of its own, or say with a rule's `to` what they are to be called", a.from.Name, b.from.Name, o.URL)
		}
	}
	asked := a.from.Name == b.from.Name || a.shape.Name != a.from.Name && b.shape.Name != b.from.Name
	lacking := func(f, other *feed) bool {
		return slices.ContainsFunc(other.route.To.Columns, func(c model.Column) bool { return f.route.To.Index(c.Name) < 0 })
	}
	if fresh && !asked && (lacking(a, b) || lacking(b, a)) {
		return fmt.Errorf("%s and %s have different columns, and would both become %s: give one another name with a rule's `to`, or both the same to merge them",
			a.from.Name, b.from.Name, a.placed[0].Name)
	}
	return nil
}
