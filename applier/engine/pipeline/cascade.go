package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// UnloggedCascades returns the foreign keys whose cascades change a table's rows, and are not in the log.
func (r *Router) UnloggedCascades(source int, table *model.Table) []model.ForeignKey {
	if !r.Checkpoint.Scope.Log || r.Checkpoint.Sources[source].Server.LogsCascades {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(table.ForeignKeys), func(key model.ForeignKey) bool { return !key.Cascades() })
}

// RepeatsCascades tells a job that works out cascades for its databases. A two-way sync leaves them to the target's foreign keys.
func RepeatsCascades(job *jobfile.Job) bool {
	return job.TwoWay.IsZero() && slices.ContainsFunc(job.Targets, func(t jobfile.Target) bool { return t.Can().Tables })
}

// parentOf returns the mapping of a foreign key's parent, or nil if the targets do not get its rows.
func (r *Router) parentOf(source int, key model.ForeignKey) *Mapping {
	parent := r.Checkpoint.Sources[source].Catalog.Table(key.Parent)
	if parent == nil || parent.Unknown != "" || !r.Sources[source].Rules.Selects(parent.Name) {
		return nil
	}
	m, _ := r.Mapping(source, parent) // a table that does not bind has its own error
	return m
}

// LeavesToTargets tells whether a foreign key does on each database what it does on the source, provided that they have it.
func (r *Router) LeavesToTargets(m *Mapping, key model.ForeignKey) bool {
	reads := func(of *Mapping, columns []string) bool {
		return slices.ContainsFunc(of.Route.Reads, func(name string) bool { return model.HasName(columns, name) })
	}
	parent := r.parentOf(m.Source, key)
	if parent == nil || parent.Route.Filtered || reads(parent, key.ParentColumns) || reads(m, key.Columns) || !r.Job.Checkpoint.IsZero() ||
		slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.Tables && len(to.Target.Shards) > 1 }) {
		return false
	}
	// The target's key acts on the rows of all tables that merge.
	return !slices.ContainsFunc(r.siblings(m), func(other *Mapping) bool {
		twin, has := r.twinKey(m, key, other)
		return !has || twin.OnDelete != key.OnDelete || twin.OnUpdate != key.OnUpdate || r.TargetOf(SourceTable{other.Source, twin.Parent}) != r.TargetOf(parent.SourceTable())
	})
}

// checkCascades refuses a table whose cascades a target would never get, or only by a resync at every ordinary delete.
func (r *Router) checkCascades(m *Mapping) error {
	if r.Job.Accepts(jobfile.AcceptLostCascades) {
		return nil
	}
	for _, key := range r.UnloggedCascades(m.Source, m.From) {
		var why string
		if i := slices.IndexFunc(r.Shards, func(to *Shard) bool { return !to.URL.Can.Tables }); i >= 0 {
			why = fmt.Sprintf("%s has no tables in which to find the rows", r.Shards[i].URL)
		} else if why = r.deleteObstacle(m, key); why == "" {
			continue
		}
		return fmt.Errorf("foreign key %s of %s cascades, which MySQL before 9.6 does not log, and the job cannot repeat that, as %s: "+
			"upgrade the source to MySQL 9.6 or later, leave the table out, or say `accept: [%s]`", key.Name, m.From.Name, why, jobfile.AcceptLostCascades)
	}
	return nil
}

// deleteObstacle says why the job cannot work out what a parent's delete does to a table, or is empty.
func (r *Router) deleteObstacle(m *Mapping, key model.ForeignKey) string {
	at, selection := &r.Checkpoint.Sources[m.Source], r.Sources[m.Source].Rules
	parent := at.Catalog.Table(key.Parent)
	// After DDL, other statements may be about to follow: one that creates the parent, or the same for the tables that this one merges with.
	altered := at.Catalog.Table(m.From.Name) != m.From
	// A parent that is dropped or moved away leaves its key behind. The job lives with such a key: if it ever cascades, that is a resync.
	leftBehind := (altered || r.Shadowed != nil || r.ResyncOf(m.SourceTable()) != nil) && slices.ContainsFunc(at.Catalog.Tables(), func(has *model.Table) bool {
		return slices.ContainsFunc(has.ForeignKeys, func(old model.ForeignKey) bool { return old.Parent == key.Parent })
	})
	switch undefined := parent == nil || parent.Unknown != ""; {
	case undefined && !leftBehind && !selection.Selects(key.Parent) && !(altered && selection.SelectsSchema(key.Parent.Schema)):
		return fmt.Sprintf("it lacks the definition of %s, which takes SELECT on that table, and for a key that is added later the table under `tables`", key.Parent)
	case !model.Acts(key.OnDelete):
		return ""
	case m.Holds(key.Columns) == nil:
		return "its rule drops or computes a column of the key"
	}
	if _, told := r.TellApart(m, key); !told && !altered && !r.LeavesToTargets(m, key) {
		return fmt.Sprintf("nothing tells its rows in %s from those of the tables that it merges with, as a column with a constant for each would", m.Shape.Name)
	}
	if key.OnDelete == model.SetNull {
		columns, unknown, nulls := Positions(m.From, key.Columns), make(model.Row, len(m.From.Columns)), make(model.Row, len(m.From.Columns))
		for _, i := range columns {
			nulls[i].Kind = model.Null
		}
		translated := slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.TranslatesDDL() })
		revision, obstacle := m.Revision(columns, func(c *model.Column) bool { return c.Generated != "" && !translated })
		if obstacle != "" {
			return obstacle
		} else if m.Route.MayAdmit(unknown, nulls, revision.Changed) {
			return "a row that its `where` has left out may pass it once the key is NULL"
		}
	}
	if parent == nil {
		return ""
	}
	// The log has no key of a parent row that a cascade has deleted, and a thin image has only the row's identity.
	deleted := slices.ContainsFunc(parent.ForeignKeys, func(above model.ForeignKey) bool { return above.OnDelete == model.Cascade })
	thin := at.Server.PartialRows && parent.Identity() != nil &&
		slices.ContainsFunc(Positions(parent, key.ParentColumns), func(i int) bool { return !slices.Contains(parent.Identity(), i) })
	switch {
	case !deleted && !thin || r.KeepsParents(m, key):
		return ""
	case deleted:
		return fmt.Sprintf("cascades also delete rows of %s, whose keys the targets do not all have", key.Parent)
	}
	return fmt.Sprintf("binlog_row_image is not FULL, and the targets do not have all keys of %s", key.Parent)
}

// KeepsParents tells whether the targets have the parent of each row that they have of a table, with the columns that the key refers to.
func (r *Router) KeepsParents(m *Mapping, key model.ForeignKey) bool {
	parent := r.parentOf(m.Source, key)
	return parent != nil && parent.Holds(key.ParentColumns) != nil && (!parent.Route.Filtered || m.Route.FiltersLike(parent.Route, key))
}

// CascadeTies lists, for each table, those that cascades on a database tie to it. A cascade finds its rows on the target,
// which must be as of one moment. So a table whose parent is outside the job is tied to itself.
func (r *Router) CascadeTies() map[SourceTable][]SourceTable {
	ties := map[SourceTable][]SourceTable{}
	hasTables := slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.Tables })
	checksKeys := slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.Cascades })
	for i := 0; hasTables && i < len(r.Sources); i++ {
		known, tables, cascading := r.Checkpoint.Sources[i].Catalog, r.Selected(i), map[model.Name]bool{}
		tie := func(table *model.Table, key model.ForeignKey) {
			child, other := SourceTable{Source: i, Name: table.Name}, SourceTable{Source: i, Name: table.Name}
			if parent := known.Table(key.Parent); parent != nil && r.Sources[i].Rules.Selects(parent.Name) {
				other.Name = parent.Name
			}
			ties[child], ties[other] = append(ties[child], other), append(ties[other], child)
			cascading[known.Fold(child.Name)], cascading[known.Fold(other.Name)] = true, true
		}
		for _, table := range tables {
			for _, key := range r.UnloggedCascades(i, table) {
				tie(table, key)
			}
		}
		// A statement that is to cascade on the target is also checked against the children that restrict it.
		checked := maps.Clone(cascading)
		for _, table := range tables {
			for _, key := range table.ForeignKeys {
				if checksKeys && !key.Cascades() && checked[known.Fold(key.Parent)] {
					tie(table, key)
				}
			}
		}
	}
	return ties
}
