package sqllex

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// QuoteName returns an identifier in backticks.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// UnquoteName returns a name as the server has printed it: in backticks, in double quotes under ANSI_QUOTES, or bare.
func UnquoteName(printed string) string {
	if t, err := New(printed, Dialect{Mode: ANSIQuotes}).Scan(); err == nil && t.Kind == QuotedName {
		return t.Text
	}
	return printed
}

// AppendString appends any bytes as a string literal, for a UTF-8 session without NO_BACKSLASH_ESCAPES.
func AppendString(sql []byte, text string) []byte {
	sql = append(sql, '\'')
	start := 0
	for i := range len(text) {
		if b := text[i]; b == '\'' || b == '\\' || b == 0 {
			if b == 0 {
				b = '0'
			}
			sql, start = append(append(sql, text[start:i]...), '\\', b), i+1
		}
	}
	return append(append(sql, text[start:]...), '\'')
}

// QuoteString is AppendString for SQL that has to stay valid UTF-8: other bytes are given in hexadecimal.
func QuoteString(text string) string {
	if !utf8.ValidString(text) {
		return QuoteBytes(text)
	}
	return string(AppendString(nil, text))
}

// QuoteBytes returns a hexadecimal literal.
func QuoteBytes(bytes string) string { return fmt.Sprintf("X'%X'", bytes) }
