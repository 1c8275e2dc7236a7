// Package pipeline is what the copy and the replay of a job share: its open sources, the open shards of its
// targets, and the Router, which maps each source table through its rule to the shards and refuses those that would come out wrong.
package pipeline

import (
	"slices"

	"github.com/sirupsen/logrus"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// Router maps the tables of a job's sources to those on its shards. It is not safe for concurrent use, but for the methods that only read.
type Router struct {
	Job *jobfile.Job
	Log logrus.FieldLogger
	// Checkpoint has the sources' catalogs. Reindex must follow each change of one.
	Checkpoint *checkpoint.Keeper
	Sources    []*Source
	Shards     Shards
	// ByTarget lists the source tables that merge into each target table, by MergeName.
	ByTarget map[model.Name][]SourceTable
	// CheckMore, if set, adds to CheckTable.
	CheckMore func(*Mapping) error
	// Shadowed is set for a resync. The router then takes only these target tables, and on a database writes to their shadows.
	Shadowed map[model.Name]bool
}

// Mapping is the way from one version of a source table to every shard.
type Mapping struct {
	Source int
	From   *model.Table
	// Route is nil for a table of which only the name is known.
	Route *rules.Route
	// Shape is the table after the rules, and Placed the same under each shard's names.
	Shape  *model.Table
	Placed []*model.Table
	Keyed  bool
	// Projection is set while the target table has had an ALTER that this one has not.
	Projection *Projection

	// taken tells a table that the router took when it was mapped, and target is its key in ByTarget.
	taken  bool
	target model.Name
}

// SourceTable names the table that is mapped.
func (m *Mapping) SourceTable() SourceTable { return SourceTable{m.Source, m.From.Name} }

// SourceTable names a table of one of the job's sources.
type SourceTable struct {
	Source int
	Name   model.Name
}

// Step is what DDL does to one table. It has no Before for a table that is created, and no After for one that is dropped.
type Step struct{ Before, After *Mapping }

// Selected returns the job's tables on a source, as of the checkpoint.
func (r *Router) Selected(source int) []*model.Table {
	tables := slices.Clone(r.Checkpoint.Sources[source].Catalog.Tables())
	return slices.DeleteFunc(tables, func(t *model.Table) bool { return !r.takes(SourceTable{source, t.Name}) })
}

// MergeName is equal for target tables that are one on some shard.
func (r *Router) MergeName(target model.Name) model.Name {
	if slices.ContainsFunc(r.Shards, func(to *Shard) bool { return to.URL.Can.PathIsSchema && to.URL.Database() != "" }) {
		target.Schema = ""
	}
	return target
}

// TargetOf returns the key of a source table in ByTarget.
func (r *Router) TargetOf(from SourceTable) model.Name {
	return r.MergeName(r.Sources[from.Source].Rules.Rename(from.Name))
}

// Reindex rebuilds ByTarget from the catalogs, and drops the mappings that are out of date.
func (r *Router) Reindex() {
	r.ByTarget = map[model.Name][]SourceTable{}
	for i, src := range r.Sources {
		known := src.mappings
		src.mappings = map[*model.Table]*Mapping{}
		for _, table := range r.Selected(i) {
			// A mapping that stays spares the writers a new look at their table.
			if m := known[table]; m != nil && m.Projection == nil && len(r.Checkpoint.Sources[i].Leads) == 0 {
				src.mappings[table] = m
			}
			from := SourceTable{Source: i, Name: table.Name}
			r.ByTarget[r.TargetOf(from)] = append(r.ByTarget[r.TargetOf(from)], from)
		}
	}
}

// IsMerged tells whether several source tables fill a target table.
func (r *Router) IsMerged(target model.Name) bool { return len(r.ByTarget[r.MergeName(target)]) > 1 }

// MappingOf is Mapping for a table's definition at the checkpoint.
func (r *Router) MappingOf(from SourceTable) (*Mapping, error) {
	return r.Mapping(from.Source, r.Checkpoint.Sources[from.Source].Catalog.Table(from.Name))
}

// Mapping binds a definition to its rule, once for each version of a table.
func (r *Router) Mapping(source int, table *model.Table) (*Mapping, error) {
	src := r.Sources[source]
	if m := src.mappings[table]; m != nil {
		return m, nil
	}
	m := &Mapping{Source: source, From: table, Shape: table.Named(src.Rules.Rename(table.Name))}
	if table.Unknown == "" {
		var err error
		if m.Route, err = src.Rules.Bind(table); err != nil {
			return nil, err
		}
		m.Shape, m.Projection = Project(m.Route.To, table.Name, r.Checkpoint.Sources[source].Leads)
	}
	m.Keyed, m.taken, m.target = m.Shape.Identity() != nil, r.takes(m.SourceTable()), r.TargetOf(m.SourceTable())
	for _, to := range r.Shards {
		placed := m.Shape.Named(to.URL.Place(m.Shape.Name))
		placed.ForeignKeys, placed.SchemaCollation = slices.Clone(placed.ForeignKeys), r.Checkpoint.Sources[source].Catalog.SchemaCollation(table.Name.Schema)
		for i := range placed.ForeignKeys {
			key := &placed.ForeignKeys[i]
			if j := slices.IndexFunc(table.ForeignKeys, func(k model.ForeignKey) bool { return k.Name == key.Name }); j >= 0 {
				key.Parent = r.Place(source, to, table.ForeignKeys[j].Parent)
			}
		}
		if r.Shadowed != nil && to.URL.Can.Tables {
			// The names of constraints are the schema's, so a shadow gets them when it is swapped in.
			placed.Name, placed.ForeignKeys = r.ShadowName(placed.Name), nil
		}
		m.Placed = append(m.Placed, placed)
	}
	src.mappings[table] = m
	return m, nil
}

// Place returns a source table's name on a shard.
func (r *Router) Place(source int, to *Shard, name model.Name) model.Name {
	return to.URL.Place(r.Sources[source].Rules.Rename(name))
}

// EachTarget calls do with the index in Shards of each target's first shard, and its number of shards, or 0 if it is not sharded.
func (r *Router) EachTarget(do func(first, shards int) error) error {
	first := 0
	for i := range r.Job.Targets {
		target, shards := &r.Job.Targets[i], 0
		if target.Sharded {
			shards = len(target.Shards)
		}
		if err := do(first, shards); err != nil {
			return err
		}
		first += len(target.Shards)
	}
	return nil
}
