package binlog

import (
	"binraft/applier/connector/mysql/binlog/decode"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/binlog"
)

// parents has the folded names of the tables from which foreign keys cascade, at any remove, to the selected tables of a catalog.
type parents struct {
	catalog *catalog.Catalog
	names   map[model.Name]bool
}

func (s *Stream) isParent(name model.Name) bool {
	if p := &s.parents; p.catalog != s.catalog {
		*p = parents{catalog: s.catalog, names: map[model.Name]bool{}}
		for _, table := range s.catalog.Tables() {
			if len(table.ForeignKeys) > 0 && s.config.Selects(table.Name) {
				p.addAbove(table)
			}
		}
	}
	return s.parents.names[s.catalog.Fold(name)]
}

func (p *parents) addAbove(child *model.Table) {
	for _, key := range child.ForeignKeys {
		if name := p.catalog.Fold(key.Parent); key.Cascades() && !p.names[name] {
			p.names[name] = true
			if parent := p.catalog.Table(name); parent != nil {
				p.addAbove(parent)
			}
		}
	}
}

// appendParents adds the changes of an unselected table that may have cascaded to selected ones. They have the Index of the next selected change.
// Rows that cannot be read stop nothing: one change without values tells of them.
func (s *Stream) appendParents(changes []model.Change, b *binding, kind binlog.Type, body []byte, item *Item) []model.Change {
	name := b.tableMap.Name
	cascades, deletes := decode.MayCascade(kind, body)
	if !cascades || !s.isParent(name) {
		return changes
	}
	unread := model.Change{Table: &model.Table{Name: name, Unknown: "its definition is not known"}, Before: model.Row{}, Cascades: true}
	if !deletes {
		unread.After = model.Row{}
	}
	all := append(changes, unread)
	// The table map may have a definition, but never the foreign keys by which other tables cascade through this one.
	if table := s.catalog.Table(name); table != nil && table.Unknown == "" {
		err := s.define(b, item)
		var decoded []model.Change
		if err == nil {
			decoded, err = b.decoder.Append(nil, kind, body)
		}
		if err == nil {
			all = append(changes, decoded...)
		} else {
			unread.Table.Unknown = "its rows do not fit its definition"
		}
	}
	const changeBytes = 96
	for i := len(changes); i < len(all); i++ {
		all[i].Index = s.current.index
		item.Bytes += changeBytes + all[i].Before.Size() + all[i].After.Size()
	}
	return all
}
