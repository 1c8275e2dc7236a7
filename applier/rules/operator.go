package rules

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"binraft/applier/model"
)

// strictCall is a call that gives NULL if an argument is NULL.
func (t *translation) strictCall(result model.Column, f function, arguments ...term) term {
	for _, argument := range arguments {
		result.Nullable = result.Nullable || argument.result.Nullable
	}
	return t.call(result, func(values ...any) (any, error) {
		if slices.Contains(values, nil) {
			return nil, nil
		}
		return f(values...)
	}, arguments...)
}

// is tests whether a condition has the wanted value. NULL is neither true nor false.
func (t *translation) is(wanted bool, condition term) ast.Node {
	return t.call(booleanType(), func(arguments ...any) (any, error) {
		value, err := truth(arguments[0])
		return value == wanted, err
	}, condition).node
}

func (t *translation) unary(operator string, operand term) term {
	if operator == "-" || operator == "+" {
		negated := t.binary(operator, t.translate(&ast.IntegerNode{}), operand)
		negated.result.Unsigned = false
		return negated
	}
	return t.strictCall(booleanType(), func(arguments ...any) (any, error) {
		value, err := truth(arguments[0])
		return value == false, err
	}, operand)
}

func (t *translation) binary(operator string, left, right term) term {
	switch operator {
	case "and", "&&", "or", "||":
		return t.logic(operator == "or" || operator == "||", left, right)
	case "??":
		result := commonType(left.result, right.result)
		result.Nullable = right.result.Nullable
		return term{&ast.BinaryNode{Operator: operator, Left: left.node, Right: right.node}, result, -1}
	case "..":
		return untyped(&ast.BinaryNode{Operator: operator, Left: left.node, Right: right.node})
	case "==", "!=":
		return t.call(booleanType(), func(arguments ...any) (any, error) {
			same, err := equal(arguments[0], arguments[1])
			return same == (operator == "=="), err
		}, normalizeTemporal(left, right), normalizeTemporal(right, left))
	case "<", "<=", ">", ">=":
		return t.strictCall(booleanType(), func(arguments ...any) (any, error) {
			order, err := compare(arguments[0], arguments[1])
			return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2, err
		}, normalizeTemporal(left, right), normalizeTemporal(right, left))
	case "in":
		return t.call(booleanType(), contains, left, normalizeTemporal(right, left))
	case "contains", "startsWith", "endsWith", "matches":
		return t.textTest(operator, left, right)
	}
	result := arithmeticType(operator, left.result, right.result)
	apply := func(arguments ...any) (any, error) { return calculate(operator, arguments[0], arguments[1]) }
	if operator == "+" && (result.Type == "" || !isNumeric(&result)) {
		return t.buildingCall(operator, result, apply, left, right)
	}
	return t.strictCall(result, apply, left, right)
}

// logic is SQL's AND or OR over true, false and NULL. The right side runs only if the left one is not decisive.
func (t *translation) logic(decisive bool, left, right term) term {
	name := "#left" + strconv.Itoa(len(t.config.Functions))
	held := untyped(&ast.IdentifierNode{Value: name})
	result := booleanType()
	result.Nullable = left.result.Nullable || right.result.Nullable
	both := t.call(result, func(arguments ...any) (any, error) {
		second, err := truth(arguments[1])
		if second != decisive && arguments[0] == nil {
			return nil, err
		}
		return second, err
	}, held, right)
	choice := &ast.ConditionalNode{Cond: t.is(decisive, held), Exp1: &ast.BoolNode{Value: decisive}, Exp2: both.node}
	return term{&ast.VariableDeclaratorNode{Name: name, Value: left.node, Expr: choice}, result, -1}
}

// normalizeTemporal writes a literal date or time as the column that it is compared with does, since both compare as text.
func normalizeTemporal(literal, other term) term {
	if other.column < 0 || !other.result.Class().IsTemporal() {
		return literal
	}
	switch n := literal.node.(type) {
	case *ast.StringNode:
		if value, err := other.result.Parse(n.Value); err == nil {
			literal.node = &ast.StringNode{Value: value.Text}
		}
	case *ast.ArrayNode:
		for i := range n.Nodes {
			n.Nodes[i] = normalizeTemporal(untyped(n.Nodes[i]), other).node
		}
	}
	return literal
}

func contains(arguments ...any) (any, error) {
	needle, list := arguments[0], reflect.ValueOf(arguments[1])
	switch list.Kind() {
	case reflect.Invalid:
		return nil, nil
	case reflect.Map:
		key := reflect.ValueOf(needle)
		return key.IsValid() && key.Type().AssignableTo(list.Type().Key()) && list.MapIndex(key).IsValid(), nil
	case reflect.Slice:
		for i := range list.Len() {
			if same, err := equal(needle, list.Index(i).Interface()); same || err != nil {
				return same, err
			}
		}
		return false, nil
	}
	return nil, fmt.Errorf("`in` needs a list such as [1, 2], and not %s", describe(arguments[1]))
}

func (t *translation) textTest(operator string, left, right term) term {
	test := map[string]func(string, string) bool{"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix}[operator]
	if operator == "matches" {
		literal, isLiteral := right.node.(*ast.StringNode)
		if !isLiteral {
			return t.fail("matches needs a regular expression in quotes")
		}
		pattern, err := regexp.Compile(literal.Value)
		if err != nil {
			return t.fail("%w", err)
		}
		test = func(text, _ string) bool { return pattern.MatchString(text) }
	}
	return t.strictCall(booleanType(), func(arguments ...any) (any, error) {
		text, leftIsText := arguments[0].(string)
		part, rightIsText := arguments[1].(string)
		if !leftIsText || !rightIsText {
			return nil, fmt.Errorf("%s needs text on both sides: use string()", operator)
		}
		return test(text, part), nil
	}, left, right)
}
