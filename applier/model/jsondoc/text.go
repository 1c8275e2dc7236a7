package jsondoc

import (
	"strconv"
	"strings"
)

// StringEnd returns the place after the string whose quote is at start.
func StringEnd(text string, start int) int {
	for i := start + 1; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if text[i] == '"' {
			return i + 1
		}
	}
	return len(text)
}

// valueEnd returns the place after the value at start.
func valueEnd(text string, start int) int {
	depth := 0
	for i := start; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = StringEnd(text, i) - 1
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// unquote is the inverse of AppendString.
func unquote(text string) []byte {
	const hexDigits = 4
	raw := make([]byte, 0, len(text))
	for i := 1; i < len(text)-1; i++ {
		b := text[i]
		if b == '\\' {
			i++
			if known := strings.IndexByte(escapeLetters, text[i]); known >= 0 {
				b = escapedBytes[known]
			} else if b = text[i]; b == 'u' && i+hexDigits < len(text) {
				code, _ := strconv.ParseUint(text[i+1:][:hexDigits], 16, 8)
				b, i = byte(code), i+hexDigits
			}
		}
		raw = append(raw, b)
	}
	return raw
}
