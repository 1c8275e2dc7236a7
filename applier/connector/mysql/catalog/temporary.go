package catalog

import (
	"slices"
	"time"

	"binraft/applier/model"
)

// A server that crashes logs no DROP of its temporary tables, and then gives out the same thread ids again.
// So they are forgotten after a while, and when there are many. A write then counts as one of the base table.
const (
	temporaryLife = 24 * time.Hour
	mostTemporary = 1024
)

// Thread is a session that has logged a statement which depends on it, as one does that uses a temporary table.
type Thread struct {
	Server uint32 `json:"server"`
	ID     uint32 `json:"id"`
}

// temporary is a temporary table. Only a session in statement format logs those.
type temporary struct {
	Thread Thread     `json:"thread"`
	Name   model.Name `json:"name"`
	Since  time.Time  `json:"since"`
	// Shadows tells that the catalog had a table of its name.
	Shadows bool `json:"shadows,omitempty"`
}

// IsTemporary tells whether a name stands for a temporary table in a thread.
func (c *Catalog) IsTemporary(thread Thread, name model.Name, now time.Time) bool {
	return slices.ContainsFunc(c.temporary, func(t temporary) bool {
		return t.Thread == thread && t.Name == c.Fold(name) && now.Sub(t.Since) < temporaryLife && (t.Shadows || c.Table(name) == nil)
	})
}

// FollowTemporary returns the catalog after DDL on a thread's temporary tables, and the names that this uses: none for another statement.
func (c *Catalog) FollowTemporary(sql string, session model.Session, thread Thread, now time.Time, schemas func(string) bool) (*Catalog, []model.Name) {
	var dropped, created []model.Name
	if p := newParser(sql, session); p.Accept("CREATE TEMPORARY TABLE") {
		p.condition()
		created = append(created, p.tableName(session.Schema))
	} else if p.Accept("DROP TEMPORARY TABLE", "DROP TEMPORARY TABLES") {
		for p.condition(); len(dropped) == 0 || p.Accept(","); {
			dropped = append(dropped, p.tableName(session.Schema))
		}
	} else if s, err := readStatement(p); err != nil || s.kind != model.AlterTable && s.kind != model.TruncateTable {
		return c, nil
	} else if name := s.names[0]; !c.IsTemporary(thread, name, now) && (c.Table(name) != nil || !schemas(c.stored(name).Schema)) {
		return c, nil // otherwise the table is known to be temporary, or no base table has its name
	} else if s.alteration.renameTo == (model.Name{}) {
		return c, s.names
	} else {
		dropped, created = s.names, []model.Name{s.alteration.renameTo}
	}
	next, names := *c, slices.Concat(dropped, created)
	next.temporary = slices.DeleteFunc(slices.Clone(c.temporary), func(t temporary) bool {
		return now.Sub(t.Since) >= temporaryLife || t.Thread == thread && slices.ContainsFunc(names, func(name model.Name) bool { return c.Fold(name) == t.Name })
	})
	for _, name := range created {
		next.temporary = append(next.temporary, temporary{Thread: thread, Name: c.Fold(name), Since: now.UTC(), Shadows: c.Table(name) != nil})
	}
	next.temporary = next.temporary[max(0, len(next.temporary)-mostTemporary):]
	return &next, names
}
