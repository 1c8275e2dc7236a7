package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

const (
	sourceUUID = "7d1c0a52-0000-4000-8000-000000000001"
	// ids bounds the values of every key, so that transactions often meet at one.
	ids = 12
)

// table is a table of the simulated source or of a target. Its rows never change once they are stored.
type table struct {
	definition *model.Table
	rows       []model.Row
}

// database has the tables of the one schema, by name.
type database map[string]*table

func (d database) clone() database {
	clone := database{}
	for name, t := range d {
		clone[name] = &table{t.definition, slices.Clone(t.rows)}
	}
	return clone
}

// dump is equal for databases with the same tables, columns and rows.
func (d database) dump() (lines []string) {
	for name, t := range d {
		lines = append(lines, name+" has "+fmt.Sprint(columnNames(t.definition)))
		for _, row := range t.rows {
			lines = append(lines, name+" "+show(row))
		}
	}
	slices.Sort(lines)
	return lines
}

func columnNames(definition *model.Table) (names []string) {
	for _, column := range definition.Columns {
		names = append(names, column.Name)
	}
	return names
}

func show(row model.Row) (text string) {
	for _, value := range row {
		text += "|" + map[model.Kind]string{model.Absent: "?", model.Null: "NULL"}[value.Kind] + value.Text
	}
	return text
}

// alter does what a statement does to the tables. Doing it twice in a row changes nothing more.
func (d database) alter(ddl *model.DDL) {
	for _, change := range ddl.Tables {
		if change.Before == nil {
			d[change.After.Name.Table] = &table{definition: change.After}
			continue
		}
		old := d[change.Before.Name.Table]
		if delete(d, change.Before.Name.Table); old == nil || change.After == nil {
			continue
		}
		now := &table{definition: change.After}
		if ddl.Kind != model.TruncateTable {
			now.rows = old.rowsAs(change.After)
		}
		d[change.After.Name.Table] = now
	}
}

// rowsAs returns the rows with the columns of another definition. A column that the table lacks is 0.
func (t *table) rowsAs(definition *model.Table) []model.Row {
	rows := make([]model.Row, len(t.rows))
	for i, old := range t.rows {
		for _, column := range definition.Columns {
			value := model.Of("0")
			if j := t.definition.Index(column.Name); j >= 0 {
				value = old[j]
			}
			rows[i] = append(rows[i], value)
		}
	}
	return rows
}

// clash tells whether two rows have the same value of a unique key. Every key has one column.
func (t *table) clash(a, b model.Row) bool {
	return slices.ContainsFunc(t.definition.Keys, func(key model.Key) bool {
		i := t.definition.Index(key.Parts[0].Column)
		return key.Unique && a[i] == b[i]
	})
}

// shows tells whether an image, which may lack columns, is of a row.
func shows(image, row model.Row) bool {
	return slices.EqualFunc(image, row, func(shown, value model.Value) bool { return shown.Kind == model.Absent || shown == value })
}

// write makes a change, or fails and changes nothing. Unless it is an upsert, it must find exactly its row, and its keys free.
func (t *table) write(before, after model.Row, upsert bool) error {
	if width := len(t.definition.Columns); before != nil && len(before) != width || after != nil && len(after) != width {
		return fmt.Errorf("%s has other columns than the change from %s to %s", t.definition.Name, show(before), show(after))
	}
	rows := slices.Clone(t.rows)
	if upsert && !slices.Contains(after, model.Value{}) {
		rows = slices.DeleteFunc(rows, func(row model.Row) bool {
			return before != nil && row[0] == before[0] || after != nil && t.clash(row, after)
		})
	} else if i := slices.IndexFunc(rows, func(row model.Row) bool { return shows(before, row) }); i >= 0 {
		after = slices.Clone(after)
		for j := range after {
			after[j] = cmp.Or(after[j], rows[i][j])
		}
		rows = slices.Delete(rows, i, i+1)
	} else if before != nil {
		return fmt.Errorf("%s lacks the row %s", t.definition.Name, show(before))
	}
	if after != nil {
		if slices.ContainsFunc(rows, func(row model.Row) bool { return t.clash(row, after) }) {
			return fmt.Errorf("%s already has a key of the row %s", t.definition.Name, show(after))
		}
		rows = append(rows, after)
	}
	t.rows = rows
	return nil
}

// logged is a transaction in the source's log: a statement, or row changes.
type logged struct {
	id       gtid.GTID
	sql      string
	changes  []model.Change
	unlogged []endpoint.Unlogged
	// inParts makes streams give each change as an item of its own.
	inParts bool
}

// source is a server with its log, and the application that writes to it. The world's mutex guards it.
type source struct {
	t       require.TestingT
	random  *rand.Rand
	keyless bool // whether it may have tables without a key
	thin    bool

	catalog          *catalog.Catalog
	tables           database
	names            int
	log              []logged
	executed, purged gtid.Set
	// history has the tables as they were after each transaction.
	history []database
	// hasStatements tells that some transaction is logged without its rows.
	hasStatements bool
	// grown is closed and replaced at each commit.
	grown chan struct{}
}

func newSource(t require.TestingT, random *rand.Rand, keyless bool, l layout) *source {
	s := &source{t: t, random: random, keyless: keyless, thin: l.thin, catalog: catalog.New(nil), tables: database{}, grown: make(chan struct{})}
	s.run("CREATE DATABASE s CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
	for i := 0; l.merges && i < len(mergedTables); i++ {
		s.run("CREATE TABLE " + mergedTables[i] + " (id INT NOT NULL, u INT NOT NULL, v INT NOT NULL, PRIMARY KEY (id), UNIQUE KEY (u))")
	}
	if l.cascades {
		s.createFamily()
	} else {
		for range 1 + random.IntN(3) {
			s.createTable()
		}
	}
	for range 25 * len(s.tables) {
		t := s.anyTable()
		_ = s.change(t, nil, s.anyRow(t)) // one that a key refuses is left out
	}
	s.commit(logged{}) // no job reads the log from before its start
	return s
}

func follow(before *catalog.Catalog, sql string) (*catalog.Catalog, *model.DDL, error) {
	return before.Follow(sql, model.Session{Schema: "s"}, func(string) bool { return true })
}

func (s *source) commit(transaction logged) {
	var err error
	transaction.id, err = gtid.ParseGTID(sourceUUID + ":" + strconv.Itoa(len(s.log)+1))
	require.NoError(s.t, err)
	s.log, s.history = append(s.log, transaction), append(s.history, s.tables.clone())
	s.executed.Add(transaction.id)
	close(s.grown)
	s.grown = make(chan struct{})
}

func (s *source) run(sql string) {
	after, ddl, err := follow(s.catalog, sql)
	require.NoError(s.t, err)
	s.catalog = after
	s.tables.alter(ddl)
	s.commit(logged{sql: sql})
}

// newName returns one that no table or column has had.
func (s *source) newName() string {
	s.names++
	return "n" + strconv.Itoa(s.names)
}

func (s *source) anyTable() *table {
	names := slices.Sorted(maps.Keys(s.tables))
	return s.tables[names[s.random.IntN(len(names))]]
}

func (s *source) createTable() {
	keys := []string{", PRIMARY KEY (id)", ", PRIMARY KEY (id), UNIQUE KEY (u)"}
	if s.keyless {
		keys = append(keys, "")
	}
	s.run("CREATE TABLE " + s.newName() + " (id INT NOT NULL, u INT NOT NULL, v INT NOT NULL" + keys[s.random.IntN(len(keys))] + ")")
}

func (s *source) changeSchema() {
	definition := s.anyTable().definition
	name, columns := definition.Name.Table, definition.Columns
	switch kind := s.random.IntN(7); {
	case kind == 0:
		s.createTable()
	case kind == 1 && len(s.tables) > 1:
		s.run("DROP TABLE " + name)
	case kind == 2:
		s.run("TRUNCATE TABLE " + name)
	case kind == 3:
		s.run("RENAME TABLE " + name + " TO " + s.newName())
	case kind == 4 && len(columns) > 2:
		s.run("ALTER TABLE " + name + " DROP COLUMN " + columns[2].Name)
	default:
		s.run("ALTER TABLE " + name + " ADD COLUMN " + s.newName() + " INT NOT NULL DEFAULT 0")
	}
}

func (s *source) anyRow(t *table) (row model.Row) {
	for _, column := range t.definition.Columns {
		if row = append(row, model.Of(strconv.Itoa(s.random.IntN(ids)))); column.Nullable && s.random.IntN(6) == 0 {
			row[len(row)-1] = model.Value{Kind: model.Null}
		}
	}
	return row
}

func (s *source) changeRows() {
	s.commit(logged{inParts: s.random.IntN(6) == 0, changes: s.drawChanges()})
}

// drawChanges makes a few inserts, deletes, and updates of any column, keys too. For one that a key refuses it draws another.
func (s *source) drawChanges() (changes []model.Change) {
	for count := 1 + s.random.IntN(5); len(changes) < count; {
		t := s.anyTable()
		change := model.Change{Table: t.definition, Index: len(changes), Cascades: true}
		if kind := s.random.IntN(20); kind < 12 || len(t.rows) < 4 {
			change.After = s.anyRow(t)
		} else if change.Before = t.rows[s.random.IntN(len(t.rows))]; kind < 19 {
			i := s.random.IntN(len(change.Before))
			change.After = slices.Clone(change.Before)
			change.After[i] = s.anyRow(t)[i]
		}
		if s.change(t, change.Before, change.After) == nil {
			changes = append(changes, s.asLogged(change))
		}
	}
	return changes
}

// await waits until the log has that many transactions.
func (w *world) await(ctx context.Context, count int) error {
	for {
		w.mutex.Lock()
		has, grown := len(w.source.log), w.source.grown
		w.mutex.Unlock()
		if has >= count {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
