package catalog

import (
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// readTypeName reads the words of a type, and returns MySQL's own name for it.
func (c *column) readTypeName(p *parser) string {
	if p.Peek().Kind != sqllex.Word {
		p.Unexpected()
	}
	name := strings.ToLower(p.Take().Text)
	if name == "national" || name == "nchar" || name == "nvarchar" {
		c.encoding.charset = "utf8mb3"
		if name == "national" {
			name = "n" + strings.ToLower(p.Take().Text)
		}
		name = name[1:]
	}
	switch name {
	case "char", "character":
		if p.Accept("VARYING", "VARCHAR", "VARCHARACTER") {
			return "varchar"
		}
		return "char"
	case "varcharacter":
		return "varchar"
	case "long":
		if p.Accept("VARBINARY") {
			return "mediumblob"
		}
		_ = p.Accept("VARCHAR", "VARCHARACTER", "CHAR VARYING", "CHARACTER VARYING")
		return "mediumtext"
	case "bool", "boolean":
		c.Length = 1
	case "int1":
		return "tinyint"
	case "int2":
		return "smallint"
	case "int3", "middleint":
		return "mediumint"
	case "int4":
		return "int"
	case "int8":
		return "bigint"
	case "fixed":
		return "decimal"
	case "float4":
		return "float"
	case "real":
		if p.session.SQLMode&sqllex.RealAsFloat != 0 {
			return "float"
		}
	case "float8", "double":
		p.Accept("PRECISION")
		return "double"
	case "sql_tsi_year":
		return "year"
	}
	known := model.TypeNamed(name).Name
	if known == "" {
		p.Fail("the type %.40q is not known", name)
	}
	return known
}

func (c *column) readType(p *parser) {
	c.Type = c.readTypeName(p)
	class := c.Class()
	if class.HasLabels() {
		p.List(func() { c.labels = append(c.labels, p.literal()) })
		return
	}
	var sizes []int
	if p.Sees("(") {
		p.List(func() { sizes = append(sizes, p.number()) })
	}
	for p.Sees("SIGNED", "UNSIGNED", "ZEROFILL") {
		t := p.Take()
		c.Unsigned, c.clauses.Zerofill = c.Unsigned || !t.Is("SIGNED"), c.clauses.Zerofill || t.Is("ZEROFILL")
	}
	size := func(i, otherwise int) int {
		if i < len(sizes) {
			return sizes[i]
		}
		return otherwise
	}
	switch class {
	case model.Integer:
		if width := size(0, 0); c.clauses.Zerofill && width > 0 {
			c.clauses.Digits = []int{width}
		} else if width == 1 && c.Type == "tinyint" && !c.Unsigned {
			c.Length = 1
		}
	case model.Decimal:
		if c.Length, c.Scale = size(0, 0), size(1, 0); c.Length == 0 {
			c.Length = 10
		}
	case model.Float, model.Double:
		if len(sizes) == 2 {
			c.clauses.Digits = sizes
		} else if size(0, 0) > 24 {
			c.Type = "double"
		}
	case model.Bit:
		c.Length = size(0, 1)
	case model.Year:
		c.Unsigned, c.clauses.Zerofill = false, false
	case model.Time, model.DateTime, model.Timestamp:
		c.Scale = size(0, 0)
	case model.Vector:
		c.Length = size(0, 2048)
	case model.Text, model.Binary:
		if c.TypeInfo().IsLOB() {
			c.sizeHint = size(0, 0)
		} else {
			c.Length = size(0, 1)
		}
	}
}
