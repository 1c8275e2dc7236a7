package query

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"

	"binraft/internal/mysql/sqllex"
)

type kind uint8

const (
	nullKind kind = iota
	integerKind
	decimalKind
	doubleKind
	textKind
	binaryKind
	datetimeKind
	timeKind
)

// value is an SQL value, held as the text that a client would get. The zero value is NULL.
type value struct {
	kind kind
	text string
}

var null value

func text(s string) value { return value{textKind, s} }

func integer[T int | int64](n T) value { return value{integerKind, strconv.FormatInt(int64(n), 10)} }

func unsigned[T uint32 | uint64](n T) value {
	return value{integerKind, strconv.FormatUint(uint64(n), 10)}
}

func boolean(b bool) value {
	if b {
		return integer(1)
	}
	return integer(0)
}

func double(f float64) value {
	if size := math.Abs(f); size == 0 || 1e-15 <= size && size < 1e15 {
		return value{doubleKind, strconv.FormatFloat(f, 'f', -1, 64)}
	}
	return value{doubleKind, strings.Replace(strconv.FormatFloat(f, 'e', -1, 64), "e+", "e", 1)}
}

func textOrNull(s string) value {
	if s == "" {
		return null
	}
	return text(s)
}

func (v value) String() string {
	if v.isNull() {
		return "NULL"
	}
	return v.text
}

func (v value) isNull() bool  { return v.kind == nullKind }
func (v value) isExact() bool { return v.kind == integerKind || v.kind == decimalKind }
func (v value) isText() bool  { return v.kind >= textKind }
func (v value) isTrue() bool  { return v.float() != 0 }
func (v value) isFalse() bool { return !v.isNull() && v.float() == 0 }

// exact returns the number of a value that isExact.
func (v value) exact() *big.Rat {
	number, _ := new(big.Rat).SetString(v.text)
	return number
}

// scale counts the digits after the point.
func (v value) scale() int {
	_, fraction, _ := strings.Cut(v.text, ".")
	return len(fraction)
}

// float converts as MySQL does: the number that a text starts with, or else 0.
func (v value) float() float64 {
	s := strings.TrimLeft(v.text, whiteSpace)
	if v.kind == datetimeKind {
		s = strings.NewReplacer("-", "", " ", "", ":", "").Replace(s)
	} else if v.kind == timeKind {
		s = strings.ReplaceAll(s, ":", "")
	}
	end := 0
	skip := func(anyOf string) bool {
		found := end < len(s) && strings.IndexByte(anyOf, s[end]) >= 0
		if found {
			end++
		}
		return found
	}
	skip("+-")
	end += sqllex.Span(s[end:], sqllex.IsDigit)
	if skip(".") {
		end += sqllex.Span(s[end:], sqllex.IsDigit)
	}
	if skip("eE") {
		skip("+-")
		end += sqllex.Span(s[end:], sqllex.IsDigit)
	}
	f, _ := strconv.ParseFloat(strings.TrimRight(s[:end], "eE+-"), 64)
	return max(-math.MaxFloat64, min(f, math.MaxFloat64))
}

// compare orders two values that are not NULL. Texts compare without case.
func compare(a, b value) int {
	switch {
	case a.isExact() && b.isExact():
		return a.exact().Cmp(b.exact())
	case a.isText() && b.isText():
		return strings.Compare(collate(a, b))
	}
	return cmp.Compare(a.float(), b.float())
}

// collate returns two texts in the form in which they are compared.
func collate(a, b value) (string, string) {
	if a.kind == binaryKind || b.kind == binaryKind {
		return a.text, b.text
	}
	return strings.ToLower(a.text), strings.ToLower(b.text)
}
