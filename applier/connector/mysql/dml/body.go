// Package dml works out which tables a statement writes, for statements that the log has in place of their rows.
//
// A scanner reduces a statement, or the body of a view, trigger or routine, to the names that it uses (Body).
// Programs has those bodies for a server, and follows them through its DDL. Trace goes from a statement through them,
// and through foreign keys, to the tables that it writes. Wherever something is not known, it errs towards more tables.
package dml

import (
	"slices"

	"binraft/applier/model"
)

// Events is a set of the changes that fire triggers.
type Events uint8

// The members of Events.
const (
	Insert Events = 1 << iota
	Update
	Delete
)

// Write is a change of a table or a view.
type Write struct {
	Table  model.Name `json:"table"`
	Events Events     `json:"events"`
	// Column is set if the table is written only if it has this column, which an UPDATE of several tables sets without naming its table.
	Column string `json:"column,omitempty"`
}

// Call names a routine, in lower case but for its schema. Any word before a parenthesis may be one, so there need be no such function.
type Call struct {
	Routine   model.Name `json:"routine"`
	Procedure bool       `json:"procedure,omitempty"`
}

// Body is what some SQL uses. It has no values, so it may be stored and shown.
type Body struct {
	Writes []Write `json:"writes,omitempty"`
	// Reads has every table and view that it takes rows from, and Outer those of its outermost query: a write to a view goes to one of them.
	Reads []model.Name `json:"reads,omitempty"`
	Outer []model.Name `json:"outer,omitempty"`
	Calls []Call       `json:"calls,omitempty"`
	// Opaque tells that the SQL could not be had or read, so that it may do anything.
	Opaque bool `json:"opaque,omitempty"`
}

// Statement is a statement of the log.
type Statement struct {
	Body
	// Opens tells that the server has opened each of Reads. It need not have for those in a WITH clause.
	Opens bool
	// Checksum tells the statement with which pt-table-checksum records a chunk of a table.
	Checksum bool
}

// addTo appends a value unless the list has it.
func addTo[T comparable](list *[]T, value T) {
	if !slices.Contains(*list, value) {
		*list = append(*list, value)
	}
}
