package pipeline

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// Writes tells whether the shards get the changes of a table now: the router takes it, and no resync stands in for them.
func (r *Router) Writes(from SourceTable) bool { return r.takes(from) && r.ResyncOf(from) == nil }

// Written is Mapping for a table of which Writes holds, and nil for any other.
func (r *Router) Written(source int, table *model.Table) (*Mapping, error) {
	// Matching patterns is too slow for each change.
	if m := r.Sources[source].mappings[table]; m != nil && m.taken && r.Checkpoint.ResyncOf(m.target) == nil {
		return m, nil
	} else if !r.Writes(SourceTable{source, table.Name}) {
		return nil, nil
	}
	return r.Mapping(source, table)
}

func (r *Router) takes(from SourceTable) bool {
	return r.Sources[from.Source].Rules.Selects(from.Name) && (r.Shadowed == nil || r.Shadowed[r.TargetOf(from)])
}

// ResyncOf returns the resync of the target table that a source table fills, or nil.
func (r *Router) ResyncOf(from SourceTable) *checkpoint.Resync {
	if len(r.Checkpoint.Resyncs) == 0 || !r.Sources[from.Source].Rules.Selects(from.Name) {
		return nil
	}
	return r.Checkpoint.ResyncOf(r.TargetOf(from))
}

// ShadowName names the table that a resync fills for one of a shard's.
func (r *Router) ShadowName(placed model.Name) model.Name {
	placed.Table = fmt.Sprintf("%s%.8x", model.ShadowPrefix, sha256.Sum256([]byte(r.Job.Name+"/"+placed.Table)))
	return placed
}

// EachDatabase is Shards.Each for the shards that have tables.
func (r *Router) EachDatabase(do func(int, *Shard) error) error {
	return r.Shards.Each(func(i int, to *Shard) error {
		if !to.URL.Can.Tables {
			return nil
		}
		return do(i, to)
	})
}

// Leading returns the mapping that gives a target table its definition: of those that merge, one that has had every ALTER.
func (r *Router) Leading(target model.Name) (leading *Mapping, err error) {
	for _, from := range r.ByTarget[target] {
		m, err := r.MappingOf(from)
		if err != nil {
			return nil, err
		} else if leading == nil || leading.Projection != nil && m.Projection == nil {
			leading = m
		}
	}
	return leading, nil
}

// ShapeOf returns the definition that the job has given a target table, or nil if it has made none. It is Unknown if the job has forgotten it.
func (r *Router) ShapeOf(target model.Name) *model.Table {
	if m, err := r.Leading(target); m != nil {
		return m.Shape
	} else if err != nil {
		from := r.ByTarget[target][0]
		return &model.Table{Name: r.Sources[from.Source].Rules.Rename(from.Name), Unknown: err.Error()}
	}
	return r.OrphanOf(target)
}

// OrphanOf is ShapeOf for a target table that the job no longer fills.
func (r *Router) OrphanOf(target model.Name) *model.Table {
	for _, at := range r.Checkpoint.Sources {
		if i := slices.IndexFunc(at.Lineage.Orphans, func(name model.Name) bool { return r.MergeName(name) == target }); i >= 0 {
			return at.Lineage.Orphan(at.Lineage.Orphans[i])
		}
	}
	return nil
}

// PlaceShape gives a definition after the rules a shard's names. It takes nil too.
func (r *Router) PlaceShape(to *Shard, shape *model.Table) *model.Table {
	if shape == nil {
		return nil
	}
	placed := shape.Named(to.URL.Place(shape.Name))
	placed.ForeignKeys = slices.Clone(placed.ForeignKeys)
	for i := range placed.ForeignKeys {
		placed.ForeignKeys[i].Parent = to.URL.Place(placed.ForeignKeys[i].Parent)
	}
	return placed
}

// CheckGhost comes before the rows of a table can reach the targets. If that is a ghost, it may have a withheld column under a new name.
func (r *Router) CheckGhost(ghost SourceTable) error {
	at, selection := &r.Checkpoint.Sources[ghost.Source], r.Sources[ghost.Source].Rules
	for _, rebuild := range at.Lineage.Rebuilds {
		if table := cmp.Or(rebuild.Replaced, at.Catalog.Table(rebuild.Table)); rebuild.Ghost == ghost.Name && table != nil && selection.Selects(table.Name) {
			return selection.CheckGhost(table, at.Catalog.Table(ghost.Name), rebuild.Origins)
		}
	}
	return nil
}

// Adopt makes a working table of an online schema change an ordinary one, whose rows the targets lack.
func (r *Router) Adopt(table SourceTable) {
	lineage := &r.Checkpoint.Sources[table.Source].Lineage
	if slices.Contains(lineage.Working, table.Name) {
		lineage.EndWork(table.Name)
		r.Sources[table.Source].Rules.Hide(lineage.Working)
		r.Reindex()
	}
}
