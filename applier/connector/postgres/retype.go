package postgres

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// conversion is how a column's values come to a new type.
type conversion struct {
	// using is the new value as SQL. It is empty if only MySQL knows it.
	using string
	// lossy is a condition for the rows whose value MySQL would have had to change.
	lossy string
}

// convert returns the conversion for the column whose quoted name is c.
func convert(from, to *model.Column, c string) conversion {
	a, b := from.Class(), to.Class()
	exactNumbers := a == model.Integer || a == model.Decimal
	labelled := a.HasCharset()
	_, rounds := floatScale(to)
	switch {
	case rounds || to.Unsigned && !from.Unsigned && (b == model.Float || b == model.Double):
	case exactNumbers && (b == model.Integer || b == model.Decimal):
		least, most := bounds(to)
		return conversion{c, fmt.Sprintf("%[1]s <> round(%[1]s::numeric, %[2]d) OR %[1]s NOT BETWEEN %[3]s AND %[4]s", c, to.Scale, least, most)}
	case a == model.Integer && b == model.Double:
		return conversion{c, fmt.Sprintf("abs(%s::numeric) > %d", c, int64(1)<<53)}
	case a == model.Float && b == model.Double, a == b && (a == model.Float || a == model.Double):
		return conversion{using: c}
	case b == model.Text && (labelled || a == model.JSON || exactNumbers && !from.Clauses().Zerofill):
		return toText(from, to, c+"::text")
	case labelled && b == model.Enum:
		labels := slices.Clone(to.Labels)
		if a == model.Enum && !slices.Contains(from.Labels, "") && !slices.Contains(labels, "") {
			labels = append(labels, "") // the invalid value stays
		}
		for i := range labels {
			labels[i] = Literal(labels[i])
		}
		return conversion{c, c + " NOT IN (" + strings.Join(labels, ", ") + ")"}
	case a == model.Set && b == model.Set:
		// A set lists its members in the order of their labels.
		if kept := slices.DeleteFunc(slices.Clone(to.Labels), func(label string) bool { return !slices.Contains(from.Labels, label) }); slices.Equal(kept, from.Labels) {
			return conversion{using: c}
		}
	case a == b && (a == model.Time || a == model.Timestamp), (a == model.Date || a == model.DateTime) && (b == model.Date || b == model.DateTime):
		return conversion{c, fmt.Sprintf("%[1]s <> %[1]s::%s", c, typeFor(to))}
	case a == model.Binary && b == model.Binary:
		result := conversion{c, fmt.Sprintf("length(%s) > %d", c, to.Capacity())}
		if to.Type == "binary" {
			result.using = fmt.Sprintf("%[1]s || decode(repeat('00', %d - length(%[1]s)), 'hex')", c, to.Length)
		}
		return result
	case a == model.Bit && b == model.Bit && to.Length >= from.Length:
		return conversion{using: fmt.Sprintf("B'%s' || %s", strings.Repeat("0", to.Length-from.Length), c)}
	case a == b && (a == model.Geometry || a == model.Vector):
		return conversion{using: c}
	}
	return conversion{}
}

func toText(from, to *model.Column, text string) conversion {
	if to.Type == "char" {
		text = "rtrim(" + text + ", ' ')"
	}
	size := "char_length(" + text + ")"
	if to.TypeInfo().IsLOB() && unitBytes(to) > 1 {
		if size = fmt.Sprintf("%s::bigint * %d", size, unitBytes(to)); strings.HasPrefix(to.Charset, "utf8") {
			size = "octet_length(" + text + ")"
		}
	}
	lossy := fmt.Sprintf("%s > %d", size, to.Capacity())
	if to.Charset != from.Charset && to.Charset != "utf8mb4" {
		lossy += " OR " + text + ` ~ '[^\x01-\x7f]'`
	}
	return conversion{text, lossy}
}

// bounds returns the range of an integer or a DECIMAL.
func bounds(c *model.Column) (least, most string) {
	if c.Class() == model.Decimal {
		most = "0" + strings.Repeat("9", c.Length-c.Scale) + "." + strings.Repeat("9", c.Scale)
		if c.Unsigned {
			return "0", most
		}
		return "-" + most, most
	}
	low, high := c.Range()
	return fmt.Sprint(low), fmt.Sprint(high)
}
