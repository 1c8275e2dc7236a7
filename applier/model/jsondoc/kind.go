package jsondoc

import (
	"bytes"
	"strconv"
)

// kind is the type of a scalar.
type kind uint8

const (
	plain kind = iota // a string, true, false or null
	signed
	unsigned
	double
	decimal
	date
	clock
	dateTime
	timestamp
	opaque
)

// kindNamed reads a result of JSON_TYPE.
func kindNamed(name []byte) (k kind, scalar bool) {
	switch string(name) {
	case "STRING":
		return plain, true
	case "INTEGER":
		return signed, true
	case "UNSIGNED INTEGER":
		return unsigned, true
	case "DOUBLE":
		return double, true
	case "DECIMAL":
		return decimal, true
	case "DATE":
		return date, true
	case "TIME":
		return clock, true
	case "DATETIME":
		return dateTime, true
	case "TIMESTAMP":
		return timestamp, true
	case "BLOB", "BIT", "OPAQUE", "GEOMETRY":
		return opaque, true
	}
	return plain, false
}

// kindParsed is the type that MySQL's parser gives a scalar's text.
func kindParsed(text []byte) kind {
	const leastUnsigned = "4294967296"
	switch {
	case text[0] != '-' && (text[0] < '0' || text[0] > '9'):
		return plain
	case bytes.ContainsAny(text, ".e"):
		return double
	case text[0] != '-' && (len(text) > len(leastUnsigned) || len(text) == len(leastUnsigned) && string(text) >= leastUnsigned):
		return unsigned
	}
	return signed
}

// survivesParsing tells whether MySQL's parser makes the same scalar of its text.
func (k kind) survivesParsing(text []byte) bool {
	return k == plain || k == kindParsed(text) && (k != double || parsesExactly(text))
}

// parsesExactly tells the doubles that MySQL's JSON parser is sure to round correctly. It multiplies
// or divides the digits by a power of ten, which is right only if a double holds both exactly.
func parsesExactly(text []byte) bool {
	const exactDigits, exactPower = 15, 22
	digits, exponent, _ := bytes.Cut(text, []byte("e"))
	power := 0
	if exponent != nil {
		power, _ = strconv.Atoi(string(exponent))
	}
	if point := bytes.IndexByte(digits, '.'); point >= 0 {
		power -= len(digits) - point - 1
	}
	digits = bytes.TrimLeft(digits, "-0.")
	return len(digits)-bytes.Count(digits, []byte(".")) <= exactDigits && max(power, -power) <= exactPower
}
