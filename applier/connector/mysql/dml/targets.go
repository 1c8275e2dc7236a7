package dml

import (
	"slices"
	"strings"

	"binraft/applier/model"
)

// insert reads INSERT or REPLACE up to its table.
func (s *scanner) insert(in *scope) {
	events := Insert
	if s.take().Is("REPLACE") {
		events |= Delete
	}
	s.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
	in.inserted = s.name()
	addTo(&s.Writes, Write{Table: in.inserted, Events: events})
}

// load reads LOAD DATA or LOAD XML up to its table.
func (s *scanner) load() {
	events := Insert
	if s.skipPast("REPLACE", "INTO").Is("REPLACE") {
		events |= Delete
	}
	s.skipPast("TABLE")
	addTo(&s.Writes, Write{Table: s.name(), Events: events})
}

// tables reads the list of tables that comes next, up to one of the words.
func (s *scanner) tables(outer *scope, words ...string) []reference {
	in := scope{queries: 1, common: slices.Clip(outer.common), listing: true, expects: true}
	s.until(&in, words...)
	return in.references
}

// update reads an UPDATE to the end of its assignments.
func (s *scanner) update(in *scope) {
	s.skip("LOW_PRIORITY", "IGNORE")
	references := s.tables(in, "SET")
	if !s.accept("SET") {
		s.failed = true
	}
	for more := true; more && !s.failed; more = s.accept(",") {
		path := s.path()
		if len(path) == 0 {
			s.failed = true
			return
		}
		write := Write{Events: Update}
		if len(path) == 1 && len(references) > 1 {
			write.Column = s.decode(path[0])
		}
		s.writeTo(references, path[:len(path)-1], write)
		s.until(in, ",", "WHERE", "ORDER", "LIMIT", ";")
	}
}

// delete reads a DELETE to the end of its tables.
func (s *scanner) delete(in *scope) {
	s.skip("LOW_PRIORITY", "QUICK", "IGNORE")
	if s.last.Is("QUICK") && s.next.Is(".", ",") { // that word is not reserved
		s.failed = true
	}
	single := s.accept("FROM")
	var targets [][]string
	for more := true; more && len(targets) < mostNames; more = s.accept(",") {
		targets = append(targets, s.path())
	}
	if single && !s.next.Is("USING") {
		addTo(&s.Writes, Write{Table: s.nameOf(targets[0]), Events: Delete})
		return
	} else if !s.accept("FROM", "USING") {
		s.failed = true
	}
	references := s.tables(in, "WHERE", ";")
	for _, target := range targets {
		s.writeTo(references, target, Write{Events: Delete})
	}
}

// writeTo notes a write of the references that a path names. One that names none, as an empty one does, may mean any.
func (s *scanner) writeTo(references []reference, path []string, write Write) {
	named := slices.DeleteFunc(slices.Clone(references), func(r reference) bool { return !s.names(path, r) })
	if len(named) == 0 {
		named = references
	}
	for _, r := range named {
		if write.Table = r.table; r.table != (model.Name{}) {
			addTo(&s.Writes, write)
		}
	}
}

func (s *scanner) names(path []string, r reference) bool {
	if len(path) == 0 {
		return false
	}
	name := s.nameOf(path)
	if len(path) == 2 && name.Schema != r.table.Schema {
		return false
	} else if r.alias == "" {
		return name.Table == r.table.Table
	}
	alias := s.decode(r.alias)
	return name.Table == alias || s.IgnoresCase && strings.EqualFold(name.Table, alias)
}
