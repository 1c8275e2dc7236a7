package model

import (
	"strconv"

	"binraft/internal/mysql/sqllex"
)

// AppendSQL appends the MySQL expression that gives exactly a known value of the column, for a
// UTF-8 session in UTC without NO_BACKSLASH_ESCAPES. An ENUM or SET is its number.
func (c *Column) AppendSQL(sql []byte, v Value) []byte {
	if v.Kind != Present {
		return append(sql, "NULL"...)
	}
	switch class := c.Class(); class {
	case Integer, Decimal, Bit, Year, Enum, Set:
		if isNumber(v.Text) {
			return append(sql, v.Text...)
		}
	case Float, Double:
		bits := 64
		if class == Float {
			bits = 32
		}
		// The server reads a double, so a FLOAT is given with all the digits of its wider self.
		if number, err := strconv.ParseFloat(v.Text, bits); err == nil {
			return strconv.AppendFloat(sql, number, 'e', -1, 64)
		}
	case Text:
		if c.Charset != "utf8mb4" && c.Charset != "utf8mb3" { // whose name costs a warning
			sql = append(append(sql, '_'), c.Charset...)
		}
	case Binary, Geometry, Vector:
		sql = append(sql, "_binary"...)
	case JSON:
		if v.SQL != "" {
			return append(sql, v.SQL...)
		}
		return append(sqllex.AppendString(append(sql, "CAST("...), v.Text), " AS JSON)"...)
	}
	return sqllex.AppendString(sql, v.Text)
}

func isNumber(text string) bool {
	for i := range len(text) {
		if b := text[i]; (b < '0' || b > '9') && b != '.' && (b != '-' || i > 0) {
			return false
		}
	}
	return text != ""
}
