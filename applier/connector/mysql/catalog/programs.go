package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/connector/mysql/dml"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

// Programs returns what is known of views, triggers and routines, in any schema. Follow leaves that as it is.
func (c *Catalog) Programs() dml.Programs { return c.programs }

// WithPrograms returns the catalog with other programs.
func (c *Catalog) WithPrograms(programs dml.Programs) *Catalog {
	if programs.Same(c.programs) {
		return c
	}
	next := *c
	next.programs = programs
	return &next
}

// Schemas returns the folded names of the schemas that it has.
func (c *Catalog) Schemas() []string { return slices.Sorted(maps.Keys(c.collations)) }

// Server returns what a trace needs of the catalog. The caller adds what the statement's event tells.
func (c *Catalog) Server() dml.Server {
	return dml.Server{Programs: c.programs, Tables: c.tables, Fold: c.Fold}
}

// Survey reads the present programs of some schemas, whose names are folded. MySQL shows an account only
// what it has privileges on, and does not say so. So the result claims to be complete only where those are held.
func (c *Catalog) Survey(conn *client.Bulk, account *grants.Account, schemas []string) (dml.Programs, error) {
	programs := dml.Programs{}
	for _, schema := range schemas {
		s := survey{Catalog: c, conn: conn, account: account, schema: schema, found: &dml.Schema{}}
		for _, step := range []func() error{s.tables, s.triggers, s.routines, s.parents} {
			if err := step(); err != nil {
				return nil, fmt.Errorf("reading the views, triggers and routines of %s: %w", schema, err)
			}
		}
		programs[schema] = s.found
	}
	return programs, nil
}

// survey reads one schema.
type survey struct {
	*Catalog
	conn    *client.Bulk
	account *grants.Account
	schema  string
	found   *dml.Schema
}

// list returns the rows of a query whose %s stands for the schema. Its first column is the
// schema too, as information_schema may compare names in another way than the server does.
func (s survey) list(query string) ([][]string, error) {
	all, err := rows(s.conn, fmt.Sprintf(query, sqllex.QuoteString(s.schema)))
	return slices.DeleteFunc(all, func(row []string) bool { return s.foldSchema(row[0]) != s.schema }), err
}

func (s survey) fold(table string) string { return s.Fold(model.Name{Table: table}).Table }

func (s survey) tables() error {
	const allSeen = dml.KnownViews | dml.KnownTriggers | dml.KnownParents
	if whole := grants.Schema(s.schema); s.account.Has("TRIGGER", whole) {
		s.found.Known = allSeen
	} else if s.account.Has("SELECT", whole) {
		s.found.Known = dml.KnownViews
	}
	tables, err := s.list("SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE table_schema = %s")
	for _, row := range tables {
		facts := dml.KnownViews
		if s.found.Known == allSeen || s.account.Has("TRIGGER", grants.Table(row[0], row[1])) {
			facts = allSeen
		}
		if s.found.Know(s.fold(row[1]), facts); row[2] == "VIEW" {
			if err := s.define("view", row[0], row[1]); err != nil {
				return err
			}
		}
	}
	return err
}

func (s survey) triggers() error {
	triggers, err := s.list("SELECT trigger_schema, trigger_name, event_object_table FROM information_schema.triggers WHERE event_object_schema = %s")
	for _, row := range triggers {
		if err := s.define("trigger", row[0], row[1]); err != nil {
			return err
		}
		trigger := s.found.Triggers[s.fold(row[1])]
		trigger.Table = s.fold(row[2])
		s.found.Triggers[s.fold(row[1])] = trigger
	}
	return err
}

func (s survey) routines() error {
	if s.account.Has("SHOW_ROUTINE", grants.Object{}) {
		s.found.Known |= dml.KnownRoutines
	}
	routines, err := s.list("SELECT routine_schema, routine_name, routine_type FROM information_schema.routines WHERE routine_schema = %s")
	for _, row := range routines {
		if err := s.define(strings.ToLower(row[2]), row[0], row[1]); err != nil {
			return err
		}
	}
	return err
}

func (s survey) parents() error {
	keys, err := s.list("SELECT constraint_schema, table_name, unique_constraint_schema, referenced_table_name FROM information_schema.referential_constraints " +
		"WHERE constraint_schema = %s AND (update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL'))")
	for _, row := range keys {
		s.found.AddParent(s.fold(row[1]), s.Fold(model.Name{Schema: row[2], Table: row[3]}))
	}
	return err
}

// define reads a body with SHOW CREATE, as information_schema drops the escapes of its strings.
func (s survey) define(kind, schema, name string) error {
	o := Object{Kind: kind, Name: model.Name{Schema: schema, Table: name}}
	if err := o.show(s.conn); err != nil {
		return err
	}
	syntax := dml.Syntax{Schema: s.schema, IgnoresCase: s.IgnoresCase()}
	for mode, bit := range map[string]uint64{"ANSI_QUOTES": sqllex.ANSIQuotes, "NO_BACKSLASH_ESCAPES": sqllex.NoBackslashEscapes} {
		if strings.Contains(o.SQLMode, mode) {
			syntax.Mode |= bit
		}
	}
	s.found.Define(kind, s.fold(name), o.SQL, syntax)
	return nil
}
