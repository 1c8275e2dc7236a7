package snapshot

import (
	"slices"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// cascadeGraph has the foreign keys whose cascades the log lacks, from some tables up to their topmost parents.
type cascadeGraph struct {
	nodes map[pipeline.SourceTable]*node
	links []*link
}

// node is a table in a cascadeGraph.
type node struct {
	table *model.Table
	// copy is nil unless the table's rows are being refreshed.
	copy *resumedCopy
	// up are its own foreign keys, and down those that refer to it.
	up, down []*link
}

// link is a foreign key.
type link struct {
	model.ForeignKey
	parent, child *node
	// columns are positions in the child, and referenced in the parent.
	columns, referenced []int

	// deletes and updates tell which of its actions may have run in the backlog.
	deletes, updates bool
	// hidden tells that cascades may have set it off, of which the log knows nothing.
	// vague tells that the log lacks the values of a change that may have.
	hidden, vague bool
	// thin tells that the log lacks the values of some change of the parent, whatever it did.
	thin bool
	// swept tells that the child is scanned for the values that are gone from the parent.
	swept bool
}

func (l *link) ran() bool { return l.deletes || l.updates }

// needsParentRows tells that only the parent's rows on the targets show for which values the actions have run.
func (l *link) needsParentRows() bool { return l.ran() && (l.hidden || l.vague) }

func (l *link) removesRows() bool { return l.deletes && l.OnDelete == model.Cascade }

func (l *link) altersRows() bool { return l.updates || l.deletes && l.OnDelete == model.SetNull }

func newCascadeGraph(router *pipeline.Router, tables []pipeline.SourceTable) *cascadeGraph {
	g := &cascadeGraph{nodes: map[pipeline.SourceTable]*node{}}
	// Without a database, the job has accepted to lose the cascades.
	if slices.ContainsFunc(router.Shards, func(to *pipeline.Shard) bool { return to.Writer.Finder != nil }) {
		for _, from := range tables {
			g.add(router, from.Source, router.Checkpoint.Sources[from.Source].Catalog.Table(from.Name))
		}
	}
	return g
}

func (g *cascadeGraph) add(router *pipeline.Router, source int, table *model.Table) *node {
	from := pipeline.SourceTable{Source: source, Name: table.Name}
	if n := g.nodes[from]; n != nil {
		return n
	}
	child := &node{table: table}
	g.nodes[from] = child
	for _, key := range router.UnloggedCascades(source, table) {
		parent := router.Checkpoint.Sources[source].Catalog.Table(key.Parent)
		if parent == nil {
			parent = &model.Table{Name: router.Checkpoint.Sources[source].Catalog.Fold(key.Parent)}
		}
		l := &link{ForeignKey: key, parent: g.add(router, source, parent), child: child,
			columns: pipeline.Positions(table, key.Columns), referenced: pipeline.Positions(parent, key.ParentColumns)}
		g.links, child.up, l.parent.down = append(g.links, l), append(child.up, l), append(l.parent.down, l)
	}
	return child
}

// below returns those of some copies that are of a table, or of one to which it can cascade.
func (g *cascadeGraph) below(copies map[pipeline.SourceTable]*resumedCopy, from pipeline.SourceTable) (found []*resumedCopy) {
	for queue, met := []pipeline.SourceTable{from}, map[pipeline.SourceTable]bool{from: true}; len(queue) > 0; queue = queue[1:] {
		if t := copies[queue[0]]; t != nil {
			found = append(found, t)
		}
		for _, l := range g.down(queue[0]) {
			if child := (pipeline.SourceTable{Source: from.Source, Name: l.child.table.Name}); !met[child] {
				met[child], queue = true, append(queue, child)
			}
		}
	}
	return found
}

func (g *cascadeGraph) down(from pipeline.SourceTable) []*link {
	if n := g.nodes[from]; n != nil {
		return n.down
	}
	return nil
}

// note marks the links that a change of a table sets off.
func (g *cascadeGraph) note(from pipeline.SourceTable, change *model.Change) {
	for _, l := range g.down(from) {
		// A parent that is not the job's may have had DDL.
		referenced := pipeline.Positions(change.Table, l.ParentColumns)
		l.thin = l.thin || !knows(change.KeyRow(), referenced)
		switch {
		case change.Before == nil:
		case change.After == nil:
			l.deletes = l.deletes || change.Cascades && model.Acts(l.OnDelete)
			l.vague = l.vague || !knows(change.Before, referenced)
		case mayChange(change, referenced):
			l.updates = l.updates || change.Cascades && model.Acts(l.OnUpdate)
			l.vague = l.vague || !knows(change.Before, referenced) || !knows(change.After, referenced)
		}
	}
}

// mayChange tells an update that may give one of some columns another value.
func mayChange(change *model.Change, columns []int) bool {
	return change.Before != nil && change.After != nil && slices.ContainsFunc(columns, func(i int) bool {
		return i < 0 || change.After[i].Kind != model.Absent && change.After[i] != change.Before[i]
	})
}

// spread marks the links that the cascades of others can set off.
func (g *cascadeGraph) spread() {
	for grown := true; grown; {
		grown = false
		for _, above := range g.links {
			for _, l := range above.child.down {
				deletes := above.removesRows() && model.Acts(l.OnDelete)
				updates := above.altersRows() && model.Acts(l.OnUpdate) && overlap(above.columns, l.referenced)
				grown = grown || deletes && !l.deletes || updates && !l.updates
				l.deletes, l.updates, l.hidden = l.deletes || deletes, l.updates || updates, l.hidden || deletes || updates
			}
		}
	}
}

// inWaves orders the tables of a snapshot so that, after a crash, the parents whose rows a refresh
// could need are complete if their children have begun. Tables in a cycle cannot all have that.
func inWaves(router *pipeline.Router, tables []*tableCopy) (waves [][]*tableCopy) {
	names := make([]pipeline.SourceTable, len(tables))
	for i, table := range tables {
		names[i] = table.mapping.SourceTable()
	}
	g := newCascadeGraph(router, names)
	for _, l := range g.links {
		l.deletes, l.updates, l.vague = model.Acts(l.OnDelete), model.Acts(l.OnUpdate), !covers(l.parent.table.Identity(), l.referenced)
	}
	g.spread()
	depths := map[*node]int{}
	var depthOf func(n *node) int
	depthOf = func(n *node) int {
		if _, met := depths[n]; n != nil && !met {
			depths[n] = 0
			for _, l := range n.up {
				if l.needsParentRows() && l.parent != n {
					depths[n] = max(depths[n], depthOf(l.parent)+1)
				}
			}
		}
		return depths[n]
	}
	for i, table := range tables {
		depth := depthOf(g.nodes[names[i]])
		waves = append(waves, make([][]*tableCopy, max(0, depth+1-len(waves)))...)
		waves[depth] = append(waves[depth], table)
	}
	return waves
}
