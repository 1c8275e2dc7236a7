package model

import (
	"slices"
	"strings"
)

// Equality is what can be said, without asking a server, of the values that MySQL takes for equal in a column.
type Equality struct {
	// Exact compares bytes. Plain makes no two texts of plain characters equal, but by their case or their trailing spaces.
	// If neither is set, any two texts may be equal.
	Exact, Plain bool
	// IgnoresCase and Pads, which ignores trailing spaces, are set only for text.
	IgnoresCase, Pads bool

	utf8 bool
}

// The plain characters are printable ASCII, and in UTF-8 the common Han characters.
const FirstPlainHan, LastPlainHan = 0x4e00, 0x9fa5

// Equality describes the column's collation.
func (c *Column) Equality() Equality {
	if c.Class() != Text {
		return Equality{Exact: true}
	}
	e := Equality{utf8: strings.HasPrefix(c.Charset, "utf8"), IgnoresCase: strings.HasSuffix(c.Collation, "_ci"), Pads: !strings.Contains(c.Collation, "0900")}
	if wide := slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32"}, c.Charset); !wide {
		_, order, _ := strings.Cut(c.Collation, "_")
		e.Exact = order == "bin" || order == "0900_bin"
		e.Plain = slices.Contains([]string{"general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "0900_as_ci", "0900_as_cs"}, order) &&
			(e.utf8 || c.Charset == "ascii") || c.Collation == "latin1_swedish_ci"
	}
	return e
}

// IsPlain tells a plain character.
func (e Equality) IsPlain(r rune) bool {
	return ' ' <= r && r <= '~' || e.utf8 && FirstPlainHan <= r && r <= LastPlainHan
}

// Fold returns one spelling for all equal texts that fold. A text that does not fold may equal any other, and is returned as it is.
func (e Equality) Fold(text string) (folded string, folds bool) {
	if !e.Exact && (!e.Plain || strings.ContainsFunc(text, func(r rune) bool { return !e.IsPlain(r) })) {
		return text, false
	}
	if e.Pads {
		text = strings.TrimRight(text, " ")
	}
	if e.IgnoresCase {
		text = strings.ToLower(text)
	}
	return text, true
}
