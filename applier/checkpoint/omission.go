package checkpoint

import (
	"regexp"

	"binraft/applier/model"
	"binraft/internal/gtid"
)

// MostLeftOut bounds State.LeftOut.
const MostLeftOut = 1000

const changePrefix = "a change to "

var omissionNote = regexp.MustCompile(`(?s)^(` + changePrefix + `)?(\w+) ([^.:]+)\.(.+?)(?:, of transaction \S+)?: `)

// Omission is a view, a routine, a trigger or an event that a job has left out.
type Omission struct {
	Kind string
	Name model.Name
	// Change tells that the statement was no plain CREATE, so a target may have an older form of the object.
	Change bool
	// Unlisted stands for all that came once the list was full, which may be a change to any object.
	Unlisted bool
}

// Note is the entry for State.LeftOut. The GTID is zero for an object of the copy.
func (o Omission) Note(id gtid.GTID, why string) string {
	what := o.Kind + " " + o.Name.String()
	if o.Change {
		what = changePrefix + what
	}
	if !id.IsZero() {
		what += ", of transaction " + id.String()
	}
	return what + ": " + why
}

// Omissions returns the objects that the entries of LeftOut name.
func (s *State) Omissions() (omissions []Omission) {
	for _, note := range s.LeftOut {
		if parts := omissionNote.FindStringSubmatch(note); parts != nil {
			omissions = append(omissions, Omission{Kind: parts[2], Name: model.Name{Schema: parts[3], Table: parts[4]}, Change: parts[1] != ""})
		}
	}
	if len(s.LeftOut) >= MostLeftOut {
		omissions = append(omissions, Omission{Unlisted: true})
	}
	return omissions
}
