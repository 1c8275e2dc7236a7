package dml

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"binraft/applier/model"
)

// Facts is a set of things that are known.
type Facts uint8

// The members of Facts. Each says that the Schema has all there is of something, so that what it lacks does not exist.
const (
	KnownViews Facts = 1 << iota
	KnownTriggers
	KnownParents
	KnownRoutines

	knownTable = KnownViews | KnownTriggers | KnownParents
)

// Programs is what is known, at one point of the log, of all that lets a statement write tables which it does not name:
// views, triggers, routines and cascading foreign keys. It has them by schema, and all its names are folded as Syntax does.
// It never changes: an edit returns another, which shares the schemas that stayed the same.
type Programs map[string]*Schema

// Schema is the part of Programs for one schema.
type Schema struct {
	// Known holds for every name that Tables lacks.
	Known  Facts            `json:"known,omitempty"`
	Tables map[string]Facts `json:"tables,omitempty"`

	Views    map[string]Body    `json:"views,omitempty"`
	Triggers map[string]Trigger `json:"triggers,omitempty"`
	// The names of routines are in lower case.
	Functions  map[string]Body `json:"functions,omitempty"`
	Procedures map[string]Body `json:"procedures,omitempty"`
	// Parents has, for a table, those whose changes may cascade into it.
	Parents map[string][]model.Name `json:"parents,omitempty"`
}

// Trigger is a trigger. One of which only the name is known has no Table.
type Trigger struct {
	Table  string `json:"table,omitempty"`
	Events Events `json:"events"`
	Body
}

// of returns a schema, which is empty if nothing is known of it.
func (p Programs) of(schema string) Schema {
	if s := p[schema]; s != nil {
		return *s
	}
	return Schema{}
}

func (s Schema) facts(table string) Facts {
	if facts, found := s.Tables[table]; found {
		return facts
	}
	return s.Known & knownTable
}

// Know records what is known of one table.
func (s *Schema) Know(table string, facts Facts) {
	if delete(s.Tables, table); facts != s.facts(table) {
		put(&s.Tables, table, facts)
	}
}

// AddParent records a foreign key that cascades.
func (s *Schema) AddParent(table string, parent model.Name) {
	parents := slices.Clone(s.Parents[table])
	addTo(&parents, parent)
	put(&s.Parents, table, parents)
}

// Define records a view, a trigger, a function or a procedure by the statement that creates it, which is empty if it cannot be had.
func (s *Schema) Define(kind, name, sql string, syntax Syntax) {
	t := newTokens(sql, syntax)
	t.definedName(kind)
	if kind != "trigger" {
		put(s.bodies(kind), key(kind, name), scan(t).Body)
		return
	}
	trigger := Trigger{Events: Insert | Update | Delete}
	t.skip("BEFORE", "AFTER")
	if event := slices.IndexFunc([]string{"INSERT", "UPDATE", "DELETE"}, func(word string) bool { return t.next.Is(word) }); event >= 0 {
		t.skipPast("ON")
		trigger.Events, trigger.Table = Insert<<event, t.name().Table
	} else {
		t.failed = true
	}
	trigger.Body = scan(t).Body
	put(&s.Triggers, name, trigger)
}

// drop forgets an object.
func (s *Schema) drop(kind, name string) {
	if kind != "trigger" {
		delete(*s.bodies(kind), key(kind, name))
	} else if _, exact := s.Triggers[name]; exact {
		delete(s.Triggers, name)
	} else { // MySQL 8 ignores the case of a trigger's name, and 5.7 does not
		maps.DeleteFunc(s.Triggers, func(other string, _ Trigger) bool { return strings.EqualFold(name, other) })
	}
}

func (s *Schema) bodies(kind string) *map[string]Body {
	switch kind {
	case "view":
		return &s.Views
	case "function":
		return &s.Functions
	}
	return &s.Procedures
}

func key(kind, name string) string {
	if kind == "view" {
		return name
	}
	return strings.ToLower(name)
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Merge returns what two sources of knowledge say together of one point of the log. Where they differ, p is right.
func (p Programs) Merge(other Programs) Programs {
	e := editor{Programs: p}
	for name, theirs := range other {
		ours, s := p.of(name), e.edit(name)
		s.Known, s.Tables = ours.Known|theirs.Known, nil
		for _, tables := range []map[string]Facts{ours.Tables, theirs.Tables} {
			for table := range tables {
				s.Know(table, ours.facts(table)|theirs.facts(table))
			}
		}
		for _, kind := range []string{"view", "function", "procedure"} {
			for name, body := range *theirs.bodies(kind) {
				if known, found := (*s.bodies(kind))[name]; !found || known.Opaque {
					put(s.bodies(kind), name, body)
				}
			}
		}
		for name, trigger := range theirs.Triggers {
			if known, found := s.Triggers[name]; !found || known.Opaque && trigger.Table != "" {
				put(&s.Triggers, name, trigger)
			}
		}
		for table, parents := range theirs.Parents {
			for _, parent := range parents {
				s.AddParent(table, parent)
			}
		}
	}
	return e.result(p)
}

// Without returns the programs with nothing known of some schemas.
func (p Programs) Without(schemas func(string) bool) Programs {
	rest := maps.Clone(p)
	maps.DeleteFunc(rest, func(name string, _ *Schema) bool { return schemas(name) })
	return rest
}

// Same tells whether an edit has left the programs as they were.
func (p Programs) Same(other Programs) bool { return maps.Equal(p, other) }

// editor changes Programs, of which it copies each part before the first edit.
type editor struct {
	Programs
	owned map[string]bool
}

func (e *editor) edit(schema string) *Schema {
	if e.owned == nil {
		all := Programs{}
		maps.Copy(all, e.Programs)
		e.Programs, e.owned = all, map[string]bool{}
	}
	if !e.owned[schema] {
		s := e.of(schema)
		e.Programs[schema], e.owned[schema] = &Schema{Known: s.Known, Tables: maps.Clone(s.Tables), Views: maps.Clone(s.Views), Triggers: maps.Clone(s.Triggers),
			Functions: maps.Clone(s.Functions), Procedures: maps.Clone(s.Procedures), Parents: maps.Clone(s.Parents)}, true
	}
	return e.Programs[schema]
}

// result returns the edited programs. Schemas that came out as they were in before are shared with it.
func (e *editor) result(before Programs) Programs {
	for name := range e.owned {
		switch s := e.of(name); {
		case s.Known == 0 && len(s.Tables)+len(s.Views)+len(s.Triggers)+len(s.Functions)+len(s.Procedures)+len(s.Parents) == 0:
			delete(e.Programs, name)
		case reflect.DeepEqual(s, before.of(name)):
			e.Programs[name] = before[name]
		}
	}
	return e.Programs
}
