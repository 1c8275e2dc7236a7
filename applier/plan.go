package applier

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// A table is mostly copied page by page, each page as of its own moment, and the log is then replayed
// over it: the last change of each key wins. That needs whole rows and keys that mean the same on
// both ends, and no change without a trace in the log. Any other table is pinned to one snapshot.

// replayable judges a table by its definition and rule.
func (r *runner) replayable(f *feed) bool {
	if f.route == nil || f.from.Identity() == nil || f.route.To.Identity() == nil {
		return false
	}
	if !r.state.Scope.Log {
		return true
	}
	if r.state.Sources[f.source].Server.PartialRows || !r.inputs[f.source].Snapshot.URL.IsZero() {
		return false
	}
	// No source can be asked who holds the value of an expression.
	if r.shared(f.shape.Name) && slices.ContainsFunc(f.shape.Keys, func(key model.Key) bool { return key.Unique && slices.Contains(f.shape.Positions(key), -1) }) {
		return false
	}
	if !f.route.Reshaped {
		return true
	}
	// The target's keys, in the source's columns.
	image := &model.Table{Columns: f.from.Columns}
	for _, key := range f.route.To.Keys {
		origins := model.Key{Unique: key.Unique}
		for j, i := range f.route.To.Positions(key) {
			if i >= 0 && f.route.Origin[i] >= 0 {
				origins.Parts = append(origins.Parts, model.KeyPart{Column: f.from.Columns[f.route.Origin[i]].Name, Prefix: key.Parts[j].Prefix})
			}
		}
		image.Keys = append(image.Keys, origins)
	}
	return schedule.Mirrors(f.from, image)
}

// replayableOn judges it by what a target has.
func replayableOn(table *model.Table, found endpoint.Found) bool {
	if found.Table == nil {
		return true
	}
	identity := found.Table.Identity()
	own := func(c model.Column) bool { return c.Generated == "" && table.Index(c.Name) < 0 }
	return identity != nil && len(found.Triggers) == 0 && schedule.Mirrors(table, found.Table) &&
		(uniqueKeys(found.Table) == 1 || !slices.ContainsFunc(found.Table.Columns, own))
}

func uniqueKeys(table *model.Table) int {
	return len(slices.DeleteFunc(slices.Clone(table.Keys), func(key model.Key) bool { return !key.Unique }))
}

// copies indexes the tables that are being copied.
func (r *runner) copies() map[feeder]*checkpoint.Copy {
	copies := map[feeder]*checkpoint.Copy{}
	for i := range r.state.Sources {
		for _, c := range r.state.Sources[i].Copies {
			copies[feeder{i, c.Table}] = c
		}
	}
	return copies
}

// repin starts a table's copy over, from a snapshot.
func (r *runner) repin(c *checkpoint.Copy) {
	if c.Begun {
		r.log.Infof("the copy of %s starts over", c.Table)
	}
	r.state.Read, r.state.Written = r.state.Read-c.Rows, r.state.Written-c.Written
	*c = checkpoint.Copy{Table: c.Table, Pinned: true, Stale: c.Stale || c.Begun}
}

// cascadeTies lists, for each table, those that a target's cascades tie to it.
func (r *runner) cascadeTies() map[feeder][]feeder {
	ties := map[feeder][]feeder{}
	cascades := slices.ContainsFunc(r.outlets, func(o *outlet) bool { return o.URL.Can.Cascades })
	for i := 0; cascades && i < len(r.inputs); i++ {
		tables, cascading := r.selected(i), map[model.Name]bool{}
		for _, table := range tables {
			for _, key := range r.unloggedCascades(i, table) {
				cascading[key.Parent] = r.inputs[i].rules.Selects(key.Parent) && r.state.Sources[i].Catalog.Table(key.Parent) != nil
				cascading[table.Name] = true
			}
		}
		// A statement that is to cascade is also checked against the children that restrict it.
		for _, table := range tables {
			for _, key := range table.ForeignKeys {
				if cascading[key.Parent] {
					child, parent := feeder{i, table.Name}, feeder{i, key.Parent}
					ties[child], ties[parent] = append(ties[child], parent), append(ties[parent], child)
				}
			}
		}
	}
	return ties
}

// settle pins what must be pinned. A pinned copy that is not done starts over, and with it every
// table that must share its snapshot, or that loses its rows when the target table is emptied.
func (r *runner) settle() error {
	copies := r.copies()
	if len(copies) == 0 {
		return nil
	}
	ties := r.cascadeTies()
	var queue []feeder
	for from, c := range copies {
		f, err := r.feedOf(from)
		if err != nil {
			return err
		}
		if c.Pinned && !c.Done() || !c.Pinned && (!r.replayable(f) || len(ties[from]) > 0) {
			queue = append(queue, from)
		}
	}
	for pinned := map[feeder]bool{}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		if pinned[from] {
			continue
		}
		if pinned[from] = true; copies[from] == nil {
			copies[from] = &checkpoint.Copy{Table: from.name, Begun: true}
			r.state.Sources[from.source].Copies = append(r.state.Sources[from.source].Copies, copies[from])
		}
		r.repin(copies[from])
		for _, other := range slices.Concat(ties[from], r.feeders[r.targetOf(from)]) {
			if !pinned[other] {
				queue = append(queue, other)
			}
		}
	}
	return nil
}

// emptyStale discards what attempts that were given up have left on the targets.
func (r *runner) emptyStale(ctx context.Context) error {
	saved := false
	for from, c := range r.copies() {
		if !c.Stale {
			continue
		}
		f, err := r.feedOf(from)
		if err != nil {
			return err
		}
		if r.job.Accepts(jobfile.AcceptExistingRows) {
			return fmt.Errorf("the copy of %s must start over, and the job cannot tell its rows in %s from those that were there: "+
				"remove its rows, then `binraft job reset`; or remove %s from `accept` to let the job empty the table", c.Table, f.shape.Name, jobfile.AcceptExistingRows)
		}
		if !saved {
			if err := r.save(ctx); err != nil {
				return err
			}
			saved = true
		}
		if err := r.eachOutlet(func(i int, o *outlet) error { return o.writer.Empty(ctx, f.placed[i]) }); err != nil {
			return err
		}
		c.Stale = false
	}
	return nil
}

// planRound decides how each table that remains is copied.
func (r *runner) planRound(ctx context.Context) error {
	for from, c := range r.copies() {
		if c.Done() {
			continue
		}
		f, err := r.feedOf(from)
		if err != nil {
			return err
		}
		if err := r.admit(f); err != nil {
			return err
		}
		found, err := r.prepare(ctx, f)
		if err != nil {
			return err
		}
		f.expect(r.inputs[f.source].reader, found)
		for o := range found {
			if !c.Pinned && !replayableOn(f.placed[o], found[o]) {
				r.repin(c)
			}
		}
	}
	if err := r.settle(); err != nil {
		return err
	}
	return r.emptyStale(ctx)
}
