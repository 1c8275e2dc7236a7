package rules

import (
	"slices"

	"binraft/applier/model"
)

// A cascade changes some columns of rows that only the targets have. These methods tell what a rule makes of that.
// Their rows have the source's columns, of which they may lack any, and changed has positions in those.

// Stays is what Revise returns for a row that keeps its shard.
const Stays = -3

func (e *expression) readsAny(columns []int) bool {
	return e != nil && slices.ContainsFunc(e.reads, func(i int) bool { return slices.Contains(columns, i) })
}

// Revise returns the target's values that follow from the changed columns, with the others absent. The shard may be Dropped or Stays.
func (r *Route) Revise(row model.Row, changed []int, shards int) (revised model.Row, shard int, err error) {
	shard = Stays
	if r.where.readsAny(changed) {
		if kept, err := r.where.holds(row); err != nil || !kept {
			return nil, Dropped, r.concealError(r.where, row, err)
		}
	}
	if r.Moves(changed, shards) {
		if shard, err = r.shard(row, shards); err != nil {
			return nil, Dropped, r.concealError(r.shardBy, row, err)
		}
	}
	revised = make(model.Row, len(r.Origin))
	for i, origin := range r.Origin {
		if slices.Contains(changed, origin) {
			revised[i] = row[origin]
		} else if e := r.computed[i]; e.readsAny(changed) {
			if revised[i], err = e.valueFor(&r.To.Columns[i], row); err != nil {
				return nil, Dropped, r.concealError(e, row, err)
			}
		}
	}
	return revised, shard, nil
}

// Moves tells whether a row may come to belong on another shard.
func (r *Route) Moves(changed []int, shards int) bool {
	return shards > 1 && !r.Broadcast && r.shardBy.readsAny(changed)
}

// ShardInputs returns the columns that decide which shard has a row, if any does.
func (r *Route) ShardInputs() (inputs []int) {
	for _, e := range r.expressions(nil) {
		inputs = append(inputs, e.reads...)
	}
	return inputs
}

// InputsOf returns the columns that Revise reads.
func (r *Route) InputsOf(changed []int) (inputs []int) {
	for _, e := range r.expressions(r.computed) {
		if e.readsAny(changed) {
			inputs = append(inputs, e.reads...)
		}
	}
	return inputs
}

// MayAdmit tells whether a row that `where` has left out may pass it after the change. Each image has what all such rows share.
func (r *Route) MayAdmit(before, after model.Row, changed []int) bool {
	if !r.where.readsAny(changed) {
		return false
	}
	if kept, err := r.where.holds(after); err == nil && !kept {
		return false
	}
	kept, err := r.where.holds(before)
	return err != nil || !kept
}

// FiltersLike tells that a child passes its `where` only if its parent passes its own: both ask the same of the key that they share.
func (r *Route) FiltersLike(parent *Route, key model.ForeignKey) bool {
	return r.Filtered && r.rule.Where == parent.rule.Where && r.where.queries == nil && !slices.ContainsFunc(r.where.reads, func(i int) bool {
		column := &r.From.Columns[i]
		j := slices.IndexFunc(key.Columns, func(name string) bool { return r.From.Index(name) == i })
		return j < 0 || !model.HasName(key.ParentColumns[j:j+1], column.Name) || column.Class() == model.Text && !column.Equality().Exact
	})
}

// Constants returns the values that the rule gives every row of the target, with the others absent.
func (r *Route) Constants() model.Row {
	row := make(model.Row, len(r.computed))
	for i, e := range r.computed {
		if e != nil && len(e.reads) == 0 && e.queries == nil {
			row[i], _ = e.valueFor(&r.To.Columns[i], nil) // if it fails, no row has reached a target
		}
	}
	return row
}
