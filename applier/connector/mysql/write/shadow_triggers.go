package write

import (
	"fmt"
	"slices"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// trigger is one of a target's, in the parts that it takes to create it under another name or on another table.
type trigger struct {
	name string
	// head is the SQL before the name, moment is such as "BEFORE INSERT", and body follows FOR EACH ROW.
	head, moment, body                  string
	sqlMode, collation, schemaCollation string
}

// loadTriggers returns all triggers of a table, those of each moment in their order of firing.
func (w Shadows) loadTriggers(table model.Name) (all []trigger, err error) {
	conn := w.control.conn
	rows, err := conn.Query("SELECT trigger_name AS name, CONCAT(action_timing, ' ', event_manipulation) AS moment FROM information_schema.triggers WHERE event_object_schema = " +
		sqllex.QuoteString(table.Schema) + " AND event_object_table = " + sqllex.QuoteString(table.Table) + " ORDER BY action_order, 2")
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		// The body in information_schema has lost the escapes of its strings.
		shown, err := conn.Query("SHOW CREATE TRIGGER " + model.Name{Schema: table.Schema, Table: row["name"]}.Quoted())
		if err != nil {
			return nil, err
		}
		t := trigger{name: row["name"], moment: row["moment"], sqlMode: shown[0]["sql_mode"], collation: shown[0]["collation_connection"], schemaCollation: shown[0]["database collation"]}
		if t.head, t.body = splitTrigger(shown[0]["sql original statement"]); t.body == "" {
			return nil, fmt.Errorf("the definition of its trigger %s is not understood: drop the trigger", t.name)
		}
		all = append(all, t)
	}
	return all, nil
}

// splitTrigger returns no body for a statement that is no CREATE TRIGGER.
func splitTrigger(create string) (head, body string) {
	lexer := sqllex.New(create, sqllex.Dialect{Mode: sqllex.ANSIQuotes})
	for afterEach := false; ; {
		t, err := lexer.Next()
		switch {
		case err != nil || t.End <= t.Start:
			return "", ""
		case head == "" && t.Is("TRIGGER"):
			head = create[:t.End]
		case afterEach && t.Is("ROW"):
			return head, create[t.End:]
		}
		afterEach = t.Is("EACH")
	}
}

// createTrigger makes one like t. If follows is not empty, it fires right after the trigger of that name.
func (w Shadows) createTrigger(t trigger, name string, table model.Name, follows string) error {
	create := t.head + " " + model.Name{Schema: table.Schema, Table: name}.Quoted() + " " + t.moment + " ON " + table.Quoted() + " FOR EACH ROW "
	if follows != "" {
		create += "FOLLOWS " + sqllex.QuoteName(follows) + " "
	}
	like := &model.Session{Schema: table.Schema, SQLModeNames: t.sqlMode, ConnectionCollation: t.collation}
	return WithSchemaCollation(w.control.conn, table.Schema, t.schemaCollation, func(statement string) error { return w.define(like, statement, false) }, create+t.body)
}

func (w Shadows) dropTrigger(schema, name string) error {
	return w.define(nil, "DROP TRIGGER "+model.Name{Schema: schema, Table: name}.Quoted(), true)
}

func explainTrigger(t trigger, err error) error {
	if !isPermanent(err) {
		return err
	}
	return fmt.Errorf("its trigger %s cannot be carried over to a new table: %w; or drop the trigger", t.name, ExplainObject("trigger", err))
}

// tryTriggers fails if the account could not create a table's triggers anew.
func (w Shadows) tryTriggers(table model.Name) error {
	all, err := w.loadTriggers(table)
	if err != nil {
		return err
	}
	const nothingToFollow = 3011
	var tried []string
	for _, t := range all {
		if slices.Contains(tried, t.head) {
			continue
		}
		tried, t.body, t.schemaCollation = append(tried, t.head), "DO 0", ""
		// MySQL checks the privileges and the definer, and then finds that there is nothing to follow.
		err := w.impatiently(func() error { return w.createTrigger(t, "binraft_trial", table, "binraft_absent") })
		if isBusy(err) {
			return nil // the swap finds out before it changes the table
		} else if client.ErrorCode(err) != nothingToFollow {
			return explainTrigger(t, err)
		}
	}
	return nil
}

// copyTriggers gives a shadow stand-ins for a table's triggers, whose names it returns.
func (w Shadows) copyTriggers(from, to model.Name) (names []string, err error) {
	all, err := w.loadTriggers(from)
	for i := 0; err == nil && i < len(all); i++ {
		names = append(names, all[i].name)
		err = explainTrigger(all[i], w.createTrigger(all[i], standIn(standInPrefix, all[i].name), to, ""))
	}
	return names, err
}

func (w Shadows) dropTriggers(table model.Name) error {
	all, err := w.loadTriggers(table)
	for i := 0; err == nil && i < len(all); i++ {
		err = w.dropTrigger(table.Schema, all[i].name)
	}
	return err
}

// settleTriggers replaces each stand-in with the trigger that it stands for. The table is never without both, so a guard never lapses.
func (w Shadows) settleTriggers(table model.Name, candidates []string) error {
	all, err := w.loadTriggers(table)
	if err != nil {
		return err
	}
	for _, t := range all {
		candidates = append(candidates, t.name)
	}
	for _, t := range all {
		name, is := standsFor(standInPrefix, t.name, candidates)
		if !is {
			continue
		}
		if !slices.ContainsFunc(all, func(other trigger) bool { return other.name == name }) {
			if err := w.createTrigger(t, name, table, t.name); err != nil {
				return err
			}
		}
		if err := w.dropTrigger(table.Schema, t.name); err != nil {
			return err
		}
	}
	return nil
}
