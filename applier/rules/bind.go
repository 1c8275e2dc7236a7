package rules

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/internal/suggest"
)

func (r *Rules) bind(table *model.Table, rule *rule, gone []string) (route *Route, err error) {
	route = &Route{
		rule: rule,
		From: table, To: table.Named(r.Rename(table.Name)), buckets: rule.Buckets,
		Reshaped: len(rule.Columns) > 0, Filtered: rule.Where != "", Sharded: rule.ShardBy != "", Broadcast: rule.Broadcast,
	}
	if r.mostShards > 1 && !route.Sharded && !route.Broadcast {
		return nil, errNoShard
	}
	if table.Unknown != "" && (route.Reshaped || route.Filtered || route.Sharded) {
		return nil, fmt.Errorf("its rule needs its columns, which are not known: %s", table.Unknown)
	}
	if route.where, err = compile("where", rule.Where, table, r.lookups); err != nil {
		return nil, err
	}
	if route.shardBy, err = compile("shard_by", rule.ShardBy, table, r.lookups); err != nil {
		return nil, err
	}
	shape := &shape{rule: rule, from: table, gone: gone}
	if err := shape.layOut(r.lookups); err != nil {
		return nil, err
	}
	if err := (ruledTable{table, rule}).checkDefaults(); err != nil {
		return nil, err
	}
	if route.Reshaped {
		shape.define(route.To)
	}
	if route.To.ForeignKeys = r.foreignKeys(shape); reflect.DeepEqual(route.To, table) {
		route.To = table
	}
	for _, slot := range shape.slots {
		route.Origin, route.computed = append(route.Origin, slot.origin), append(route.computed, slot.computed)
	}
	for _, name := range (ruledTable{table, rule}).hidden() {
		route.hidden = append(route.hidden, table.Index(name))
	}
	route.summarize(shape.reads)
	return route, nil
}

// summarize derives keyColumns, Volatile, Reads and LooksUp.
func (r *Route) summarize(reads []int) {
	if r.keyColumns = r.To.Identity(); r.keyColumns == nil {
		for i := range r.To.Columns {
			r.keyColumns = append(r.keyColumns, i)
		}
	}
	var keys []*expression
	for _, i := range r.keyColumns {
		keys = append(keys, r.computed[i])
	}
	for _, e := range r.expressions(keys) {
		r.Volatile, reads = r.Volatile || e.queries != nil, append(reads, e.reads...)
	}
	for _, e := range r.expressions(r.computed) {
		for _, q := range e.queries {
			r.LooksUp = append(r.LooksUp, Lookup{q.table, append([]string{q.column}, q.keys...)})
		}
	}
	slices.Sort(reads)
	for _, i := range slices.Compact(reads) {
		r.Reads = append(r.Reads, r.From.Columns[i].Name)
	}
}

// foreignKeys follows the rules of both child and parent, and leaves out a key that loses a column in either.
func (r *Rules) foreignKeys(child *shape) []model.ForeignKey {
	var keys []model.ForeignKey
	for _, key := range child.from.ForeignKeys {
		key.Columns, key.ParentColumns = mapped(key.Columns, child.targetColumn), mapped(key.ParentColumns, r.ruleFor(r.origin(r.inherited, key.Parent)).targetColumn)
		if key.Parent = r.Rename(key.Parent); !slices.Contains(key.Columns, "") && !slices.Contains(key.ParentColumns, "") {
			keys = append(keys, key)
		}
	}
	return keys
}

func mapped(names []string, to func(string) string) []string {
	out := slices.Clone(names)
	for i := range out {
		out[i] = to(out[i])
	}
	return out
}

// entry returns the place in Columns of a target column, or -1.
func (r *rule) entry(column string) int {
	return slices.IndexFunc(r.Columns, func(c jobfile.ColumnRule) bool { return strings.EqualFold(c.Name, column) })
}

// targetColumn names the target column that takes a source column's place in keys, or is "" if none does.
// That is the column itself if it is kept or computed, and else its first copy.
func (r *rule) targetColumn(column string) string {
	i := r.entry(column)
	if i < 0 || r.Columns[i].Expression != "" && r.copies[i] == "" || strings.EqualFold(r.copies[i], column) {
		return column
	}
	if i = slices.IndexFunc(r.copies, func(copied string) bool { return strings.EqualFold(copied, column) }); i >= 0 {
		return r.Columns[i].Name
	}
	return ""
}

// firstAddedID is the ID of a column that a rule adds by its first entry. No column that DDL adds later can come to have it.
const firstAddedID = 1 << 24

// slot is a column of the target: a copy of the source column at origin, or computed if origin is -1.
type slot struct {
	column   model.Column
	origin   int
	computed *expression
}

// shape works out the target's definition under a rule's columns.
type shape struct {
	rule  *rule
	from  *model.Table
	slots []slot
	reads []int
	// gone names columns that the rule drops, and that the table may lack.
	gone []string
}

func (s *shape) index(name string) int {
	return slices.IndexFunc(s.slots, func(slot slot) bool { return strings.EqualFold(slot.column.Name, name) })
}

// targetColumn is the rule's answer, or "" if that is a generated column which was dropped with its input.
func (s *shape) targetColumn(column string) string {
	if targetColumn := s.rule.targetColumn(column); len(s.rule.Columns) == 0 || s.index(targetColumn) >= 0 {
		return targetColumn
	}
	return ""
}

// layOut keeps the source's order. A renamed column stays in its place, and new ones come last.
func (s *shape) layOut(lookups *lookups) error {
	for i, column := range s.from.Columns {
		s.slots = append(s.slots, slot{column: column, origin: i})
	}
	dropped := map[int]bool{}
	for i, written := range s.rule.Columns {
		at := s.from.Index(written.Name)
		if written.Expression == "" {
			if at < 0 && model.HasName(s.gone, written.Name) {
				continue
			} else if at < 0 {
				return fmt.Errorf("the rule drops a column, but %w", errNoColumn(s.from, written.Name))
			}
			s.reads = append(s.reads, at)
			if targetColumn := s.rule.targetColumn(written.Name); targetColumn == "" || s.from.Index(targetColumn) >= 0 {
				dropped[at] = true
			}
			continue
		}
		filled, err := s.fill(written, lookups)
		if err != nil {
			return err
		}
		if copied := s.rule.copies[i]; at < 0 && copied != "" && s.rule.targetColumn(copied) == written.Name && s.rule.Columns[s.rule.entry(copied)].Expression == "" {
			at = s.from.Index(copied)
		}
		if at < 0 {
			filled.column.ID = firstAddedID + i
			s.slots = append(s.slots, filled)
		} else {
			filled.column.ID = s.from.Columns[at].ID
			s.slots[at] = filled
		}
	}
	var kept []slot
	for i, slot := range s.slots {
		if !dropped[i] {
			kept = append(kept, slot)
		}
	}
	if s.slots = kept; len(s.rule.Columns) > 0 && !slices.ContainsFunc(kept, func(slot slot) bool { return slot.column.Generated == "" }) {
		return errors.New("its rule drops every column: list the table under exclude instead")
	}
	return nil
}

// fill defines the target column of one expression.
func (s *shape) fill(written jobfile.ColumnRule, lookups *lookups) (slot, error) {
	e, err := compile("column "+written.Name, written.Expression, s.from, lookups)
	if err != nil {
		return slot{}, err
	}
	s.reads = append(s.reads, e.reads...)
	name := written.Name
	var replaced *model.Column
	if at := s.from.Index(name); at >= 0 {
		replaced = &s.from.Columns[at]
		name = replaced.Name
	}
	if e.copies != "" && written.Type == "" {
		column := s.from.Columns[e.reads[0]]
		// A second copy is plain data: a table has one AUTO_INCREMENT column.
		if !strings.EqualFold(s.rule.targetColumn(column.Name), name) && (column.AutoIncrement || column.Generated != "") {
			column = plain(column)
		}
		column.Name = name
		return slot{column: column, origin: e.reads[0]}, nil
	}

	column := e.result
	switch {
	case written.Type != "":
		if column, err = model.ParseType(written.Type); err != nil {
			return slot{}, fmt.Errorf("column %s: %w", name, err)
		}
		column.Nullable = e.result.Nullable
	case replaced != nil && (column.Type == "" || isNumeric(&column) == isNumeric(replaced)):
		if column = *replaced; column.Generated != "" {
			column = plain(column)
		}
	case column.Type == "":
		column = textType(-1)
		column.Nullable = true
	}
	if replaced != nil && e.copies == "" {
		// A primary key must stay NOT NULL, and any other column takes what its expression gives.
		inKey := slices.Contains(s.from.Identity(), s.from.Index(name))
		if nullable := !inKey && (replaced.Nullable || e.result.Nullable); nullable != column.Nullable {
			column = plain(column)
			column.Nullable = nullable
		}
	}
	column.Name = name
	return slot{column: column, origin: -1, computed: e}, nil
}

// plain returns a column with only its type left.
func plain(column model.Column) model.Column {
	column.Generated, column.AutoIncrement, column.Invisible = "", false, false
	column.Undefine()
	return column
}

func errNoColumn(table *model.Table, name string) error {
	names := make([]string, len(table.Columns))
	for i := range names {
		names[i] = table.Columns[i].Name
	}
	return fmt.Errorf("there is no column %s: did you mean %s?", name, suggest.Nearest(name, names))
}
