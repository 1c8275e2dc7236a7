package rules

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm/runtime"
	"github.com/shopspring/decimal"

	"binraft/applier/model"
	"binraft/internal/suggest"
)

// function translates a call of a name that expr-lang does not have.
func (t *translation) function(name string, arguments []ast.Node) term {
	own := []string{"crc32", "java_hash", "decimal", "lookup"}
	switch {
	case !slices.Contains(own, name):
		return t.fail("there is no function %s: did you mean %s?", name, suggest.Nearest(name, append(own, builtin.Names...)))
	case name == "lookup":
		return t.lookup(arguments)
	case len(arguments) != 1:
		return t.fail("%s takes one argument", name)
	case name == "java_hash":
		return t.strictCall(model.Column{Type: "int"}, overText(javaHash), t.translate(arguments[0]))
	case name == "decimal":
		return t.decimal(arguments[0])
	}
	argument := t.translate(arguments[0])
	if argument.column >= 0 && argument.result.Class() == model.Text {
		// MySQL sums a column's bytes in its own character set.
		argument = t.column(argument.result.Name, func(_ *model.Column, v model.Value) (any, error) { return v.Text, nil })
	}
	sum := func(text string) (any, error) { return int(crc32.ChecksumIEEE([]byte(text))), nil }
	return t.strictCall(model.Column{Type: "int", Unsigned: true}, overText(sum), argument)
}

func overText(f func(string) (any, error)) function {
	return func(arguments ...any) (any, error) {
		text, err := textOf(arguments[0])
		if err != nil {
			return nil, err
		}
		return f(text)
	}
}

// javaHash is Java's String.hashCode.
func javaHash(text string) (any, error) {
	var hash int32
	for _, unit := range utf16.Encode([]rune(text)) {
		hash = 31*hash + int32(unit)
	}
	return int(hash), nil
}

func (t *translation) decimal(argument ast.Node) term {
	literal, isLiteral := argument.(*ast.StringNode)
	if !isLiteral {
		return t.strictCall(decimalType(maxScale), overText(parseExact), t.translate(argument))
	}
	number, err := parseExact(literal.Value)
	if err != nil {
		return t.fail("%w", err)
	}
	_, fraction, _ := strings.Cut(literal.Value, ".")
	return t.call(decimalType(len(fraction)), func(...any) (any, error) { return number, nil })
}

// builtin translates a call of one of expr-lang's functions.
func (t *translation) builtin(n *ast.BuiltinNode) term {
	if slices.Contains([]string{"now", "timezone", "keys", "values", "toPairs"}, n.Name) {
		return t.fail("%s() can give another result each time, so a copy, the log and a check would disagree: use a constant", n.Name)
	}
	f, arguments := builtin.Builtins[builtin.Index[n.Name]], t.each(n.Arguments)
	if f.Predicate {
		return untyped(&ast.BuiltinNode{Name: n.Name, Arguments: nodes(arguments)})
	}
	if !accepts(f, len(arguments)) {
		return t.fail("%s does not take %d arguments", n.Name, len(arguments))
	}
	result, call := model.Column{Nullable: true}, library(f)
	first := arguments[0].result
	switch n.Name {
	case "abs", "ceil", "floor", "round", "int":
		result, call = roundedType(n.Name, arguments), func(values ...any) (any, error) { return rounded(n.Name, values) }
	case "float":
		result, call = model.Column{Type: "double"}, overText(func(text string) (any, error) { return builtin.Float(text), nil })
	case "string":
		result, call = textType(textLength(&first)), overText(func(text string) (any, error) { return text, nil })
	case "min", "max":
		result, call = first, func(values ...any) (any, error) { return extreme(n.Name == "max", values) }
		for _, argument := range arguments {
			result = commonType(result, argument.result)
		}
	case "upper", "lower", "trim", "trimPrefix", "trimSuffix":
		result = textType(textLength(&first))
	case "replace", "repeat", "join", "toBase64", "toJSON":
		result = textType(-1)
	case "len", "indexOf", "lastIndexOf", "bitand", "bitor", "bitxor", "bitnand", "bitnot", "bitshl", "bitshr", "bitushr":
		result = model.Column{Type: "bigint"}
	case "hasPrefix", "hasSuffix":
		result = booleanType()
	case "date":
		result = model.Column{Type: "datetime", Scale: 6}
	}
	return t.buildingCall(n.Name, result, call, arguments...)
}

// accepts tells whether a function takes that many arguments. None that is allowed takes none.
func accepts(f *builtin.Function, count int) bool {
	switch {
	case count == 0:
		return false
	case f.Name == "round":
		return count <= 2
	case f.Fast != nil:
		return count == 1
	case f.Validate != nil:
		_, err := f.Validate(slices.Repeat([]reflect.Type{reflect.TypeFor[any]()}, count))
		return err == nil || !strings.Contains(err.Error(), "number of arguments")
	}
	return slices.ContainsFunc(f.Types, func(signature reflect.Type) bool { return signature.IsVariadic() || signature.NumIn() == count })
}

func library(f *builtin.Function) function {
	return func(arguments ...any) (any, error) {
		switch {
		case f.Fast != nil:
			return f.Fast(arguments[0]), nil
		case f.Safe != nil:
			value, _, err := f.Safe(conf.DefaultMemoryBudget, arguments...)
			return value, err
		}
		return f.Func(arguments...)
	}
}

func roundedType(name string, arguments []term) model.Column {
	number := numberType(arguments[0].result, arguments[0].result)
	switch {
	case name == "abs" || name != "int" && isApproximate(&number):
		return number
	case len(arguments) == 1:
		return model.Column{Type: "bigint", Unsigned: number.Unsigned}
	}
	if places, isLiteral := arguments[1].node.(*ast.IntegerNode); isLiteral {
		return decimalType(places.Value)
	}
	return decimalType(maxScale)
}

// rounded is abs, ceil, floor, round or int, in decimal arithmetic so that no digit is lost.
func rounded(name string, arguments []any) (any, error) {
	value := arguments[0]
	if small, is := value.(int); is && len(arguments) == 1 && (small >= 0 || name != "abs") {
		return small, nil
	}
	if text, isText := value.(string); isText && name == "int" {
		var err error
		if value, err = parseExact(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	number, isNumber := exact(value)
	if !isNumber {
		return nil, fmt.Errorf("%s needs a number, and not %s", name, describe(value))
	}
	switch name {
	case "abs":
		number = number.Abs()
	case "ceil":
		number = number.Ceil()
	case "floor":
		number = number.Floor()
	case "int":
		return narrowed(decimal.NewFromBigInt(number.BigInt(), 0)), nil
	case "round":
		places, isSmall := 0, true
		if len(arguments) > 1 {
			places, isSmall = arguments[1].(int)
		}
		if !isSmall || places < -maxScale || places > maxScale {
			return nil, fmt.Errorf("round takes from %d to %d places", -maxScale, maxScale)
		}
		number = number.Round(int32(places))
	}
	if isFloat(value) {
		return number.InexactFloat64(), nil
	}
	return narrowed(number), nil
}

// extreme is min or max, of its arguments or of one list.
func extreme(greatest bool, values []any) (best any, err error) {
	if list, isList := values[0].([]any); isList && len(values) == 1 {
		values = list
	}
	for _, value := range values {
		if value == nil {
			return nil, nil
		} else if best == nil {
			best = value
		}
		order, err := compare(value, best)
		if err != nil {
			return nil, err
		} else if order > 0 == greatest {
			best = value
		}
	}
	return best, nil
}

// slicer returns x[from:to], which counts characters in text and bytes in a binary column.
func slicer(whole model.Column) function {
	inBytes := whole.Type != "" && whole.Class().HoldsBytes()
	return func(arguments ...any) (any, error) {
		if text, isText := arguments[0].(string); isText && !inBytes {
			return string(runtime.Slice([]rune(text), arguments[1], arguments[2]).([]rune)), nil
		}
		return runtime.Slice(arguments[0], arguments[1], arguments[2]), nil
	}
}

func (t *translation) lookup(arguments []ast.Node) term {
	const usage = `write lookup("schema.table", "column", {"key_column": expression}), with all names in quotes`
	if t.lookups == nil {
		return t.fail("lookup needs a MySQL source")
	}
	if len(arguments) != 3 {
		return t.fail(usage)
	}
	table, column, named := both[*ast.StringNode](arguments[0], arguments[1])
	keys, isMap := arguments[2].(*ast.MapNode)
	if !named || !isMap || len(keys.Pairs) == 0 || !strings.Contains(table.Value, ".") {
		return t.fail(usage)
	}
	query := &lookup{column: column.Value}
	query.table.Schema, query.table.Table, _ = strings.Cut(table.Value, ".")
	var values []term
	for _, node := range keys.Pairs {
		pair := node.(*ast.PairNode)
		key, named := pair.Key.(*ast.StringNode)
		if !named {
			return t.fail(usage)
		}
		query.keys, values = append(query.keys, key.Value), append(values, t.translate(pair.Value))
	}
	t.queries = append(t.queries, query)
	lookups := t.lookups
	return t.buildingCall("lookup", model.Column{Nullable: true}, func(values ...any) (any, error) {
		value, err := lookups.find(query, values)
		if err != nil {
			return nil, fmt.Errorf("lookup in %s: %w", query.table, err)
		}
		return value, nil
	}, values...)
}
