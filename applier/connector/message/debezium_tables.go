package message

import (
	"cmp"
	"strings"

	"binraft/applier/model"
)

// This file has the table definitions in Debezium's schema changes.

func tableChanges(e *tableEvent) []object {
	id := func(name model.Name) string {
		return `"` + strings.ReplaceAll(name.Schema, `"`, `""`) + `"."` + strings.ReplaceAll(name.Table, `"`, `""`) + `"`
	}
	switch {
	case e.before == nil && e.after == nil:
		return nil
	case e.after == nil:
		return []object{{"type", "DROP", "id", id(e.name), "table", nil}}
	case e.before == nil:
		return []object{{"type", "CREATE", "id", id(e.name), "table", debeziumDefinition(e.after)}}
	case e.renames():
		return []object{{"type", "ALTER", "id", id(e.before.Name) + "," + id(e.name), "table", debeziumDefinition(e.after)}}
	}
	return []object{{"type", "ALTER", "id", id(e.name), "table", debeziumDefinition(e.after)}}
}

// debeziumDefinition has no comments, which Debezium too leaves out by default.
func debeziumDefinition(table *model.Table) object {
	var columns []object
	for i, c := range newShape(table).columns {
		name, clauses := strings.ToUpper(c.Type), c.Clauses()
		if c.Unsigned {
			name += " UNSIGNED"
		}
		if clauses.Zerofill {
			name += " ZEROFILL"
		}
		var labels any
		if c.Labels != nil {
			quotedLabels := make([]string, len(c.Labels))
			for j, label := range c.Labels {
				quotedLabels[j] = "'" + strings.ReplaceAll(label, "'", "''") + "'"
			}
			labels = quotedLabels
		}
		preset := orNull(clauses.Default.SQL)
		if constant := clauses.Default.Constant; constant != nil {
			preset = constant.Text
		}
		length, scale := debeziumSize(&c)
		columns = append(columns, object{
			"name", c.Name, "jdbcType", debeziumJDBCType(&c), "nativeType", nil, "typeName", name, "typeExpression", name,
			"charsetName", orNull(c.Charset), "length", length, "scale", scale, "position", i + 1,
			"optional", c.Nullable, "autoIncremented", c.AutoIncrement, "generated", c.AutoIncrement,
			"comment", nil, "defaultValueExpression", preset, "enumValues", labels,
		})
	}
	return object{"defaultCharsetName", charsetOf(table.Collation), "primaryKeyColumnNames", identityNames(table), "columns", columns, "comment", nil}
}

func debeziumSize(c *column) (length, scale any) {
	switch digits := c.Clauses().Digits; {
	case len(digits) > 1:
		return digits[0], digits[1]
	case len(digits) > 0:
		return digits[0], nil
	case c.class == model.Decimal:
		return c.Length, c.Scale
	case c.class == model.Enum:
		return 1, nil
	case c.class == model.Set:
		return 2*len(c.Labels) - 1, nil // as if each label were one letter
	}
	return orNull(cmp.Or(c.Scale, c.Length)), nil
}

func debeziumJDBCType(c *column) int64 {
	unlikeCanal := map[string]int64{"tinyint": jdbcSmallInt, "float": jdbcFloat, "year": jdbcInteger, "timestamp": jdbcZoned,
		"binary": jdbcBinary, "varbinary": jdbcVarBinary, "enum": jdbcChar, "set": jdbcChar}
	if number, differs := unlikeCanal[c.Type]; differs {
		return number
	}
	if c.class == model.Text && c.TypeInfo().IsLOB() {
		return jdbcVarChar
	}
	if c.class == model.JSON || c.class == model.Geometry || c.class == model.Vector {
		return jdbcOther
	}
	return canalType(c, model.Value{})
}
