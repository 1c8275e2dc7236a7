package checkpoint

import "binraft/applier/model"

// Lineage is what a job has learnt from a source's DDL, and that neither its file nor the definitions tell.
type Lineage struct {
	Inherited []Inheritance `json:"inherited,omitempty"`
	// Published has the objects whose definitions went out as messages, so that their ends may.
	Published []Object `json:"published,omitempty"`
	// Orphans are target tables that keep the rows of a table which was renamed out of the job.
	Orphans []model.Name `json:"orphans,omitempty"`
	// Working has the tables that an online schema change has made beside one of the job's. No pattern selects them.
	Working []model.Name `json:"working,omitempty"`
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
func (s *State) format() int {
	for i := range s.Sources {
		if len(s.Sources[i].Lineage.Inherited) > 0 {
			return 2
		}
	}
	return 1
}
