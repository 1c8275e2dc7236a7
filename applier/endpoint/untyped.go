package endpoint

import "binraft/applier/model"

// UntypedReader is a Reader whose values may be mere text, such as 1.250,5, whose meaning depends on where they go.
type UntypedReader interface {
	// Expect gives, for each column of a table, the target's column that takes its values, or nil. It comes before Read.
	Expect(table model.Name, columns []*model.Column)
}
