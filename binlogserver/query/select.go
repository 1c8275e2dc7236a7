package query

import (
	"math"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
)

const maxColumnNameLength = 255

func runSelect(st *statement, node *ast.SelectStmt) (*table, error) {
	if node.From != nil || node.With != nil || node.Kind != ast.SelectStmtKindSelect {
		return nil, unanswered("a SELECT from tables")
	}
	if node.GroupBy != nil || node.Having != nil || node.SelectIntoOpt != nil {
		return nil, unanswered("GROUP BY, HAVING or INTO")
	}
	hasRow, err := yieldsRow(st, node)
	if err != nil {
		return nil, err
	}
	st.rowless = !hasRow
	rows, size := &table{}, 0
	var row []value
	for _, field := range node.Fields.Fields {
		if field.WildCard != nil {
			return nil, mysql.NewDefaultError(mysql.ER_NO_TABLES_USED)
		}
		v, err := st.eval(field.Expr)
		if err != nil {
			return nil, err
		}
		if size += len(v.text); size > maxResultBytes {
			return nil, errorf(mysql.ER_TOO_BIG_SELECT, "The result would pass %d MiB; select fewer values", maxResultBytes>>20)
		}
		rows.addColumn(shorten(columnName(field), maxColumnNameLength), v)
		row = append(row, v)
	}
	if hasRow {
		rows.addRow(row...)
	}
	return rows, nil
}

// yieldsRow applies WHERE and LIMIT to the one row of a SELECT without tables.
func yieldsRow(st *statement, node *ast.SelectStmt) (bool, error) {
	if limit := node.Limit; limit != nil {
		count, err := st.eval(limit.Count)
		if err != nil || !count.isTrue() {
			return false, err
		}
		if limit.Offset != nil {
			if skip, err := st.eval(limit.Offset); err != nil || skip.isTrue() {
				return false, err
			}
		}
	}
	if node.Where == nil {
		return true, nil
	}
	condition, err := st.eval(node.Where)
	return condition.isTrue(), err
}

// columnName follows MySQL: the alias, a literal's value, or the text as typed.
func columnName(field *ast.SelectField) string {
	if field.AsName.O != "" {
		return field.AsName.O
	}
	if literal, ok := field.Expr.(ast.ValueExpr); ok {
		switch v := literal.GetValue().(type) {
		case nil:
			return "NULL"
		case string:
			return strings.TrimLeft(v, whiteSpace)
		}
	}
	// The parser's text runs up to the next token, so it may end in comments.
	typed := field.OriginalText()
	if _, tokens, err := scan(typed, math.MaxInt); err == nil && len(tokens) > 0 {
		return typed[:tokens[len(tokens)-1].End]
	}
	return typed
}
