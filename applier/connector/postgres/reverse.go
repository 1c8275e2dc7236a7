package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

const (
	// textCollation compares bytes and does not pad, so keys that differ in PostgreSQL differ in MySQL.
	textCollation = "utf8mb4_0900_bin"

	// MySQL's limits, the first two less a margin for lengths and columns of fixed size.
	mysqlKeyBytes     = 3072
	mysqlRowBytes     = 60_000
	mysqlKeyParts     = 16
	mysqlKeys         = 64
	mysqlDigits       = 65
	mysqlScale        = 30
	mysqlLabelLetters = 255
)

// definition returns the table in MySQL's terms, without foreign keys.
func (r *relation) definition() *model.Table {
	table := &model.Table{Name: r.Name, Engine: "innodb", Collation: textCollation}
	names := map[string]string{}
	for i := range r.Fields {
		f := &r.Fields[i]
		column, recorded := f.recorded()
		if !recorded {
			column = f.mapped()
		}
		column.ID, column.Nullable = i+1, !f.NotNull
		if table.Index(column.Name) >= 0 {
			return &model.Table{Name: r.Name, Unknown: fmt.Sprintf("two of its columns are named %s but for case: rename one", column.Name)}
		}
		table.Columns, names[f.Name] = append(table.Columns, column), column.Name
	}
	if len(table.Columns) == 0 {
		return &model.Table{Name: r.Name, Unknown: "it has no columns"}
	}
	for _, x := range r.Indexes {
		if len(x.Columns) <= mysqlKeyParts && len(table.Keys) < mysqlKeys {
			table.Keys = append(table.Keys, x.key(table, names))
		}
	}
	// Unique keys come first, so the columns have their final types when prefixes are chosen.
	for i := range table.Keys {
		fitKey(table, &table.Keys[i])
	}
	fitRow(table)
	// MySQL numbers one column, which must lead a key.
	numbered := false
	for i := range table.Columns {
		column := &table.Columns[i]
		counts := column.AutoIncrement || column.Class() == model.Integer && !column.Nullable && r.ownSequence(column.Name) != nil
		column.AutoIncrement = counts && !numbered && slices.ContainsFunc(table.Keys, func(key model.Key) bool { return key.Parts[0].Column == column.Name })
		numbered = numbered || column.AutoIncrement
	}
	return table
}

// recorded returns the MySQL column that the comment describes, unless the type has been changed since.
func (f *field) recorded() (model.Column, bool) {
	var r columnRecord
	if !readRecord(f.Comment, &r) {
		return model.Column{}, false
	}
	column := model.Column{
		Name: f.Name, Type: r.Type, Length: r.Length, Scale: r.Scale, Unsigned: r.Unsigned,
		Charset: r.Charset, Collation: r.Collation, Labels: r.Labels, AutoIncrement: r.AutoIncrement,
	}
	if columnName(r.Name) == f.Name {
		column.Name = r.Name
	}
	// These three go into MySQL's SQL unquoted.
	words := strings.Trim(r.Type+r.Charset+r.Collation, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
	_, err := model.ParseType(column.SQLType())
	return column, words && err == nil && typeFor(&column) == f.Declared
}

// mapped returns the MySQL column for one that has no record.
func (f *field) mapped() model.Column {
	withoutModifier := map[string]string{"int2": "smallint", "int4": "int", "int8": "bigint", "float4": "float", "float8": "double",
		"date": "date", "bytea": "longblob", "json": "json", "jsonb": "json", "array": "json"}
	c := model.Column{Name: f.Name, Type: cmp.Or(withoutModifier[f.Base], "longtext")}
	switch f.Base {
	case "bool":
		c.Type, c.Length = "tinyint", 1
	case "oid":
		c.Type, c.Unsigned = "int", true
	case "numeric":
		c.Type, c.Length, c.Scale = "decimal", mysqlDigits, mysqlScale
		if precision, scale := f.digits(); f.Modifier >= 0 {
			c.Scale = min(max(scale, 0), mysqlScale)
			c.Length = min(max(precision-scale, 0)+c.Scale, mysqlDigits)
		}
	case "money":
		c.Type, c.Length, c.Scale = "decimal", 20, 3
	case "bit":
		if f.Modifier > 0 && f.Modifier <= 64 {
			c.Type, c.Length = "bit", f.Modifier
		}
	case "time":
		c.Type, c.Scale = "time", f.fraction()
	case "timestamp", "timestamptz":
		c.Type, c.Scale = "datetime", f.fraction()
	case "varchar", "bpchar":
		if f.length() > 0 {
			c.Type, c.Length = "varchar", f.length()
		}
	case "uuid":
		c.Type, c.Length = "char", 36
	case "enum":
		// MySQL trims labels, and keeps them in a character set of three bytes.
		unfit := func(label string) bool {
			return strings.HasSuffix(label, " ") || utf8.RuneCountInString(label) > mysqlLabelLetters ||
				strings.ContainsFunc(label, func(r rune) bool { return r > 0xffff })
		}
		if len(f.Labels) > 0 && !slices.ContainsFunc(f.Labels, unfit) {
			c.Type, c.Labels = "enum", f.Labels
		}
	}
	if class := c.Class(); class == model.Text || class == model.Enum {
		c.Charset, c.Collation = "utf8mb4", textCollation
	}
	return c
}

// key returns the index as a key of table, whose columns names gives by PostgreSQL's names.
func (x *index) key(table *model.Table, names map[string]string) model.Key {
	record := keyRecord{Name: x.Name}
	readRecord(x.Comment, &record)
	key := model.Key{Name: record.Name, Primary: x.Primary, Unique: x.Unique}
	taken := slices.ContainsFunc(table.Keys, func(other model.Key) bool { return strings.EqualFold(other.Name, key.Name) })
	if x.Primary {
		key.Name = "PRIMARY"
	} else if taken || strings.EqualFold(key.Name, "PRIMARY") {
		key.Name = "key_" + x.OID
	}
	for i, name := range x.Columns {
		key.Parts = append(key.Parts, model.KeyPart{Column: names[name]})
		if len(record.Prefixes) == len(x.Columns) {
			key.Parts[i].Prefix = record.Prefixes[i]
		}
	}
	return key
}

// unitBytes is the most bytes in one unit of a column's Length.
func unitBytes(c *model.Column) int {
	switch {
	case c.Class() == model.Binary || c.Charset == "ascii" || strings.HasPrefix(c.Charset, "latin"):
		return 1
	case c.Charset == "utf8mb3":
		return 3
	}
	return 4
}

// fitKey shares MySQL's longest key among the parts that are too long for it. Their columns
// are shortened for a unique key, which a prefix would make stricter.
func fitKey(table *model.Table, key *model.Key) {
	const fixedBytes = 32
	bytes := func(part model.KeyPart) int {
		switch c := &table.Columns[table.Index(part.Column)]; {
		case part.Prefix > 0:
			return part.Prefix * unitBytes(c)
		case c.TypeInfo().HasLength():
			return c.Length * unitBytes(c)
		case c.Class() == model.Text || c.Class() == model.Binary || c.Class() == model.JSON:
			return mysqlKeyBytes + 1
		case c.Class() == model.Decimal:
			return fixedBytes
		}
		return 8
	}
	order := make([]*model.KeyPart, len(key.Parts))
	for i := range key.Parts {
		order[i] = &key.Parts[i]
	}
	slices.SortStableFunc(order, func(a, b *model.KeyPart) int { return bytes(*a) - bytes(*b) })
	room := mysqlKeyBytes
	for n, part := range order {
		c := &table.Columns[table.Index(part.Column)]
		if share := room / (len(order) - n); bytes(*part) > share {
			if c.Class() == model.JSON {
				c.Type, c.Charset, c.Collation = "longtext", "utf8mb4", textCollation
			}
			switch length := share / unitBytes(c); {
			case !key.Unique:
				part.Prefix = length
			case c.Class() == model.Binary:
				c.Type, c.Length, part.Prefix = "varbinary", length, 0
			default:
				c.Type, c.Length, part.Prefix = "varchar", length, 0
			}
		}
		room -= bytes(*part)
	}
}

// fitRow turns the longest VARCHARs into LONGTEXT until MySQL can hold a row. It spares those
// of which a key needs the whole, and a table that MySQL has held before.
func fitRow(table *model.Table) {
	whole := func(c *model.Column) bool {
		return slices.ContainsFunc(table.Keys, func(key model.Key) bool {
			return slices.ContainsFunc(key.Parts, func(part model.KeyPart) bool { return part.Column == c.Name && part.Prefix == 0 && !part.Descending })
		})
	}
	var movable []*model.Column
	total := 0
	for i := range table.Columns {
		if c := &table.Columns[i]; c.Type == "varchar" && c.Collation == textCollation {
			if total += 4 * c.Length; !whole(c) {
				movable = append(movable, c)
			}
		}
	}
	slices.SortStableFunc(movable, func(a, b *model.Column) int { return b.Length - a.Length })
	for _, c := range movable {
		if total > mysqlRowBytes {
			total -= 4 * c.Length
			c.Type, c.Length = "longtext", 0
		}
	}
}
