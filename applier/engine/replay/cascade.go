package replay

import (
	"binraft/applier/engine/cascade"
	"binraft/applier/model"
)

func (r *replayer) newRepeater() *cascade.Repeater {
	return cascade.New(cascade.Config{Router: r.Router, Copies: r.Copies, InDoubt: r.inDoubt, Add: r.takeRows, Flush: r.flush, Resync: r.resync})
}

// addDerived puts a change that a cascade has made into the share of its shard.
func (r *replayer) addDerived(change model.Change) {
	s := &r.batch.shares[change.OnlyFor-1]
	s.changes = append(s.changes, change)
	r.batch.changes, r.batch.bytes = r.batch.changes+1, r.batch.bytes+changeBytes(&change)
}
