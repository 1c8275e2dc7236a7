package catalog

import (
	"fmt"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// Object is a view, a routine, a trigger or an event.
type Object struct {
	// Kind is "view", "procedure", "function", "trigger" or "event".
	Kind string
	Name model.Name
	// Table and Definer, as user@host, are set for a trigger.
	Table, Definer string
	// SQL creates the object in a session that uses its schema, and has that sql_mode and collation_connection.
	SQL, SQLMode, Collation string
	// SchemaCollation is its schema's default. For all but a view it is the one at its creation, which its parameters and variables have taken.
	SchemaCollation string
	// Problem says why SQL could not be read.
	Problem string
}

// Objects returns the objects of the schemas in an order in which they can be created:
// routines, views after those that they read, triggers in their order of firing, and events.
func Objects(conn *client.Bulk, schemas func(string) bool) ([]Object, error) {
	var all []Object
	collations, err := schemaCollations(conn)
	if err != nil {
		return nil, err
	}
	for _, query := range []string{
		"SELECT routine_type, routine_schema, routine_name, '', '' FROM information_schema.routines ORDER BY 2, 3, 1",
		"SELECT 'view', table_schema, table_name, '', '' FROM information_schema.tables WHERE table_type = 'VIEW' ORDER BY 2, 3",
		"SELECT 'trigger', trigger_schema, trigger_name, event_object_table, definer FROM information_schema.triggers ORDER BY 2, 4, action_order, 3",
		"SELECT 'event', event_schema, event_name, '', '' FROM information_schema.events ORDER BY 2, 3",
	} {
		found, err := rows(conn, query)
		if err != nil {
			return nil, fmt.Errorf("listing views, routines, triggers and events: %w", err)
		}
		var objects []Object
		for _, row := range found {
			if o := (Object{Kind: strings.ToLower(row[0]), Name: model.Name{Schema: row[1], Table: row[2]}, Table: row[3], Definer: row[4]}); schemas(row[1]) {
				o.SchemaCollation = collations[o.Name.Schema]
				if err := o.show(conn); err != nil {
					return nil, err
				}
				objects = append(objects, o)
			}
		}
		all = append(all, byDependency(objects)...)
	}
	return all, nil
}

func (o *Object) show(conn *client.Bulk) error {
	shown, err := rows(conn, "SHOW CREATE "+o.Kind+" "+o.Name.Quoted())
	switch {
	case client.Retryable(err):
		return err
	case err != nil:
		o.Problem = err.Error()
		return nil
	case len(shown) == 0:
	case o.Kind == "view":
		o.SQL, o.Collation = shown[0][1], shown[0][3]
	case o.Kind == "event":
		o.SQLMode, o.SQL, o.Collation = shown[0][1], shown[0][3], shown[0][5]
	default:
		o.SQLMode, o.SQL, o.Collation = shown[0][1], shown[0][2], shown[0][4]
	}
	if len(shown) > 0 && o.Kind == "event" {
		o.SchemaCollation = modernName(shown[0][6])
	} else if len(shown) > 0 && o.Kind != "view" {
		o.SchemaCollation = modernName(shown[0][5])
	}
	if o.Collation = modernName(o.Collation); o.SQL == "" {
		o.Problem = "the account may not see its body; grant SHOW_ROUTINE, or SELECT on mysql.proc in MySQL 5.7"
	}
	return nil
}

// byDependency puts each view after those that it names, and keeps the order otherwise.
func byDependency(objects []Object) (ordered []Object) {
	waiting := map[model.Name]Object{}
	for _, o := range objects {
		if o.Kind != "view" {
			return objects
		}
		waiting[o.Name] = o
	}
	var visit func(model.Name)
	visit = func(name model.Name) {
		view, found := waiting[name]
		if !found {
			return
		}
		delete(waiting, name)
		for p := sqllex.NewCursor(view.SQL, sqllex.Dialect{}); !p.AtEnd(); {
			// The server leaves out the schema if the session uses it.
			if t := p.Take(); t.Kind == sqllex.QuotedName && p.Sees(".") {
				visit(model.Name{Schema: t.Text, Table: p.Ahead(1).Text})
			} else if t.Is("FROM", "JOIN", "(") {
				visit(model.Name{Schema: name.Schema, Table: p.Peek().Text})
			}
		}
		ordered = append(ordered, view)
	}
	for _, o := range objects {
		visit(o.Name)
	}
	return ordered
}
