package cascade

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// plan is how a link's rows are found on the targets.
type plan struct {
	// obstacle says why they cannot be, if so.
	obstacle string
	children *search
	// parents is set if a key must be shown to belong to one row of a merged parent.
	parents *search
}

func newPlan(router *pipeline.Router, l *link) *plan {
	m := l.child.mapping
	switch {
	case m == nil:
		return &plan{obstacle: "that table is not in the job, and cascades go on from it"}
	case l.referenced == nil:
		return &plan{obstacle: "the columns that it refers to are not known"}
	case m.Holds(l.Columns) == nil:
		return &plan{obstacle: "its rule drops or computes a column of the key"}
	}
	shared, told := router.TellApart(m, l.ForeignKey)
	if !told {
		return &plan{obstacle: fmt.Sprintf("nothing tells its rows in %s from those of the tables that it merges with", m.Shape.Name)}
	}
	p := &plan{children: newSearch(router, m, m.Holds(l.Columns), router.Marks(m))}
	if parent := l.parent.mapping; shared {
		p.parents = newSearch(router, parent, parent.Holds(l.ParentColumns), nil)
	}
	return p
}

// derivation works out an effect's changes of the rows that a search finds on one target.
type derivation struct {
	link    *link
	effect  *effect
	mapping *pipeline.Mapping
	rules   *rules.Rules
	target  []int
	// revision is zero for a delete.
	revision pipeline.Revision
	// goesOn tells that the effect may go on from these rows, and moves that they may move to other shards.
	goesOn, moves bool
	// needed are the columns that a row must be found with.
	needed []int
	// values has, for each key of the search, what its rows get. It has the source's columns, of which the others are absent.
	values []model.Row
}

// newDerivation fails with *unknown.
func (r *Repeater) newDerivation(target []int, l *link, e *effect) (*derivation, error) {
	if l.plan == nil {
		l.plan = newPlan(r.Router, l)
	}
	if l.plan.obstacle != "" {
		return nil, &unknown{why: l.plan.obstacle}
	} else if !r.isBehind(l.child) {
		return nil, &unknown{why: "the targets have that table as of another moment than those that the cascade goes on to"}
	}
	m := l.child.mapping
	d := &derivation{link: l, effect: e, mapping: m, rules: r.Router.Sources[m.Source].Rules, target: target}
	var inputs []int
	for _, below := range l.child.children {
		if next := e.through(below); next != nil && len(r.reached(next)) > 0 {
			d.goesOn, inputs = true, append(inputs, below.referenced...)
		}
	}
	if !e.deletes {
		if err := d.planUpdate(r.Router); err != nil {
			return nil, err
		}
	}
	for i := range m.Shape.Columns {
		if origin := m.Origin(i); d.moves || slices.Contains(inputs, origin) || slices.Contains(d.revision.Inputs, origin) {
			d.needed = append(d.needed, i)
		}
	}
	return d, nil
}

func (d *derivation) planUpdate(router *pipeline.Router) error {
	var obstacle string
	l := d.link
	d.revision, obstacle = d.mapping.Revision(d.effect.changed, func(column *model.Column) bool {
		return !slices.ContainsFunc(d.target, func(shard int) bool {
			found := l.found[shard]
			return found == nil || found.Index(column.Name) >= 0 && found.Columns[found.Index(column.Name)].Generated == ""
		})
	})
	if obstacle != "" {
		return &unknown{why: obstacle}
	}
	// A key that cannot be turned off refuses the children's new value before their parent has it.
	if !d.effect.setsNull(l) && slices.ContainsFunc(d.target, func(shard int) bool { return !router.Shards[shard].URL.Can.Cascades && l.keysOn(shard) != nil }) {
		return &unknown{why: "the target has a foreign key of its own there, and not all the others that the cascades take"}
	}
	d.moves = d.mapping.Route.Moves(d.revision.Changed, len(d.target))
	return nil
}

// takeParents returns the keys of their children.
func (d *derivation) takeParents(parents []row) (*keySet, error) {
	l, width := d.link, len(d.link.child.definition.Columns)
	keys := l.plan.children.comparer.newSet()
	for _, parent := range parents {
		key, old, now := parent.Old.Pick(l.referenced), make(model.Row, width), make(model.Row, width)
		if !isKnown(key) {
			return nil, &unknown{why: "neither the log nor the targets have its parent's key"}
		}
		for j, i := range l.columns {
			from, to := &l.parent.definition.Columns[l.referenced[j]], &l.child.definition.Columns[i]
			if key[j] = inChild(from, to, key[j], false); to.Equality().Exact && !to.Equality().Pads {
				old[i] = key[j] // the children may spell any other otherwise
			}
			switch {
			case d.effect.deletes:
			case d.effect.setsNull(l):
				now[i].Kind = model.Null
			case parent.New[l.referenced[j]] != parent.Old[l.referenced[j]]:
				now[i] = inChild(from, to, parent.New[l.referenced[j]], true)
			}
		}
		if _, added := keys.add(key); !added || d.effect.deletes {
			continue
		}
		if d.values = append(d.values, now); d.mapping.Route.MayAdmit(old, overlaid(old, now), d.revision.Changed) {
			return nil, &unknown{why: "rows that its `where` has left out may now pass it"}
		}
	}
	return keys, nil
}

// inChild returns a parent's value as the child's column has it. InnoDB copies the bytes of a new one, with a CHAR's padding.
func inChild(from, to *model.Column, v model.Value, copied bool) model.Value {
	switch class := to.Class(); {
	case v.Kind != model.Present:
	case class == model.Text && to.Type == "char" && copied:
		v.Text = strings.TrimRight(v.Text, " ")
	case class == model.Text && from.Type == "char" && copied:
		v.Text += strings.Repeat(" ", max(0, from.Length-len(v.Text)))
	case class.IsTemporal() && from.Scale != to.Scale:
		if converted, err := to.Parse(v.Text); err == nil {
			return converted
		}
	}
	return v
}

// overlaid returns a row with the known values of another.
func overlaid(base, top model.Row) model.Row {
	both := slices.Clone(base)
	for i, v := range top {
		if v.Known() {
			both[i] = v
		}
	}
	return both
}

// derive returns what becomes of a row, unless it stays as it is.
func (d *derivation) derive(found match) (child row, changes bool, err error) {
	m := d.mapping
	child = row{Before: found.row, From: found.shard, To: found.shard}
	if d.effect.deletes && !d.goesOn {
		return child, true, nil
	}
	old := make(model.Row, len(m.From.Columns))
	for i, v := range found.row {
		if origin := m.Origin(i); origin >= 0 && v.Known() {
			old[origin] = v
		}
	}
	var now model.Row
	if !d.effect.deletes {
		if now = overlaid(old, d.values[found.key]); slices.Equal(now, old) {
			return child, false, nil
		} else if err := d.revise(&child, now); err != nil {
			return child, false, err
		}
	}
	if d.goesOn {
		child.Old, child.New = old, now
	}
	return child, true, nil
}

// revise gives a row its After and its shard, from its new values in the source's columns.
func (d *derivation) revise(child *row, now model.Row) (err error) {
	m := d.mapping
	for _, i := range d.revision.Changed[len(d.effect.changed):] {
		now[i] = model.Value{}
	}
	for _, i := range d.revision.Generated {
		if now[i], err = d.rules.Generate(m.From, &m.From.Columns[i], now); endpoint.IsRetryable(err) {
			return err
		} else if err != nil || !now[i].Known() {
			return &unknown{why: fmt.Sprintf("it cannot compute column %s, which is generated from the key", m.From.Columns[i].Name)}
		}
	}
	revised, shard, err := m.Route.Revise(now, d.revision.Changed, len(d.target))
	switch {
	case endpoint.IsRetryable(err):
		return err
	case err != nil:
		return &unknown{why: fmt.Sprintf("its rule fails for a changed row (%v)", err)}
	case shard == rules.Dropped:
		return nil
	case shard != rules.Stays:
		child.To = d.target[shard]
	}
	child.After = overlaid(child.Before, m.Widen(revised))
	for i := range child.After {
		if origin := m.Origin(i); slices.Contains(d.revision.Changed, origin) && !now[origin].Known() {
			child.After[i] = model.Value{}
		}
	}
	return nil
}
