package binlog

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/binlog/decode"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const (
	// partBytes is the Row.Size at which a part of a transaction ends.
	partBytes = 4 << 20
	// mostBindings bounds the cache of table maps, whose ids a server hands out without end.
	mostBindings = 4096
)

// binding is what is derived from a table map.
type binding struct {
	raw      []byte
	tableMap *decode.TableMap
	selected bool
	// decoder is for table, which is what catalog has. All three are nil before the first rows.
	catalog *catalog.Catalog
	table   *model.Table
	decoder *decode.Rows
}

// UndefinedError tells of rows that nothing gives a definition for.
type UndefinedError struct {
	Table  model.Name
	Reason string
}

func (e UndefinedError) Error() string {
	return fmt.Sprintf("it changes rows of %s, whose definition is not known (%s)", e.Table, e.Reason)
}

// readRows fills an item with the next part of the transaction's rows.
func (s *Stream) readRows(item *Item) error {
	t := &s.current
	changes := s.changes[:0]
	for t.rows.more() && item.Bytes < partBytes {
		undone := t.isUndone(t.rows.offset)
		kind, body, err := t.rows.next()
		if err != nil {
			return err
		} else if kind == tableMap {
			if err := s.bind(body); err != nil {
				return err
			}
			continue
		}
		b := s.bindings[decode.TableID(body)]
		if b == nil {
			return fmt.Errorf("it has rows of table number %d, and no table map for them", decode.TableID(body))
		}
		t.touch(b.tableMap.Name.Schema)
		if !b.selected {
			if s.config.Parents && !s.definesOnly && !undone {
				changes = s.appendParents(changes, b, kind, body, item)
			}
			continue
		}
		if err := s.define(b, item); err != nil && s.config.PassUndefined {
			if name := b.tableMap.Name; !slices.ContainsFunc(item.Undecoded, func(u endpoint.Undecoded) bool { return u.Table == name }) {
				item.Undecoded = append(item.Undecoded, endpoint.Undecoded{Table: name, Cause: err})
			}
			continue
		} else if err != nil {
			return err
		} else if s.definesOnly || undone && rollsBack(b.table.Engine) {
			continue
		}
		first := len(changes)
		if changes, err = b.decoder.Append(changes, kind, body); err != nil {
			return fmt.Errorf("its rows of %s cannot be decoded: %w", b.table.Name, err)
		}
		for i := first; i < len(changes); i++ {
			changes[i].Index = t.index
			t.index++
			item.Bytes += changes[i].Before.Size() + changes[i].After.Size()
		}
	}
	if len(changes) > 0 {
		item.Changes = slices.Clone(changes)
	}
	clear(changes)
	s.changes, item.More = changes, t.rows.more()
	return nil
}

// rollsBack tells whether an engine has transactions. The log does not name the engine, so InnoDB is assumed of an unknown one.
func rollsBack(engine string) bool {
	return !slices.Contains([]string{"myisam", "mrg_myisam", "merge", "memory", "heap", "csv", "archive", "blackhole", "federated"}, engine)
}

func (s *Stream) bind(body []byte) error {
	if known := s.bindings[decode.TableID(body)]; known != nil && bytes.Equal(known.raw, body) {
		return nil
	}
	raw := bytes.Clone(body)
	parsed, err := decode.ParseTableMap(raw)
	if err != nil {
		return err
	}
	s.bindings[parsed.ID] = &binding{raw: raw, tableMap: parsed, selected: s.config.Selects(parsed.Name) || s.ownTable(parsed.Name) != nil}
	return nil
}

func (s *Stream) ownTable(name model.Name) *model.Table {
	if i := slices.IndexFunc(s.config.Own, func(t *model.Table) bool { return t.Name == name }); i >= 0 {
		return s.config.Own[i]
	}
	return nil
}

// define gives a binding the decoder for its table's present definition.
func (s *Stream) define(b *binding, item *Item) error {
	if b.catalog == s.catalog {
		return nil
	}
	name := b.tableMap.Name
	table := cmp.Or(s.ownTable(name), s.catalog.Table(name))
	if table == nil || table.Unknown != "" {
		logged, found := b.tableMap.Definition()
		if !found && table == nil {
			table = &model.Table{Name: name, Unknown: "it was not among the definitions at the start, and no DDL has created it since"}
			s.catalog = s.catalog.With(table)
			item.Catalog = s.catalog
		}
		if !found {
			return UndefinedError{Table: name, Reason: table.Unknown}
		}
		s.catalog = s.catalog.With(logged)
		table, item.Catalog = s.catalog.Table(name), s.catalog
	}
	if table != b.table {
		decoder, err := decode.NewRows(b.tableMap, table)
		if err != nil {
			return fmt.Errorf("its rows of %s do not fit the table's definition, as after DDL that was not logged: %w", name, err)
		}
		b.decoder = decoder
	}
	b.catalog, b.table = s.catalog, table
	return nil
}
