// Package sqllex reads and writes the words of MySQL's SQL. A Lexer cuts text into tokens as a server
// does, under its sql_mode, its version and the client's character set. A Cursor is what a parser steps
// through them with. The Quote functions go the other way. No grammar lives here.
package sqllex

import (
	"slices"
	"strings"
)

// Bits of sql_mode that change how a statement is read.
const (
	RealAsFloat        = 1 << 0
	PipesAsConcat      = 1 << 1
	ANSIQuotes         = 1 << 2
	IgnoreSpace        = 1 << 3
	NoBackslashEscapes = 1 << 20
	HighNotPrecedence  = 1 << 29
)

// Dialect is what decides where tokens end. The zero value is a UTF-8 session whose sql_mode is empty.
type Dialect struct {
	Mode uint64
	// Charset is that of the text. It matters where the second byte of a character can be a backslash or a backtick.
	Charset string
	// Version, such as 80402, makes a version comment with a higher number a plain comment. With 0 all
	// are read, which suits the binlog: MySQL disarms those that it has skipped before it logs them.
	Version int
}

// Kind is the class of a token.
type Kind uint8

// Each comment gives the form of Token.Text, if that is not the text as written.
const (
	End        Kind = iota
	Word            // a keyword or a bare name
	QuotedName      // without quotes
	String          // without quotes and escapes
	Hex             // the bytes of X'41' or 0x41
	Bits            // the digits of b'01' or 0b01
	Number          // a sign is a token of its own
	Symbol          // one character, or ||
	Comment         // a whole comment, or either end of a version comment that is read
)

// Token is the bytes of a text from Start to End.
type Token struct {
	Kind Kind
	// Spaced tells that white space or a comment comes before it.
	Spaced     bool
	Text       string
	Start, End int
}

// Is tells whether the token is one of these keywords, in any case, or symbols.
func (t Token) Is(keywords ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && slices.ContainsFunc(keywords, func(keyword string) bool {
		return len(t.Text) == len(keyword) && strings.EqualFold(t.Text, keyword)
	})
}

// IsName tells a token that can name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// IsLiteral tells a string, in any of its three notations.
func (t Token) IsLiteral() bool { return t.Kind == String || t.Kind == Hex || t.Kind == Bits }

// Introducer returns the rest of a word such as _latin1, in lower case, or "". Before a literal, that is its character set.
func (t Token) Introducer() string {
	if charset, found := strings.CutPrefix(t.Text, "_"); found && t.Kind == Word {
		return strings.ToLower(charset)
	}
	return ""
}

// SQL returns the token in the zero Dialect.
func (t Token) SQL() string {
	switch t.Kind {
	case QuotedName:
		return QuoteName(t.Text)
	case String:
		return QuoteString(t.Text)
	case Hex:
		return QuoteBytes(t.Text)
	case Bits:
		return "b'" + t.Text + "'"
	}
	return t.Text
}
