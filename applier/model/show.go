package model

import (
	"fmt"
	"strconv"
	"strings"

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

// Show returns a present value as people and other systems know it: text in
// UTF-8, and labels for ENUM and SET. The values of other classes stay as they are.
func (c *Column) Show(v Value) (string, error) {
	switch c.Class() {
	case Text:
		return c.decode(v.Text)
	case Enum:
		number, err := strconv.Atoi(v.Text)
		if err != nil || number < 0 || number > len(c.Labels) {
			return "", fmt.Errorf("column %s has no label number %s", c.Name, v.Text)
		} else if number == 0 {
			return "", nil
		}
		return c.Labels[number-1], nil
	case Set:
		bits, err := strconv.ParseUint(v.Text, 10, 64)
		if err != nil || bits>>len(c.Labels) != 0 {
			return "", fmt.Errorf("column %s has no labels for the bits %s", c.Name, v.Text)
		}
		var labels []string
		for i, label := range c.Labels {
			if bits>>i&1 != 0 {
				labels = append(labels, label)
			}
		}
		return strings.Join(labels, ","), nil
	}
	return v.Text, nil
}

// Describe returns the key of a row for a message, such as "(id = 7)", or all of it if its table has no key.
func (t *Table) Describe(row Row) string {
	const mostBytes = 100
	positions := t.Identity()
	if positions == nil {
		for i := range t.Columns {
			positions = append(positions, i)
		}
	}
	var parts []string
	for _, i := range positions {
		column, text := &t.Columns[i], "NULL"
		if !row[i].Known() {
			continue
		} else if row[i].Kind == Present {
			shown, err := column.Show(row[i])
			switch class := column.Class(); {
			case err != nil || class.HoldsBytes():
				text = fmt.Sprintf("0x%.*X", mostBytes, row[i].Text)
			case class.IsNumeric():
				text = shown
			default:
				text = fmt.Sprintf("%.*q", mostBytes, shown)
			}
		}
		parts = append(parts, column.Name+" = "+text)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// ShowRow returns a row's known values by column, with nil for NULL, and bytes in hexadecimal after 0x.
func (t *Table) ShowRow(row Row) map[string]*string {
	shown := map[string]*string{}
	for i, value := range row {
		column := &t.Columns[i]
		if value.Kind == Null {
			shown[column.Name] = nil
		} else if value.Kind == Present {
			text, err := column.Show(value)
			if err != nil || column.Class().HoldsBytes() {
				text = fmt.Sprintf("0x%x", value.Text)
			}
			shown[column.Name] = &text
		}
	}
	return shown
}
