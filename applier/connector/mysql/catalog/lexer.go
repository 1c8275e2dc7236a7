package catalog

import (
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"
)

// Bits of sql_mode.
const (
	realAsFloat        = 1 << 0
	pipesAsConcat      = 1 << 1
	ansiQuotes         = 1 << 2
	ignoreSpace        = 1 << 3
	noBackslashEscapes = 1 << 20
	highNotPrecedence  = 1 << 29
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword or a bare name
	quotedToken           // a quoted name
	stringToken
	bytesToken // a hexadecimal literal
	bitsToken  // a binary literal; its text is the digits
	numberToken
	symbolToken
)

// token is the statement's bytes from start to end. Its text is without quotes and escapes.
type token struct {
	kind       tokenKind
	spaced     bool // something stands between it and the token before
	text       string
	start, end int
}

// is tells a keyword, given in upper case, or a symbol.
func (t token) is(keyword string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && len(t.text) == len(keyword) && strings.EqualFold(t.text, keyword)
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == quotedToken }

func (t token) isLiteral() bool {
	return t.kind == stringToken || t.kind == bytesToken || t.kind == bitsToken
}

// introduces returns the character set that a word such as _latin1 gives the literal after it, or "".
func (t token) introduces() string {
	if name, found := strings.CutPrefix(t.text, "_"); found && t.kind == wordToken && listed(charsetList, modernName(name)) != "" {
		return modernName(name)
	}
	return ""
}

// lexer cuts a statement into tokens. It reads into every versioned comment,
// since MySQL turns those that it skipped into plain comments before it logs them.
type lexer struct {
	sql       string
	mode      uint64
	at        int
	versioned bool
	last      token
	// qualified is set right after the dot of a qualified name, where digits start a name.
	qualified bool
}

func (l *lexer) next() (token, error) {
	from := l.at
	if err := l.skipFiller(); err != nil {
		return token{}, err
	}
	t := token{start: l.at, spaced: l.at > from}
	size, err := l.scan(&t, l.sql[l.at:])
	l.at += size
	t.end = l.at
	l.qualified, l.last = t.is(".") && l.last.isName(), t
	return t, err
}

func (l *lexer) skipFiller() error {
	for l.at < len(l.sql) {
		switch rest := l.sql[l.at:]; {
		case rest[0] <= ' ':
			l.at++
		case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			line, _, _ := strings.Cut(rest, "\n")
			l.at += len(line)
		case strings.HasPrefix(rest, "/*!"):
			l.at, l.versioned = l.at+3, true
			if digits := span(rest[3:], isDigit); digits == 6 && len(rest) > 9 && rest[9] <= ' ' {
				l.at += 6
			} else if digits >= 5 {
				l.at += 5
			}
		case strings.HasPrefix(rest, "/*"):
			inside, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return errors.New("a comment is not closed")
			}
			l.at += len(inside) + 4
		case l.versioned && strings.HasPrefix(rest, "*/"):
			l.at, l.versioned = l.at+2, false
		default:
			return nil
		}
	}
	return nil
}

func (l *lexer) scan(t *token, rest string) (size int, err error) {
	if rest == "" {
		return 0, nil
	}
	first, word := rest[0], rest[:span(rest, isWordByte)]
	switch {
	case first == '`', first == '"' && l.mode&ansiQuotes != 0:
		t.kind = quotedToken
		t.text, size, err = unquote(rest, false)
		return size, err
	case first == '\'', first == '"':
		t.kind = stringToken
		t.text, size, err = unquote(rest, l.mode&noBackslashEscapes == 0)
		return size, err
	case len(word) == 1 && strings.HasPrefix(rest[1:], "'") && strings.Contains("xXbB", word):
		digits, size, err := unquote(rest[1:], false)
		if err == nil && !t.setDigits(first|0x20, digits) {
			err = errors.New("a literal has a wrong digit")
		}
		return size + 1, err
	case l.qualified && word != "":
	case len(word) > 2 && first == '0' && t.setDigits(word[1], word[2:]):
		return len(word), nil
	case isDigit(first), first == '.' && span(rest[1:], isDigit) > 0 && (!l.last.isName() || t.spaced):
		if size = numberSize(rest); size >= len(word) || size > span(rest, isDigit) {
			t.kind, t.text = numberToken, rest[:size]
			return size, nil
		}
	}
	if t.kind, t.text = wordToken, word; word == "" {
		t.kind, t.text = symbolToken, rest[:1]
		if strings.HasPrefix(rest, "||") {
			t.text = "||"
		}
	}
	return len(t.text), nil
}

// setDigits makes the token a literal of base 'x' or 'b', if the digits are of that base.
func (t *token) setDigits(base byte, digits string) bool {
	if base == 'b' && strings.Trim(digits, "01") == "" {
		t.kind, t.text = bitsToken, digits
		return true
	}
	bytes, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
	if base != 'x' || err != nil {
		return false
	}
	t.kind, t.text = bytesToken, string(bytes)
	return true
}

func numberSize(text string) int {
	size := span(text, isDigit)
	if strings.HasPrefix(text[size:], ".") {
		size += 1 + span(text[size+1:], isDigit)
	}
	if size+1 < len(text) && text[size]|0x20 == 'e' {
		exponent := size + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if digits := span(text[exponent:], isDigit); digits > 0 {
			return exponent + digits
		}
	}
	return size
}

// unquote reads what the first byte of text opens.
func unquote(text string, escapes bool) (value string, size int, err error) {
	const letters, meanings = "0bnrtZ", "\x00\b\n\r\t\x1a"
	var out strings.Builder
	for i := 1; i < len(text); i++ {
		b, more := text[i], i+1 < len(text)
		switch {
		case b == '\\' && escapes && more:
			i++
			b = text[i]
			if at := strings.IndexByte(letters, b); at >= 0 {
				b = meanings[at]
			} else if b == '%' || b == '_' {
				out.WriteByte('\\')
			}
		case b == text[0] && more && text[i+1] == b:
			i++
		case b == text[0]:
			return out.String(), i + 1, nil
		}
		out.WriteByte(b)
	}
	return "", 0, errors.New("a quote is not closed")
}

func span(text string, belongs func(byte) bool) (size int) {
	for size < len(text) && belongs(text[size]) {
		size++
	}
	return size
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isASCII(text string) bool {
	return span(text, func(b byte) bool { return b < utf8.RuneSelf }) == len(text)
}

func isWordByte(b byte) bool {
	return b >= utf8.RuneSelf || b == '_' || b == '$' || isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func isPlainWord(text string) bool { return text != "" && span(text, isWordByte) == len(text) }
