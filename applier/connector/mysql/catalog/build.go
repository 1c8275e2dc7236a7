package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/model"
)

// builder works out a table after an alteration, in MySQL's order: first the old columns, keys and
// constraints, which every clause names by their old names, and then the new ones in the statement's order.
type builder struct {
	*alteration
	catalog *Catalog
	server  server
	before  *model.Table

	table model.Table
	// work is the table's columns while they are built, and byName the same by their names in lower case.
	work   []*column
	byName map[string]*column
	// renamed has the new names of columns by their old ones in lower case.
	renamed map[string]string
}

func (b *builder) build() error {
	b.table, b.renamed = *b.before, map[string]string{}
	b.options.applyTo(&b.table)
	if b.options.encoding != (encoding{}) {
		b.table.Collation = b.options.encoding.resolve(b.catalog.SchemaCollation(b.table.Name.Schema), b.server.UTF8MB4Collation)
	}
	for _, stage := range []func() error{b.keepColumns, b.placeColumns, b.classifyDroppedConstraints, b.buildKeys, b.finishColumns,
		b.buildForeignKeys, b.buildChecks, b.buildPartitions} {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

// keepColumns carries over the old columns that stay, in their old order.
func (b *builder) keepColumns() error {
	for _, name := range b.dropColumns {
		if b.before.Index(name) < 0 {
			return fmt.Errorf("it drops the unknown column %s", name)
		}
	}
	edits := slices.Clone(b.columnEdits)
	for _, old := range b.before.Columns {
		if model.HasName(b.dropColumns, old.Name) {
			continue
		}
		var c *column
		if i := slices.IndexFunc(b.columns, func(c placed) bool { return strings.EqualFold(c.replaces, old.Name) }); i >= 0 {
			c = b.columns[i].column
			c.ID = old.ID
		} else {
			if c = editable(old); b.convert {
				if err := c.convert(b.table.Collation); err != nil {
					return err
				}
			}
			edits = applyEdits(edits, c)
		}
		if b.work = append(b.work, c); c.Name != old.Name {
			b.renamed[strings.ToLower(old.Name)] = c.Name
		}
	}
	b.columnEdits = edits
	return nil
}

// applyEdits returns the edits that do not concern the column.
func applyEdits(edits []columnEdit, c *column) []columnEdit {
	name := c.Name
	return slices.DeleteFunc(edits, func(edit columnEdit) bool {
		concerned := strings.EqualFold(edit.name, name)
		if concerned {
			edit.apply(c)
		}
		return concerned
	})
}

// placeColumns adds and moves the columns that the statement defines.
func (b *builder) placeColumns() error {
	lastID := 0
	for _, old := range b.before.Columns {
		lastID = max(lastID, old.ID)
	}
	for _, c := range b.columns {
		if err := b.resolveColumn(c.column); err != nil {
			return err
		}
		at := slices.Index(b.work, c.column)
		switch {
		case at >= 0:
			b.work = slices.Delete(b.work, at, at+1)
		case c.replaces != "":
			return fmt.Errorf("it changes the unknown column %s", c.replaces)
		default:
			lastID++
			c.ID, at = lastID, len(b.work)
		}
		if c.first {
			at = 0
		} else if c.after != "" {
			if at = 1 + slices.IndexFunc(b.work, func(other *column) bool { return strings.EqualFold(other.Name, c.after) }); at == 0 {
				return fmt.Errorf("it puts a column after the unknown column %s", c.after)
			}
		}
		b.work, b.columnEdits = slices.Insert(b.work, at, c.column), applyEdits(b.columnEdits, c.column)
	}
	if len(b.columnEdits) > 0 {
		return fmt.Errorf("it alters the unknown column %s", b.columnEdits[0].name)
	}
	b.byName = map[string]*column{}
	for _, c := range b.work {
		b.byName[strings.ToLower(c.Name)] = c
	}
	if len(b.byName) != len(b.work) || len(b.work) == 0 {
		return errors.New("the table would have no column, or two of one name")
	}
	return nil
}

func (b *builder) resolveColumn(c *column) error {
	collation := c.encoding.resolve(b.table.Collation, b.server.UTF8MB4Collation)
	if c.binaryOrder && c.encoding.collation == "" && collation != binary && collation != "" {
		collation = Charset(collation) + "_bin"
	}
	if b.convert && collation != binary {
		collation = b.table.Collation
	}
	err := c.resolve(collation)
	c.defaultToUTC(b.server.TimeZone)
	return err
}

func (b *builder) finishColumns() error {
	b.table.Columns = make([]model.Column, len(b.work))
	promote := b.server.ImplicitTimestamps
	for i, c := range b.work {
		if c.Type == "timestamp" {
			// Without explicit_defaults_for_timestamp the first TIMESTAMP tracks the time, and the others start at zero.
			if b.server.ImplicitTimestamps && !c.Nullable && c.clauses.Default.SQL == "" && c.Generated == "" {
				if c.setDefault("'0000-00-00 00:00:00'"); promote && c.clauses.OnUpdate == "" {
					c.clauses.OnUpdate = c.CurrentTimestamp()
					c.setDefault(c.CurrentTimestamp())
				}
			}
			promote = false
		}
		b.table.Columns[i] = c.finished()
	}
	return nil
}

// oldColumn returns the new table's column that an old key or constraint names, or nil.
func (b *builder) oldColumn(name string) *column {
	lower := strings.ToLower(name)
	c := b.byName[strings.ToLower(cmp.Or(b.renamed[lower], name))]
	if c == nil || b.renamed[lower] != "" {
		return c
	}
	// The name passes to a column that is added in place of a dropped one, but not to one that is renamed.
	if slices.Contains(slices.Collect(maps.Values(b.renamed)), c.Name) {
		return nil
	}
	return c
}

func (b *builder) buildPartitions() (err error) {
	switch {
	case b.unpartition:
		b.table.Partitions = model.Expression{}
	case b.partitioning != nil:
		b.table.Partitions = b.partitioning.clause()
	case b.partitionChange != nil:
		b.table.Partitions, err = b.partitionChange.applyTo(b.table.Partitions)
	}
	return err
}
