package rules

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// A rule names tables, but what it withholds is data. So its where, columns and shard_by stay with
// a table that is renamed, and pass to a copy of it. Its `to` does not: that is about the name.

// shadowName is how gh-ost, pt-online-schema-change and Spirit name the table that they build, and the one that it replaces.
var shadowName = regexp.MustCompile(`(?s)^(_.+?)_(?:gho|new|old|del|\d{14}_del|old_\d{8}_\d{6})$`)

// shadowed returns the tables whose shadow a table may be, by its name.
func shadowed(name model.Name) (bases []model.Name) {
	if !strings.HasPrefix(name.Table, "_") {
		return nil
	}
	if parts := shadowName.FindStringSubmatch(name.Table); parts != nil {
		for base := parts[1]; len(base) > 1 && base[0] == '_'; base = base[1:] {
			bases = append(bases, model.Name{Schema: name.Schema, Table: base[1:]})
		}
	}
	return bases
}

// heirs has, by a table's folded name, the name whose rule it has inherited.
type heirs map[model.Name]model.Name

// origin returns the name whose rule shapes a table's rows.
func (r *Rules) origin(inherited heirs, name model.Name) model.Name {
	if r.ruleFor(name).decides() {
		return name
	} else if from, inherits := inherited[r.fold(name)]; inherits {
		return from
	}
	for _, base := range shadowed(name) {
		if from := r.origin(inherited, base); r.ruleFor(from).mayWithhold() {
			return from
		}
	}
	return name
}

// originOf is origin for one definition. The caller holds the mutex.
func (r *Rules) originOf(table *model.Table) model.Name {
	if from, found := r.arriving[table]; found {
		return from
	}
	return r.origin(r.inherited, table.Name)
}

// Inherit says which tables have the rules of others, from now on.
func (r *Rules) Inherit(list []checkpoint.Inheritance) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.inherited, r.gone, r.arriving = heirs{}, goneColumns{}, nil
	for _, heir := range list {
		if len(heir.Gone) > 0 {
			r.gone[r.fold(heir.From)] = heir.Gone
		} else {
			r.inherited[r.fold(heir.Table)] = heir.From
		}
	}
}

// Inherited returns what Inherit was last given.
func (r *Rules) Inherited() []checkpoint.Inheritance {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return append(r.inherited.list(), r.gone.list()...)
}

// Imitate takes over what other rules for the same source have been told of its names.
func (r *Rules) Imitate(other *Rules) {
	r.IgnoreCase(other.ignoresCase.Load())
	r.Inherit(other.Inherited())
}

func (h heirs) list() (list []checkpoint.Inheritance) {
	for _, name := range slices.SortedFunc(maps.Keys(h), model.Name.Compare) {
		list = append(list, checkpoint.Inheritance{Table: name, From: h[name]})
	}
	return list
}

// Statement is DDL with what surrounds it.
type Statement struct {
	*model.DDL
	// Before has the source's tables before it.
	Before *catalog.Catalog
	// Fills tells a CREATE TABLE ... SELECT, of which the log has only the definition and the rows.
	Fills bool
}

// Follow returns what is inherited after a statement, to be given to Inherit once the job has passed it. Bind knows
// the statement's new definitions at once. The error says that the job would go on to send what a rule withholds.
func (r *Rules) Follow(s Statement) ([]checkpoint.Inheritance, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next := heirs{}
	maps.Copy(next, r.inherited)
	r.arriving = map[*model.Table]model.Name{}
	ruled := func(inherited heirs, table *model.Table) ruledTable {
		return ruledTable{table, r.ruleFor(r.origin(inherited, table.Name))}
	}
	for _, change := range s.Tables {
		if change.After == nil || len(r.rules) == 0 {
			continue
		}
		var parent ruledTable
		switch {
		case change.Before != nil:
			parent = ruled(next, change.Before)
			r.noteRename(next, change.Before.Name, change.After.Name)
		case s.Template != nil:
			if parent = ruled(next, s.Template); parent.withholds() {
				r.bequeath(next, r.origin(next, s.Template.Name), change.After.Name)
			}
		}
		if change.Before == nil && !parent.withholds() && !r.suits(ruled(next, change.After)) {
			delete(next, r.fold(change.After.Name)) // an unrelated table has taken a dropped heir's name
		}
		r.arriving[change.After] = r.origin(next, change.After.Name)
		if !r.Selects(change.After.Name) {
			continue
		}
		child := ruled(next, change.After)
		if err := child.keepsSecretsOf(parent, byID); err != nil {
			return nil, err
		}
		if change.Before != nil {
			r.noteGone(r.arriving[change.After], change)
			if err := r.vetGrowth(s, change, child); err != nil {
				return nil, err
			}
		}
		if change.Before == nil && s.Template == nil || change.Before != nil && change.Before.Name != change.After.Name {
			for _, other := range s.Before.Tables() {
				if err := r.vetNewcomer(s, change, child, ruled(r.inherited, other)); err != nil {
					return nil, err
				}
			}
		}
	}
	if s.MovesRows && len(s.Tables) == 2 {
		for i, change := range s.Tables {
			if partner := s.Tables[1-i].After; r.Selects(partner.Name) {
				if err := ruled(next, partner).keepsSecretsOf(ruled(next, change.After), byName); err != nil {
					return nil, err
				}
			}
		}
	}
	return append(next.list(), r.gone.list()...), nil
}

func (r *Rules) noteRename(inherited heirs, from, to model.Name) {
	if from == to {
		return
	}
	origin := r.origin(inherited, from)
	delete(inherited, r.fold(from))
	delete(inherited, r.fold(to))
	r.bequeath(inherited, origin, to)
}

// bequeath gives a table the rule for origin, unless it has one. Broadcast decides which source a name is read from, so it cannot pass.
func (r *Rules) bequeath(inherited heirs, origin, heir model.Name) {
	if rule := r.ruleFor(origin); rule.shapes() && !rule.Broadcast && !r.ruleFor(heir).decides() && r.origin(inherited, heir) != origin {
		inherited[r.fold(heir)] = origin
	}
}

// suits tells whether a rule has something to withhold in a table, and finds the columns that its filter reads.
func (r *Rules) suits(t ruledTable) bool {
	where, err := compile("where", t.rule.Where, t.Table, r.lookups)
	return where != nil && err == nil || len(t.hidden()) > 0
}

// Foresee returns what is inherited at a position before the present, given the tables' changes since, in the log's order.
// A rule is written for today's name, and must also hold for the rows that the table had under an earlier one.
func (r *Rules) Foresee(changes []model.TableChange) ([]checkpoint.Inheritance, error) {
	earlier := heirs{}
	for _, change := range slices.Backward(changes) {
		from, to := change.Before.Name, change.After.Name
		origin := r.origin(earlier, to)
		if err := r.vetPast(change, r.ruleFor(origin)); err != nil {
			return nil, err
		} else if from == to {
			continue
		}
		if delete(earlier, r.fold(to)); r.ruleFor(origin).mayWithhold() {
			r.bequeath(earlier, origin, from)
		}
	}
	return earlier.list(), nil
}

// MayWithhold tells whether some rule filters rows, or drops or computes a column.
func (r *Rules) MayWithhold() bool { return slices.ContainsFunc(r.rules, (*rule).mayWithhold) }
