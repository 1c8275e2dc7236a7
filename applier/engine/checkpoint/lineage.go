package checkpoint

import (
	"slices"

	"binraft/applier/model"
)

// Lineage is what a job has learnt from a source's DDL, and that neither its file nor the definitions tell.
type Lineage struct {
	Inherited []Inheritance `json:"inherited,omitempty"`
	// Published has the objects whose definitions went out as messages, so that their ends may.
	Published []Object `json:"published,omitempty"`
	// Orphans are target tables that keep the rows of a table which has left the job, by a rename or by an edit of its file.
	Orphans []model.Name `json:"orphans,omitempty"`
	// Working has the tables that an online schema change has made beside one of the job's. No pattern selects them.
	Working []model.Name `json:"working,omitempty"`
	// Rebuilds are the changes among those that the job has seen from their start.
	Rebuilds []*Rebuild `json:"rebuilds,omitempty"`
	// Vacated has the definitions of the latest Orphans.
	Vacated []*model.Table `json:"vacated,omitempty"`
}

// A Lineage is copied for each statement, so its methods replace its lists and never change one.

// Leave notes that the job no longer fills a target table, which keeps its rows.
func (l *Lineage) Leave(shape *model.Table) {
	// A table's successor mostly comes with the next statement.
	const mostVacated = 4
	l.Reclaim(shape.Name)
	l.Orphans, l.Vacated = append(l.Orphans, shape.Name), append(l.Vacated[max(0, len(l.Vacated)+1-mostVacated):], shape)
}

// Reclaim takes a target table off the Orphans.
func (l *Lineage) Reclaim(name model.Name) {
	l.Orphans = slices.DeleteFunc(slices.Clone(l.Orphans), func(other model.Name) bool { return other == name })
	l.Vacated = slices.DeleteFunc(slices.Clone(l.Vacated), func(t *model.Table) bool { return t.Name == name })
}

// Orphan returns the definition of one of the Orphans.
func (l *Lineage) Orphan(name model.Name) *model.Table {
	if i := slices.IndexFunc(l.Vacated, func(t *model.Table) bool { return t.Name == name }); i >= 0 {
		return l.Vacated[i]
	}
	return &model.Table{Name: name, Unknown: "it has left the job"}
}

// EndWork notes that a name is no longer that of a working table.
func (l *Lineage) EndWork(name model.Name) {
	l.Working = slices.DeleteFunc(slices.Clone(l.Working), func(other model.Name) bool { return other == name })
	l.Rebuilds = slices.DeleteFunc(slices.Clone(l.Rebuilds), func(r *Rebuild) bool { return r.Ghost == name })
}

// Inheritance says that a table follows the rule for the name From: it was renamed from that table, or created like it.
type Inheritance struct {
	Table model.Name `json:"table"`
	From  model.Name `json:"from"`
	// Gone, where Table is From, names columns that the rule drops and that the source has since dropped too.
	Gone []string `json:"gone,omitempty"`
}

// Object is a view, a routine, a trigger or an event.
type Object struct {
	Kind string     `json:"kind"`
	Name model.Name `json:"name"`
}

// format is the lowest that has all of the state. A binraft that knows only format 1 would
// drop an inherited rule and publish what that withholds, so it must refuse such a checkpoint.
// One that knows only format 2 would take the tables of a resync or of a Refresh for equal, and send the changes of working tables.
func (s *State) format() int {
	if len(s.Resyncs)+len(s.Runs) > 0 || s.Zone != "" || slices.ContainsFunc(s.Sources, func(at Source) bool { return len(at.Lineage.Working) > 0 || at.refreshes() }) {
		return 3
	}
	for i := range s.Sources {
		if len(s.Sources[i].Lineage.Inherited) > 0 {
			return 2
		}
	}
	return 1
}
