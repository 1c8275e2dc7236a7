package binlog

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// Bits of sql_mode.
const (
	ansiQuotes         = 1 << 2
	noBackslashEscapes = 1 << 20
)

// clientText is a statement in the character set of the client that sent it.
type clientText struct {
	text, charset string
	sqlMode       uint64
}

// toUTF8 converts a statement. A string that stands for its very bytes, because it
// follows an introducer or is no text of the character set, becomes a hexadecimal literal.
func toUTF8(text, charset string, sqlMode uint64) (string, error) {
	// MySQL reads the names that a binary client sends as UTF-8.
	if charset == "binary" || charset == "utf8mb3" {
		charset = "utf8mb4"
	}
	if isASCII(text) && charset != "swe7" || charset == "utf8mb4" && utf8.ValidString(text) {
		return text, nil
	}
	c := clientText{text: text, charset: charset, sqlMode: sqlMode}
	var out strings.Builder
	previous := "" // the latest token that is no space or comment
	for start := 0; start < len(text); {
		end, kind := c.token(start)
		token := text[start:end]
		converted, err := (&model.Column{Type: "text", Charset: charset}).Show(model.Of(token))
		switch {
		case kind == literal && !isASCII(token) && isIntroducer(previous), kind == literal && err != nil && !strings.EqualFold(previous, "COMMENT"):
			converted = fmt.Sprintf(" X'%X'", c.unquote(token))
		case err != nil && kind == word:
			return "", fmt.Errorf("the statement %s is not text in its client's character set, %q", shorten(text), charset)
		case err != nil:
			converted = strings.ToValidUTF8(token, "?")
		}
		out.WriteString(converted)
		if start = end; kind != filler && token != "=" {
			previous = token
		}
	}
	return out.String(), nil
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// isIntroducer tells a word such as _latin1, which is all that may stand right before a string and start so.
func isIntroducer(token string) bool { return strings.HasPrefix(token, "_") }

type tokenKind uint8

const (
	word    tokenKind = iota // a keyword, a name, a number or a sign
	literal                  // a quoted string
	filler                   // a space or a comment
)

// token returns the end of the token at start.
func (c clientText) token(start int) (end int, kind tokenKind) {
	rest := c.text[start:]
	upTo := func(closer string, from int) int {
		if i := strings.Index(rest[from:], closer); i >= 0 {
			return start + from + i + len(closer)
		}
		return len(c.text)
	}
	switch first := rest[0]; {
	case first == '\'' || first == '"' && c.sqlMode&ansiQuotes == 0:
		return c.quotedEnd(start, c.sqlMode&noBackslashEscapes == 0), literal
	case first == '`' || first == '"':
		return c.quotedEnd(start, false), word
	case first == '#' || len(rest) > 2 && rest[:2] == "--" && rest[2] <= ' ':
		return upTo("\n", 1), filler
	case strings.HasPrefix(rest, "/*") && !strings.HasPrefix(rest, "/*!"):
		return upTo("*/", 2), filler
	case first <= ' ':
		return start + 1, filler
	}
	for end = start; end < len(c.text) && isWordByte(c.text[end]); {
		end += width(c.text[end:], c.charset)
	}
	return max(end, start+1), word
}

func isWordByte(b byte) bool {
	return b >= utf8.RuneSelf || b == '_' || b == '$' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

func (c clientText) quotedEnd(start int, escapes bool) int {
	quote := c.text[start]
	for i := start + 1; i < len(c.text); {
		switch b := c.text[i]; {
		case b == '\\' && escapes, b == quote && i+1 < len(c.text) && c.text[i+1] == quote:
			i += 2
		case b == quote:
			return i + 1
		default:
			i += width(c.text[i:], c.charset)
		}
	}
	return len(c.text)
}

// width is 2 for a character whose second byte may look like a backslash or a backtick, and else 1.
func width(text, charset string) int {
	if len(text) < 2 || text[0] <= 0x80 || text[1] < '@' {
		return 1
	}
	switch halfWidthKana := 0xa0 <= text[0] && text[0] <= 0xdf; charset {
	case "big5", "gbk", "gb18030":
		return 2
	case "sjis", "cp932":
		if !halfWidthKana {
			return 2
		}
	}
	return 1
}

// unquote returns the bytes that a string literal stands for.
func (c clientText) unquote(token string) (value []byte) {
	const escapes, escaped = "0bnrtZ", "\x00\b\n\r\t\x1a"
	for rest := strings.TrimSuffix(token[1:], token[:1]); rest != ""; {
		size := width(rest, c.charset)
		switch {
		case len(rest) > 1 && rest[0] == '\\' && c.sqlMode&noBackslashEscapes == 0:
			if i := strings.IndexByte(escapes, rest[1]); i >= 0 {
				value = append(value, escaped[i])
			} else if rest[1] == '%' || rest[1] == '_' {
				value = append(value, rest[:2]...)
			} else {
				value = append(value, rest[1])
			}
			size = 2
		case len(rest) > 1 && rest[0] == token[0]:
			value, size = append(value, rest[0]), 2
		default:
			value = append(value, rest[:size]...)
		}
		rest = rest[size:]
	}
	return value
}
