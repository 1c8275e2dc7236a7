package dml

import (
	"maps"
	"slices"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

func syntaxOf(ddl *model.DDL, ignoresCase bool) Syntax {
	return Syntax{Dialect: sqllex.Dialect{Mode: ddl.Session.SQLMode}, Schema: ddl.Session.Schema, IgnoresCase: ignoresCase}
}

// After returns the programs after a statement of the log, in whatever schema.
func (p Programs) After(ddl *model.DDL, ignoresCase bool) Programs {
	e, syntax := editor{Programs: p}, syntaxOf(ddl, ignoresCase)
	for _, pair := range renames(ddl, syntax) {
		e.rename(pair[0], pair[1])
	}
	switch schema := syntax.fold(model.Name{Schema: ddl.Database}).Schema; ddl.Kind {
	case model.CreateDatabase:
		if !ddl.Conditional {
			*e.edit(schema) = Schema{Known: knownTable | KnownRoutines}
		}
	case model.DropDatabase:
		*e.edit(schema) = Schema{}
	case model.DefineObject:
		for _, name := range objects(ddl, syntax) {
			s := e.edit(name.Schema)
			// IF NOT EXISTS does nothing if the name is taken, which it may be by something that is not known.
			switch _, exists := s.lookUp(ddl.Object, name.Table); {
			case ddl.Drops:
				s.drop(ddl.Object, name.Table)
			case ddl.Conditional && exists:
			case ddl.Conditional && ddl.Object == "view":
				s.Know(name.Table, 0)
			case !ddl.Conditional || ddl.Object == "trigger" || s.Known&KnownRoutines != 0:
				s.Define(ddl.Object, name.Table, ddl.SQL, syntax)
			}
		}
	case model.DropTable:
		for _, change := range ddl.Tables {
			name := syntax.fold(change.Before.Name)
			e.edit(name.Schema).dropTable(name.Table)
		}
	case model.CreateTable, model.AlterTable:
		if len(ddl.Tables) > 0 {
			e.defineTable(syntax.fold(ddl.Tables[0].After.Name), ddl, syntax)
		}
	}
	return e.result(p)
}

// Before returns what the programs after a statement tell of those before it. What it has dropped or replaced is opaque.
func (p Programs) Before(ddl *model.DDL, ignoresCase bool) Programs {
	e, syntax := editor{Programs: p}, syntaxOf(ddl, ignoresCase)
	switch ddl.Kind {
	case model.DropDatabase:
		*e.edit(syntax.fold(model.Name{Schema: ddl.Database}).Schema) = Schema{}
	case model.DefineObject:
		for _, name := range objects(ddl, syntax) {
			if s := e.edit(name.Schema); ddl.Redefines {
				s.Define(ddl.Object, name.Table, "", syntax)
			} else if !ddl.Conditional {
				s.drop(ddl.Object, name.Table)
			}
		}
	case model.DropTable:
		for _, change := range ddl.Tables {
			name := syntax.fold(change.Before.Name)
			e.edit(name.Schema).Know(name.Table, 0)
		}
	case model.AlterTable:
		name := syntax.fold(ddl.Tables[0].After.Name)
		for t := newTokens(ddl.SQL, syntax); !t.atEnd(); {
			if t.take().Is("DROP") && t.next.Is("FOREIGN", "CONSTRAINT") {
				s := e.edit(name.Schema)
				s.Know(name.Table, s.facts(name.Table)&^KnownParents)
			}
		}
	}
	for _, pair := range slices.Backward(renames(ddl, syntax)) {
		e.rename(pair[1], pair[0])
	}
	return e.result(p)
}

// objects returns the views, triggers or routines whose bodies a statement defines or drops.
func objects(ddl *model.DDL, syntax Syntax) (names []model.Name) {
	if first := newTokens(ddl.SQL, syntax).next; ddl.Object == "event" || first.Is("RENAME") || first.Is("ALTER") && ddl.Object != "view" {
		return nil
	}
	for _, name := range ddl.Objects {
		names = append(names, syntax.fold(name))
	}
	return names
}

// renames returns the old and new names of tables and views, in a statement's order. DDL.Tables lacks the views.
func renames(ddl *model.DDL, syntax Syntax) (pairs [][2]model.Name) {
	if t := newTokens(ddl.SQL, syntax); t.accept("RENAME") {
		for t.take(); len(pairs) == 0 || t.accept(","); {
			from := t.name()
			t.accept("TO")
			pairs = append(pairs, [2]model.Name{from, t.name()})
		}
	} else if ddl.Kind == model.AlterTable {
		pairs = append(pairs, [2]model.Name{syntax.fold(ddl.Tables[0].Before.Name), syntax.fold(ddl.Tables[0].After.Name)})
	}
	return slices.DeleteFunc(pairs, func(pair [2]model.Name) bool { return pair[0] == pair[1] })
}

func (s Schema) lookUp(kind, name string) (body Body, found bool) {
	if kind == "trigger" {
		trigger, found := s.Triggers[name]
		return trigger.Body, found
	}
	body, found = (*s.bodies(kind))[key(kind, name)]
	return body, found
}

func (s *Schema) dropTable(table string) {
	delete(s.Tables, table)
	delete(s.Parents, table)
	maps.DeleteFunc(s.Triggers, func(_ string, trigger Trigger) bool { return trigger.Table == table })
}

// defineTable follows a CREATE or an ALTER. It keeps a foreign key that is dropped, which can only add tables to a trace.
func (e *editor) defineTable(name model.Name, ddl *model.DDL, syntax Syntax) {
	known := e.of(name.Schema).facts(name.Table)
	facts := known
	if ddl.Kind == model.CreateTable && !ddl.Conditional {
		facts = knownTable
	}
	if ddl.FromQuery { // the text has been cut short
		facts &^= KnownParents
	}
	if facts != known {
		e.edit(name.Schema).Know(name.Table, facts)
	}
	syntax.Schema = name.Schema
	var parent model.Name
	for t := newTokens(ddl.SQL, syntax); !t.atEnd(); {
		if word := t.take(); word.Is("REFERENCES") {
			parent = t.name()
		} else if word.Is("DELETE", "UPDATE") && t.next.Is("CASCADE", "SET") {
			e.edit(name.Schema).AddParent(name.Table, parent)
		}
	}
}

// rename moves a table or a view. Its triggers and foreign keys go along, and the bodies that name it stay as they are.
func (e *editor) rename(from, to model.Name) {
	source, target := e.edit(from.Schema), e.edit(to.Schema)
	target.Know(to.Table, source.facts(from.Table))
	delete(target.Views, to.Table)
	if view, found := source.Views[from.Table]; found {
		put(&target.Views, to.Table, view)
	}
	if parents := source.Parents[from.Table]; parents != nil {
		put(&target.Parents, to.Table, parents)
	}
	for name, trigger := range source.Triggers {
		if trigger.Table == from.Table { // MySQL moves no table with triggers to another schema
			trigger.Table = to.Table
			source.Triggers[name] = trigger
		}
	}
	delete(source.Views, from.Table)
	delete(source.Parents, from.Table)
	delete(source.Tables, from.Table)
	for schema, s := range e.Programs {
		for child, parents := range s.Parents {
			if slices.Contains(parents, from) {
				e.edit(schema).AddParent(child, to)
			}
		}
	}
}
