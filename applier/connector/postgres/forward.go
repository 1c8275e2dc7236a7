package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"binraft/applier/model"
)

const (
	// ownTable is the comment on a table that binraft created.
	ownTable = "Created by binraft"
	// recordPrefix begins the comment that has a column's or an index's MySQL definition, in JSON.
	recordPrefix = "MySQL: "
	// maxKeyBytes is safely below the 2704 bytes that a B-tree entry can have.
	maxKeyBytes = 2600
)

// typeFor returns the type that holds every value of a column, as PostgreSQL's format_type spells it.
func typeFor(c *model.Column) string {
	switch c.Class() {
	case model.Integer:
		switch _, most := c.Range(); {
		case most > math.MaxInt64:
			return "numeric(20,0)"
		case most > math.MaxInt32:
			return "bigint"
		case most <= math.MaxInt16:
			return "smallint"
		}
		return "integer"
	case model.Decimal:
		return fmt.Sprintf("numeric(%d,%d)", c.Length, c.Scale)
	case model.Float:
		return "real"
	case model.Double:
		return "double precision"
	case model.Bit:
		return fmt.Sprintf("bit(%d)", max(c.Length, 1))
	case model.Year:
		return "smallint"
	case model.Date:
		return "date"
	case model.Time:
		return fmt.Sprintf("interval(%d)", c.Scale)
	case model.DateTime:
		return fmt.Sprintf("timestamp(%d) without time zone", c.Scale)
	case model.Timestamp:
		return fmt.Sprintf("timestamp(%d) with time zone", c.Scale)
	case model.Text, model.Enum, model.Set:
		if c.TypeInfo().HasLength() && c.Length > 0 {
			return fmt.Sprintf("character varying(%d)", c.Length)
		}
		return "text"
	case model.JSON:
		return "json"
	}
	return "bytea"
}

// columnRecord is what a column's comment keeps. It has no SQL, which a copy back to MySQL would have to trust.
type columnRecord struct {
	Name          string   `json:"name,omitempty"` // only if PostgreSQL's is another
	Type          string   `json:"type"`
	Length        int      `json:"length,omitempty"`
	Scale         int      `json:"scale,omitempty"`
	Unsigned      bool     `json:"unsigned,omitempty"`
	Charset       string   `json:"charset,omitempty"`
	Collation     string   `json:"collation,omitempty"`
	Labels        []string `json:"labels,omitempty"`
	AutoIncrement bool     `json:"auto_increment,omitempty"`
}

// keyRecord is what an index's comment keeps.
type keyRecord struct {
	Name     string `json:"name"`
	Prefixes []int  `json:"prefixes,omitempty"`
}

func recordSQL(record any) string {
	text, _ := json.Marshal(record) // strings and numbers cannot fail
	return Literal(recordPrefix + string(text))
}

func readRecord(comment string, record any) bool {
	text, found := strings.CutPrefix(comment, recordPrefix)
	return found && json.Unmarshal([]byte(text), record) == nil
}

func commentSQL(table model.Name, name string, c *model.Column) string {
	record := columnRecord{"", c.Type, c.Length, c.Scale, c.Unsigned, c.Charset, c.Collation, c.Labels, c.AutoIncrement}
	if columnName(c.Name) != c.Name {
		record.Name = c.Name
	}
	return fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", QuoteName(table), quoteColumn(name), recordSQL(record))
}

// createSchema asks first, as even IF NOT EXISTS needs the right to create one.
func (c *Conn) createSchema(ctx context.Context, schema string) error {
	found, err := c.finds(ctx, "SELECT FROM pg_namespace WHERE nspname = $1", schemaName(schema))
	if err != nil || found {
		return err
	}
	return c.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+quoteSchema(schema))
}

// createTable makes a table, if it is missing, with those of its indexes that pick holds for.
func (c *Conn) createTable(ctx context.Context, table *model.Table, pick func(model.Key) bool) error {
	if described, err := c.describe(ctx, table.Name); err != nil || described != nil {
		return err
	}
	if err := c.createSchema(ctx, table.Name.Schema); err != nil {
		return err
	}
	if err := c.makeWay(ctx, table.Name); err != nil {
		return err
	}
	var columns []string
	comments := []string{"COMMENT ON TABLE " + QuoteName(table.Name) + " IS " + Literal(ownTable)}
	for i := range table.Columns {
		column := &table.Columns[i]
		definition := quoteColumn(column.Name) + " " + typeFor(column)
		if !column.Nullable {
			definition += " NOT NULL"
		}
		columns, comments = append(columns, definition), append(comments, commentSQL(table.Name, column.Name, column))
	}
	create := "CREATE TABLE " + QuoteName(table.Name) + " (" + strings.Join(columns, ", ") + ")"
	if err := c.Exec(ctx, append([]string{create}, comments...)...); err != nil {
		return err
	}
	return c.createIndexes(ctx, table, pick)
}

// indexedKeys returns the keys that get an index. Values that are equal in PostgreSQL are equal under every
// MySQL collation and prefix, so a unique index is stricter only if it limits their length.
func indexedKeys(table *model.Table) (keys []model.Key) {
	identity := table.Identity()
	for _, key := range table.Keys {
		positions := table.Positions(key)
		if key.Kind != "" || slices.Contains(positions, -1) {
			continue
		}
		bytes := 0
		for _, i := range positions {
			bytes += maxBytes(&table.Columns[i])
		}
		if bytes <= maxKeyBytes || key.Primary || key.Unique && slices.Equal(positions, identity) {
			keys = append(keys, key)
		}
	}
	return keys
}

// maxBytes bounds the size of a column's value in a B-tree entry.
func maxBytes(c *model.Column) int {
	const header, number, unbounded = 8, 40, 1 << 16
	switch class := c.Class(); {
	case class.HasLabels():
		bytes := 0
		for _, label := range c.Labels {
			if bytes = max(bytes, len(label)); class == model.Set {
				bytes += len(label) + 1
			}
		}
		return header + bytes
	case c.TypeInfo().HasLength() && class == model.Text:
		return header + 4*c.Length
	case c.TypeInfo().HasLength():
		return header + c.Length
	case c.TypeInfo().IsLOB() && c.Capacity() == 255:
		return header + 3*255
	case class < model.Text:
		return number
	}
	return unbounded
}

// indexFor returns the index that does a key's work, if there is one, and the key's columns as SQL.
// Indexes are told by their columns, since their names must be unique in a whole schema.
func (r *relation) indexFor(key model.Key) (*index, []string) {
	columns, quoted := make([]string, len(key.Parts)), make([]string, len(key.Parts))
	for i, part := range key.Parts {
		if columns[i] = part.Column; r.field(part.Column) != nil {
			columns[i] = r.field(part.Column).Name
		}
		quoted[i] = quote(columns[i])
	}
	for i, x := range r.Indexes {
		if x.Primary == key.Primary && x.Unique == key.Unique && slices.Equal(x.Columns, columns) {
			return &r.Indexes[i], quoted
		}
	}
	return nil, quoted
}

// createIndexes makes the missing indexes that pick holds for, and brings the records of all up to date.
func (c *Conn) createIndexes(ctx context.Context, table *model.Table, pick func(model.Key) bool) error {
	described, err := c.mustDescribe(ctx, table.Name)
	if err != nil {
		return err
	}
	var creates, comments []string
	for _, key := range indexedKeys(table) {
		existing, columns := described.indexFor(key)
		if existing != nil || !pick(key) {
			continue
		}
		form := "CREATE INDEX ON %s (%s)"
		if key.Primary {
			form = "ALTER TABLE %s ADD PRIMARY KEY (%s)"
		} else if key.Unique {
			form = "CREATE UNIQUE INDEX ON %s (%s)"
		}
		if create := fmt.Sprintf(form, QuoteName(table.Name), strings.Join(columns, ", ")); !slices.Contains(creates, create) {
			creates = append(creates, create)
		}
	}
	if err := c.Exec(ctx, creates...); err != nil || described.Comment != ownTable {
		return err
	}
	if described, err = c.mustDescribe(ctx, table.Name); err != nil {
		return err
	}
	for _, key := range indexedKeys(table) {
		record := keyRecord{Name: key.Name}
		if slices.ContainsFunc(key.Parts, func(part model.KeyPart) bool { return part.Prefix > 0 }) {
			for _, part := range key.Parts {
				record.Prefixes = append(record.Prefixes, part.Prefix)
			}
		}
		if x, _ := described.indexFor(key); x != nil {
			comments = append(comments, fmt.Sprintf("COMMENT ON INDEX %s.%s IS %s", quoteSchema(table.Name.Schema), quote(x.Name), recordSQL(record)))
		}
	}
	return c.Exec(ctx, comments...)
}

func everyKey(model.Key) bool { return true }
