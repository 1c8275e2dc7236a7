package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"binraft/applier/model"
)

// Reasons for Table.Unknown.
const (
	outside   = "it lies outside the job's schemas"
	notListed = "its definition was not seen"
)

// Follow returns the catalog after a statement of the log, and what the statement did. The DDL is
// nil if no definition or row is concerned. A table outside schemas, or one whose statement is not
// understood, appears with Unknown set. The error is ErrDML, or says that not even the names can be told.
func (c *Catalog) Follow(sql string, session model.Session, schemas func(string) bool) (*Catalog, *model.DDL, error) {
	p := newParser(sql, session)
	s, err := readStatement(p)
	if err != nil || s.kind == "" {
		return c, nil, err
	}
	e := editor{Catalog: c, server: c.serverOf(session), schemas: schemas, ddl: &model.DDL{Kind: s.kind, SQL: sql, Session: session,
		Conditional: s.conditional, AutoIncrement: s.alteration.options.autoIncrement}}
	switch s.kind {
	case model.CreateDatabase, model.AlterDatabase, model.DropDatabase:
		e.database(s)
	case model.DefineObject:
		e.object(s)
	case model.CreateTable:
		e.create(s)
	case model.AlterTable:
		e.alter(s, p.columns)
	case model.RenameTable:
		e.rename(s.names)
	case model.TruncateTable:
		e.keep(s.names[0])
	case model.DropTable:
		for _, name := range s.names {
			if !s.conditional || e.Table(name) != nil || !e.covers(name) {
				e.step(e.find(name), nil)
			}
		}
	}
	return e.Catalog, e.ddl, nil
}

// server is what decides a statement's outcome, besides its text and the catalog.
type server struct {
	model.Session
	major int
}

func (c *Catalog) serverOf(session model.Session) server {
	s := server{session, cmp.Or(c.major, 8)}
	switch {
	case s.UTF8MB4Collation != "":
		s.major = max(s.major, 8) // only MySQL 8 and later log it, so the source may have been upgraded
	case s.major < 8:
		s.UTF8MB4Collation = "utf8mb4_general_ci"
	default:
		s.UTF8MB4Collation = "utf8mb4_0900_ai_ci"
	}
	return s
}

// editor applies one statement to a catalog, which it copies before the first edit.
type editor struct {
	*Catalog
	owned   bool
	server  server
	schemas func(string) bool
	ddl     *model.DDL
}

func (e *editor) edit() *Catalog {
	if !e.owned {
		e.Catalog, e.owned = e.clone(), true
	}
	return e.Catalog
}

func (e *editor) covers(name model.Name) bool { return e.schemas(e.stored(name).Schema) }

// find returns a table that a statement shows to exist.
func (e *editor) find(name model.Name) *model.Table {
	if !e.covers(name) {
		return &model.Table{Name: e.stored(name), Unknown: outside}
	}
	return cmp.Or(e.Table(name), &model.Table{Name: e.stored(name), Unknown: notListed})
}

// step records that a table took the place of another. Either may be nil.
func (e *editor) step(before, after *model.Table) {
	if after != nil && !e.covers(after.Name) {
		after = &model.Table{Name: after.Name, Unknown: outside}
	}
	if reflect.DeepEqual(before, after) {
		after = before
	}
	e.ddl.Tables = append(e.ddl.Tables, model.TableChange{Before: before, After: after})
	if before != nil && before != after && e.Table(before.Name) != nil {
		delete(e.edit().tables, e.Fold(before.Name))
	}
	if after != nil && e.covers(after.Name) && e.Table(after.Name) != after {
		e.edit().tables[e.Fold(after.Name)] = after
	}
}

func (e *editor) keep(name model.Name) {
	table := e.find(name)
	e.step(table, table)
}

func (e *editor) database(s *statement) {
	schema := e.stored(model.Name{Schema: s.database}).Schema
	folded := e.foldSchema(schema)
	was, known := e.collations[folded]
	serverDefault := cmp.Or(modernName(e.server.ServerCollation), e.server.UTF8MB4Collation)
	switch e.ddl.Database = schema; {
	case s.kind == model.DropDatabase:
		for _, table := range e.Tables() {
			if e.foldSchema(table.Name.Schema) == folded {
				e.step(table, nil)
			}
		}
		if known {
			delete(e.edit().collations, folded)
			maps.DeleteFunc(e.views, func(name model.Name, _ bool) bool { return name.Schema == folded })
		}
		return
	case s.conditional && known, s.kind == model.AlterDatabase && s.encoding == encoding{}:
		e.ddl.Collation = was
	default:
		e.ddl.Collation = s.encoding.resolve(serverDefault, e.server.UTF8MB4Collation)
	}
	if e.ddl.Collation != was && e.schemas(schema) {
		e.edit().collations[folded] = e.ddl.Collation
	}
}

func (e *editor) object(s *statement) {
	e.ddl.Object, e.ddl.Database = s.object, e.stored(s.names[0]).Schema
	e.ddl.Redefines, e.ddl.Drops = s.verb != "CREATE" || s.replaces, s.verb == "DROP"
	e.ddl.Collation = e.SchemaCollation(e.ddl.Database)
	for _, name := range s.names {
		e.ddl.Objects = append(e.ddl.Objects, e.stored(name))
		if s.object == "view" && e.Table(name) == nil {
			e.setView(name, s.verb != "DROP")
		}
	}
}

func (e *editor) setView(name model.Name, exists bool) {
	switch folded := e.Fold(name); {
	case exists == e.views[folded] || !e.covers(name):
	case exists:
		e.edit().views[folded] = true
	default:
		delete(e.edit().views, folded)
	}
}

func (e *editor) create(s *statement) {
	name := e.stored(s.names[0])
	if errors.Is(s.problem, errFromQuery) {
		// The query may have values that a job withholds.
		e.ddl.FromQuery, e.ddl.SQL = true, "CREATE TABLE "+name.Quoted()+" SELECT ..."
	}
	// The server logs CREATE TABLE ... SELECT with a clause for replicas, after which a client's session takes no rows.
	e.ddl.SQL = strings.TrimSuffix(e.ddl.SQL, " START TRANSACTION")
	if s.conditional && (e.Table(name) != nil || e.views[e.Fold(name)]) {
		return
	}
	if s.like != (model.Name{}) && s.problem == nil {
		e.ddl.Template = e.find(s.like)
		e.step(nil, like(e.ddl.Template, name))
		return
	}
	after, _ := e.build(&model.Table{Name: name, Engine: "innodb", Collation: e.SchemaCollation(name.Schema)}, s)
	e.step(nil, after)
}

// build returns a table after a statement, under its old name, and the new names of its columns by their old ones.
func (e *editor) build(before *model.Table, s *statement) (*model.Table, map[string]string) {
	if before.Unknown != "" {
		return before, nil
	}
	b := builder{alteration: &s.alteration, catalog: e.Catalog, server: e.server, before: before}
	err := s.problem
	if err == nil {
		err = b.build()
	}
	if err != nil {
		return &model.Table{Name: before.Name, Unknown: fmt.Sprintf("its %s cannot be followed: %v", strings.ToUpper(string(s.kind)), err)}, nil
	}
	return &b.table, b.renamed
}

func (e *editor) alter(s *statement, words []string) {
	a, before := &s.alteration, e.find(s.names[0])
	after, columns := e.build(before, s)
	if a.renameTo != (model.Name{}) {
		after = renamed(after, e.stored(a.renameTo))
	}
	e.step(before, after)
	e.followParent(before.Name, after.Name, columns)
	if e.ddl.MovesRows, e.ddl.Tablespace = a.movesRows, a.tablespace; a.exchangeWith != (model.Name{}) {
		e.keep(a.exchangeWith)
	}
	unseen := map[string]bool{}
	for _, c := range slices.Concat(before.Columns, after.Columns) {
		unseen[strings.ToLower(c.Name)] = true
	}
	for _, word := range words {
		if lower := strings.ToLower(word); unseen[lower] {
			e.ddl.Columns, unseen[lower] = append(e.ddl.Columns, word), false
		}
	}
}

func (e *editor) rename(pairs []model.Name) {
	// A swap may pass through a schema that the catalog does not keep.
	outsideTables := map[model.Name]*model.Table{}
	for pair := range slices.Chunk(pairs, 2) {
		from, to := e.stored(pair[0]), e.stored(pair[1])
		if e.views[e.Fold(from)] && e.Table(from) == nil {
			e.setView(from, false)
			e.setView(to, true)
			continue
		}
		before := e.find(from)
		after := renamed(cmp.Or(outsideTables[e.Fold(from)], before), to)
		if delete(outsideTables, e.Fold(from)); !e.covers(to) {
			outsideTables[e.Fold(to)] = after
		} else if after.Unknown == outside {
			after.Unknown = "it was renamed from " + from.String() + ", outside the job's schemas"
		}
		e.step(before, after)
		e.followParent(from, to, nil)
	}
	if len(e.ddl.Tables) == 0 {
		e.ddl.Kind, e.ddl.Object, e.ddl.Database = model.DefineObject, "view", e.stored(pairs[0]).Schema
		e.ddl.Redefines = true
		for _, name := range pairs {
			e.ddl.Objects = append(e.ddl.Objects, e.stored(name))
		}
	}
}

// followParent makes the foreign keys of all children follow a parent's new name, and those of its columns.
func (e *editor) followParent(from, to model.Name, columns map[string]string) {
	if from == to && len(columns) == 0 {
		return
	}
	for name, table := range e.tables {
		if child := withParentRenamed(table, func(parent model.Name) bool { return e.Fold(parent) == e.Fold(from) }, to, columns); child != table {
			e.edit().tables[name] = child
			// The last step's table may refer to itself.
			if last := &e.ddl.Tables[len(e.ddl.Tables)-1]; last.After == table {
				last.After = child
			}
		}
	}
}

func withParentRenamed(table *model.Table, isParent func(model.Name) bool, to model.Name, columns map[string]string) *model.Table {
	child := table
	for i, k := range table.ForeignKeys {
		if !isParent(k.Parent) {
			continue
		}
		k.Parent, k.ParentColumns = to, renameAll(k.ParentColumns, columns)
		if reflect.DeepEqual(k, table.ForeignKeys[i]) {
			continue
		}
		if child == table {
			child = table.Named(table.Name)
			child.ForeignKeys = slices.Clone(table.ForeignKeys)
		}
		child.ForeignKeys[i] = k
	}
	return child
}

func renameAll(columns []string, renamed map[string]string) []string {
	columns = slices.Clone(columns)
	for i, name := range columns {
		columns[i] = cmp.Or(renamed[strings.ToLower(name)], name)
	}
	return columns
}
