package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Parse is the inverse of Show. It refuses text that the column cannot hold without rounding or cutting it.
func (c *Column) Parse(text string) (Value, error) {
	parsed, err := c.parse(text)
	if err != nil {
		const mostCharacters = 60
		return Value{}, fmt.Errorf("column %s (%.*s) cannot hold %.*q: %w", c.Name, mostCharacters, c.SQLType(), mostCharacters, text, err)
	}
	return Of(parsed), nil
}

func (c *Column) parse(text string) (string, error) {
	switch class := c.Class(); class {
	case Integer, Bit, Year:
		return c.parseInteger(strings.TrimSpace(text))
	case Decimal:
		return c.parseDecimal(strings.TrimSpace(text))
	case Float, Double:
		return c.parseFloat(strings.TrimSpace(text))
	case Date, DateTime, Timestamp:
		return c.parseMoment(strings.TrimSpace(text))
	case Time:
		return c.parseTime(strings.TrimSpace(text))
	case Text:
		return c.parseText(text)
	case Enum:
		number, err := c.label(text)
		if err != nil && text == "" {
			return "0", nil
		}
		return strconv.Itoa(number + 1), err
	case Set:
		return c.parseSet(text)
	case JSON:
		if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
			return "", errors.New("it is not a JSON document")
		}
	case Geometry:
		const sridAndHeader = 9
		if len(text) < sridAndHeader || text[4] > 1 {
			return "", errors.New("want an SRID of four bytes, then WKB")
		}
	case Vector:
		if len(text)%4 != 0 || c.Length > 0 && len(text)/4 > c.Length {
			return "", fmt.Errorf("want at most %d floats of four bytes each", c.Length)
		}
	case Binary:
		if err := c.fits(len(text), len(text)); err != nil {
			return "", err
		} else if c.Type == "binary" {
			text += strings.Repeat("\x00", c.Length-len(text))
		}
	}
	return text, nil
}

func (c *Column) parseText(text string) (string, error) {
	if c.Type == "char" {
		text = strings.TrimRight(text, " ")
	}
	encoded, err := Encode(c.Charset, text)
	if err != nil {
		return "", err
	}
	return encoded, c.fits(utf8.RuneCountInString(text), len(encoded))
}

func (c *Column) fits(characters, bytes int) error {
	t, size, unit := c.TypeInfo(), bytes, "bytes"
	if t.HasLength() && t.Class == Text {
		size, unit = characters, "characters"
	}
	if most := c.Capacity(); int64(size) > most && t.Name != "" {
		return fmt.Errorf("it has %d %s, and at most %d fit", size, unit, most)
	}
	return nil
}

// label returns a label's position. Letter case counts only where it does in MySQL.
func (c *Column) label(text string) (int, error) {
	position := slices.Index(c.Labels, text)
	if position < 0 && strings.HasSuffix(c.Collation, "_ci") {
		position = slices.IndexFunc(c.Labels, func(label string) bool { return strings.EqualFold(label, text) })
	}
	if position < 0 {
		return 0, errors.New("the type has no such label")
	}
	return position, nil
}

func (c *Column) parseSet(text string) (string, error) {
	if text == "" {
		return "0", nil
	}
	var bits uint64
	for label := range strings.SplitSeq(text, ",") {
		position, err := c.label(label)
		if err != nil {
			return "", err
		}
		bits |= 1 << position
	}
	return strconv.FormatUint(bits, 10), nil
}

// SameForm tells whether a value of one column means the same in another as it stands.
// It may still be too large or too long for it.
func SameForm(from, to *Column) bool {
	class := from.Class()
	if class != to.Class() {
		return false
	}
	switch class {
	case Text:
		return from.Charset == to.Charset
	case Enum, Set:
		return slices.Equal(from.Labels, to.Labels)
	case Decimal, Time, DateTime, Timestamp:
		return to.Scale >= from.Scale
	}
	return true
}

// Convert returns a value of one column as a value of another.
func Convert(from, to *Column, v Value) (Value, error) {
	switch {
	case v.Kind == Absent || v.Kind == Null || SameForm(from, to):
		return v, nil
	case v.Kind == Patch:
		return Value{}, fmt.Errorf("column %s has a partial JSON update, which a %s cannot take: set binlog_row_value_options='' on the source", from.Name, to.Type)
	}
	text, err := from.Show(v)
	if err != nil {
		return Value{}, err
	}
	return to.Parse(text)
}
