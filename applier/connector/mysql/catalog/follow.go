package catalog

import (
	"cmp"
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
	f := follower{Catalog: c, server: c.serverOf(session), schemas: schemas, ddl: &model.DDL{Kind: s.kind, SQL: sql, Session: session,
		Conditional: s.conditional, AutoIncrement: s.alteration.options.autoIncrement}}
	switch s.kind {
	case model.CreateDatabase, model.AlterDatabase, model.DropDatabase:
		f.database(s)
	case model.DefineObject:
		f.object(s)
	case model.CreateTable:
		f.create(s)
	case model.AlterTable:
		f.alter(s, p.columns)
	case model.RenameTable:
		f.rename(s.names)
	case model.TruncateTable:
		f.keep(s.names[0])
	case model.DropTable:
		for _, name := range s.names {
			if !s.conditional || f.Table(name) != nil || !f.covers(name) {
				f.step(f.find(name), nil)
			}
		}
	}
	return f.Catalog, f.ddl, nil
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

// follower applies one statement to a catalog, which it copies before the first edit.
type follower struct {
	*Catalog
	owned   bool
	server  server
	schemas func(string) bool
	ddl     *model.DDL
}

func (f *follower) edit() *Catalog {
	if !f.owned {
		f.Catalog, f.owned = f.clone(), true
	}
	return f.Catalog
}

func (f *follower) covers(name model.Name) bool { return f.schemas(f.stored(name).Schema) }

// find returns a table that a statement shows to exist.
func (f *follower) find(name model.Name) *model.Table {
	if !f.covers(name) {
		return &model.Table{Name: f.stored(name), Unknown: outside}
	}
	return cmp.Or(f.Table(name), &model.Table{Name: f.stored(name), Unknown: notListed})
}

// step records that a table took the place of another. Either may be nil.
func (f *follower) step(before, after *model.Table) {
	if after != nil && !f.covers(after.Name) {
		after = &model.Table{Name: after.Name, Unknown: outside}
	}
	if reflect.DeepEqual(before, after) {
		after = before
	}
	f.ddl.Tables = append(f.ddl.Tables, model.TableChange{Before: before, After: after})
	if before != nil && before != after && f.Table(before.Name) != nil {
		delete(f.edit().tables, f.Fold(before.Name))
	}
	if after != nil && f.covers(after.Name) && f.Table(after.Name) != after {
		f.edit().tables[f.Fold(after.Name)] = after
	}
}

func (f *follower) keep(name model.Name) {
	table := f.find(name)
	f.step(table, table)
}

func (f *follower) database(s *statement) {
	schema := f.stored(model.Name{Schema: s.database}).Schema
	folded := f.foldSchema(schema)
	was, known := f.collations[folded]
	serverDefault := cmp.Or(modernName(f.server.ServerCollation), f.server.UTF8MB4Collation)
	switch f.ddl.Database = schema; {
	case s.kind == model.DropDatabase:
		for _, table := range f.Tables() {
			if f.foldSchema(table.Name.Schema) == folded {
				f.step(table, nil)
			}
		}
		if known {
			delete(f.edit().collations, folded)
			maps.DeleteFunc(f.views, func(name model.Name, _ bool) bool { return name.Schema == folded })
		}
		return
	case s.conditional && known, s.kind == model.AlterDatabase && s.encoding == encoding{}:
		f.ddl.Collation = was
	default:
		f.ddl.Collation = s.encoding.resolve(serverDefault, f.server.UTF8MB4Collation)
	}
	if f.ddl.Collation != was && f.schemas(schema) {
		f.edit().collations[folded] = f.ddl.Collation
	}
}

func (f *follower) object(s *statement) {
	f.ddl.Object, f.ddl.Database = s.object, f.stored(s.names[0]).Schema
	f.ddl.Redefines, f.ddl.Drops = s.verb != "CREATE" || s.replaces, s.verb == "DROP"
	f.ddl.Collation = f.SchemaCollation(f.ddl.Database)
	for _, name := range s.names {
		f.ddl.Objects = append(f.ddl.Objects, f.stored(name))
		if s.object == "view" && f.Table(name) == nil {
			f.setView(name, s.verb != "DROP")
		}
	}
}

func (f *follower) setView(name model.Name, exists bool) {
	switch folded := f.Fold(name); {
	case exists == f.views[folded] || !f.covers(name):
	case exists:
		f.edit().views[folded] = true
	default:
		delete(f.edit().views, folded)
	}
}

func (f *follower) create(s *statement) {
	name := f.stored(s.names[0])
	if s.conditional && (f.Table(name) != nil || f.views[f.Fold(name)]) {
		return
	}
	if s.like != (model.Name{}) && s.problem == nil {
		f.ddl.Template = f.find(s.like)
		f.step(nil, like(f.ddl.Template, name))
		return
	}
	after, _ := f.build(&model.Table{Name: name, Engine: "innodb", Collation: f.SchemaCollation(name.Schema)}, s)
	f.step(nil, after)
}

// build returns a table after a statement, under its old name, and the new names of its columns by their old ones.
func (f *follower) build(before *model.Table, s *statement) (*model.Table, map[string]string) {
	if before.Unknown != "" {
		return before, nil
	}
	b := builder{alteration: &s.alteration, catalog: f.Catalog, server: f.server, before: before}
	err := s.problem
	if err == nil {
		err = b.build()
	}
	if err != nil {
		return &model.Table{Name: before.Name, Unknown: fmt.Sprintf("its %s cannot be followed: %v", strings.ToUpper(string(s.kind)), err)}, nil
	}
	return &b.table, b.renamed
}

func (f *follower) alter(s *statement, words []string) {
	a, before := &s.alteration, f.find(s.names[0])
	after, columns := f.build(before, s)
	if a.renameTo != (model.Name{}) {
		after = renamed(after, f.stored(a.renameTo))
	}
	f.step(before, after)
	f.repoint(before.Name, after.Name, columns)
	if f.ddl.MovesRows, f.ddl.Tablespace = a.movesRows, a.tablespace; a.exchangeWith != (model.Name{}) {
		f.keep(a.exchangeWith)
	}
	unseen := map[string]bool{}
	for _, c := range slices.Concat(before.Columns, after.Columns) {
		unseen[strings.ToLower(c.Name)] = true
	}
	for _, word := range words {
		if lower := strings.ToLower(word); unseen[lower] {
			f.ddl.Columns, unseen[lower] = append(f.ddl.Columns, word), false
		}
	}
}

func (f *follower) rename(pairs []model.Name) {
	// A swap may pass through a schema that the catalog does not keep.
	parked := map[model.Name]*model.Table{}
	for pair := range slices.Chunk(pairs, 2) {
		from, to := f.stored(pair[0]), f.stored(pair[1])
		if f.views[f.Fold(from)] && f.Table(from) == nil {
			f.setView(from, false)
			f.setView(to, true)
			continue
		}
		before := f.find(from)
		after := renamed(cmp.Or(parked[f.Fold(from)], before), to)
		if delete(parked, f.Fold(from)); !f.covers(to) {
			parked[f.Fold(to)] = after
		} else if after.Unknown == outside {
			after.Unknown = "it was renamed from " + from.String() + ", outside the job's schemas"
		}
		f.step(before, after)
		f.repoint(from, to, nil)
	}
	if len(f.ddl.Tables) == 0 {
		f.ddl.Kind, f.ddl.Object, f.ddl.Database = model.DefineObject, "view", f.stored(pairs[0]).Schema
		f.ddl.Redefines = true
		for _, name := range pairs {
			f.ddl.Objects = append(f.ddl.Objects, f.stored(name))
		}
	}
}

// repoint makes the foreign keys of all children follow a parent's new name, and those of its columns.
func (f *follower) repoint(from, to model.Name, columns map[string]string) {
	if from == to && len(columns) == 0 {
		return
	}
	for name, table := range f.tables {
		if child := repointed(table, func(parent model.Name) bool { return f.Fold(parent) == f.Fold(from) }, to, columns); child != table {
			f.edit().tables[name] = child
			// The last step's table may refer to itself.
			if last := &f.ddl.Tables[len(f.ddl.Tables)-1]; last.After == table {
				last.After = child
			}
		}
	}
}

func repointed(table *model.Table, isParent func(model.Name) bool, to model.Name, columns map[string]string) *model.Table {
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
