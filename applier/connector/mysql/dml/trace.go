package dml

import (
	"fmt"
	"maps"
	"slices"

	"binraft/applier/model"
	"binraft/internal/mysql/grants"
)

// Server is what a trace knows of a source at the time of a statement. Names are folded.
type Server struct {
	Programs Programs
	Fold     func(model.Name) model.Name
	// Tables are the base tables of the schemas that are followed.
	Tables map[model.Name]*model.Table
	// Temporary tells a name that stands for a temporary table in the statement's session.
	Temporary func(model.Name) bool
	// Accessed tells a schema in which the server may have opened a table for the statement, its triggers and its functions.
	// ForeignKeys is false if it has opened none that a foreign key refers to.
	Accessed    func(schema string) bool
	ForeignKeys bool
}

// Written is a table that a statement writes, or may.
type Written struct {
	Table model.Name
	// Through is the first view, trigger, function or foreign key on the way to it, or "" if the statement names it.
	Through string
}

// Doubt is something that may write tables, and is not known.
type Doubt struct {
	// Tables are those of Server.Tables that it may write.
	Tables []model.Name
	// What completes "the job cannot see".
	What string
	// Schema is the one to ask the source about, and Needs is what that takes. Both are empty if asking cannot help.
	Schema string
	Needs  []grants.Need
}

type tracer struct {
	Server
	written []Written
	doubts  []Doubt
	// events has what is done to each table or view so far. read and called keep a body from being entered twice.
	events map[model.Name]Events
	read   map[model.Name]bool
	called map[Call]bool
}

// Trace returns the tables that a statement writes, and the doubts about others.
func Trace(statement Statement, server Server) ([]Written, []Doubt) {
	t := tracer{Server: server, events: map[model.Name]Events{}, read: map[model.Name]bool{}, called: map[Call]bool{}}
	if t.enter(statement.Body, ""); statement.Opaque {
		t.doubts = append(t.doubts, Doubt{What: "what it writes, as its text is not understood"})
	}
	if len(t.doubts) > 0 {
		exposed := t.exposed(statement)
		for i := range t.doubts {
			t.doubts[i].Tables = exposed
		}
	}
	if t.ForeignKeys {
		t.cascade()
	}
	return t.written, t.doubts
}

// doubt notes what privileges on a schema would show.
func (t *tracer) doubt(what, schema string, privileges ...string) {
	t.doubts = append(t.doubts, Doubt{What: what, Schema: schema, Needs: grants.Each(grants.Schema(schema), "", privileges...)})
}

func (t *tracer) enter(body Body, through string) {
	for _, write := range body.Writes {
		if table := t.Tables[write.Table]; write.Column == "" || table == nil || table.Unknown != "" || table.Index(write.Column) >= 0 || write.Column == "_rowid" {
			t.write(write.Table, write.Events, through)
		}
	}
	for _, name := range body.Reads {
		t.use(name, through)
	}
	for _, call := range body.Calls {
		t.call(call, through)
	}
}

// via returns the first step of a way.
func via(through, kind string, name model.Name) string {
	if through != "" {
		return through
	}
	return kind + " " + name.String()
}

// use follows a table that is read or written, which may be a view that calls functions. It returns that view.
func (t *tracer) use(name model.Name, through string) (view Body, isView bool) {
	if t.Tables[name] != nil || t.Temporary(name) {
		return view, false
	}
	schema := t.Programs.of(name.Schema)
	if view, isView = schema.Views[name.Table]; t.read[name] {
		return view, isView
	}
	t.read[name] = true
	if view.Opaque {
		t.doubt("what the view "+name.String()+" does", name.Schema, "SELECT", "SHOW VIEW")
	} else if !isView && schema.facts(name.Table)&KnownViews == 0 {
		t.doubt("whether "+name.String()+" is a view, or has triggers", name.Schema, "TRIGGER")
	}
	t.enter(view, via(through, "the view", name))
	return view, isView
}

func (t *tracer) write(name model.Name, events Events, through string) {
	if t.Temporary(name) || t.events[name]&events == events {
		return
	}
	t.events[name] |= events
	if view, isView := t.use(name, through); isView {
		for _, base := range view.Outer {
			t.write(base, events, via(through, "the view", name))
		}
		return
	}
	if t.Accessed(name.Schema) {
		t.note(name, through)
	}
	schema := t.Programs.of(name.Schema)
	if facts := schema.facts(name.Table); facts&KnownTriggers == 0 && (facts&KnownViews != 0 || t.Tables[name] != nil) {
		t.doubt("whether "+name.String()+" has triggers", name.Schema, "TRIGGER")
	}
	for _, own := range slices.Sorted(maps.Keys(schema.Triggers)) {
		trigger, full := schema.Triggers[own], model.Name{Schema: name.Schema, Table: own}
		if trigger.Table != name.Table && trigger.Table != "" || trigger.Events&events == 0 {
			continue
		} else if trigger.Opaque {
			t.doubts = append(t.doubts, Doubt{What: "what the trigger " + full.String() + " did, which is gone or not understood"})
		}
		t.enter(trigger.Body, via(through, "the trigger", full))
	}
}

func (t *tracer) note(name model.Name, through string) {
	if !slices.ContainsFunc(t.written, func(w Written) bool { return w.Table == name }) {
		t.written = append(t.written, Written{Table: name, Through: through})
	}
}

func (t *tracer) call(call Call, through string) {
	if t.called[call] || call.Routine.Schema == "" {
		return
	}
	t.called[call] = true
	kind, schema := "function", t.Programs.of(call.Routine.Schema)
	if call.Procedure {
		kind = "procedure"
	}
	// The names of routines also ignore accents, so one that is not found under another spelling may be there.
	body, found := schema.lookUp(kind, call.Routine.Table)
	if body.Opaque || !found && (schema.Known&KnownRoutines == 0 || !model.IsASCII(call.Routine.Table)) {
		t.doubts = append(t.doubts, Doubt{What: fmt.Sprintf("what the %s %s does", kind, call.Routine), Schema: call.Routine.Schema,
			Needs: grants.Each(grants.Object{}, "", "SHOW_ROUTINE")})
	}
	t.enter(body, via(through, "the "+kind, call.Routine))
}
