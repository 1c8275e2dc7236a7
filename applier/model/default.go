package model

import (
	"errors"
	"math/big"
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// ErrUnknownDefault tells of a default whose value only MySQL can work out.
var ErrUnknownDefault = errors.New("its default is not a value that binraft can work out")

// ConstantText returns a constant as the column's Parse takes it.
func (c *Column) ConstantText(k *Constant) (string, error) {
	class := c.Class()
	numeric := class.IsNumeric() && class != Year
	switch {
	case class == Year:
		// MySQL takes a year of fewer digits for another.
		if (k.Kind == sqllex.String || k.Kind == sqllex.Number) && len(k.Text) == len("2006") || k.Kind == sqllex.Number && k.Text == "0" {
			return k.Text, nil
		}
	case k.Kind == sqllex.String:
		// Beyond ASCII, the bytes depend on the character set in which the statement was sent.
		plain := IsASCII(k.Text) && slices.Contains([]string{"", "binary", "latin1", "ascii"}, k.Charset)
		if class != Bit && (plain || strings.HasPrefix(k.Charset, "utf8") || k.Charset == "" && class != Binary) {
			return k.Text, nil
		}
	case k.Charset != "":
	case k.Kind == sqllex.Bits && numeric:
		number, _ := new(big.Int).SetString("0"+k.Text, 2)
		return number.String(), nil
	case k.Kind == sqllex.Hex && numeric:
		return new(big.Int).SetBytes([]byte(k.Text)).String(), nil
	case k.Kind == sqllex.Word && numeric && strings.EqualFold(k.Text, "TRUE"):
		return "1", nil
	case k.Kind == sqllex.Word && numeric && strings.EqualFold(k.Text, "FALSE"):
		return "0", nil
	case k.Kind == sqllex.Hex && class == Binary,
		k.Kind == sqllex.Number && (numeric || class == Text && IsDigits(k.Text) && (k.Text == "0" || k.Text[0] != '0')):
		return k.Text, nil
	}
	return "", ErrUnknownDefault
}

// ImplicitDefault returns the value of a NOT NULL column without a default.
func (c *Column) ImplicitDefault() (Value, error) {
	switch c.Class() {
	case Text, Binary, Set:
		return c.Parse("")
	case Enum:
		return Of("1"), nil
	case Time:
		return c.Parse("00:00:00")
	case Date, DateTime, Timestamp:
		return c.Parse("0000-00-00")
	case JSON:
		return Of("null"), nil
	case Geometry, Vector:
		return Value{}, ErrUnknownDefault
	}
	return c.Parse("0")
}
