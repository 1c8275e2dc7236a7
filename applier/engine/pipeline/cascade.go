package pipeline

import (
	"fmt"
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

// couldCascade tells whether a shard gets every parent row, and the columns to find the children by.
func (r *Router) couldCascade(m *Mapping, key model.ForeignKey, to *Shard) bool {
	src := r.Sources[m.Source]
	parent := r.Checkpoint.Sources[m.Source].Catalog.Table(key.Parent)
	if !to.URL.Can.Cascades || len(to.Target.Shards) > 1 || !src.Rules.Selects(key.Parent) || !r.Job.Checkpoint.IsZero() {
		return false
	}
	reads := func(read, columns []string) bool {
		return slices.ContainsFunc(read, func(name string) bool { return model.HasName(columns, name) })
	}
	if parent != nil {
		if route, err := src.Rules.Bind(parent); err != nil || route.Filtered || reads(route.Reads, key.ParentColumns) {
			return false
		}
	}
	return !reads(m.Route.Reads, key.Columns)
}

// loseCascade refuses a cascade that a shard cannot repeat, unless the job file accepts that.
func (r *Router) loseCascade(m *Mapping, key model.ForeignKey, to *Shard) error {
	if r.Job.Accepts(jobfile.AcceptLostCascades) {
		return nil
	}
	return fmt.Errorf("foreign key %s of %s cascades, which MySQL before 9.6 does not log and %s cannot repeat: leave the table out, or say `accept: [%s]`",
		key.Name, m.From.Name, to.URL, jobfile.AcceptLostCascades)
}

// CascadeTies lists, for each table, those that a target's cascades tie to it.
func (r *Router) CascadeTies() map[SourceTable][]SourceTable {
	ties := map[SourceTable][]SourceTable{}
	cascades := slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.Cascades })
	for i := 0; cascades && i < len(r.Sources); i++ {
		tables, cascading := r.Selected(i), map[model.Name]bool{}
		for _, table := range tables {
			for _, key := range r.UnloggedCascades(i, table) {
				cascading[key.Parent] = r.Sources[i].Rules.Selects(key.Parent) && r.Checkpoint.Sources[i].Catalog.Table(key.Parent) != nil
				cascading[table.Name] = true
			}
		}
		// A statement that is to cascade is also checked against the children that restrict it.
		for _, table := range tables {
			for _, key := range table.ForeignKeys {
				if cascading[key.Parent] {
					child, parent := SourceTable{Source: i, Name: table.Name}, SourceTable{Source: i, Name: key.Parent}
					ties[child], ties[parent] = append(ties[child], parent), append(ties[parent], child)
				}
			}
		}
	}
	return ties
}
