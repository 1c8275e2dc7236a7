package rules

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/shopspring/decimal"

	"binraft/applier/model"
)

const (
	// One evaluation may build baseBytes, and inputFactor times the size of the columns that it reads.
	baseBytes, inputFactor = 64 << 20, 8
	// elementBytes is what a list's element or a loop's turn counts for, beside its value.
	elementBytes = 16
)

var errBuildsTooMuch = fmt.Errorf("the expression builds more than %d MiB of text and lists for one row: make it simpler", baseBytes>>20)

// evaluation is one run of an expression, and the value of wholeRow in it.
//
// Whatever can build a value is charged for the whole of its result, and a part that is shared counts each
// time. So no value is larger than the allowance, however it is written out later.
type evaluation struct {
	row model.Row
	// left is what remains of the allowance, in bytes.
	left int
}

func newEvaluation(row model.Row, reads []int) *evaluation {
	e := &evaluation{row: row, left: baseBytes}
	for _, at := range reads {
		e.left += inputFactor * len(row[at].Text)
	}
	return e
}

// charge takes a value's size from the allowance. Depth counts, as toJSON indents by it.
func (e *evaluation) charge(value any, depth int) error {
	switch v := value.(type) {
	case nil, bool, int, float64:
	case string:
		e.left -= len(v)
	case decimal.Decimal:
		e.left -= v.NumDigits()
	default:
		if err := e.chargeElements(reflect.ValueOf(value), depth+1); err != nil {
			return err
		}
	}
	if e.left < 0 {
		return errBuildsTooMuch
	}
	return nil
}

func (e *evaluation) chargeElements(whole reflect.Value, depth int) (err error) {
	switch whole.Kind() {
	case reflect.Slice:
		e.left -= whole.Len() * (elementBytes + 4*depth)
		for i := 0; i < whole.Len() && err == nil; i++ {
			err = e.charge(whole.Index(i).Interface(), depth)
		}
	case reflect.Map:
		e.left -= whole.Len() * (2*elementBytes + 4*depth)
		for pairs := whole.MapRange(); err == nil && pairs.Next(); {
			if err = e.charge(pairs.Key().Interface(), depth); err == nil {
				err = e.charge(pairs.Value().Interface(), depth)
			}
		}
	}
	return err
}

// read gives a column's value through convert, and charges it if that made a copy.
func (e *evaluation) read(column *model.Column, at int, convert func(*model.Column, model.Value) (any, error)) (any, error) {
	switch v := e.row[at]; v.Kind {
	case model.Present:
		value, err := convert(column, v)
		if text, isText := value.(string); isText && err == nil && text != v.Text {
			err = e.charge(value, 0)
		}
		return value, err
	case model.Null:
		return nil, nil
	default:
		return nil, missingColumn(column, v)
	}
}

// buildingCall is strictCall for a function or operator, of the given name, whose result is charged.
func (t *translation) buildingCall(name string, result model.Column, f function, arguments ...term) term {
	return t.strictCall(result, func(values ...any) (any, error) {
		values, e := values[:len(values)-1], values[len(values)-1].(*evaluation)
		if expectedBytes(name, values) > e.left {
			return nil, errBuildsTooMuch
		}
		value, err := f(values...)
		if err != nil {
			return nil, err
		}
		return value, e.charge(value, 0)
	}, append(slices.Clip(arguments), term{node: &ast.IdentifierNode{Value: wholeRow}})...)
}

// expectedBytes estimates the results that can be many times larger than any argument, so that they are
// refused before they are built. The library does that itself for repeat, replace and join.
func expectedBytes(name string, arguments []any) (bytes int) {
	text, _ := arguments[0].(string)
	switch name {
	case "concat":
		for _, argument := range arguments {
			if list := reflect.ValueOf(argument); list.Kind() == reflect.Slice {
				bytes += elementBytes * list.Len()
			}
		}
	case "split", "splitAfter":
		separator, _ := arguments[1].(string)
		parts := strings.Count(text, separator)
		if most, limited := arguments[len(arguments)-1].(int); limited && most >= 0 {
			parts = min(parts, most)
		}
		bytes = elementBytes * parts
	case "fromJSON":
		for _, mark := range []string{",", "[", "{"} {
			bytes += 2 * elementBytes * strings.Count(text, mark)
		}
	}
	return bytes
}

// meter is an ast.Visitor that charges what the library's own instructions build: lists, maps, the
// turns of loops, and the results of methods.
type meter struct{ *translation }

func (m meter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.ArrayNode, *ast.MapNode:
		*node = m.charged(n)
	case *ast.PredicateNode:
		n.Node = m.charged(n.Node)
	case *ast.CallNode:
		if method, isMethod := n.Callee.(*ast.MemberNode); isMethod {
			method.Node = m.call(model.Column{}, checkReceiver, untyped(method.Node)).node
			for i, argument := range n.Arguments {
				n.Arguments[i] = m.call(model.Column{}, checkMethodArgument, untyped(argument)).node
			}
			*node = m.charged(n)
		}
	}
}

func (m meter) charged(node ast.Node) ast.Node {
	return m.call(model.Column{}, func(arguments ...any) (any, error) {
		e := arguments[1].(*evaluation)
		e.left -= elementBytes
		return arguments[0], e.charge(arguments[0], 0)
	}, untyped(node), untyped(&ast.IdentifierNode{Value: wholeRow})).node
}

// checkReceiver keeps an expression from the Go methods of exact numbers, whose results have no bound.
func checkReceiver(arguments ...any) (any, error) {
	if receiver := arguments[0]; receiver != nil && reflect.Indirect(reflect.ValueOf(receiver)).Type().PkgPath() != "time" {
		return nil, fmt.Errorf("only dates and durations have methods, and not %s: use an operator or a function", describe(receiver))
	}
	return arguments[0], nil
}

// checkMethodArgument bounds a layout, as Format can make several times its length.
func checkMethodArgument(arguments ...any) (any, error) {
	if text, _ := arguments[0].(string); len(text) > maxExpressionBytes {
		return nil, errors.New("the text that a method is given has at most 64 KiB")
	}
	return arguments[0], nil
}
