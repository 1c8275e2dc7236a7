package query

import (
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	driver "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's literals without TiDB itself
)

// nodeWork is what evaluating any expression costs, besides its value's bytes.
const nodeWork = 256

func (st *statement) eval(expr ast.ExprNode) (value, error) {
	if st.depth == maxExpressionDepth {
		return null, errorf(mysql.ER_STACK_OVERRUN_NEED_MORE, "The expression nests more than %d levels deep", maxExpressionDepth)
	}
	st.depth++
	v, err := st.evalNode(expr)
	st.depth--
	if err != nil {
		return null, err
	}
	return v, st.spend(nodeWork + len(v.text))
}

func (st *statement) evalAll(exprs ...ast.ExprNode) ([]value, error) {
	values := make([]value, len(exprs))
	for i, expr := range exprs {
		var err error
		if values[i], err = st.eval(expr); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (st *statement) evalNode(expr ast.ExprNode) (value, error) {
	switch e := expr.(type) {
	case *driver.ParamMarkerExpr:
		return null, syntaxError("? stands for a value only in a prepared statement")
	case *driver.ValueExpr:
		return literal(e)
	case *ast.ParenthesesExpr:
		return st.eval(e.Expr)
	case *ast.VariableExpr:
		return st.evalVariable(e)
	case *ast.ColumnNameExpr:
		return st.evalColumn(e.Name)
	case *ast.FuncCallExpr:
		return st.call(e)
	case *ast.FuncCastExpr:
		return st.evalCast(e)
	case *ast.CaseExpr:
		return st.evalCase(e)
	case *ast.UnaryOperationExpr:
		return st.evalUnary(e)
	case *ast.BinaryOperationExpr:
		operands, err := st.evalAll(e.L, e.R)
		if err != nil {
			return null, err
		}
		return operate(e.Op, operands[0], operands[1])
	case *ast.IsNullExpr:
		v, err := st.eval(e.Expr)
		return boolean(v.isNull() != e.Not), err
	case *ast.IsTruthExpr:
		v, err := st.eval(e.Expr)
		return boolean((!v.isNull() && v.isTrue() == (e.True != 0)) != e.Not), err
	case *ast.BetweenExpr:
		v, err := st.evalAll(e.Expr, e.Left, e.Right)
		if err != nil {
			return null, err
		}
		return negateIf(e.Not, and(relate(opcode.GE, v[0], v[1]), relate(opcode.LE, v[0], v[2]))), nil
	case *ast.PatternInExpr:
		if e.Sel == nil {
			return st.evalIn(e)
		}
	case *ast.PatternLikeOrIlikeExpr:
		v, err := st.evalAll(e.Expr, e.Pattern)
		if err != nil || v[0].isNull() || v[1].isNull() {
			return null, err
		}
		matches, err := st.like(v[0], v[1], e.Escape)
		return boolean(matches != e.Not), err
	}
	return null, unanswered("this kind of expression")
}

func literal(e *driver.ValueExpr) (value, error) {
	switch v := e.GetValue().(type) {
	case nil:
		return null, nil
	case int64:
		return integer(v), nil
	case uint64:
		return unsigned(v), nil
	case float64:
		return double(v), nil
	case *driver.MyDecimal:
		return value{decimalKind, v.String()}, nil
	case driver.BinaryLiteral:
		return value{binaryKind, string(v)}, nil
	case string:
		if e.Type.GetCharset() == "binary" {
			return value{binaryKind, v}, nil
		}
		return text(v), nil
	}
	return null, unanswered("this kind of literal")
}

func (st *statement) evalVariable(e *ast.VariableExpr) (value, error) {
	name := strings.ToLower(e.Name)
	switch {
	case e.IsSystem && e.IsGlobal:
		return st.systemVariable(name, globalScope)
	case e.IsSystem && e.ExplicitScope:
		return st.systemVariable(name, sessionScope)
	case e.IsSystem:
		return st.systemVariable(name, anyScope)
	case e.Value == nil:
		return st.userVariables[name], nil
	}
	v, err := st.eval(e.Value)
	if err != nil || st.rowless {
		return v, err
	}
	return v, st.assignUserVariables(map[string]value{name: v})
}

func (st *statement) evalColumn(column *ast.ColumnName) (value, error) {
	clause := "field list"
	if st.column != nil {
		if v, found, err := st.column(column.Name.L); found {
			return v, err
		}
		clause = "where clause"
	}
	return null, errorf(mysql.ER_BAD_FIELD_ERROR, "Unknown column '%s' in '%s'", brief(column.Name.O), clause)
}

func (st *statement) evalUnary(e *ast.UnaryOperationExpr) (value, error) {
	v, err := st.eval(e.V)
	switch {
	case err != nil, e.Op == opcode.Plus:
		return v, err
	case e.Op == opcode.Not, e.Op == opcode.Not2:
		return negateIf(true, v), nil
	case e.Op == opcode.Minus:
		return operate(opcode.Minus, integer(0), v)
	}
	return null, unanswered("bit operators")
}

func (st *statement) evalIn(e *ast.PatternInExpr) (value, error) {
	v, err := st.eval(e.Expr)
	if err != nil {
		return null, err
	}
	found := boolean(false)
	for _, expr := range e.List {
		equal, err := st.equals(v, expr)
		if err != nil {
			return null, err
		}
		found = or(found, equal)
	}
	return negateIf(e.Not, found), nil
}

// equals pays for v again, as IN and CASE compare one value many times.
func (st *statement) equals(v value, expr ast.ExprNode) (value, error) {
	other, err := st.eval(expr)
	if err != nil {
		return null, err
	}
	return relate(opcode.EQ, v, other), st.spend(len(v.text))
}

func (st *statement) evalCase(e *ast.CaseExpr) (value, error) {
	test := st.eval
	if e.Value != nil {
		subject, err := st.eval(e.Value)
		if err != nil {
			return null, err
		}
		test = func(expr ast.ExprNode) (value, error) { return st.equals(subject, expr) }
	}
	for _, when := range e.WhenClauses {
		condition, err := test(when.Expr)
		if err != nil {
			return null, err
		}
		if condition.isTrue() {
			return st.eval(when.Result)
		}
	}
	if e.ElseClause == nil {
		return null, nil
	}
	return st.eval(e.ElseClause)
}

// evalCast covers CHAR and BINARY without a length, and the integer types.
func (st *statement) evalCast(e *ast.FuncCastExpr) (value, error) {
	v, err := st.eval(e.Expr)
	if err != nil || v.isNull() {
		return null, err
	}
	switch target := e.Tp.GetType(); {
	case target == mysql.MYSQL_TYPE_LONGLONG:
		return castToInteger(v, e.Tp.GetFlag()&mysql.UNSIGNED_FLAG != 0), nil
	case target != mysql.MYSQL_TYPE_VAR_STRING && target != mysql.MYSQL_TYPE_STRING, e.Tp.GetFlen() >= 0:
		return null, unanswered("this CAST")
	case e.Tp.GetCharset() == "binary":
		return value{binaryKind, v.text}, nil
	}
	return text(v.text), nil
}
