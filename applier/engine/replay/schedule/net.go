// Package schedule plans the writes of a batch for a SQL target. Graph groups the changes that share
// a unique key, so that the groups can be written in parallel. Net merges the changes of each row into one.
package schedule

import (
	"cmp"
	"encoding/binary"
	"slices"

	"binraft/applier/model"
)

// Net reduces a run of complete changes to one for each key. It goes by a
// key's bytes: two spellings of one key are a delete and an insert.
type Net struct {
	tables []*tableNet
	last   *tableNet
	key    []byte
}

type tableNet struct {
	table    *model.Table
	identity []int
	unique   []int // the columns of other unique keys, with -1 for what no image shows
	places   map[string]int
	rows     []netRow
}

// netRow is a key's row before the run and after it; nil is none.
type netRow struct {
	before, after model.Row
	// deleted is the last row that had the key. A delete that need not find its row takes the key from it.
	deleted model.Row
	upsert  bool
}

// TableChanges is what a run did to a table. Deletes and Removes, of all tables, must be written first.
type TableChanges struct {
	Table *model.Table
	// Deletes and Updates must find their rows, and Inserts must not. No update changes a unique key.
	Deletes, Inserts, Updates []model.Row
	// Removes and Upserts come from changes with Upsert set, and expect nothing.
	Removes, Upserts []model.Row
}

// NewNet returns an empty run.
func NewNet() *Net { return &Net{} }

// Add takes the next change of a table with a key. It refuses one that cannot follow
// from the run, such as a second insert of a key; the target is to judge that one, after the run.
func (n *Net) Add(change *model.Change) bool {
	t := n.of(change.Table)
	from, to := -1, -1
	if change.Before != nil {
		if from = n.find(t, change.Before); from >= 0 && t.rows[from].after == nil && !change.Upsert {
			return false
		}
	}
	kept := change.Before != nil && change.After != nil && same(change.Before, change.After, t.identity)
	if change.After != nil && !kept {
		if to = n.find(t, change.After); to >= 0 && t.rows[to].after != nil && !change.Upsert {
			return false
		}
	}
	if change.Before != nil {
		if from < 0 {
			from = n.insert(t, change.Before, netRow{before: change.Before})
		}
		row := &t.rows[from]
		row.after, row.deleted, row.upsert = nil, change.Before, row.upsert || change.Upsert
	}
	if change.After != nil {
		if kept {
			to = from
		} else if to < 0 {
			to = n.insert(t, change.After, netRow{})
		}
		row := &t.rows[to]
		row.after, row.upsert = change.After, row.upsert || change.Upsert
	}
	return true
}

func (n *Net) of(table *model.Table) *tableNet {
	if n.last != nil && n.last.table == table {
		return n.last
	}
	if i := slices.IndexFunc(n.tables, func(t *tableNet) bool { return t.table == table }); i >= 0 {
		n.last = n.tables[i]
		return n.last
	}
	n.last = &tableNet{table: table, identity: table.Identity(), unique: uniqueColumns(table), places: map[string]int{}}
	n.tables = append(n.tables, n.last)
	return n.last
}

func uniqueColumns(table *model.Table) (columns []int) {
	for _, key := range table.Keys {
		if key.Unique {
			columns = append(columns, table.Positions(key)...)
		}
	}
	return columns
}

// ChangesKey tells whether an update may change the value of a unique key.
func ChangesKey(update *model.Change) bool {
	return !same(update.Before, update.After, uniqueColumns(update.Table))
}

func (n *Net) encode(t *tableNet, row model.Row) {
	n.key = n.key[:0]
	for _, i := range t.identity {
		n.key = append(binary.AppendUvarint(n.key, uint64(len(row[i].Text))), row[i].Text...)
	}
}

func (n *Net) find(t *tableNet, row model.Row) int {
	n.encode(t, row)
	if place, found := t.places[string(n.key)]; found {
		return place
	}
	return -1
}

func (n *Net) insert(t *tableNet, key model.Row, row netRow) int {
	n.encode(t, key)
	t.places[string(n.key)] = len(t.rows)
	t.rows = append(t.rows, row)
	return len(t.rows) - 1
}

// same tells whether two rows are known to agree in the given columns.
func same(a, b model.Row, columns []int) bool {
	for _, i := range columns {
		if i < 0 || !a[i].Known() || a[i] != b[i] {
			return false
		}
	}
	return true
}

// Tables returns the net changes, each list roughly in key order, which is the order that an index likes.
func (n *Net) Tables() []*TableChanges {
	all := make([]*TableChanges, len(n.tables))
	for i, t := range n.tables {
		changes := &TableChanges{Table: t.table}
		var stored []int
		for j := range t.table.Columns {
			if t.table.Columns[j].Generated == "" {
				stored = append(stored, j)
			}
		}
		for _, row := range t.rows {
			switch both := row.before != nil && row.after != nil; {
			case row.upsert && row.after == nil:
				changes.Removes = append(changes.Removes, row.deleted)
			case row.upsert:
				changes.Upserts = append(changes.Upserts, row.after)
			case both && same(row.before, row.after, stored):
			case both && same(row.before, row.after, t.unique):
				changes.Updates = append(changes.Updates, row.after)
			default:
				if row.before != nil {
					changes.Deletes = append(changes.Deletes, row.before)
				}
				if row.after != nil {
					changes.Inserts = append(changes.Inserts, row.after)
				}
			}
		}
		// Inserts keep the log's order, which is mostly that of their keys already.
		for _, rows := range [][]model.Row{changes.Updates, changes.Upserts} {
			slices.SortFunc(rows, t.compare)
		}
		all[i] = changes
	}
	return all
}

func (t *tableNet) compare(a, b model.Row) int {
	for _, i := range t.identity {
		if order := cmp.Or(cmp.Compare(len(a[i].Text), len(b[i].Text)), cmp.Compare(a[i].Text, b[i].Text)); order != 0 {
			return order
		}
	}
	return 0
}

// Len is the number of rows to write.
func (n *TableChanges) Len() int {
	return len(n.Deletes) + len(n.Inserts) + len(n.Updates) + len(n.Removes) + len(n.Upserts)
}
