package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// selectValue is the expression whose text readValue turns into the column's value.
// The session converts no text on its way out.
func selectValue(column *model.Column) string {
	name := sqllex.QuoteName(column.Name)
	switch column.Class() {
	case model.Integer, model.Decimal:
		if column.Unsigned {
			return name + " + 0" // without ZEROFILL's padding
		}
	case model.Float, model.Double:
		return name + " * 1e0" // a FLOAT alone prints six digits
	case model.Bit, model.Year, model.Enum, model.Set:
		return "CAST(" + name + " AS UNSIGNED)"
	}
	return name
}

func readValue(column *model.Column, text []byte) model.Value {
	if text == nil {
		return model.Value{Kind: model.Null}
	}
	if class := column.Class(); class == model.Float || class == model.Double {
		bits := 64
		if class == model.Float {
			bits = 32
		}
		if number, err := strconv.ParseFloat(string(text), 64); err == nil {
			return model.Of(strconv.FormatFloat(number, 'g', -1, bits))
		}
	}
	return model.Of(string(text))
}

// isLong tells a column whose values are not bounded by the 64 KB of a row.
func isLong(column *model.Column) bool {
	switch column.Class() {
	case model.Text, model.Binary:
		return column.TypeInfo().IsLOB()
	case model.JSON, model.Geometry, model.Vector:
		return true
	}
	return false
}

// digestSQL returns the SHA-256 of the columns' bytes, in hexadecimal. No two rows
// give it the same input: NULL has its own mark, and free text follows its length.
// Long values enter as their own digests, which keeps the input under leastPacketBytes.
// jsonTables tells that every server in the comparison has JSON_TABLE.
func digestSQL(columns []*model.Column, jsonTables bool) string {
	parts := []string{"_binary','"}
	orNull := func(expression string) { parts = append(parts, "IFNULL("+expression+", 'N')") }
	for _, column := range columns {
		name := sqllex.QuoteName(column.Name)
		switch class := column.Class(); {
		case class == model.JSON:
			// Text alone confuses a date with a string, and a DECIMAL with a DOUBLE.
			orNull("SHA2(" + name + ", 256)")
			orNull("REPLACE(JSON_TYPE(" + name + "), 'UNSIGNED ', '')")
			orNull(name + " = CAST(CAST(" + name + " AS CHAR) AS JSON)")
			if jsonTables {
				// Removing an element that no array can have makes MySQL store the document anew, without the gaps that partial updates leave.
				orNull("JSON_STORAGE_SIZE(JSON_REMOVE(" + name + ", '$[999999999]'))")
				orNull(decimalsSQL(name, "$**.*"))
				orNull(decimalsSQL(name, "$**[*]"))
			}
		case class == model.Double:
			// As a string, a double has only 22 characters. The second part is what those have lost.
			orNull("CONCAT(" + name + " * 1e0, '+', " + name + " - CONCAT(" + name + " * 1e0))")
		case isLong(column):
			orNull("SHA2(" + name + ", 256)")
		case class == model.Text || class == model.Binary:
			orNull("LENGTH(" + name + ")")
			parts = append(parts, "CAST("+name+" AS BINARY)")
		default:
			orNull("CONCAT(" + selectValue(column) + ")")
		}
	}
	return "SHA2(CONCAT_WS(" + strings.Join(parts, ", ") + "), 256)"
}

// decimalsSQL marks which of the values at a path are DECIMALs, as one may take the same room as a DOUBLE.
// It spares documents without a point.
func decimalsSQL(name, path string) string {
	return fmt.Sprintf("IF(LOCATE('.', %[1]s), (SELECT SUM(CRC32(binraft_place)) FROM JSON_TABLE(%[1]s, '%[2]s' "+
		"COLUMNS (binraft_place FOR ORDINALITY, binraft_value JSON PATH '$')) AS binraft_values WHERE JSON_TYPE(binraft_value) = 'DECIMAL'), NULL)", name, path)
}

// sumSQL counts rows and adds up their digests. Unlike XOR, a sum notices a pair of equal rows.
func sumSQL(digest string) string {
	return "COUNT(*), SUM(CAST(CONV(LEFT(" + digest + ", 16), 16, 10) AS UNSIGNED))"
}

func literal(column *model.Column, value model.Value) string {
	return string(column.AppendSQL(nil, value))
}

// selection is the rows whose columns equal one of the keys. Without columns it is every row.
type selection struct {
	columns []int
	keys    []model.Row
}

func (s selection) where(table *model.Table) string {
	if s.columns == nil {
		return "TRUE"
	}
	terms := make([]string, len(s.keys))
	if len(s.columns) == 1 && !slices.ContainsFunc(s.keys, func(key model.Row) bool { return key[0].Kind == model.Null }) {
		column := &table.Columns[s.columns[0]]
		for i, key := range s.keys {
			terms[i] = literal(column, key[0])
		}
		return sqllex.QuoteName(column.Name) + " IN (" + strings.Join(terms, ", ") + ")"
	}
	for i, key := range s.keys {
		parts := make([]string, len(key))
		for j, position := range s.columns {
			parts[j] = equals(&table.Columns[position], key[j])
		}
		terms[i] = strings.Join(parts, " AND ")
	}
	return strings.Join(terms, " OR ")
}

func equals(column *model.Column, value model.Value) string {
	return sqllex.QuoteName(column.Name) + " <=> " + literal(column, value)
}

// order is the leading columns of an index, along which a table is cut into chunks.
type order []orderPart

type orderPart struct {
	column     *model.Column
	descending bool
}

// orderOf follows the table's identity as far as its index can be walked. It is empty for a table that is one chunk.
func orderOf(table *model.Table) (o order) {
	identity := table.Identity()
	for _, key := range table.Keys {
		if !key.Unique || !slices.Equal(table.Positions(key), identity) {
			continue
		}
		for i, part := range key.Parts {
			column := &table.Columns[identity[i]]
			if part.Prefix > 0 || column.Class() == model.Set || isLong(column) {
				break
			}
			o = append(o, orderPart{column, part.Descending})
		}
		break
	}
	return o
}

// boundSQL selects the key that lies rows after a bound.
func (o order) boundSQL(table model.Name, after model.Row, rows int) string {
	var values, sorting []string
	for _, part := range o {
		values = append(values, selectValue(part.column))
		if sorting = append(sorting, sqllex.QuoteName(part.column.Name)); part.descending {
			sorting[len(sorting)-1] += " DESC"
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d, 1",
		strings.Join(values, ", "), table.Quoted(), o.between(after, nil), strings.Join(sorting, ", "), rows-1)
}

// between selects the rows after one bound and up to another. A nil bound is open.
func (o order) between(after, through model.Row) string {
	where := "TRUE"
	if after != nil {
		where = o.beyond(after, true, "FALSE")
	}
	if through != nil {
		where += " AND " + o.beyond(through, false, "TRUE")
	}
	return where
}

// beyond is normalized out because MySQL uses no index to compare rows. atBound is its value for the bound itself.
func (o order) beyond(bound model.Row, later bool, atBound string) string {
	where := atBound
	for i, part := range slices.Backward(o) {
		name, value := sqllex.QuoteName(part.column.Name), literal(part.column, bound[i])
		greater := later != part.descending
		comparison := name + " < " + value
		if part.column.Class() == model.Enum {
			comparison = labelsBeyond(part.column, bound[i], greater)
		} else if greater {
			comparison = name + " > " + value
		}
		where = "(" + comparison + " OR " + name + " = " + value + " AND " + where + ")"
	}
	return where
}

// labelsBeyond lists the labels, as an index on an ENUM serves only equality.
func labelsBeyond(column *model.Column, bound model.Value, greater bool) string {
	at, _ := strconv.Atoi(bound.Text)
	var numbers []string
	for number := range len(column.Labels) + 1 {
		if number != at && number > at == greater {
			numbers = append(numbers, strconv.Itoa(number))
		}
	}
	if numbers == nil {
		return "FALSE"
	}
	return sqllex.QuoteName(column.Name) + " IN (" + strings.Join(numbers, ", ") + ")"
}
