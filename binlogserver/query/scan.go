package query

import (
	"fmt"
	"strconv"
	"strings"
)

const whiteSpace = " \t\n\v\f\r"

// token is a word, a number, a quoted text with its quotes, or one other character.
type token struct {
	text string
	end  int // offset in the statement
}

// scan splits a statement into tokens, without comments and final semicolons,
// and so enforces the limits on size before the parser sees it. In the text
// that it returns, it blanks the comments that the parser would act on but a
// MySQL server of this version would not.
func scan(sql string, version int) (string, []token, error) {
	if len(sql) > maxStatementBytes {
		return "", nil, unanswered(fmt.Sprintf("a statement of more than %d bytes", maxStatementBytes))
	}
	s := scanner{sql: sql, cleaned: []byte(sql), version: version}
	for count := 0; ; count++ {
		s.offset = len(sql) - len(strings.TrimLeft(sql[s.offset:], whiteSpace))
		if s.offset == len(sql) {
			break
		}
		if count == maxTokens {
			return "", nil, unanswered(fmt.Sprintf("a statement of more than %d tokens", maxTokens))
		}
		if err := s.next(); err != nil {
			return "", nil, err
		}
	}
	if s.inCode {
		return "", nil, syntaxError("a comment is not closed")
	}
	for len(s.tokens) > 0 && s.tokens[len(s.tokens)-1].text == ";" {
		s.tokens = s.tokens[:len(s.tokens)-1]
	}
	return string(s.cleaned), s.tokens, nil
}

type scanner struct {
	sql     string
	cleaned []byte
	version int
	offset  int
	inCode  bool // inside a /*! comment whose text counts
	tokens  []token
}

func (s *scanner) next() error {
	rest := s.sql[s.offset:]
	switch c := rest[0]; {
	case c == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		s.offset += len(line)
	case strings.HasPrefix(rest, "/*"):
		return s.comment(rest)
	case s.inCode && strings.HasPrefix(rest, "*/"):
		s.inCode = false
		s.blank(2)
	case c == '\'', c == '"', c == '`':
		length := quotedLength(rest)
		if length == 0 {
			return syntaxError("a quote is not closed")
		}
		s.emit(length)
	default:
		s.emit(max(1, prefixLength(rest, isWordByte)))
	}
	return nil
}

func (s *scanner) comment(rest string) error {
	if code, ok := strings.CutPrefix(rest, "/*!"); ok {
		digits, since := prefixLength(code, isDigit), 0
		if digits == 5 || digits == 6 {
			since, _ = strconv.Atoi(code[:digits])
		} else {
			digits = 0
		}
		if since <= s.version {
			s.inCode = true
			s.blank(len("/*!") + digits)
			return nil
		}
	}
	body, _, closed := strings.Cut(rest[2:], "*/")
	if !closed {
		return syntaxError("a comment is not closed")
	}
	if length := len(body) + len("/**/"); strings.ContainsAny(rest[2:3], "!+TM") {
		s.blank(length)
	} else {
		s.offset += length
	}
	return nil
}

func (s *scanner) emit(length int) {
	s.tokens = append(s.tokens, token{s.sql[s.offset : s.offset+length], s.offset + length})
	s.offset += length
}

func (s *scanner) blank(length int) {
	for range length {
		s.cleaned[s.offset] = ' '
		s.offset++
	}
}

// quotedLength measures the quoted text that text starts with; 0 if it is not closed.
func quotedLength(text string) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote != '`', text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return 0
}

func prefixLength(text string, accept func(byte) bool) int {
	length := 0
	for length < len(text) && accept(text[length]) {
		length++
	}
	return length
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c == '$' || c >= 0x80
}

// versionNumber turns "8.4.2-binraft" into 80402, the form in /*!80402 comments.
func versionNumber(version string) int {
	number := 0
	for range 3 {
		digits := prefixLength(version, isDigit)
		part, _ := strconv.Atoi(version[:digits])
		number, version = number*100+part, strings.TrimPrefix(version[digits:], ".")
	}
	return number
}
