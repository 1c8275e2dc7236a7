package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm/runtime"
	"github.com/shopspring/decimal"

	"binraft/applier/model"
)

// An expression's values are nil, bool, string, int, decimal.Decimal for an exact
// number that is no int, float64, and whatever expr-lang's own functions return.

// maxScale and maxDigits are those of MySQL's DECIMAL.
const maxScale, maxDigits = 30, 65

// valueOf returns a present value of a column.
func valueOf(column *model.Column, v model.Value) (any, error) {
	switch column.Class() {
	case model.Integer, model.Bit, model.Year, model.Decimal:
		return parseExact(v.Text)
	case model.Float, model.Double:
		return strconv.ParseFloat(v.Text, 64)
	}
	return column.Show(v)
}

func parseExact(text string) (any, error) {
	if small, err := strconv.Atoi(text); err == nil {
		return small, nil
	}
	const mostExponent = 400
	number, err := decimal.NewFromString(text)
	if err != nil || len(text) > mostExponent || number.Exponent() > mostExponent || number.Exponent() < -mostExponent {
		return nil, fmt.Errorf("%s is not a number", describe(text))
	}
	return narrowed(number), nil
}

// narrowed returns an int for a number that has no digits after the point, and fits.
func narrowed(number decimal.Decimal) any {
	if number.Exponent() >= 0 {
		if whole := number.BigInt(); whole.IsInt64() {
			return int(whole.Int64())
		}
	}
	return number
}

// exact returns any number as a decimal. As in MySQL, true and false are 1 and 0.
func exact(value any) (decimal.Decimal, bool) {
	switch v := value.(type) {
	case decimal.Decimal:
		return v, true
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return decimal.Decimal{}, false
		}
		return decimal.NewFromFloat(v), true
	case bool:
		if v {
			return decimal.NewFromInt(1), true
		}
		return decimal.NewFromInt(0), true
	case time.Duration:
		return decimal.Decimal{}, false
	}
	if v := reflect.ValueOf(value); v.CanInt() {
		return decimal.NewFromInt(v.Int()), true
	}
	return decimal.Decimal{}, false
}

func approximate(value any) (float64, bool) {
	if v, is := value.(float64); is {
		return v, true
	}
	number, isNumber := exact(value)
	return number.InexactFloat64(), isNumber
}

func isFloat(value any) bool {
	_, is := value.(float64)
	return is
}

// textOf writes a value that is not nil. A DECIMAL keeps its trailing zeros, as in MySQL.
func textOf(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case int:
		return strconv.Itoa(v), nil
	case time.Time:
		return v.UTC().Format("2006-01-02 15:04:05.999999"), nil
	}
	if number, isNumber := exact(value); isNumber {
		return number.StringFixed(max(0, -number.Exponent())), nil
	}
	return "", fmt.Errorf("%s is neither text nor a number: use join() or toJSON() for a list", describe(value))
}

func describe(value any) string {
	if text, isText := value.(string); isText {
		return fmt.Sprintf("the text %.40q", text)
	}
	return fmt.Sprintf("%.40s", fmt.Sprint(value))
}

// truth returns true, false or nil. A number is true unless it is zero.
func truth(value any) (any, error) {
	switch v := value.(type) {
	case nil, bool:
		return v, nil
	case int:
		return v != 0, nil
	}
	if number, isNumber := exact(value); isNumber {
		return !number.IsZero(), nil
	}
	return nil, fmt.Errorf("%s is neither true nor false: compare it with something", describe(value))
}

func equal(a, b any) (bool, error) {
	if a == nil || b == nil {
		return a == nil && b == nil, nil
	}
	if kind := reflect.TypeOf(a).Kind(); kind == reflect.Slice || kind == reflect.Map {
		return runtime.Equal(a, b), nil
	}
	order, err := compare(a, b)
	return order == 0, err
}

func both[T any](a, b any) (x, y T, are bool) {
	x, first := a.(T)
	y, second := b.(T)
	return x, y, first && second
}

func compare(a, b any) (int, error) {
	if x, y, are := both[int](a, b); are {
		return cmp.Compare(x, y), nil
	}
	if x, y, are := both[string](a, b); are {
		return strings.Compare(x, y), nil
	}
	if x, y, are := both[time.Time](a, b); are {
		return x.Compare(y), nil
	}
	if x, y, are := both[time.Duration](a, b); are {
		return cmp.Compare(x, y), nil
	}
	x, first := exact(a)
	y, second := exact(b)
	if !first || !second {
		return 0, fmt.Errorf("cannot compare %s with %s: convert one with string(), decimal() or date()", describe(a), describe(b))
	}
	return x.Cmp(y), nil
}

var errDivisionByZero = errors.New("division by zero")

// calculate applies + - * / % or ** to values that are not nil. It is exact unless one is a float.
func calculate(operator string, a, b any) (any, error) {
	if x, y, are := both[int](a, b); are {
		if result, fits := calculateSmall(operator, x, y); fits {
			return result, nil
		}
	}
	if x, y, are := both[string](a, b); are && operator == "+" {
		return x + y, nil
	}
	if _, isTime := a.(time.Time); isTime && operator == "+" {
		return runtime.Add(a, b), nil
	} else if isTime && operator == "-" {
		return runtime.Subtract(a, b), nil
	}
	x, first := exact(a)
	y, second := exact(b)
	switch {
	case !first || !second:
		return nil, fmt.Errorf("cannot apply %s to %s and %s: convert one with string() or decimal()", operator, describe(a), describe(b))
	case y.IsZero() && (operator == "/" || operator == "%"):
		return nil, errDivisionByZero
	case isFloat(a) || isFloat(b):
		return calculateFloat(operator, x.InexactFloat64(), y.InexactFloat64())
	}
	return calculateExact(operator, x, y)
}

func calculateSmall(operator string, x, y int) (result int, fits bool) {
	switch operator {
	case "+":
		return x + y, (x+y > x) == (y > 0)
	case "-":
		return x - y, (x-y < x) == (y > 0)
	case "*":
		return x * y, x == int(int32(x)) && y == int(int32(y))
	case "%":
		if y != 0 {
			return x % y, true
		}
	}
	return 0, false
}

func calculateExact(operator string, x, y decimal.Decimal) (any, error) {
	const mostPower, mostDigits = 64, 1000
	if x.NumDigits()+y.NumDigits() > mostDigits || max(x.Exponent(), -x.Exponent())+max(y.Exponent(), -y.Exponent()) > mostDigits {
		return nil, fmt.Errorf("a number has more than %d digits", mostDigits)
	}
	switch operator {
	case "+":
		return narrowed(x.Add(y)), nil
	case "-":
		return narrowed(x.Sub(y)), nil
	case "*":
		return narrowed(x.Mul(y)), nil
	case "%":
		_, rest := x.QuoRem(y, 0)
		return narrowed(rest), nil
	case "/":
		// String leaves out the trailing zeros.
		return parseExact(x.DivRound(y, maxScale).String())
	}
	if !y.IsInteger() || y.IsNegative() || y.GreaterThan(decimal.NewFromInt(mostPower)) {
		return calculateFloat(operator, x.InexactFloat64(), y.InexactFloat64())
	}
	power := decimal.NewFromInt(1)
	for range y.IntPart() {
		power = power.Mul(x)
	}
	return narrowed(power), nil
}

func calculateFloat(operator string, x, y float64) (any, error) {
	var result float64
	switch operator {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		result = x / y
	case "%":
		result = math.Mod(x, y)
	default:
		result = math.Pow(x, y)
	}
	if math.IsNaN(result) || math.IsInf(result, 0) {
		return nil, fmt.Errorf("%g %s %g is out of range", x, operator, y)
	}
	return result, nil
}
