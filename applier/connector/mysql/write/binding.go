package write

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// binding maps one version of a source table (given) to the table on the target.
type binding struct {
	given *model.Table
	// layout has the target's columns in the given order, and its unique keys.
	layout *model.Table
	keys   *schedule.Keys
	// written are the columns that a statement sets, and converted those whose values change form.
	written, converted, enums []int
	// identity is nil if the target has no key among the given columns.
	identity, unique []int
	// family is the same for tables that foreign keys tie together.
	family string
	// referenced are the columns from which the target cascades.
	referenced []int

	transactional bool
	inMemory      bool
	triggered     bool
	// extraColumns is set if the target has columns of its own, whose values a delete and an insert would lose.
	extraColumns bool
	// replaceable allows REPLACE: any other row that it removes is one that the log will write again.
	replaceable bool

	// Pieces of its statements.
	name, columnList, onDuplicate string
}

// foreignKeys groups the target's tables into families: those that foreign keys connect. Names are in
// lower case, which suits any lower_case_table_names and at worst joins two families needlessly.
type foreignKeys struct {
	families   map[model.Name]model.Name
	referenced map[model.Name][]string
}

func loadForeignKeys(conn *client.Bulk) (*foreignKeys, error) {
	rows, err := conn.Query(`SELECT k.table_schema AS cs, k.table_name AS ct, k.referenced_table_schema AS ps, k.referenced_table_name AS pt,
		k.referenced_column_name AS pc, r.delete_rule AS on_delete, r.update_rule AS on_update
		FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
		ON k.constraint_schema = r.constraint_schema AND k.constraint_name = r.constraint_name AND k.table_name = r.table_name
		WHERE k.referenced_table_name IS NOT NULL`)
	t := &foreignKeys{families: map[model.Name]model.Name{}, referenced: map[model.Name][]string{}}
	for _, row := range rows {
		child, parent := model.Name{Schema: row["cs"], Table: row["ct"]}.Lower(), model.Name{Schema: row["ps"], Table: row["pt"]}.Lower()
		root := t.root(parent)
		t.families[root], t.families[t.root(child)] = root, root
		if (model.ForeignKey{OnDelete: row["on_delete"], OnUpdate: row["on_update"]}).Cascades() {
			t.referenced[parent] = append(t.referenced[parent], row["pc"])
		}
	}
	return t, err
}

func (t *foreignKeys) root(name model.Name) model.Name {
	for {
		parent, tied := t.families[name]
		if !tied || parent == name {
			return name
		}
		name = parent
	}
}

// triggers names a table's triggers, except binraft's own, which do nothing in a job's sessions.
func triggers(conn *client.Bulk, name model.Name) (names []string, err error) {
	rows, err := conn.Query("SELECT trigger_name AS name FROM information_schema.triggers WHERE event_object_schema = " +
		sqllex.QuoteString(name.Schema) + " AND event_object_table = " + sqllex.QuoteString(name.Table))
	for _, row := range rows {
		if !strings.HasPrefix(row["name"], "binraft_") {
			names = append(names, row["name"])
		}
	}
	return names, err
}

func (w *Writer) bind(given *model.Table) (*binding, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if b := w.bindings[given]; b != nil {
		return b, nil
	}
	conn := w.control.conn
	actual, err := catalog.LoadTable(conn, given.Name)
	if err != nil {
		return nil, err
	} else if actual == nil {
		return nil, &endpoint.SchemaMismatch{Table: given.Name, Cause: fmt.Errorf("table %s is missing on %s: bring it back with `binraft job resync`, or leave it out with `exclude`", given.Name, w.URL)}
	}
	b, err := newBinding(given, actual)
	if err != nil {
		return nil, &endpoint.SchemaMismatch{Table: given.Name, Cause: fmt.Errorf("table %s on %s %w", given.Name, w.URL, err)}
	}
	if err := w.requireTriggerGrant(given.Name); err != nil {
		return nil, err
	}
	if err := w.awaitCutover(conn); err != nil {
		return nil, err
	}
	names, err := triggers(conn, given.Name)
	if err == nil {
		err = w.Policy.CheckTriggers(w.URL, given.Name, names)
	}
	if err == nil && w.foreignKeys == nil {
		w.foreignKeys, err = loadForeignKeys(conn)
	}
	if err != nil {
		w.foreignKeys = nil
		return nil, err
	}
	b.triggered = len(names) > 0
	b.replaceable = !b.triggered && !b.extraColumns && schedule.Mirrors(given, withoutSurrogate(actual, given))
	b.family, b.keys = given.Name.Quoted(), schedule.NewKeys(b.layout, "")
	if _, tied := w.foreignKeys.families[given.Name.Lower()]; tied || b.triggered {
		b.family = w.foreignKeys.root(given.Name.Lower()).Quoted()
		b.keys = schedule.NewKeys(b.layout, b.family)
	}
	for _, column := range w.foreignKeys.referenced[given.Name.Lower()] {
		b.referenced = append(b.referenced, b.layout.Index(column))
	}
	w.bindings[given] = b
	return b, nil
}

// forgetTables drops what is known of tables that DDL is to change. Any of them may be nil.
func (w *Writer) forgetTables(tables ...*model.Table) {
	for _, table := range tables {
		if table == nil || w.foreignKeys == nil {
			continue
		}
		if _, tied := w.foreignKeys.families[table.Name.Lower()]; tied || len(table.ForeignKeys) > 0 || table.Unknown != "" {
			w.foreignKeys = nil
		}
		maps.DeleteFunc(w.bindings, func(given *model.Table, _ *binding) bool { return w.foreignKeys == nil || given.Name == table.Name })
	}
}

func newBinding(given, actual *model.Table) (*binding, error) {
	if actual.Unknown != "" {
		return nil, fmt.Errorf("cannot be read: %s", actual.Unknown)
	}
	actual = withoutSurrogate(actual, given)
	b := &binding{given: given, layout: &model.Table{Name: given.Name}, name: given.Name.Quoted(),
		transactional: HasTransactions(actual.Engine), inMemory: actual.Engine == "memory"}
	for i := range given.Columns {
		from := &given.Columns[i]
		j := actual.Index(from.Name)
		if j < 0 && from.Generated == "" {
			return nil, fmt.Errorf("has no column %s: add it, or drop it with a rule (columns: {%[1]s: null}); for a table that the job has made, `binraft job resync` brings it back", from.Name)
		} else if j < 0 {
			b.layout.Columns = append(b.layout.Columns, *from)
			continue
		}
		to := &actual.Columns[j]
		b.layout.Columns = append(b.layout.Columns, *to)
		if !model.SameForm(from, to) {
			b.converted = append(b.converted, i)
		}
		if to.Generated == "" {
			b.written = append(b.written, i)
			if to.Class() == model.Enum {
				b.enums = append(b.enums, i)
			}
		}
	}
	b.extraColumns = slices.ContainsFunc(actual.Columns, func(c model.Column) bool { return c.Generated == "" && given.Index(c.Name) < 0 })
	for _, key := range actual.Keys {
		if key.Unique {
			b.layout.Keys = append(b.layout.Keys, key)
			b.unique = append(b.unique, b.layout.Positions(key)...)
		}
	}
	b.identity = b.layout.Identity()
	b.buildClauses()
	return b, nil
}

func (b *binding) column(i int) string { return sqllex.QuoteName(b.layout.Columns[i].Name) }

func (b *binding) buildClauses() {
	var names, assignments []string
	if len(b.layout.Keys) > 1 && len(b.identity) > 0 {
		// A row that is met through another unique key is not the one to update. NULL makes that an error.
		var equal []string
		for _, i := range b.identity {
			equal = append(equal, fmt.Sprintf("%s = VALUES(%[1]s)", b.column(i)))
		}
		if i := slices.IndexFunc(b.identity, func(i int) bool { return slices.Contains(b.written, i) }); i >= 0 {
			assignments = append(assignments, fmt.Sprintf("%s = IF(%s, %[1]s, NULL)", b.column(b.identity[i]), strings.Join(equal, " AND ")))
		}
	}
	for _, i := range b.written {
		names = append(names, b.column(i))
		assignments = append(assignments, fmt.Sprintf("%s = VALUES(%[1]s)", b.column(i)))
	}
	b.columnList = " INTO " + b.name + " (" + strings.Join(names, ", ") + ") VALUES "
	b.onDuplicate = " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ", ")
}

// convert gives a row's values the forms of the target's columns.
func (b *binding) convert(row model.Row) (converted model.Row, err error) {
	if len(b.converted) == 0 || row == nil {
		return row, nil
	}
	converted = slices.Clone(row)
	for _, i := range b.converted {
		if row[i].Kind != model.Present {
			continue
		}
		if converted[i], err = model.Convert(&b.given.Columns[i], &b.layout.Columns[i], row[i]); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// hasInvalidEnum tells a row with the ENUM value 0, which strict mode refuses.
func (b *binding) hasInvalidEnum(row model.Row) bool {
	return row != nil && slices.ContainsFunc(b.enums, func(i int) bool { return row[i].Text == "0" })
}
