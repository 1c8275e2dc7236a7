package sqllex

import (
	"cmp"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The errors of a Lexer. None quotes the text, which may hold a password.
var (
	ErrOpenComment = errors.New("a comment is not closed")
	ErrOpenQuote   = errors.New("a quote is not closed")
	ErrWrongDigit  = errors.New("a literal has a wrong digit")
)

// Lexer cuts a text into tokens. It allocates only for escapes and hexadecimal literals: any other Text is a part of its input.
type Lexer struct {
	dialect          Dialect
	sql              string
	offset           int
	inVersionComment bool
	// last is the latest token that is no comment. qualified tells that it is the dot after a name, where digits start another name.
	last      Token
	qualified bool
}

// New returns a lexer at the start of a text.
func New(sql string, dialect Dialect) *Lexer { return &Lexer{sql: sql, dialect: dialect} }

// Tokens returns the tokens of a text without its comments, up to the first that cannot be read.
func Tokens(sql string, dialect Dialect) (tokens []Token) {
	for l := New(sql, dialect); ; {
		t, err := l.Next()
		if err != nil || t.Kind == End {
			return tokens
		}
		tokens = append(tokens, t)
	}
}

// InVersionComment tells that a version comment has been entered and not left.
func (l *Lexer) InVersionComment() bool { return l.inVersionComment }

// Next is Scan without comments.
func (l *Lexer) Next() (Token, error) {
	for {
		if t, err := l.Scan(); err != nil || t.Kind != Comment {
			return t, err
		}
	}
}

// Scan returns the next token or comment. An error comes with the faulty token, and the lexer can go on after it.
func (l *Lexer) Scan() (t Token, err error) {
	l.offset += Span(l.sql[l.offset:], func(b byte) bool { return b <= ' ' })
	t.Start, t.End, t.Spaced = l.offset, l.offset, l.offset > l.last.End
	rest := l.sql[l.offset:]
	if rest == "" {
		return t, nil
	}
	size, err := l.comment(rest)
	if size > 0 {
		t.Kind, t.Text = Comment, rest[:size]
	} else {
		size, err = l.token(&t, rest)
	}
	l.offset += size
	if t.End = l.offset; t.Kind != Comment {
		l.qualified, l.last = t.Is(".") && l.last.IsName(), t
	}
	return t, err
}

// comment returns the size of the Comment that rest starts with, or 0.
func (l *Lexer) comment(rest string) (int, error) {
	switch {
	case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		return len(line), nil
	case l.inVersionComment && strings.HasPrefix(rest, "*/"):
		l.inVersionComment = false
		return len("*/"), nil
	case !strings.HasPrefix(rest, "/*"):
		return 0, nil
	}
	if code, found := strings.CutPrefix(rest, "/*!"); found {
		// A version has five digits, or six before white space.
		digits := Span(code, IsDigit)
		if digits < 5 {
			digits = 0
		} else if digits != 6 || len(code) == 6 || code[6] > ' ' {
			digits = 5
		}
		if since, _ := strconv.Atoi(cmp.Or(code[:digits], "0")); l.dialect.Version == 0 || since <= l.dialect.Version {
			l.inVersionComment = true
			return len("/*!") + digits, nil
		}
	}
	if inside, _, closed := strings.Cut(rest[2:], "*/"); closed {
		return len(inside) + len("/**/"), nil
	}
	return len(rest), ErrOpenComment
}

// token sets the kind and the text of the token that rest starts with.
func (l *Lexer) token(t *Token, rest string) (size int, err error) {
	for size < len(rest) && IsWordByte(rest[size]) {
		size += l.width(rest[size:])
	}
	escapes := l.dialect.Mode&NoBackslashEscapes == 0
	switch first, word := rest[0], rest[:size]; {
	case first == '`', first == '"' && l.dialect.Mode&ANSIQuotes != 0:
		t.Kind = QuotedName
		t.Text, size, err = l.unquote(rest, false)
		return size, err
	case first == '\'', first == '"':
		t.Kind = String
		t.Text, size, err = l.unquote(rest, escapes)
		return size, err
	case l.qualified && word != "":
	case len(word) == 1 && strings.HasPrefix(rest[1:], "'") && strings.Contains("xXbB", word):
		t.Kind = String // unless the digits are right
		if t.Text, size, err = l.unquote(rest[1:], escapes); err == nil && !t.setDigits(first|0x20, rest[2:size]) {
			err = ErrWrongDigit
		}
		return size + 1, err
	case len(word) > 2 && first == '0' && t.setDigits(word[1], word[2:]):
		return size, nil
	case IsDigit(first), first == '.' && Span(rest[1:], IsDigit) > 0 && (!l.last.IsName() || t.Spaced):
		// A name may start with digits, as 2fa does.
		if number := numberSize(rest); number >= len(word) || number > Span(rest, IsDigit) {
			t.Kind, t.Text = Number, rest[:number]
			return number, nil
		}
	}
	if t.Kind = Word; size == 0 {
		if t.Kind, size = Symbol, 1; strings.HasPrefix(rest, "||") {
			size = 2
		}
	}
	t.Text = rest[:size]
	return size, nil
}

// width is 2 for a character whose second byte may look like a backslash or a backtick, and else 1.
func (l *Lexer) width(text string) int {
	if text[0] <= 0x80 || len(text) < 2 || text[1] < '@' {
		return 1
	}
	switch halfWidthKana := 0xa0 <= text[0] && text[0] <= 0xdf; l.dialect.Charset {
	case "big5", "gbk", "gb18030":
		return 2
	case "sjis", "cp932":
		if !halfWidthKana {
			return 2
		}
	}
	return 1
}

// unquote reads what the first byte of text opens.
func (l *Lexer) unquote(text string, escapes bool) (value string, size int, err error) {
	const letters, meanings = "0bnrtZ", "\x00\b\n\r\t\x1a"
	// The value so far is done, followed by text[start:i].
	var done []byte
	start := 1
	for i := 1; i < len(text); {
		switch b, more := text[i], i+1 < len(text); {
		case b == '\\' && escapes && more && (text[i+1] == '%' || text[i+1] == '_'):
			i += 2 // the backslash stays, for LIKE
		case b == '\\' && escapes && more, b == text[0] && more && text[i+1] == b:
			meant := text[i+1]
			if at := strings.IndexByte(letters, meant); at >= 0 {
				meant = meanings[at]
			}
			done = append(append(done, text[start:i]...), meant)
			i, start = i+2, i+2
		case b == text[0]:
			return string(done) + text[start:i], i + 1, nil
		default:
			i += l.width(text[i:])
		}
	}
	return string(done) + text[start:], len(text), ErrOpenQuote
}

// setDigits makes the token a literal of base 'x' or 'b', if the digits are of that base.
func (t *Token) setDigits(base byte, digits string) bool {
	if base == 'b' && strings.Trim(digits, "01") == "" {
		t.Kind, t.Text = Bits, digits
		return true
	}
	bytes, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits)
	if base != 'x' || err != nil {
		return false
	}
	t.Kind, t.Text = Hex, string(bytes)
	return true
}

func numberSize(text string) int {
	size := Span(text, IsDigit)
	if strings.HasPrefix(text[size:], ".") {
		size += 1 + Span(text[size+1:], IsDigit)
	}
	if size+1 < len(text) && text[size]|0x20 == 'e' {
		exponent := size + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if digits := Span(text[exponent:], IsDigit); digits > 0 {
			return exponent + digits
		}
	}
	return size
}

// Span counts the bytes at the start of a text that belong to a class.
func Span(text string, belongs func(byte) bool) (size int) {
	for size < len(text) && belongs(text[size]) {
		size++
	}
	return size
}

// IsDigit tells 0 to 9.
func IsDigit(b byte) bool { return '0' <= b && b <= '9' }

// IsWordByte tells a byte that a name can have without quotes.
func IsWordByte(b byte) bool {
	return b >= utf8.RuneSelf || b == '_' || b == '$' || IsDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z'
}
