package dml

import (
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Syntax is what decides which names some SQL stands for.
type Syntax struct {
	// Dialect's Charset is that of the text, or empty for UTF-8.
	sqllex.Dialect
	// Schema is that of names without one.
	Schema string
	// IgnoresCase tells a server whose lower_case_table_names is not 0. The names of tables and schemas then come in lower case.
	IgnoresCase bool
}

func (s Syntax) fold(name model.Name) model.Name {
	if s.IgnoresCase {
		return name.Lower()
	}
	return name
}

// tokens steps through SQL. Unlike a sqllex.Cursor it keeps none that it has passed, as an INSERT may have millions.
type tokens struct {
	Syntax
	lexer *sqllex.Lexer
	// last was taken, and next and second follow it.
	last, next, second sqllex.Token
	// failed tells that some name may have been missed.
	failed bool
}

func newTokens(sql string, syntax Syntax) *tokens {
	t := &tokens{Syntax: syntax, lexer: sqllex.New(sql, syntax.Dialect)}
	t.take()
	t.take()
	return t
}

func (t *tokens) take() sqllex.Token {
	third, err := t.lexer.Next()
	t.last, t.next, t.second, t.failed = t.next, t.second, third, t.failed || err != nil
	return t.last
}

func (t *tokens) atEnd() bool { return t.next.Kind == sqllex.End }

func (t *tokens) accept(words ...string) bool {
	found := t.next.Is(words...)
	if found {
		t.take()
	}
	return found
}

// skip takes any number of the words.
func (t *tokens) skip(words ...string) {
	for t.accept(words...) {
	}
}

// skipPast takes all up to one of the words, and returns that.
func (t *tokens) skipPast(words ...string) sqllex.Token {
	for !t.atEnd() && !t.next.Is(words...) {
		if t.take().Is("@") { // the host of a definer may be named like a keyword
			t.take()
		}
	}
	t.failed = t.failed || t.atEnd()
	return t.take()
}

// path takes names between dots, as they are written. It leaves out the star of `t.*`.
func (t *tokens) path() (parts []string) {
	t.accept(".")
	for t.next.IsName() {
		parts = append(parts, t.take().Text)
		if !t.accept(".") || t.accept("*") {
			break
		}
	}
	return parts
}

// decode returns a name in UTF-8.
func (t *tokens) decode(written string) string {
	charset := t.Charset
	if charset == "" || charset == "binary" { // MySQL reads the names that a binary client sends as UTF-8
		charset = "utf8mb4"
	}
	name, err := model.Decode(charset, written)
	if err != nil {
		t.failed = true
		return strings.ToValidUTF8(written, "?")
	}
	return name
}

// nameOf returns the table or routine that a path stands for.
func (t *tokens) nameOf(path []string) model.Name {
	switch len(path) {
	case 1:
		return t.fold(model.Name{Schema: t.Schema, Table: t.decode(path[0])})
	case 2:
		return t.fold(model.Name{Schema: t.decode(path[0]), Table: t.decode(path[1])})
	}
	t.failed = true
	return model.Name{}
}

func (t *tokens) name() model.Name { return t.nameOf(t.path()) }

// definedName takes all up to the name that a CREATE or an ALTER of some kind of object gives it, and makes its schema the default.
func (t *tokens) definedName(kind string) model.Name {
	if t.skipPast(kind); t.accept("IF") {
		t.skip("NOT", "EXISTS")
	}
	name := t.name()
	if !strings.EqualFold(kind, "VIEW") { // a view's query is read in the session's schema
		t.Schema = name.Schema
	}
	return name
}
