package model

import (
	"fmt"
	"strings"
)

// Values of Column.Generated.
const (
	Virtual = "virtual"
	Stored  = "stored"
)

// Column is a column of a table.
type Column struct {
	// ID is unique in its table, and stays the same when the column is renamed or moved.
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Type is MySQL's DATA_TYPE: "int", "varchar", "mediumblob", "point" and so on.
	Type string `json:"type"`
	// Length is in characters for CHAR and VARCHAR, bytes for BINARY and VARBINARY,
	// bits for BIT, digits for DECIMAL and dimensions for VECTOR. It is 1 for TINYINT(1).
	Length int `json:"length,omitempty"`
	// Scale is the digits after the point of a DECIMAL, TIME, DATETIME or TIMESTAMP.
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
	// Charset and Collation are set for text, ENUM and SET. utf8 is spelled utf8mb3.
	Charset       string   `json:"charset,omitempty"`
	Collation     string   `json:"collation,omitempty"`
	Labels        []string `json:"labels,omitempty"` // of an ENUM or SET, in UTF-8
	Generated     string   `json:"generated,omitempty"`
	AutoIncrement bool     `json:"auto_increment,omitempty"`
	Invisible     bool     `json:"invisible,omitempty"`
	// Definition is the SQL after the name in CREATE TABLE. It is empty for a column that no MySQL defined.
	Definition string `json:"definition,omitempty"`
}

// Class groups the types whose values have the same form.
type Class uint8

// Each comment gives the form of Value.Text.
const (
	Integer   Class = iota // decimal digits, with a sign only if negative
	Decimal                // with exactly Scale digits after the point
	Float                  // strconv's shortest 'g' form for 32 bits
	Double                 // the same for 64 bits
	Bit                    // the bits as an unsigned decimal number
	Year                   // as Integer: 0, or 1901 to 2155
	Date                   // 2006-01-02, whose parts may be zero
	Time                   // [-]HH:MM:SS, up to 838 hours, with exactly Scale digits after the point
	DateTime               // 2006-01-02 15:04:05, with exactly Scale digits after the point
	Timestamp              // as DateTime, in UTC
	Text                   // bytes in Charset; a CHAR has no trailing spaces
	Binary                 // the bytes; a BINARY has its trailing zeros
	Enum                   // the label's number from 1, or 0 for the invalid value
	Set                    // the labels' bits as an unsigned decimal number
	JSON                   // UTF-8, as MySQL prints it
	Geometry               // a little-endian SRID of four bytes, then WKB
	Vector                 // little-endian 32-bit floats
)

// Class returns the class of the column's type.
func (c *Column) Class() Class {
	switch c.Type {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		return Integer
	case "decimal":
		return Decimal
	case "float":
		return Float
	case "double":
		return Double
	case "bit":
		return Bit
	case "year":
		return Year
	case "date":
		return Date
	case "time":
		return Time
	case "datetime":
		return DateTime
	case "timestamp":
		return Timestamp
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		return Text
	case "enum":
		return Enum
	case "set":
		return Set
	case "json":
		return JSON
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection":
		return Geometry
	case "vector":
		return Vector
	}
	return Binary
}

// HoldsBytes tells the classes whose values are not text.
func (c Class) HoldsBytes() bool { return c == Binary || c == Geometry || c == Vector }

// SQLType is the type as MySQL 8 spells COLUMN_TYPE, such as "decimal(10,2) unsigned".
func (c *Column) SQLType() string {
	text := c.Type
	switch class := c.Class(); {
	case class == Decimal:
		text += fmt.Sprintf("(%d,%d)", c.Length, c.Scale)
	case class == Enum || class == Set:
		escape := strings.NewReplacer("'", "''", `\`, `\\`)
		labels := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			labels[i] = "'" + escape.Replace(label) + "'"
		}
		text += "(" + strings.Join(labels, ",") + ")"
	case c.Scale > 0:
		text += fmt.Sprintf("(%d)", c.Scale)
	case c.Length > 0 || strings.HasSuffix(c.Type, "char") || strings.HasSuffix(c.Type, "binary"):
		text += fmt.Sprintf("(%d)", c.Length)
	}
	if c.Unsigned {
		text += " unsigned"
	}
	return text
}
