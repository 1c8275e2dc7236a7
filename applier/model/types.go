package model

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Class groups the types whose values have the same form.
type Class uint8

// Each comment gives the form of Value.Text. The methods of Class rely on the order.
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

// HasSign tells the classes that can be declared UNSIGNED.
func (c Class) HasSign() bool { return c <= Double }

// IsNumeric tells the classes whose values are shown as numbers: those with a sign, BIT and YEAR.
func (c Class) IsNumeric() bool { return c <= Year }

// IsTemporal tells DATE, TIME, DATETIME and TIMESTAMP.
func (c Class) IsTemporal() bool { return Date <= c && c <= Timestamp }

// HasLabels tells ENUM and SET.
func (c Class) HasLabels() bool { return c == Enum || c == Set }

// HasCharset tells the classes whose columns have a character set.
func (c Class) HasCharset() bool { return c == Text || c.HasLabels() }

// HoldsBytes tells the classes whose values are not text.
func (c Class) HoldsBytes() bool { return c == Binary || c == Geometry || c == Vector }

// Type is a row of the table of MySQL's types.
type Type struct {
	// Name is MySQL's DATA_TYPE.
	Name  string
	Class Class
	// Code is the type's number in a table-map event.
	Code byte
	// Bits is the width of an integer, or of the length that a TEXT or a BLOB is stored with. It is 0 for other types.
	Bits int
}

// types never changes. Integers, TEXTs and BLOBs are in the order of their sizes, and geometries in that of MySQL's numbers for them.
var types = []Type{
	{"tinyint", Integer, mysql.MYSQL_TYPE_TINY, 8},
	{"smallint", Integer, mysql.MYSQL_TYPE_SHORT, 16},
	{"mediumint", Integer, mysql.MYSQL_TYPE_INT24, 24},
	{"int", Integer, mysql.MYSQL_TYPE_LONG, 32},
	{"bigint", Integer, mysql.MYSQL_TYPE_LONGLONG, 64},
	{"decimal", Decimal, mysql.MYSQL_TYPE_NEWDECIMAL, 0},
	{"float", Float, mysql.MYSQL_TYPE_FLOAT, 0},
	{"double", Double, mysql.MYSQL_TYPE_DOUBLE, 0},
	{"bit", Bit, mysql.MYSQL_TYPE_BIT, 0},
	{"year", Year, mysql.MYSQL_TYPE_YEAR, 0},
	{"date", Date, mysql.MYSQL_TYPE_DATE, 0},
	{"time", Time, mysql.MYSQL_TYPE_TIME2, 0},
	{"datetime", DateTime, mysql.MYSQL_TYPE_DATETIME2, 0},
	{"timestamp", Timestamp, mysql.MYSQL_TYPE_TIMESTAMP2, 0},
	{"char", Text, mysql.MYSQL_TYPE_STRING, 0},
	{"varchar", Text, mysql.MYSQL_TYPE_VARCHAR, 0},
	{"tinytext", Text, mysql.MYSQL_TYPE_BLOB, 8},
	{"text", Text, mysql.MYSQL_TYPE_BLOB, 16},
	{"mediumtext", Text, mysql.MYSQL_TYPE_BLOB, 24},
	{"longtext", Text, mysql.MYSQL_TYPE_BLOB, 32},
	{"binary", Binary, mysql.MYSQL_TYPE_STRING, 0},
	{"varbinary", Binary, mysql.MYSQL_TYPE_VARCHAR, 0},
	{"tinyblob", Binary, mysql.MYSQL_TYPE_BLOB, 8},
	{"blob", Binary, mysql.MYSQL_TYPE_BLOB, 16},
	{"mediumblob", Binary, mysql.MYSQL_TYPE_BLOB, 24},
	{"longblob", Binary, mysql.MYSQL_TYPE_BLOB, 32},
	{"enum", Enum, mysql.MYSQL_TYPE_ENUM, 0},
	{"set", Set, mysql.MYSQL_TYPE_SET, 0},
	{"json", JSON, mysql.MYSQL_TYPE_JSON, 0},
	{"geometry", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"point", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"linestring", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"polygon", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"multipoint", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"multilinestring", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"multipolygon", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"geomcollection", Geometry, mysql.MYSQL_TYPE_GEOMETRY, 0},
	{"vector", Vector, mysql.MYSQL_TYPE_VECTOR, 0},
}

// typesByLength indexes types by the length of their names. Writers look one up for every value, and a map is slower.
var typesByLength = func() (index [16][]*Type) {
	for i, t := range types {
		index[len(t.Name)] = append(index[len(t.Name)], &types[i])
	}
	return index
}()

// TypeInfo returns the column's row of the table of types. That of an unknown type has no name, and holds bytes.
func (c *Column) TypeInfo() Type {
	for _, t := range typesByLength[len(c.Type)%len(typesByLength)] {
		if t.Name[0] == c.Type[0] && t.Name == c.Type {
			return *t
		}
	}
	return Type{Class: Binary}
}

// Class returns the class of the column's type.
func (c *Column) Class() Class { return c.TypeInfo().Class }

// FindType returns the first type that matches, and so the smallest, or one without a name.
func FindType(matches func(Type) bool) Type {
	for _, t := range types {
		if matches(t) {
			return t
		}
	}
	return Type{}
}

// TypeNamed returns the type that has this name or common synonym, in lower case, or one without a name.
func TypeNamed(name string) Type {
	switch name {
	case "bool", "boolean":
		name = "tinyint"
	case "integer":
		name = "int"
	case "dec", "numeric":
		name = "decimal"
	case "real":
		name = "double"
	case "geometrycollection":
		name = "geomcollection"
	}
	return (&Column{Type: name}).TypeInfo()
}

// GeometryType returns the name of the geometry that MySQL gives this number, or "".
func GeometryType(number uint64) string {
	from := types[slices.IndexFunc(types, func(t Type) bool { return t.Class == Geometry }):]
	if number >= uint64(len(from)) || from[number].Class != Geometry {
		return ""
	}
	return from[number].Name
}

// IsLOB tells the TEXT and BLOB types.
func (t Type) IsLOB() bool { return t.Code == mysql.MYSQL_TYPE_BLOB }

// HasLength tells CHAR, VARCHAR, BINARY and VARBINARY, whose values Column.Length bounds.
func (t Type) HasLength() bool { return t.Code == mysql.MYSQL_TYPE_STRING || t.IsVarying() }

// IsVarying tells VARCHAR and VARBINARY.
func (t Type) IsVarying() bool { return t.Code == mysql.MYSQL_TYPE_VARCHAR }

// Capacity is the most bytes of a TEXT or a BLOB, and Length for other types.
func (c *Column) Capacity() int64 {
	if t := c.TypeInfo(); t.IsLOB() {
		return 1<<t.Bits - 1
	}
	return int64(c.Length)
}

// Range returns the least and the greatest value of an integer column.
func (c *Column) Range() (least int64, most uint64) {
	bits := c.TypeInfo().Bits
	if c.Unsigned {
		return 0, 1<<bits - 1
	}
	return -1 << (bits - 1), 1<<(bits-1) - 1
}
