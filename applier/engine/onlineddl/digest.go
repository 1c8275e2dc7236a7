package onlineddl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// hasher adds rows to a digest as the targets would have them. A value is hashed along with its row's key and shard,
// so each column is compared by itself, and one that the change drops or adds does not disturb the rest.
// It is safe for concurrent use.
type hasher struct {
	// route is nil for rows that come from a target.
	route  *rules.Route
	shards int
	// shape has the columns of a row after the route.
	shape *model.Table
	key   []int
	// added tells the columns that the table lacks. Their values are hashed without the key, as an ALTER gives all rows the same.
	added []bool
}

// reference returns the target by whose shards rows are placed, and the index of its first shard: a database, if there is one.
func (t *Tracker) reference() (first, shards int) {
	first = max(0, slices.IndexFunc(t.Shards, func(to *pipeline.Shard) bool { return to.URL.Can.Tables }))
	if target := t.Shards[first].Target; target.Sharded {
		shards = len(target.Shards)
	}
	return first, shards
}

func (t *Tracker) tableHasher(source int, table *model.Table) (*hasher, error) {
	route, err := t.Sources[source].Rules.Bind(table)
	if err != nil {
		return nil, err
	} else if route.To.Identity() == nil {
		return nil, errors.New("the targets' table has no key")
	}
	_, shards := t.reference()
	return &hasher{route: route, shards: shards, shape: route.To, key: route.To.Identity(), added: make([]bool, len(route.To.Columns))}, nil
}

func (t *Tracker) ghostHasher(source int, rebuild *checkpoint.Rebuild, ghost *model.Table) (*hasher, error) {
	table := t.tableOf(source, rebuild)
	old, err := t.tableHasher(source, table)
	if err != nil {
		return nil, err
	}
	after := successor(rebuild, table, ghost)
	if !slices.Equal(cascades(t.UnloggedCascades(source, table), table), cascades(t.UnloggedCascades(source, after), after)) {
		return nil, errors.New("the two tables have different cascading foreign keys, whose work the log lacks")
	}
	route, err := t.Sources[source].Rules.Bind(after)
	if err != nil {
		return nil, err
	}
	h := &hasher{route: route, shards: old.shards, shape: route.To}
	for _, i := range old.key {
		at := slices.IndexFunc(h.shape.Columns, func(c model.Column) bool { return c.ID == old.shape.Columns[i].ID })
		if h.key = append(h.key, at); at < 0 {
			return nil, fmt.Errorf("the key's column %s is dropped", old.shape.Columns[i].Name)
		}
	}
	for _, column := range h.shape.Columns {
		h.added = append(h.added, old.shape.ColumnByID(column.ID) == nil)
	}
	return h, nil
}

// cascades describes foreign keys of a table by what they do, and not by their names.
func cascades(keys []model.ForeignKey, table *model.Table) (described []string) {
	for _, key := range keys {
		text := fmt.Sprint(key.Parent, key.ParentColumns, key.OnDelete, key.OnUpdate)
		for _, name := range key.Columns {
			text += fmt.Sprint(" ", table.Columns[table.Index(name)].ID)
		}
		described = append(described, text)
	}
	slices.Sort(described)
	return described
}

func (h *hasher) change(digest *checkpoint.Digest, change *model.Change) error {
	if !change.Complete() {
		return errors.New("the log has only some columns of their rows")
	} else if err := h.add(digest, change.Before, -1); err != nil {
		return err
	}
	return h.add(digest, change.After, 1)
}

// add counts a source's row in, or with a sign of -1 out. It takes nil too.
func (h *hasher) add(digest *checkpoint.Digest, row model.Row, sign int64) error {
	if row == nil {
		return nil
	}
	row, shard, err := h.route.Row(row, h.shards)
	if err == nil && shard != rules.Dropped {
		h.addPlaced(digest, row, shard, sign)
	}
	return err
}

func (h *hasher) addPlaced(digest *checkpoint.Digest, row model.Row, shard int, sign int64) {
	key := uint64(shard)
	for _, i := range h.key {
		key = hash(key, &h.shape.Columns[i], row[i])
	}
	if digest.Rows += sign; digest.Columns == nil {
		digest.Columns = map[int]uint64{}
	}
	for i := range h.shape.Columns {
		seed, column := key, &h.shape.Columns[i]
		if h.added[i] {
			seed = 0
		}
		digest.Columns[column.ID] += uint64(sign) * hash(seed, column, row[i])
	}
}

// hash is equal for values that mean the same in columns of another size, scale or character set.
func hash(seed uint64, column *model.Column, value model.Value) uint64 {
	text, err := column.Show(value)
	if class := column.Class(); err != nil {
		text = value.Text
	} else if (class == model.Decimal || class.IsTemporal()) && strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	var head [9]byte
	binary.LittleEndian.PutUint64(head[:], seed)
	head[8] = byte(value.Kind)
	var sum xxhash.Digest
	sum.Reset()
	_, _ = sum.Write(head[:])
	_, _ = sum.WriteString(text)
	return sum.Sum64()
}

// differ tells why an ALTER from one shape to the other would not give the ghost's rows, or is "".
func differ(before, after *model.Table, table, ghost checkpoint.Digest) string {
	if table.Rows != ghost.Rows {
		return fmt.Sprintf("it has %d rows in place of %d", ghost.Rows, table.Rows)
	}
	for i := range after.Columns {
		column, old := &after.Columns[i], before.ColumnByID(after.Columns[i].ID)
		switch got := ghost.Columns[column.ID]; {
		case column.Generated != "" || ghost.Rows == 0:
		case old == nil:
			if value, known := constantDefault(column); !known || got != uint64(ghost.Rows)*hash(0, column, value) {
				return fmt.Sprintf("its new column %s does not have one default in all rows", column.Name)
			}
		case !convertsByText(old, column) || got != table.Columns[column.ID]:
			return fmt.Sprintf("its column %s has other values", column.Name)
		}
	}
	return ""
}

// convertsByText tells a change of type by which ALTER keeps a value that both types show alike. It turns a label into its number.
func convertsByText(old, now *model.Column) bool {
	from, to := old.Class(), now.Class()
	return old.Generated != model.Virtual && (from == to || from.HasCharset() && to.HasCharset() || from == model.Integer && (to == model.Decimal || to == model.Text))
}

// constantDefault returns what an ALTER that adds a column gives every row, wherever and whenever it runs.
func constantDefault(column *model.Column) (value model.Value, known bool) {
	var err error
	switch given := column.Clauses().Default; {
	case column.AutoIncrement || given.SQL != "" && given.Constant == nil:
		return value, false
	case given.SQL == "" && column.Nullable:
		value.Kind = model.Null
	case given.SQL == "":
		value, err = column.ImplicitDefault()
	default:
		var text string
		if text, err = column.ConstantText(given.Constant); err == nil {
			value, err = column.Parse(text)
		}
	}
	return value, err == nil
}
