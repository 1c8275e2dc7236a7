package checkpoint

import (
	"slices"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// MostLeftOut bounds State.LeftOut and State.Omitted.
const MostLeftOut = 1000

// Omission is a view, a routine, a trigger or an event that a job has left out.
type Omission struct {
	Kind string     `json:"kind,omitempty"`
	Name model.Name `json:"name,omitzero"`
	// Change tells that the statement was no plain CREATE, so a target may have an older form of the object.
	Change bool `json:"change,omitempty"`
	// Unlisted stands for all that State.Omitted lacks, which may be a change to any object.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Note is the entry for State.LeftOut. The GTID is zero for an object of the copy.
func (o Omission) Note(id gtid.GTID, why string) string {
	what := o.Kind + " " + o.Name.String()
	if o.Change {
		what = "a change to " + what
	}
	if !id.IsZero() {
		what += ", of transaction " + id.String()
	}
	return what + ": " + why
}

// Omit records an object as left out.
func (s *State) Omit(o Omission) {
	if len(s.Omitted) >= MostLeftOut {
		o = Omission{Unlisted: true}
	}
	if !slices.Contains(s.Omitted, o) {
		s.Omitted = append(s.Omitted, o)
	}
}

// Omissions returns the objects that the job has left out.
func (s *State) Omissions() []Omission {
	if s.Recorded < len(s.LeftOut) {
		return append(slices.Clip(s.Omitted), Omission{Unlisted: true})
	}
	return s.Omitted
}
