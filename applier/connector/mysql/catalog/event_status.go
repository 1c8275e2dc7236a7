package catalog

import "binraft/applier/model"

// EventChange is what a statement does to a scheduled event's name and status.
type EventChange struct {
	// Verb is CREATE, ALTER or DROP.
	Verb string
	// Conditional is IF EXISTS or IF NOT EXISTS.
	Conditional bool
	// NewName is Name unless the statement renames the event.
	Name, NewName model.Name
	// Enabled is nil if the statement leaves the status as it is.
	Enabled *bool
}

// ParseEventChange reads CREATE, ALTER or DROP EVENT. For any other statement it returns false.
func ParseEventChange(sql string, session model.Session) (EventChange, bool) {
	p := newParser(sql, session)
	change := EventChange{Verb: p.OneOf("CREATE", "ALTER", "DROP")}
	if skipObjectPrefixes(p); change.Verb == "" || !p.Accept("EVENT") {
		return change, false
	}
	change.Conditional = p.condition()
	change.Name = p.tableName(session.Schema)
	change.NewName = change.Name
	if change.Verb == "CREATE" {
		change.Enabled = new(true)
	}
	for !p.AtEnd() && !p.Sees("DO") {
		switch {
		case p.Accept("RENAME TO"):
			change.NewName = p.tableName(session.Schema)
		case p.Sees("ENABLE", "DISABLE"):
			change.Enabled = new(p.Take().Is("ENABLE"))
		case p.Sees("("):
			p.Group()
		case p.Accept("@"): // a variable may be named like a keyword
			p.Take()
		default:
			p.Take()
		}
	}
	return change, p.Err == nil
}
