package cascade

import (
	"slices"

	"binraft/applier/model"
)

// effect is what happens to some rows of a table: they are deleted, or some of their columns change.
type effect struct {
	table   *table
	deletes bool
	// changed has positions in the table's definition. It is nil for an update of a table whose definition is not known.
	changed []int
	// cause is the effect on the parent, or nil for a change that the log has.
	cause *effect
}

// through returns the effect on a link's child, or nil if there is none.
func (e *effect) through(l *link) *effect {
	next, action := &effect{table: l.child, cause: e}, l.OnUpdate
	if e.deletes {
		action = l.OnDelete
	}
	for j, i := range l.columns {
		if e.deletes || l.referenced == nil || slices.Contains(e.changed, l.referenced[j]) {
			next.changed = append(next.changed, i)
		}
	}
	switch {
	case !model.Acts(action) || next.changed == nil:
		return nil
	case action == model.SetNull:
		next.changed = l.columns
	case e.deletes:
		next.deletes, next.changed = true, nil
		return next
	}
	// InnoDB fails a statement whose cascade would update a table that it is updating, so this one found no row.
	for above := e; above != nil; above = above.cause {
		if above.table == l.child && !above.deletes {
			return nil
		}
	}
	return next
}

// setsNull tells how an effect that is no delete came about through a link.
func (e *effect) setsNull(l *link) bool { return e.cause.deletes || l.OnUpdate == model.SetNull }

// reach returns the effect's table, and all that it may go on to.
func (e *effect) reach() (tables []*table) {
	for effects := []*effect{e}; len(tables) < len(effects); {
		at := effects[len(tables)]
		tables = append(tables, at.table)
		for _, l := range at.table.children {
			if next := at.through(l); next != nil && !slices.ContainsFunc(effects, next.isLike) {
				effects = append(effects, next)
			}
		}
	}
	return tables
}

func (e *effect) isLike(other *effect) bool {
	return e.table == other.table && e.deletes == other.deletes && slices.Equal(e.changed, other.changed)
}

// nextRun returns how many of a table's changes from the first can be taken as one, and their effect, which is nil if they cannot cascade.
// Their children are looked up together, before any is changed, so no change of a run may affect what another finds.
func nextRun(t *table, changes []model.Change) (count int, e *effect) {
	first := &changes[0]
	if !first.Cascades || first.Before == nil {
		return 1, nil
	}
	e = &effect{table: t, deletes: first.After == nil}
	if first.Table.Unknown != "" || t.definition == nil {
		return 1, e
	}
	alike := func(c *model.Change) bool {
		return c.Table == first.Table && c.Cascades && c.Before != nil && (c.After == nil) == e.deletes
	}
	if e.deletes {
		// Without a key, a row's image finds it only once the cascades of the rows before have reached it.
		if t.mapping != nil && !t.mapping.Keyed && slices.ContainsFunc(t.children, func(l *link) bool { return l.cyclic }) {
			return 1, e
		}
		for count < len(changes) && alike(&changes[count]) {
			count++
		}
		return count, e
	}
	if e.changed = t.changedBy(first); e.changed == nil {
		return 1, nil
	}
	// No value of a column is both an old and a new one, so the order of the updates does not matter.
	type value struct {
		column int
		text   string
	}
	olds, news := map[value]bool{}, map[value]bool{}
	for ; count < len(changes) && alike(&changes[count]) && slices.Equal(t.changedBy(&changes[count]), e.changed); count++ {
		c := &changes[count]
		if slices.ContainsFunc(t.referenced, func(i int) bool { return !c.Before[i].Known() }) || count > 0 && (t.enforced || !t.judged) {
			return max(count, 1), e
		}
		for _, i := range e.changed {
			equality := t.definition.Columns[i].Equality()
			was, oldFolds := equality.Fold(c.Before[i].Text)
			now, newFolds := equality.Fold(c.After[i].Text)
			if olds[value{i, was}], news[value{i, now}] = true, true; !oldFolds || !newFolds || news[value{i, was}] || olds[value{i, now}] {
				return max(count, 1), e
			}
		}
	}
	return count, e
}

// changedBy returns the referenced columns that an update may change. InnoDB goes by their bytes.
func (t *table) changedBy(c *model.Change) (changed []int) {
	for _, i := range t.referenced {
		if c.After[i].Known() && c.After[i] != c.Before[i] {
			changed = append(changed, i)
		}
	}
	return changed
}
