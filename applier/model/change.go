package model

import (
	"time"

	"binraft/internal/mysql/gtid"
)

// Kind says what a row knows of a column.
type Kind uint8

// The zero Value is Absent.
const (
	// Absent is a column that the row image leaves out: unchanged in an update, the default in an insert.
	Absent Kind = iota
	Null
	Present
	// Patch is a partial JSON update of a document that the image lacks.
	// The new value is the MySQL expression Text + the old value + SQL.
	Patch
)

// Value is one column of one row. Equal values of a column compare equal with ==.
type Value struct {
	Kind Kind
	// Text has the form that the column's Class gives.
	Text string
	// SQL is set for a JSON document that Text does not give back exactly, as
	// when it holds a DECIMAL or a DATE. It is a MySQL expression that does.
	SQL string
}

// Of returns the value that has the given text.
func Of(text string) Value { return Value{Kind: Present, Text: text} }

// Known tells whether the value is there, be it NULL.
func (v Value) Known() bool { return v.Kind == Null || v.Kind == Present }

// Row has a value for each column of its table, generated ones included. Once shared it never changes.
type Row []Value

// Size estimates the memory that the row holds.
func (r Row) Size() int {
	const valueBytes = 40
	size := valueBytes * len(r)
	for i := range r {
		size += len(r[i].Text) + len(r[i].SQL)
	}
	return size
}

// Pick returns the values at the given positions.
func (r Row) Pick(positions []int) Row {
	picked := make(Row, len(positions))
	for j, i := range positions {
		picked[j] = r[i]
	}
	return picked
}

// Change is an insert (no Before), a delete (no After) or an update of one row.
// An update's After repeats every unchanged value that its Before has.
type Change struct {
	Table         *Table
	Before, After Row
	// Index is the change's place among its transaction's rows of the selected tables, from 0 and across parts.
	Index int
	// Cascades tells that the source ran foreign-key actions for it, and did not log their rows.
	Cascades bool
	// Upsert tells that the target may hold an older or a newer state of the row, or none. A writer
	// then overwrites whatever has one of After's keys, and expects nothing of Before.
	Upsert bool
	// OnlyFor is above 0 for a change that the job has derived for one shard, under that shard's names. It counts shards from 1.
	OnlyFor int32
	// Signal makes it a message of a two-way sync, about the key in Before.
	Signal *Signal
}

// KeyRow returns the image that names a change's row: the one before, unless it is an insert.
func (c *Change) KeyRow() Row {
	if c.Before != nil {
		return c.Before
	}
	return c.After
}

// LastRow returns the row's latest image: the one after, unless it is a delete.
func (c *Change) LastRow() Row {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Signal is a step of the exchange that package twoway describes.
type Signal struct {
	Kind string `json:"kind"`
	// Digest is that of the row which was reported.
	Digest string `json:"digest,omitempty"`
	// Runner and Number name a resend.
	Runner string `json:"runner,omitempty"`
	Number int64  `json:"number,omitempty"`
}

// Complete tells whether each image has every column that is not generated.
func (c *Change) Complete() bool {
	for _, row := range [...]Row{c.Before, c.After} {
		for i := range row {
			if !row[i].Known() && c.Table.Columns[i].Generated == "" {
				return false
			}
		}
	}
	return true
}

// Transaction is a committed transaction, or a part of a large one. It has DDL or changes, or neither.
type Transaction struct {
	// Source is the place of its source in the job file.
	Source int
	GTID   gtid.GTID
	// Prepare is the GTID of an XA transaction's first half, which counts as done along with GTID.
	Prepare gtid.GTID
	// Time is when it committed on the server where it began.
	Time     time.Time
	ServerID uint32
	// File and Offset are where it starts in the cluster's log.
	File   string
	Offset uint64
	XID    uint64
	// Thread is the id of the session that began it, on its server.
	Thread uint32

	Changes []Change
	DDL     *DDL
	// More tells that the source's next Transaction continues this one.
	More bool
	// Ordered tells that the transaction's cascades, or those of an earlier one in its batch, depend on the rows that the shards have.
	// Every database records it, even without changes, and commits it no sooner than the earlier ones that are Ordered.
	Ordered bool
}

// AddTo records a transaction as done, once its last part is.
func (t *Transaction) AddTo(set *gtid.Set) {
	if !t.More {
		set.Add(t.GTID)
		set.Add(t.Prepare)
	}
}
