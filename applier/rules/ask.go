package rules

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// These questions go to the source over the sessions of the lookups. They read no table.

// Weigh returns the source's sort key for each text of a column. Without the weights of trailing spaces, if the collation pads, equal texts have equal keys.
func (r *Rules) Weigh(column *model.Column, texts []string) (weights []string, err error) {
	const mostColumns = 1000
	for some := range slices.Chunk(texts, mostColumns) {
		calls := make([]string, len(some))
		for i, text := range some {
			calls[i] = "WEIGHT_STRING(" + typed(column, model.Of(text)) + ") w"
		}
		if err := r.lookups.scan("SELECT "+strings.Join(calls, ", "), func(values [][]byte) error {
			for _, value := range values {
				weights = append(weights, string(value))
			}
			return nil
		}); err != nil {
			return nil, fmt.Errorf("asking the source how %s compares texts: %w", column.Collation, err)
		}
	}
	return weights, nil
}

// typed returns SQL for a value that behaves in an expression as the column does, or "" if there is none for its type.
func typed(column *model.Column, v model.Value) string {
	var as string
	value := string(column.AppendSQL(nil, v))
	switch column.Class() {
	case model.Text:
		if v.Kind == model.Present {
			value = sqllex.QuoteBytes(v.Text)
		}
		return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", value, column.Charset, model.CollationSQL(column.Collation))
	case model.Integer:
		if as = "SIGNED"; column.Unsigned {
			as = "UNSIGNED"
		}
	case model.Decimal:
		as = fmt.Sprintf("DECIMAL(%d,%d)", column.Length, column.Scale)
	case model.Date, model.Time, model.DateTime, model.JSON:
		as = column.SQLType()
	case model.Binary:
		as = "BINARY"
	default:
		return ""
	}
	return "CAST(" + value + " AS " + as + ")"
}

// CanGenerate tells whether Generate knows the types of a generated column and of its inputs.
func CanGenerate(table *model.Table, column *model.Column) bool {
	return typed(column, model.Value{}) != "" && column.Class() != model.JSON && !slices.ContainsFunc(column.Computation().Inputs(), func(name string) bool {
		i := table.Index(name)
		return i < 0 || typed(&table.Columns[i], model.Value{}) == "" || table.Columns[i].Clauses().Zerofill
	})
}

// Generate has the source compute a generated column from a row that has its inputs. The value is absent if storing it would change it.
func (r *Rules) Generate(table *model.Table, column *model.Column, row model.Row) (value model.Value, err error) {
	var inputs []string
	for i := range table.Columns {
		if input := &table.Columns[i]; model.HasName(column.Computation().Inputs(), input.Name) {
			inputs = append(inputs, typed(input, row[i])+" AS "+sqllex.QuoteName(input.Name))
		}
	}
	query := fmt.Sprintf("SELECT %s FROM (SELECT %s) inputs", column.Computation().SQL, strings.Join(inputs, ", "))
	key, cached := column.Definition+query, false
	if r.lookups.withCache(func(c *cache) { value, cached = c.values[key].(model.Value) }); cached {
		return value, nil
	}
	if err := r.lookups.scan(query, func(values [][]byte) error {
		if value.Kind = model.Null; values[0] != nil {
			value, _ = column.Parse(string(values[0]))
		}
		return nil
	}); err != nil {
		return value, fmt.Errorf("asking the source for column %s of %s: %w", column.Name, table.Name, err)
	}
	r.lookups.withCache(func(c *cache) { c.values[key], c.bytes = value, c.bytes+len(key)+len(value.Text) })
	return value, nil
}
