package rules

import (
	"github.com/expr-lang/expr/ast"

	"binraft/applier/model"
)

func booleanType() model.Column { return model.Column{Type: "tinyint", Length: 1} }

func decimalType(scale int) model.Column {
	return model.Column{Type: "decimal", Length: maxDigits, Scale: min(scale, maxScale)}
}

// textType holds that many characters, or any number if it is negative.
func textType(length int) model.Column {
	// A longer VARCHAR would crowd MySQL's limit on a row, and cannot be a key.
	const mostLength = 768
	text := model.Column{Type: "varchar", Length: length, Charset: "utf8mb4", Collation: "utf8mb4_bin"}
	if length < 0 || length > mostLength {
		text.Type, text.Length = "longtext", 0
	}
	return text
}

func isNumeric(c *model.Column) bool { return c.Class().IsNumeric() }

func isApproximate(c *model.Column) bool {
	return c.Class() == model.Float || c.Class() == model.Double
}

// textLength bounds the characters of a type's values, or is -1.
func textLength(c *model.Column) int {
	const longestMoment, longestInteger = 26, 20
	switch class := c.Class(); {
	case c.Type == "char" || c.Type == "varchar":
		return c.Length
	case class == model.Integer || class == model.Bit || class == model.Year:
		return longestInteger
	case class == model.Decimal:
		return c.Length + len("-0.")
	case class.IsTemporal():
		return longestMoment
	case class.HasLabels():
		length := 0
		for _, label := range c.Labels {
			length += len(label) + len(",")
		}
		return length
	}
	return -1
}

// numberType holds the sum of two numbers.
func numberType(a, b model.Column) model.Column {
	isHuge := func(c model.Column) bool {
		return c.Type == "bigint" && c.Unsigned || c.Type == "bit" && c.Length == 64
	}
	switch {
	case !isNumeric(&a) || !isNumeric(&b):
		return model.Column{}
	case isApproximate(&a) || isApproximate(&b):
		return model.Column{Type: "double"}
	case a.Type == "decimal" || b.Type == "decimal":
		return decimalType(max(a.Scale, b.Scale))
	}
	return model.Column{Type: "bigint", Unsigned: isHuge(a) || isHuge(b)}
}

func arithmeticType(operator string, a, b model.Column) model.Column {
	result := numberType(a, b)
	switch {
	case operator == "+" && (a.Class().HoldsBytes() && a.Type != "" || b.Class().HoldsBytes() && b.Type != ""):
		return model.Column{Type: "longblob"}
	case operator == "+" && (a.Charset != "" || b.Charset != ""):
		if x, y := textLength(&a), textLength(&b); x >= 0 && y >= 0 {
			return textType(x + y)
		}
		return textType(-1)
	case result.Type == "" || result.Type == "double":
	case operator == "/" || operator == "**" || operator == "^":
		return decimalType(maxScale)
	case operator == "*" && result.Type == "decimal":
		return decimalType(a.Scale + b.Scale)
	}
	return result
}

// commonType holds the values of both types.
func commonType(a, b model.Column) (result model.Column) {
	switch {
	case a.Type == "" || b.Type == "":
	case a.SQLType() == b.SQLType() && a.Charset == b.Charset:
		result = a
	case isNumeric(&a) && isNumeric(&b):
		result = numberType(a, b)
	case a.Class().HoldsBytes() || b.Class().HoldsBytes():
		result = model.Column{Type: "longblob"}
	case textLength(&a) >= 0 && textLength(&b) >= 0:
		result = textType(max(textLength(&a), textLength(&b)))
	default:
		result = textType(-1)
	}
	result.Nullable = a.Nullable || b.Nullable
	return result
}

// eitherType is commonType, except that the literal nil fits any type.
func eitherType(a, b term) model.Column {
	if _, isNil := a.node.(*ast.NilNode); isNil {
		a, b = b, a
	}
	if _, isNil := b.node.(*ast.NilNode); isNil {
		a.result.Nullable = true
		return a.result
	}
	return commonType(a.result, b.result)
}

// sliceType holds a part of a value.
func sliceType(whole model.Column) (result model.Column) {
	if whole.Type != "" && whole.Class().HoldsBytes() {
		result = model.Column{Type: "longblob"}
	} else if whole.Type != "" {
		result = textType(textLength(&whole))
	}
	result.Nullable = whole.Nullable
	return result
}
