package applier

import (
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// expect tells a reader of text the types that the targets have for a table's columns. One that is not text comes first.
func (f *feed) expect(reader endpoint.ReaderParts, found []endpoint.Found) {
	if reader.Expect == nil {
		return
	}
	columns := make([]*model.Column, len(f.from.Columns))
	for _, target := range found {
		for i, origin := range f.route.Origin {
			if target.Table == nil || origin < 0 {
				continue
			}
			if at := target.Table.Index(f.route.To.Columns[i].Name); at >= 0 && (columns[origin] == nil || columns[origin].Class() == model.Text) {
				columns[origin] = &target.Table.Columns[at]
			}
		}
	}
	reader.Expect(f.from.Name, columns)
}
