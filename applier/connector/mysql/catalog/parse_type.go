package catalog

import (
	"fmt"
	"strings"

	"binraft/applier/model"
)

// typeName reads the words of a type, and returns MySQL's own name for it.
func (p *parser) typeName(c *column) string {
	if p.peek().kind != wordToken {
		p.unexpected()
	}
	name := strings.ToLower(p.take().text)
	if name == "national" || name == "nchar" || name == "nvarchar" {
		c.encoding.charset = "utf8mb3"
		if name == "national" {
			name = "n" + strings.ToLower(p.take().text)
		}
		name = name[1:]
	}
	switch name {
	case "char", "character":
		if p.acceptAny("VARYING", "VARCHAR", "VARCHARACTER") {
			return "varchar"
		}
		return "char"
	case "varcharacter":
		return "varchar"
	case "long":
		if p.accept("VARBINARY") {
			return "mediumblob"
		}
		_ = p.acceptAny("VARCHAR", "VARCHARACTER") || p.accept("CHAR", "VARYING") || p.accept("CHARACTER", "VARYING")
		return "mediumtext"
	case "bool", "boolean":
		c.Length = 1
		return "tinyint"
	case "int1":
		return "tinyint"
	case "int2":
		return "smallint"
	case "int3", "middleint":
		return "mediumint"
	case "int4", "integer":
		return "int"
	case "int8":
		return "bigint"
	case "dec", "numeric", "fixed":
		return "decimal"
	case "float4":
		return "float"
	case "real":
		if p.session.SQLMode&realAsFloat != 0 {
			return "float"
		}
		return "double"
	case "float8", "double":
		p.accept("PRECISION")
		return "double"
	case "sql_tsi_year":
		return "year"
	case "geometrycollection":
		return "geomcollection"
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return name
	}
	if (&model.Column{Type: name}).Class() == model.Binary {
		p.refuse("the type %.40q is not known", name)
	}
	return name
}

func (p *parser) columnType(c *column) {
	c.Type = p.typeName(c)
	class := c.Class()
	if class == model.Enum || class == model.Set {
		p.list(func() { c.labels = append(c.labels, p.literal()) })
		return
	}
	var sizes []int
	if p.sees("(") {
		p.list(func() { sizes = append(sizes, p.number()) })
	}
	for p.seesAny("SIGNED", "UNSIGNED", "ZEROFILL") {
		t := p.take()
		c.Unsigned, c.zerofill = c.Unsigned || !t.is("SIGNED"), c.zerofill || t.is("ZEROFILL")
	}
	size := func(i, otherwise int) int {
		if i < len(sizes) {
			return sizes[i]
		}
		return otherwise
	}
	switch class {
	case model.Integer:
		if width := size(0, 0); c.zerofill && width > 0 {
			c.display = fmt.Sprintf("(%d)", width)
		} else if width == 1 && c.Type == "tinyint" && !c.Unsigned {
			c.Length = 1
		}
	case model.Decimal:
		if c.Length, c.Scale = size(0, 0), size(1, 0); c.Length == 0 {
			c.Length = 10
		}
	case model.Float, model.Double:
		if len(sizes) == 2 {
			c.display = fmt.Sprintf("(%d,%d)", sizes[0], sizes[1])
		} else if size(0, 0) > 24 {
			c.Type = "double"
		}
	case model.Bit:
		c.Length = size(0, 1)
	case model.Year:
		c.Unsigned, c.zerofill = false, false
	case model.Time, model.DateTime, model.Timestamp:
		c.Scale = size(0, 0)
	case model.Vector:
		c.Length = size(0, 2048)
	case model.Text, model.Binary:
		if strings.HasSuffix(c.Type, "text") || strings.HasSuffix(c.Type, "blob") {
			c.sizeHint = size(0, 0)
		} else {
			c.Length = size(0, 1)
		}
	}
}
