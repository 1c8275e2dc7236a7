package postgres

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"binraft/applier/model"
)

// errCannotHold is in the error for a value that PostgreSQL's column would refuse or change.
var errCannotHold = errors.New("PostgreSQL cannot hold")

// Codec turns one column's values into PostgreSQL's text and back.
type Codec struct {
	// Name is the column as SQL, and Select the expression whose text Decode takes.
	Name, Select string
	// Cast is the SQL type for the text that Encode gives, as in $1::Cast.
	Cast string

	column *model.Column
	class  model.Class
	field  *field
	// exact means that the column has the type that binraft would give it, and so rounds and cuts nothing.
	exact bool
}

func newCodec(column *model.Column, f *field) Codec {
	c := Codec{Name: quote(f.Name), Cast: f.Cast, column: column, class: column.Class(), field: f, exact: f.Declared == typeFor(column)}
	switch c.Select = c.Name; {
	case f.Base == "array" && c.class == model.JSON:
		c.Select = "to_jsonb(" + c.Name + ")"
	case f.Base == "money":
		c.Select += "::numeric"
	case f.Base == "bpchar":
		c.Select += "::text" // without the padding
	}
	return c
}

// Encode returns PostgreSQL's text for a present value, or an error with errCannotHold.
func (c *Codec) Encode(v model.Value) (string, error) {
	text, err := c.show(v)
	if err == nil && !c.exact {
		text, err = c.fit(text)
	}
	if err != nil {
		return "", fmt.Errorf("column %s: %w %w", c.column.Name, errCannotHold, err)
	}
	return text, nil
}

// show's errors, like fit's, complete the sentence that errCannotHold begins.
func (c *Codec) show(v model.Value) (text string, err error) {
	switch text = v.Text; c.class {
	case model.Text, model.Enum, model.Set:
		if text, err = c.column.Show(v); err != nil {
			return "", fmt.Errorf("text that has no UTF-8 form: %w", err)
		}
		if c.class != model.Text && slices.Contains(c.column.Labels, "") {
			if back, err := c.column.Parse(text); err != nil || back != v {
				return "", fmt.Errorf("the value numbered %s, which reads the same as another", v.Text)
			}
		}
	case model.Date, model.DateTime, model.Timestamp:
		if !onCalendar(text) {
			return "", fmt.Errorf("the date %s, which is not on the calendar", text)
		}
	case model.Bit:
		if c.field.Base == "bit" || c.field.Base == "varbit" {
			bits, err := strconv.ParseUint(text, 10, 64)
			if err != nil {
				return "", fmt.Errorf("%q as bits", text)
			}
			width := c.column.Length
			if c.field.Base == "bit" {
				width = c.field.Modifier
			}
			text = fmt.Sprintf("%0*b", width, bits)
		}
	}
	switch {
	case c.field.Base == "bytea":
		return `\x` + hex.EncodeToString([]byte(text)), nil
	case c.field.Base == "uuid" && c.class == model.Binary:
		return hex.EncodeToString([]byte(text)), nil
	case strings.IndexByte(text, 0) >= 0:
		return "", errors.New("a NUL character in text")
	}
	return text, nil
}

// onCalendar tells whether text starts with a real date. PostgreSQL has no year 0.
func onCalendar(text string) bool {
	if len(text) < len(time.DateOnly) || strings.HasPrefix(text, "0000") {
		return false
	}
	if month, day := text[5:7], text[8:10]; month != "00" && day != "00" && day <= "28" {
		return true
	}
	_, err := time.Parse(time.DateOnly, text[:len(time.DateOnly)])
	return err == nil
}

// fit refuses what a column whose type the user chose would round or cut silently.
func (c *Codec) fit(text string) (string, error) {
	f, kept := c.field, true
	if c.class == model.Text {
		if f.Base == "timestamptz" && hasZone(text, f.fraction()) {
			return text, nil
		}
		var err error
		if text, err = parseDateTime(text, f); err != nil {
			return "", err
		}
	}
	switch f.Base {
	case "int2", "int4", "int8":
		if c.class == model.Decimal && fractionDigits(text) == 0 {
			text, _, _ = strings.Cut(text, ".")
		}
	case "money":
		kept = hasScale(text, 2)
	case "numeric":
		_, scale := f.digits()
		kept = f.Modifier < 0 || hasScale(text, scale)
	case "float4":
		kept = survivesFloat(text, 32)
	case "float8":
		kept = survivesFloat(text, 64)
	case "date":
		_, clock, _ := strings.Cut(text, " ")
		kept = strings.Trim(clock, "0:.") == ""
	case "time", "timetz":
		kept = c.class != model.DateTime && c.class != model.Timestamp && fractionDigits(text) <= f.fraction()
	case "timestamp", "timestamptz":
		kept = fractionDigits(text) <= f.fraction()
	case "interval":
		// A type such as "interval day" drops the smaller units.
		kept = fractionDigits(text) <= f.fraction() && (!strings.Contains(f.Declared, "interval ") || strings.Contains(f.Declared, "second"))
	case "array":
		kept = f.Modifier < 0 || !strings.Contains(text, ".") || strings.HasPrefix(f.Cast, "character")
	case "char":
		kept = len(text) <= 1
	case "oid":
		kept = !strings.Contains(text, "-")
	case "varchar", "bpchar":
		kept = (f.length() < 0 || utf8.RuneCountInString(text) <= f.length()) && (f.Base == "varchar" || !strings.HasSuffix(text, " "))
	case "name":
		kept = len(text) <= maxNameBytes
	}
	if !kept {
		return "", fmt.Errorf("%.60q unchanged as %s", text, f.Declared)
	}
	return text, nil
}

// zonedTime is a time with its offset, in ISO 8601.
var zonedTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?(?:\.\d+)?)(?:Z|[-+]\d\d(?::?\d\d)?)$`)

// hasZone recognizes a zonedTime with no more digits of a second than given.
func hasZone(text string, digits int) bool {
	parts := zonedTime.FindStringSubmatch(text)
	return parts != nil && fractionDigits(parts[1]) <= digits
}

// parseDateTime reads text for a column of dates or times as MySQL's would. PostgreSQL guesses the order of 01/02/03,
// takes "now" for a time, and drops a zone or a time of day that its column lacks.
func parseDateTime(text string, f *field) (string, error) {
	column := model.Column{Name: f.Name, Type: "datetime", Scale: f.fraction()}
	switch f.Base {
	case "date", "time":
		column.Type = f.Base
	case "timestamp", "timestamptz":
	default:
		return text, nil
	}
	value, err := column.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%.60q unchanged as %s: %w", text, f.Declared, errors.Unwrap(err))
	}
	return value.Text, nil
}

// fractionDigits counts the digits after the point, without trailing zeros.
func fractionDigits(text string) int {
	_, fraction, _ := strings.Cut(text, ".")
	return len(strings.TrimRight(fraction, "0"))
}

// exactNumber returns nil for text that is no number, or has an exponent that no float has.
func exactNumber(text string) *big.Rat {
	text = strings.TrimSpace(text)
	if at := strings.IndexAny(text, "eEpP"); at >= 0 && len(text)-at > len("e-308") {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

func hasScale(text string, scale int) bool {
	number := exactNumber(text)
	return number != nil && number.Mul(number, exactNumber("1e"+strconv.Itoa(scale))).IsInt()
}

// survivesFloat tells whether a float of that many bits prints as the same number.
func survivesFloat(text string, bits int) bool {
	float, err := strconv.ParseFloat(text, bits)
	before, after := exactNumber(text), exactNumber(strconv.FormatFloat(float, 'g', -1, bits))
	return err == nil && before != nil && after != nil && before.Cmp(after) == 0
}

// Decode returns the value that Select gave as text. It fails for one that the MySQL column cannot hold.
func (c *Codec) Decode(text string) (model.Value, error) {
	plain, err := c.plain(text)
	if err != nil {
		return model.Value{}, fmt.Errorf("column %s: MySQL cannot hold %.60q: %w", c.column.Name, text, err)
	}
	value, err := c.column.Parse(plain)
	if err == nil && c.column.Type == "char" && strings.HasSuffix(plain, " ") {
		return model.Value{}, fmt.Errorf("column %s: MySQL cannot hold %.60q: a CHAR has no trailing spaces", c.column.Name, text)
	}
	return value, err
}

// plain turns PostgreSQL's text for a value into what Column.Parse takes.
func (c *Codec) plain(text string) (string, error) {
	// A column with a record has the text that MySQL printed, whose decimals may be longer than a double.
	if c.class == model.JSON && !strings.HasPrefix(c.field.Comment, recordPrefix) {
		return mysqlJSON(text)
	}
	switch c.field.Base {
	case "bytea":
		bytes, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return string(bytes), err
	case "uuid":
		if c.class == model.Binary {
			bytes, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
			return string(bytes), err
		}
	case "bool":
		if text == "t" {
			return "1", nil
		}
		return "0", nil
	case "bit", "varbit":
		if c.class == model.Bit {
			bits, err := strconv.ParseUint(text, 2, 64)
			return strconv.FormatUint(bits, 10), err
		}
	case "date", "timestamp", "timestamptz":
		if strings.IndexByte(text, '-') != len("2006") || strings.HasSuffix(text, "BC") {
			return "", errors.New("its years run from 1 to 9999")
		}
		return strings.TrimSuffix(text, "+00"), nil
	case "numeric", "float4", "float8":
		if text == "NaN" || strings.HasSuffix(text, "Infinity") {
			return "", errors.New("it has only finite numbers")
		}
	}
	return text, nil
}
