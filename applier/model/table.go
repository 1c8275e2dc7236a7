// Package model is what every reader, rule and writer of a job shares, in MySQL's terms: tables and their
// columns, the table of types, expressions, rows, transactions and DDL. It also converts a value between
// the form in a Row, the text that people and other systems know (Show, Parse), and SQL (AppendSQL).
package model

import (
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// Name names a table.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

func (n Name) String() string { return n.Schema + "." + n.Table }

// Quoted is the name in MySQL's SQL.
func (n Name) Quoted() string { return sqllex.QuoteName(n.Schema) + "." + sqllex.QuoteName(n.Table) }

// Lower is the name as a server that ignores letter case compares it.
func (n Name) Lower() Name {
	return Name{Schema: strings.ToLower(n.Schema), Table: strings.ToLower(n.Table)}
}

// Compare orders names by schema, then table.
func (n Name) Compare(other Name) int {
	if order := strings.Compare(n.Schema, other.Schema); order != 0 {
		return order
	}
	return strings.Compare(n.Table, other.Table)
}

// OwnSchema holds binraft's checkpoints on a target.
const OwnSchema = "binraft"

// ShadowPrefix and sixteen hexadecimal digits begin the name of a table that a resync fills.
const ShadowPrefix = "_binraft_"

// IsShadow tells such a name.
func (n Name) IsShadow() bool {
	rest, found := strings.CutPrefix(n.Table, ShadowPrefix)
	return found && len(rest) >= 16 && strings.Trim(rest[:16], "0123456789abcdef") == ""
}

// Table is a definition at one point of the log. Once shared it never changes,
// so its address identifies the version, and what is derived from it can be cached.
type Table struct {
	Name    Name     `json:"name"`
	Columns []Column `json:"columns"`
	// Keys has every index, the primary key first.
	Keys        []Key        `json:"keys,omitempty"`
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
	Checks      []Check      `json:"checks,omitempty"`
	Engine      string       `json:"engine,omitempty"` // in lower case
	// Collation is the default for new columns.
	Collation string `json:"collation,omitempty"`
	// Options are the other table options, as SQL, and Partitions is the PARTITION BY clause.
	Options    []string   `json:"options,omitempty"`
	Partitions Expression `json:"partitions,omitzero"`
	// SchemaCollation is the default of the source's schema, for a target that has to create one. Only a writer's tables have it.
	SchemaCollation string `json:"-"`
	// Unknown says why only the name is known, if so.
	Unknown string `json:"unknown,omitempty"`
}

// Key is an index.
type Key struct {
	Name    string    `json:"name"`
	Primary bool      `json:"primary,omitempty"`
	Unique  bool      `json:"unique,omitempty"` // also set for the primary key
	Kind    string    `json:"kind,omitempty"`   // "fulltext", "spatial" or ""
	Parts   []KeyPart `json:"parts"`
	Options string    `json:"options,omitempty"` // what follows the parts, as SQL
	// Implicit is set for an index that a foreign key brought, which goes when another can serve.
	Implicit bool `json:"implicit,omitempty"`
	// MayBeImplicit is set for an index that looks like one in a definition that a server has shown, which does not tell.
	MayBeImplicit bool `json:"may_be_implicit,omitempty"`
}

// KeyPart is a column of an index, or an expression, for which the log has a hidden column after all others.
type KeyPart struct {
	Column     string     `json:"column,omitempty"`
	Expression Expression `json:"expression,omitzero"`
	Prefix     int        `json:"prefix,omitempty"` // in characters; 0 for the whole value
	Descending bool       `json:"descending,omitempty"`
}

// ForeignKey is a reference from a child table to its parent.
type ForeignKey struct {
	Name          string   `json:"name"`
	Columns       []string `json:"columns"`
	Parent        Name     `json:"parent"`
	ParentColumns []string `json:"parent_columns"`
	// OnDelete and OnUpdate are in upper case, or empty for the default.
	OnDelete string `json:"on_delete,omitempty"`
	OnUpdate string `json:"on_update,omitempty"`
}

// ChildKey picks out a foreign key on a target, where its name and its parent may differ from the source's.
type ChildKey struct {
	Child   Name
	Columns []string
}

// Cascades tells whether a change of the parent can change the child.
func (k ForeignKey) Cascades() bool { return Acts(k.OnDelete) || Acts(k.OnUpdate) }

// The actions of a foreign key that change the child.
const (
	Cascade = "CASCADE"
	SetNull = "SET NULL"
)

// Acts tells an action that changes the child.
func Acts(action string) bool { return action == Cascade || action == SetNull }

// Check is a CHECK constraint.
type Check struct {
	Name       string     `json:"name"`
	Expression Expression `json:"expression"`
	Unenforced bool       `json:"unenforced,omitempty"`
}

// Index returns the position of a column, whose name ignores case, or -1.
func (t *Table) Index(column string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, column) })
}

// ColumnByID returns the column that has this ID, or nil.
func (t *Table) ColumnByID(id int) *Column {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.ID == id }); i >= 0 {
		return &t.Columns[i]
	}
	return nil
}

// HasName tells whether a list has a name, in any case: those of columns, keys and constraints ignore it.
func HasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// Identity returns the positions of the columns that tell one row from every
// other: the primary key, or else a unique key without NULLs. It is nil for a table without a key.
func (t *Table) Identity() []int {
	for _, key := range t.Keys {
		if !key.Unique {
			continue
		}
		positions := t.Positions(key)
		if !slices.ContainsFunc(positions, func(i int) bool { return i < 0 || t.Columns[i].Nullable || t.Columns[i].Generated == Virtual }) {
			return positions
		}
	}
	return nil
}

// Positions returns the position of each part's column, and -1 for an expression.
func (t *Table) Positions(key Key) []int {
	positions := make([]int, len(key.Parts))
	for i, part := range key.Parts {
		positions[i] = t.Index(part.Column)
	}
	return positions
}

// Named returns the same definition under another name.
func (t *Table) Named(name Name) *Table {
	named := *t
	named.Name = name
	return &named
}
