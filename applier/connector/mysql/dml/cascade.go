package dml

import (
	"maps"
	"slices"

	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// link is a foreign key that cascades, and what a delete and an update of its parent do to its child.
type link struct {
	child              model.Name
	onDelete, onUpdate Events
}

func actionOf(rule string, cascaded Events) Events {
	switch rule {
	case "CASCADE":
		return cascaded
	case "SET NULL":
		return Update
	}
	return 0
}

// links returns the ways into Server.Tables by parent, and the parents outside them whose own parents are not known.
func (t *tracer) links() (links map[model.Name][]link, unknown []model.Name) {
	links = map[model.Name][]link{}
	var outside []model.Name
	add := func(parent model.Name, l link) {
		if links[parent] = append(links[parent], l); t.Tables[parent] == nil {
			addTo(&outside, parent)
		}
	}
	addKnown := func(child model.Name) {
		for _, parent := range t.Programs.of(child.Schema).Parents[child.Table] {
			add(parent, link{child, Delete | Update, Update})
		}
	}
	for name, table := range t.Tables {
		if table.Unknown != "" {
			addKnown(name)
		}
		for _, key := range table.ForeignKeys {
			if key.Cascades() {
				add(t.Fold(key.Parent), link{name, actionOf(key.OnDelete, Delete), actionOf(key.OnUpdate, Update)})
			}
		}
	}
	for i := 0; i < len(outside); i++ {
		if addKnown(outside[i]); t.Programs.of(outside[i].Schema).facts(outside[i].Table)&KnownParents == 0 {
			unknown = append(unknown, outside[i])
		}
	}
	slices.SortFunc(unknown, model.Name.Compare)
	return links, unknown
}

// spread adds to what is done to some tables all that cascades from it, and returns the children that it reaches.
func spread(links map[model.Name][]link, events map[model.Name]Events) (children []model.Name) {
	for waiting := slices.Collect(maps.Keys(events)); len(waiting) > 0; waiting = waiting[1:] {
		for _, l := range links[waiting[0]] {
			var done Events
			if events[waiting[0]]&Delete != 0 {
				done |= l.onDelete
			}
			if events[waiting[0]]&Update != 0 {
				done |= l.onUpdate
			}
			if events[l.child]&done != done {
				events[l.child] |= done
				waiting, children = append(waiting, l.child), append(children, l.child)
			}
		}
	}
	slices.SortFunc(children, model.Name.Compare)
	return slices.Compact(children)
}

// cascade follows foreign keys from what is written. A cascade fires no trigger.
func (t *tracer) cascade() {
	if !slices.ContainsFunc(t.written, func(w Written) bool { return t.events[w.Table]&(Update|Delete) != 0 }) {
		return
	}
	links, unknown := t.links()
	for _, child := range spread(links, t.events) {
		t.note(child, "a foreign key")
	}
	for _, parent := range unknown {
		t.doubts = append(t.doubts, Doubt{Tables: spread(links, map[model.Name]Events{parent: Update | Delete}), What: "the foreign keys of " + parent.String(),
			Schema: parent.Schema, Needs: grants.Each(grants.Schema(parent.Schema), "", "TRIGGER")})
	}
}

// exposed returns the tables that a trigger or a function of a statement may write, if nothing is known of it.
func (t *tracer) exposed(statement Statement) (names []model.Name) {
	for name, table := range t.Tables {
		// MySQL lets neither write a table that the statement itself uses. A cascade from another table still can.
		used := statement.Opens && !statement.Opaque && slices.Contains(statement.Reads, name)
		if t.ForeignKeys && (table.Unknown != "" || slices.ContainsFunc(table.ForeignKeys, model.ForeignKey.Cascades)) || t.Accessed(name.Schema) && !used {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, model.Name.Compare)
	return names
}
