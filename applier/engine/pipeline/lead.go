package pipeline

import (
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// PruneLeads takes out of the Leads the tables that will not follow them: those that have left the job,
// and those that have the change already, as when it came with a rebuilt table or without a trace in the log.
func (r *Router) PruneLeads() {
	pruned := false
	for i := range r.Checkpoint.Sources {
		at := &r.Checkpoint.Sources[i]
		var leads []checkpoint.Lead
		for j, lead := range at.Leads {
			count := len(lead.Waiting)
			lead.Waiting = slices.DeleteFunc(slices.Clone(lead.Waiting), func(name model.Name) bool { return r.isPast(SourceTable{i, name}, at.Leads[j:]) })
			if pruned = pruned || len(lead.Waiting) < count; len(lead.Waiting) > 0 {
				leads = append(leads, lead)
			}
		}
		at.Leads = leads
	}
	if pruned {
		r.Reindex()
	}
}

// isPast tells a table that need not follow the first of some leads.
func (r *Router) isPast(from SourceTable, leads []checkpoint.Lead) bool {
	table := r.Checkpoint.Sources[from.Source].Catalog.Table(from.Name)
	if table == nil || !r.takes(from) {
		return true
	}
	m, err := r.Mapping(from.Source, table)
	if err != nil || m.Route == nil || Signature(m.Route.To) == Signature(leads[0].Before) {
		return false
	}
	return slices.ContainsFunc(leads, func(lead checkpoint.Lead) bool {
		return slices.Contains(lead.Waiting, from.Name) && Signature(lead.After) == Signature(m.Route.To)
	})
}

// Lagging returns a source table of a target table that has yet to follow a Lead, or nil.
func (r *Router) Lagging(target model.Name) *SourceTable {
	for _, from := range r.ByTarget[target] {
		if slices.ContainsFunc(r.Checkpoint.Sources[from.Source].Leads, func(lead checkpoint.Lead) bool { return slices.Contains(lead.Waiting, from.Name) }) {
			return &from
		}
	}
	return nil
}

// Alike tells whether the tables that merge into one have the same columns, but for those that are fitted to a Lead.
func (r *Router) Alike(target model.Name) bool {
	var first *model.Table
	for _, from := range r.ByTarget[target] {
		m, err := r.MappingOf(from)
		if err != nil || m.Route == nil || m.Projection != nil {
			continue
		} else if first == nil {
			first = m.Shape
		} else if len(first.Columns) != len(m.Shape.Columns) || slices.ContainsFunc(m.Shape.Columns, func(c model.Column) bool { return first.Index(c.Name) < 0 }) {
			return false
		}
	}
	return true
}
