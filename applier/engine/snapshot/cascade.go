package snapshot

import (
	"context"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// A cascade leaves no trace in the log, but the log has the change that set it off. The rows that it may have
// changed are those that referred to that row: the targets still have them as they were, and the new snapshot
// has them as they are. Their own values lead on to the next level. It does no harm to find too many.

// mostCascadedBytes bounds the memory of those rows.
const mostCascadedBytes = 64 << 20

const tooManyCascades = "the keys of the rows that cascades may have changed take too much memory"

// tracer finds the rows that cascades may have changed. It writes nothing.
type tracer struct {
	*refresh
	graph *cascadeGraph
	// values has, for each link, parent rows whose children are yet to be found.
	values map[*link]*rowSet
	// unread has images of parent rows that lack the values for that.
	unread map[*node][]model.Row
	// waiting counts what was put in the two. bytes is the memory of all rows that were found.
	waiting, bytes int
}

func (r *refresh) newCascadeGraph() (*cascadeGraph, error) {
	names := make([]pipeline.SourceTable, len(r.ordered))
	for i, t := range r.ordered {
		names[i] = t.mapping.SourceTable()
	}
	graph := newCascadeGraph(r.Router, names)
	var gaveUp error
	for i, t := range r.ordered {
		if n := graph.nodes[names[i]]; n != nil && t.mapping.Route != nil {
			n.copy, t.cascaded = t, newRowSet(tracedColumns(n, t.mapping), len(n.table.Columns))
		}
		if t.Refresh == nil {
			continue
		}
		kept, complete := t.Refresh.Rows(len(t.mapping.From.Columns))
		if !complete || len(kept) > 0 && (t.cascaded == nil || !covers(t.Refresh.Columns, t.cascaded.columns)) {
			gaveUp = t.giveUp("the last run ended while it replaced the rows that cascades had changed, and could not keep their keys")
			continue
		}
		for _, row := range kept {
			t.cascaded.add(row)
		}
	}
	return graph, gaveUp
}

// tracedColumns are those that find a row on the source and on the targets, and its children.
func tracedColumns(n *node, m *pipeline.Mapping) []int {
	columns := slices.Concat(n.table.Identity(), m.Route.PlaceInputs())
	for _, l := range slices.Concat(n.up, n.down) {
		if l.parent == n {
			columns = append(columns, l.referenced...)
		}
		// A table without a key has only to show that a cascade has reached it.
		if l.child == n && n.table.Identity() == nil {
			columns = append(columns, l.columns...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(columns, func(i int) bool { return i < 0 }))))
}

// traceCascades fills the tables' cascaded sets.
func (r *refresh) traceCascades(ctx context.Context, graph *cascadeGraph) error {
	graph.spread()
	var gaveUp error
	for _, l := range graph.links {
		t := l.child.copy
		l.swept = l.followed() && l.needsParentRows() && !r.hasParentRows(l)
		switch {
		case !l.followed():
		case l.swept && !r.canSweep(l):
			gaveUp = t.giveUp("foreign key %s may have cascaded from rows of %s that neither the log nor the target has", l.Name, l.Parent)
		case l.setsNull() && t.mapping.Route.Filtered && overlap(t.mapping.Route.Inputs(), l.columns):
			gaveUp = t.giveUp("foreign key %s may have set a column to NULL by which the rule selects rows", l.Name)
		}
	}
	if gaveUp != nil || !slices.ContainsFunc(graph.links, (*link).followed) {
		return gaveUp
	}
	tr := &tracer{refresh: r, graph: graph, values: map[*link]*rowSet{}, unread: map[*node][]model.Row{}}
	for _, n := range graph.nodes {
		for i := 0; n.copy != nil && i < len(n.copy.cascaded.rows); i++ {
			tr.passOn(n, n.copy.cascaded.widen(n.copy.cascaded.rows[i]))
		}
	}
	for _, l := range graph.links {
		if l.swept {
			if err := tr.sweep(ctx, l); err != nil {
				return err
			}
		}
	}
	if err := r.eachInBacklog(ctx, func(source int, item *endpoint.Item) error {
		for i := range item.Changes {
			if err := tr.take(source, &item.Changes[i]); err != nil {
				return err
			}
		}
		if tr.waiting < endpoint.PageRows {
			return nil
		}
		return tr.flush(ctx)
	}); err != nil {
		return err
	}
	return tr.flush(ctx)
}

// hasParentRows tells whether the targets have the parent of each row that they have of a link's child.
// An earlier refresh may have removed some, of which only whole images tell.
func (r *refresh) hasParentRows(l *link) bool {
	parent := l.parent.copy
	return parent != nil && parent.Done() && !(parent.again && l.thin) && r.Router.KeepsParents(l.child.copy.mapping, l.ForeignKey)
}

// followed tells a link through which rows that are being refreshed may have changed.
func (l *link) followed() bool { return l.ran() && l.child.copy != nil }

func (l *link) setsNull() bool {
	return l.deletes && l.OnDelete == model.SetNull || l.updates && l.OnUpdate == model.SetNull
}

// take queues the values of a change whose row may have set off a link, by this change or by a cascade.
func (tr *tracer) take(source int, change *model.Change) error {
	for _, l := range tr.graph.down(pipeline.SourceTable{Source: source, Name: change.Table.Name}) {
		if !l.followed() {
			continue
		}
		n, referenced := l.parent, pipeline.Positions(change.Table, l.ParentColumns)
		switch {
		case change.After == nil, mayChange(change, referenced):
		// A sweep misses only the values that a row has taken.
		case l.swept:
			if change.Before != nil {
				continue
			}
		// A row is found on the targets through the parent that it had there, and only if no earlier refresh has removed it.
		case l.hidden && (change.Before == nil || n.copy.again || slices.ContainsFunc(n.up, func(above *link) bool { return above.ran() && mayChange(change, above.columns) })):
		// A later change that lacks the values names the row by a key that the targets do not know.
		case l.vague && mayChange(change, n.table.Identity()):
		default:
			continue
		}
		for i, image := range [...]model.Row{change.Before, change.After} {
			switch isBefore := i == 0; {
			case image == nil:
			case knows(image, referenced):
				tr.queue(l, image.Pick(referenced))
			case l.swept && isBefore:
			case l.swept || n.copy == nil || n.copy.again || n.table.Identity() == nil:
				return l.child.copy.giveUp("the log lacks the columns of %s to which foreign key %s refers", l.Parent, l.Name)
			default:
				tr.unread[n], tr.waiting = append(tr.unread[n], image), tr.waiting+1
			}
		}
	}
	return nil
}

// queue takes the values that a parent row has in a link's columns.
func (tr *tracer) queue(l *link, values model.Row) {
	if !isPresent(values) {
		return
	} else if tr.values[l] == nil {
		tr.values[l] = newRowSet(upTo(len(values)), len(values))
	}
	if tr.values[l].add(values) {
		tr.waiting++
	}
}

func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// passOn queues the values of a row that was found, for the links that only such rows tell of.
func (tr *tracer) passOn(n *node, row model.Row) {
	for _, l := range n.down {
		if l.followed() && l.needsParentRows() && !l.swept {
			tr.queue(l, row.Pick(l.referenced))
		}
	}
}

// flush follows all that is queued, down to the last level.
func (tr *tracer) flush(ctx context.Context) error {
	for n, images := range tr.unread {
		keys, err := n.copy.keysOf(n.table.Identity(), images)
		if err == nil {
			err = tr.find(ctx, n, n.table.Identity(), keys, true)
		}
		if err != nil {
			return err
		}
	}
	clear(tr.unread)
	for len(tr.values) > 0 {
		level := tr.values
		tr.values = map[*link]*rowSet{}
		for l, values := range level {
			// An update takes the children along, under keys that they may not have had.
			if err := tr.find(ctx, l.child, l.columns, values.rows, l.updates); err != nil {
				return err
			}
		}
	}
	tr.waiting = 0
	return nil
}

// find adds the rows of a table that have one of some keys: as the targets have them, and if present is set, as the new snapshot does.
func (tr *tracer) find(ctx context.Context, n *node, columns []int, keys []model.Row, present bool) error {
	t := n.copy
	found := func(row model.Row) error {
		before := t.cascaded.bytes
		if t.hindrance != "" {
			return t.giveUp("a cascade may have changed its rows, and %s", t.hindrance)
		} else if !t.cascaded.add(row) {
			return nil
		} else if tr.bytes += t.cascaded.bytes - before; tr.bytes > mostCascadedBytes {
			return t.giveUp(tooManyCascades)
		}
		t.changed = true
		tr.passOn(n, row)
		return nil
	}
	for some := range slices.Chunk(keys, endpoint.SearchKeys) {
		if err := tr.findOnTargets(ctx, t, columns, some, t.cascaded.columns, found); err != nil {
			return err
		}
		if present {
			if err := t.findInSnapshot(ctx, columns, some, found); err != nil {
				return err
			}
		}
	}
	return nil
}
