package query

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"binraft/internal/mysql/sqllex"
)

// MySQL's rules for DECIMAL.
const (
	maxDecimalDigits = 65
	maxDecimalScale  = 30
	divisionScale    = 4
)

func operate(op opcode.Op, a, b value) (value, error) {
	switch op {
	case opcode.LogicAnd:
		return and(a, b), nil
	case opcode.LogicOr:
		return or(a, b), nil
	case opcode.LogicXor:
		return or(and(a, negateIf(true, b)), and(negateIf(true, a), b)), nil
	case opcode.NullEQ:
		return boolean(a.isNull() && b.isNull() || relate(opcode.EQ, a, b).isTrue()), nil
	case opcode.EQ, opcode.NE, opcode.LT, opcode.LE, opcode.GT, opcode.GE:
		return relate(op, a, b), nil
	case opcode.Div, opcode.IntDiv, opcode.Mod:
		if b.isFalse() {
			return null, nil
		}
		return calculate(op, a, b)
	case opcode.Plus, opcode.Minus, opcode.Mul:
		return calculate(op, a, b)
	}
	return null, unanswered("bit operators")
}

func and(a, b value) value {
	if a.isFalse() || b.isFalse() {
		return boolean(false)
	}
	if a.isNull() || b.isNull() {
		return null
	}
	return boolean(true)
}

func or(a, b value) value { return negateIf(true, and(negateIf(true, a), negateIf(true, b))) }

func negateIf(negate bool, v value) value {
	if !negate || v.isNull() {
		return v
	}
	return boolean(!v.isTrue())
}

func relate(op opcode.Op, a, b value) value {
	if a.isNull() || b.isNull() {
		return null
	}
	switch order := compare(a, b); {
	case order < 0:
		return boolean(op == opcode.LT || op == opcode.LE || op == opcode.NE)
	case order > 0:
		return boolean(op == opcode.GT || op == opcode.GE || op == opcode.NE)
	}
	return boolean(op == opcode.EQ || op == opcode.LE || op == opcode.GE)
}

// calculate works on fractions, and rounds to the type that MySQL would give.
// A divisor is not zero.
func calculate(op opcode.Op, a, b value) (value, error) {
	if a.isNull() || b.isNull() {
		return null, nil
	}
	exact := a.isExact() && b.isExact()
	var x, y *big.Rat
	if exact {
		x, y = a.exact(), b.exact()
	} else {
		x, y = new(big.Rat).SetFloat64(a.float()), new(big.Rat).SetFloat64(b.float())
	}
	result, scale := new(big.Rat), max(a.scale(), b.scale())
	switch op {
	case opcode.Plus:
		result.Add(x, y)
	case opcode.Minus:
		result.Sub(x, y)
	case opcode.Mul:
		result, scale = result.Mul(x, y), a.scale()+b.scale()
	case opcode.Div:
		result, scale = result.Quo(x, y), a.scale()+divisionScale
	case opcode.IntDiv:
		return checkedInteger(truncatedQuotient(x, y))
	case opcode.Mod:
		result.Sub(x, result.Mul(y, new(big.Rat).SetInt(truncatedQuotient(x, y))))
	}
	if !exact {
		f, _ := result.Float64()
		if math.IsInf(f, 0) {
			return null, outOfRange("DOUBLE")
		}
		return double(f), nil
	}
	if a.kind == integerKind && b.kind == integerKind && op != opcode.Div {
		return checkedInteger(result.Num())
	}
	digits := result.FloatString(min(scale, maxDecimalScale))
	if len(digits) > maxDecimalDigits+len("-.") {
		return null, outOfRange("DECIMAL")
	}
	return value{decimalKind, digits}, nil
}

func truncatedQuotient(x, y *big.Rat) *big.Int {
	quotient := new(big.Rat).Quo(x, y)
	return new(big.Int).Quo(quotient.Num(), quotient.Denom())
}

func checkedInteger(n *big.Int) (value, error) {
	if !n.IsInt64() && !n.IsUint64() {
		return null, outOfRange("BIGINT")
	}
	return value{integerKind, n.String()}, nil
}

func outOfRange(typeName string) error {
	return errorf(mysql.ER_DATA_OUT_OF_RANGE, "%s value is out of range", typeName)
}

// castToInteger rounds a number and cuts a text short. As in MySQL, the result
// saturates at 64 bits, and wraps between signed and unsigned.
func castToInteger(v value, isUnsigned bool) value {
	digits := strings.TrimPrefix(strings.TrimLeft(v.text, whiteSpace), "+")
	if v.isExact() {
		digits = v.exact().FloatString(0)
	} else if v.kind != textKind && v.kind != binaryKind {
		digits = strconv.FormatFloat(v.float(), 'f', 0, 64)
	}
	digits, negative := strings.CutPrefix(digits, "-")
	bits, _ := strconv.ParseUint(digits[:sqllex.Span(digits, sqllex.IsDigit)], 10, 64)
	if negative {
		bits = -min(bits, 1<<63)
	}
	if isUnsigned {
		return unsigned(bits)
	}
	return integer(int64(bits))
}
