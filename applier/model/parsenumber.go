package model

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"binraft/internal/mysql/sqllex"
)

var (
	errNotNumber  = errors.New("want a number in digits, with a point for a fraction and no separator of thousands")
	errOutOfRange = errors.New("it is out of range")
)

// number is exactly ±digits × 10^exponent. The digits have no zero at either end, so zero has none.
type number struct {
	negative bool
	digits   string
	exponent int
}

// IsDigits tells a text that has nothing but decimal digits, if anything.
func IsDigits(text string) bool { return sqllex.Span(text, sqllex.IsDigit) == len(text) }

func readNumber(text string) (n number, err error) {
	if text, n.negative = strings.CutPrefix(text, "-"); !n.negative {
		text = strings.TrimPrefix(text, "+")
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(text[at+1:], 10, 16)
		if err != nil {
			return n, errNotNumber
		}
		text, n.exponent = text[:at], int(exponent)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := whole + fraction
	if digits == "" || !IsDigits(digits) {
		return n, errNotNumber
	}
	significant := strings.TrimRight(digits, "0")
	n.exponent += len(digits) - len(significant) - len(fraction)
	if n.digits = strings.TrimLeft(significant, "0"); n.digits == "" {
		return number{}, nil
	}
	return n, nil
}

// fixed writes the number with exactly scale digits after the point.
func (n number) fixed(precision, scale int) (string, error) {
	if -n.exponent > scale {
		return "", errTooPrecise(scale)
	}
	if len(n.digits)+n.exponent > precision-scale {
		return "", errOutOfRange
	}
	text := n.digits + strings.Repeat("0", n.exponent+scale)
	text = strings.Repeat("0", max(0, scale+1-len(text))) + text
	if scale > 0 {
		text = text[:len(text)-scale] + "." + text[len(text)-scale:]
	}
	if n.negative {
		text = "-" + text
	}
	return text, nil
}

func errTooPrecise(scale int) error {
	return fmt.Errorf("it would have to be rounded to %d digits after the point", scale)
}

func (c *Column) parseInteger(text string) (string, error) {
	const mostDigits = 20
	if c.Length == 1 && (c.Type == "tinyint" || c.Type == "bit") {
		switch strings.ToLower(text) {
		case "true", "t", "yes":
			return "1", nil
		case "false", "f", "no":
			return "0", nil
		}
	}
	if text == "" || text[0] == '0' || !IsDigits(text) {
		n, err := readNumber(text)
		if err != nil {
			return "", err
		}
		if text, err = n.fixed(mostDigits, 0); err != nil {
			return "", err
		}
	}
	bits := cmp.Or(c.TypeInfo().Bits, 64)
	switch c.Type {
	case "bit":
		bits = cmp.Or(c.Length, 1)
	case "year":
		if year, err := strconv.Atoi(text); err != nil || year != 0 && (year < 1901 || year > 2155) {
			return "", errors.New("want a year from 1901 to 2155, or 0")
		}
	}
	var err error
	if c.Unsigned || c.Type == "bit" {
		_, err = strconv.ParseUint(text, 10, bits)
	} else {
		_, err = strconv.ParseInt(text, 10, bits)
	}
	if err != nil {
		return "", errOutOfRange
	}
	return text, nil
}

func (c *Column) parseDecimal(text string) (string, error) {
	n, err := readNumber(text)
	if err != nil {
		return "", err
	} else if n.negative && c.Unsigned {
		return "", errOutOfRange
	}
	return n.fixed(c.Length, c.Scale)
}

// parseFloat takes a number if the nearest float has all the digits that it gives.
func (c *Column) parseFloat(text string) (string, error) {
	n, err := readNumber(text)
	if err != nil {
		return "", err
	}
	bits := 64
	if c.Class() == Float {
		bits = 32
	}
	nearest, err := strconv.ParseFloat(text, bits)
	if err != nil || n.negative && c.Unsigned {
		return "", errOutOfRange
	}
	shortest := strconv.FormatFloat(nearest, 'g', -1, bits)
	spells := func(text string) bool {
		spelled, _ := readNumber(text)
		return spelled == n
	}
	if text != shortest && !spells(shortest) && !spells(strconv.FormatFloat(nearest, 'e', len(n.digits)-1, 64)) &&
		!spells(strconv.FormatFloat(nearest, 'e', -1, 64)) {
		return "", fmt.Errorf("it would have to be rounded to %s", shortest)
	}
	return shortest, nil
}
