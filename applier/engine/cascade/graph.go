package cascade

import (
	"context"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// graph has the job's tables that cascades change, and all tables from which those come, as of some catalogs.
type graph struct {
	router   *pipeline.Router
	catalogs []*catalog.Catalog
	// tables goes by folded names.
	tables map[pipeline.SourceTable]*table
	// outside tells of a parent that the targets do not get. Its children may refer to another table there, as after
	// a swap that has renamed it out of the job, so no cascade is left to the targets.
	outside bool
}

// table is a source table in the graph.
type table struct {
	pipeline.SourceTable
	// definition is nil if it is not known, and mapping is nil if the targets do not get the table.
	definition *model.Table
	mapping    *pipeline.Mapping
	// children are the links that refer to it, and parents its own.
	children, parents []*link
	// referenced are the columns whose updates cascade.
	referenced []int
	// placing are the columns by which its rule filters or shards.
	placing []int
	// byIdentity is made when an image of the log first lacks one.
	byIdentity *search

	// native tells that the targets' own foreign keys repeat its cascades. It holds or fails for all tables that are connected.
	native, judged bool
	// enforced tells that a shard has a key of its own for one of its children, which the job cannot turn off.
	enforced bool
}

// link is a foreign key that cascades.
type link struct {
	model.ForeignKey
	parent, child *table
	// referenced has positions in the parent, and is nil if those are not known. columns has positions in the child.
	referenced, columns []int
	// cyclic tells that links lead from the child back to the parent.
	cyclic bool
	// found has, for each shard, the child's table there. It is read along with native.
	found []*model.Table
	// plan is made when the link is first followed.
	plan *plan
}

func newGraph(router *pipeline.Router) *graph {
	g := &graph{router: router, tables: map[pipeline.SourceTable]*table{}}
	for source, at := range router.Checkpoint.Sources {
		g.catalogs = append(g.catalogs, at.Catalog)
		for _, definition := range router.Selected(source) {
			if len(router.UnloggedCascades(source, definition)) > 0 {
				g.add(source, definition.Name)
			}
		}
	}
	for _, t := range g.tables {
		g.outside = g.outside || !router.Sources[t.Source].Rules.Selects(t.Name)
		// InnoDB takes the keys that refer to the clustered index first, and each index's by their names.
		slices.SortFunc(t.children, func(a, b *link) int { return strings.Compare(a.rank(), b.rank()) })
		for _, l := range t.children {
			l.cyclic = l.child.leadsTo(t, map[*table]bool{})
		}
	}
	return g
}

func (l *link) rank() string {
	if l.referenced != nil && slices.Equal(l.referenced, l.parent.definition.Identity()) {
		return "0" + l.child.Name.Schema + "/" + l.Name
	}
	return "1" + l.child.Name.Schema + "/" + l.Name
}

// add returns a table, which it adds with all that cascade to it.
func (g *graph) add(source int, name model.Name) *table {
	known := g.catalogs[source]
	key := pipeline.SourceTable{Source: source, Name: known.Fold(name)}
	if t := g.tables[key]; t != nil {
		return t
	}
	t := &table{SourceTable: pipeline.SourceTable{Source: source, Name: name}}
	g.tables[key] = t
	if definition := known.Table(name); definition == nil || definition.Unknown != "" {
		return t
	} else if t.Name, t.definition = definition.Name, definition; g.router.Sources[source].Rules.Selects(t.Name) {
		// A table that does not bind has its own error.
		if t.mapping, _ = g.router.Mapping(source, definition); t.mapping != nil {
			t.placing = t.mapping.Route.ShardInputs()
		}
	}
	for _, foreign := range g.router.UnloggedCascades(source, t.definition) {
		l := &link{ForeignKey: foreign, parent: g.add(source, foreign.Parent), child: t, columns: pipeline.Positions(t.definition, foreign.Columns)}
		if l.parent.definition != nil {
			if l.referenced = pipeline.Positions(l.parent.definition, foreign.ParentColumns); slices.Contains(l.referenced, -1) {
				l.referenced = nil
			}
		}
		if model.Acts(l.OnUpdate) {
			l.parent.referenced = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.parent.referenced, l.referenced))))
		}
		t.parents, l.parent.children = append(t.parents, l), append(l.parent.children, l)
	}
	return t
}

func (t *table) leadsTo(goal *table, seen map[*table]bool) bool {
	if t == goal || seen[t] {
		return t == goal
	}
	seen[t] = true
	return slices.ContainsFunc(t.children, func(l *link) bool { return l.child.leadsTo(goal, seen) })
}

// isCurrent tells whether no source's definitions have changed.
func (g *graph) isCurrent() bool {
	for source, known := range g.catalogs {
		if g.router.Checkpoint.Sources[source].Catalog != known {
			return false
		}
	}
	return true
}

// table returns nil for one that no cascade concerns.
func (g *graph) table(source int, name model.Name) *table {
	return g.tables[pipeline.SourceTable{Source: source, Name: g.catalogs[source].Fold(name)}]
}

// connected returns a table with all that links or merges connect to it.
func (g *graph) connected(start *table) []*table {
	all, seen := []*table{start}, map[*table]bool{start: true, nil: true}
	add := func(t *table) {
		if !seen[t] {
			seen[t], all = true, append(all, t)
		}
	}
	for i := 0; i < len(all); i++ {
		for _, l := range slices.Concat(all[i].children, all[i].parents) {
			add(l.parent)
			add(l.child)
		}
		if all[i].mapping != nil {
			for _, merged := range g.router.ByTarget[g.router.TargetOf(all[i].SourceTable)] {
				add(g.table(merged.Source, merged.Name))
			}
		}
	}
	return all
}

// judge decides who repeats a table's cascades. The job cannot see what a target's foreign key does, and so could not carry
// it on: it is either the targets for all tables that are connected, or the job.
func (g *graph) judge(ctx context.Context, start *table) error {
	tables, native := g.connected(start), !g.outside
	found := map[model.Name][]*model.Table{}
	for _, t := range tables {
		for _, l := range t.parents {
			if t.mapping == nil {
				native = false
				continue
			}
			target := g.router.TargetOf(t.SourceTable)
			if found[target] == nil {
				found[target] = make([]*model.Table, len(g.router.Shards))
				if err := g.router.Shards.Each(func(i int, to *pipeline.Shard) (err error) {
					if to.Writer.Finder != nil {
						found[target][i], err = to.Writer.Finder.Definition(ctx, t.mapping.Placed[i].Name)
					}
					return err
				}); err != nil {
					return err
				}
			}
			l.found, native = found[target], native && g.router.LeavesToTargets(t.mapping, l.ForeignKey)
			for i, to := range g.router.Shards {
				native = native && (to.Writer.Finder == nil || l.isOn(i, g.router.Place(t.Source, to, l.parent.Name)))
				l.parent.enforced = l.parent.enforced || len(l.enforcedOn(g.router, []int{i})) > 0
			}
		}
	}
	for _, t := range tables {
		t.native, t.judged = native, true
	}
	return nil
}

// keysOn returns the foreign keys that a shard has on the link's columns.
func (l *link) keysOn(shard int) (keys []model.ForeignKey) {
	m := l.child.mapping
	if found := l.found[shard]; found != nil {
		for _, key := range found.ForeignKeys {
			if slices.Equal(pipeline.Positions(m.Shape, key.Columns), m.Holds(l.Columns)) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// isOn tells whether a shard has the same foreign key, with the parent's name there.
func (l *link) isOn(shard int, parent model.Name) bool {
	same := func(a, b string) bool { return a == b || !model.Acts(a) && !model.Acts(b) }
	return slices.ContainsFunc(l.keysOn(shard), func(key model.ForeignKey) bool {
		return key.Parent.Lower() == parent.Lower() && slices.EqualFunc(key.ParentColumns, l.ParentColumns, strings.EqualFold) &&
			same(key.OnDelete, l.OnDelete) && same(key.OnUpdate, l.OnUpdate)
	})
}
