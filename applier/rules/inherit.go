package rules

import (
	"maps"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// A rule names tables, but what it withholds is data. So its where, columns and shard_by stay with
// a table that is renamed, and pass to a copy of it. Its `to` does not: that is about the name.

// inheritedRules has, by a table's folded name, the name whose rule it has inherited.
type inheritedRules map[model.Name]model.Name

// origin returns the name whose rule applies to a table's rows: its own, an inherited one, or that of the table it shadows.
func (r *Rules) origin(inherited inheritedRules, name model.Name) model.Name {
	if r.ruleFor(name).overridesInherited() {
		return name
	} else if from, inherits := inherited[r.fold(name)]; inherits {
		return from
	}
	for _, base := range shadowedTables(name) {
		if from := r.origin(inherited, base); r.ruleFor(from).mayWithhold() {
			return from
		}
	}
	return name
}

func (r *Rules) ruledBy(inherited inheritedRules, table *model.Table) ruledTable {
	return ruledTable{table, r.ruleFor(r.origin(inherited, table.Name))}
}

// originOf is origin for one definition. The caller holds the mutex.
func (r *Rules) originOf(table *model.Table) model.Name {
	if from, found := r.pendingOrigins[table]; found {
		return from
	}
	return r.origin(r.inherited, table.Name)
}

// Inherit says which tables have the rules of others, from now on.
func (r *Rules) Inherit(list []checkpoint.Inheritance) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.inherited, r.gone, r.pendingOrigins = inheritedRules{}, droppedColumns{}, nil
	for _, child := range list {
		if len(child.Gone) > 0 {
			r.gone[r.fold(child.From)] = child.Gone
		} else {
			r.inherited[r.fold(child.Table)] = child.From
		}
	}
}

// Inherited returns what Inherit was last given.
func (r *Rules) Inherited() []checkpoint.Inheritance {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return listInherited(r.inherited, r.gone)
}

// CopyMatching copies the case setting, the inherited rules and the hidden tables of other Rules for the same source.
func (r *Rules) CopyMatching(other *Rules) {
	r.IgnoreCase(other.ignoresCase.Load())
	r.Inherit(other.Inherited())
	r.hidden.Store(other.hidden.Load())
}

// listInherited returns both maps in the form that a checkpoint stores.
func listInherited(inherited inheritedRules, gone droppedColumns) (list []checkpoint.Inheritance) {
	for _, name := range slices.SortedFunc(maps.Keys(inherited), model.Name.Compare) {
		list = append(list, checkpoint.Inheritance{Table: name, From: inherited[name]})
	}
	for _, name := range slices.SortedFunc(maps.Keys(gone), model.Name.Compare) {
		list = append(list, checkpoint.Inheritance{Table: name, From: name, Gone: gone[name]})
	}
	return list
}

// Statement is DDL with the context that Follow needs.
type Statement struct {
	*model.DDL
	// Before has the source's tables before it.
	Before *catalog.Catalog
	// Fills is true for CREATE TABLE ... SELECT, of which the log has only the definition and the rows.
	Fills bool
}

// Follow returns what is inherited after a statement, to be given to Inherit once the job has passed it. Bind knows
// the statement's new definitions at once. The error says that the job would go on to send what a rule withholds.
func (r *Rules) Follow(s Statement) ([]checkpoint.Inheritance, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next := inheritedRules{}
	maps.Copy(next, r.inherited)
	r.pendingOrigins = map[*model.Table]model.Name{}
	for _, change := range s.Tables {
		if change.After == nil || len(r.rules) == 0 {
			continue
		}
		var parent ruledTable
		switch {
		case change.Before != nil:
			parent = r.ruledBy(next, change.Before)
			r.recordRename(next, change.Before.Name, change.After.Name)
		case s.Template != nil:
			if parent = r.ruledBy(next, s.Template); parent.withholds() {
				r.inheritRule(next, r.origin(next, s.Template.Name), change.After.Name)
			}
		}
		if change.Before == nil && !parent.withholds() && !r.hasEffect(r.ruledBy(next, change.After)) {
			delete(next, r.fold(change.After.Name)) // an unrelated table has taken the name of a dropped one that had inherited a rule
		}
		r.pendingOrigins[change.After] = r.origin(next, change.After.Name)
		if role, _ := WorkingTable(change.After.Name); change.Before != nil && (role == Ghost || r.Selects(change.After.Name)) {
			r.recordDroppedColumns(r.pendingOrigins[change.After], change)
		}
		if !r.Selects(change.After.Name) {
			continue
		}
		child := r.ruledBy(next, change.After)
		if err := child.checkWithholdsLike(parent, byID); err != nil {
			return nil, err
		}
		if change.Before != nil {
			if err := r.checkAddedColumns(s, change, child); err != nil {
				return nil, err
			}
		}
		if change.Before == nil && s.Template == nil || change.Before != nil && change.Before.Name != change.After.Name {
			for _, other := range s.Before.Tables() {
				if err := r.checkNewTable(s, change, child, r.ruledBy(r.inherited, other)); err != nil {
					return nil, err
				}
			}
		}
	}
	if s.MovesRows && len(s.Tables) == 2 {
		for i, change := range s.Tables {
			if partner := s.Tables[1-i].After; r.Selects(partner.Name) {
				if err := r.ruledBy(next, partner).checkWithholdsLike(r.ruledBy(next, change.After), byName); err != nil {
					return nil, err
				}
			}
		}
	}
	return listInherited(next, r.gone), nil
}

func (r *Rules) recordRename(inherited inheritedRules, from, to model.Name) {
	if from == to {
		return
	}
	origin := r.origin(inherited, from)
	delete(inherited, r.fold(from))
	delete(inherited, r.fold(to))
	r.inheritRule(inherited, origin, to)
}

// inheritRule gives a table the rule for origin, unless it has its own. A broadcast rule is never inherited,
// as it decides which source a table is read from.
func (r *Rules) inheritRule(inherited inheritedRules, origin, child model.Name) {
	if rule := r.ruleFor(origin); rule.transformsRows() && !rule.Broadcast && !r.ruleFor(child).overridesInherited() && r.origin(inherited, child) != origin {
		inherited[r.fold(child)] = origin
	}
}

// hasEffect tells whether a rule has something to withhold in a table, and finds the columns that its filter reads.
func (r *Rules) hasEffect(t ruledTable) bool {
	where, err := compile("where", t.rule.Where, t.Table, r.lookups)
	return where != nil && err == nil || len(t.hidden()) > 0
}

// InheritedBefore returns what is inherited at a position before the present, given the tables' changes since, in the log's order.
// A rule is written for today's name, and must also hold for the rows that the table had under an earlier one.
func (r *Rules) InheritedBefore(changes []model.TableChange) ([]checkpoint.Inheritance, error) {
	earlier := inheritedRules{}
	for _, change := range slices.Backward(changes) {
		from, to := change.Before.Name, change.After.Name
		origin := r.origin(earlier, to)
		if err := r.checkEarlierName(change, r.ruleFor(origin)); err != nil {
			return nil, err
		} else if from == to {
			continue
		}
		if delete(earlier, r.fold(to)); r.ruleFor(origin).mayWithhold() {
			r.inheritRule(earlier, origin, from)
		}
	}
	return listInherited(earlier, nil), nil
}

// MayWithhold tells whether some rule filters rows, or drops or computes a column.
func (r *Rules) MayWithhold() bool { return slices.ContainsFunc(r.rules, (*rule).mayWithhold) }

// droppedColumns lists, by a rule's folded table name, the columns that both the rule and the source have dropped.
// Only these may be missing from a table: any other might be misspelt, or be there under a new name.
type droppedColumns map[model.Name][]string

// recordDroppedColumns records the columns that an ALTER drops and that the rule for origin drops too. The caller holds the mutex.
func (r *Rules) recordDroppedColumns(origin model.Name, change model.TableChange) {
	key := r.fold(origin)
	for _, written := range r.ruleFor(origin).Columns {
		at := change.Before.Index(written.Name)
		if written.Expression != "" || at < 0 || change.After.Unknown != "" || model.HasName(r.gone[key], written.Name) {
			continue
		}
		if change.After.ColumnByID(change.Before.Columns[at].ID) == nil {
			r.gone[key] = append(slices.Clone(r.gone[key]), written.Name)
		}
	}
}
