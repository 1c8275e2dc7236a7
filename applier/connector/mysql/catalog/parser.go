package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"binraft/applier/model"
)

// Limits of a statement. Each is past what MySQL itself takes.
const (
	maxTokens  = 1 << 20
	maxNesting = 1000
	maxColumns = 4096
	maxClauses = 3 * maxColumns
	maxKeys    = 1024
)

// parser reads tokens on demand, so that a statement of no interest is left after its first words.
// After the first error every token is the end, which ends every loop.
type parser struct {
	lexer   lexer
	session model.Session
	tokens  []token
	at      int
	err     error
	// mentions has what Rewrite must change, in the statement's order.
	mentions []mention
	// words has every name that may be a column's.
	words []string
	// pointers has what Redact may replace, in the statement's order.
	pointers []pointer
	// anchors has what Reanchor may replace, in the statement's order.
	anchors []anchor
}

// mention is a place in the statement that depends on a table's name. With neither field set, it is a column's qualifier.
type mention struct {
	start, end int
	table      model.Name
	constraint string
}

func newParser(sql string, session model.Session) *parser {
	return &parser{lexer: lexer{sql: sql, mode: session.SQLMode}, session: session}
}

func (p *parser) ahead(n int) token {
	for p.err == nil && len(p.tokens) <= p.at+n {
		t, err := p.lexer.next()
		if p.err = err; t.kind == endToken || err != nil {
			return token{}
		}
		if p.tokens = append(p.tokens, t); len(p.tokens) > maxTokens {
			p.refuse("it has over %d tokens", maxTokens)
		}
	}
	if p.err != nil {
		return token{}
	}
	return p.tokens[p.at+n]
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) take() token {
	t := p.peek()
	if t.kind == endToken {
		p.unexpected()
	} else {
		p.at++
	}
	return t
}

func (p *parser) atEnd() bool { return p.peek().kind == endToken || p.peek().is(";") }

// atItemEnd tells the end of an item of a list.
func (p *parser) atItemEnd() bool { return p.atEnd() || p.seesAny(",", ")") }

func (p *parser) sees(keywords ...string) bool {
	for i, keyword := range keywords {
		if !p.ahead(i).is(keyword) {
			return false
		}
	}
	return true
}

func (p *parser) seesAny(keywords ...string) bool { return slices.ContainsFunc(keywords, p.peek().is) }

// accept takes the keywords if all of them come next.
func (p *parser) accept(keywords ...string) bool {
	found := p.sees(keywords...)
	if found {
		p.at += len(keywords)
	}
	return found
}

func (p *parser) acceptAny(keywords ...string) bool { return p.oneOf(keywords...) != "" }

// oneOf takes and returns the keyword that comes next, or returns "".
func (p *parser) oneOf(keywords ...string) string {
	if i := slices.IndexFunc(keywords, p.peek().is); i >= 0 {
		p.at++
		return keywords[i]
	}
	return ""
}

func (p *parser) expect(keywords ...string) {
	if !p.accept(keywords...) {
		p.unexpected()
	}
}

func (p *parser) refuse(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// unexpected fails at the next token. It shows no literal, which may be a password.
func (p *parser) unexpected() {
	switch t := p.peek(); {
	case p.err != nil:
	case t.kind == endToken:
		p.err = errors.New("it ends too early")
	case t.isLiteral():
		p.refuse("the literal at byte %d is not understood", t.start)
	default:
		p.refuse("%.40q at byte %d is not understood", t.text, t.start)
	}
}

func (p *parser) name() string {
	if t := p.peek(); !t.isName() || t.text == "" || !utf8.ValidString(t.text) {
		p.unexpected()
	}
	return p.take().text
}

func (p *parser) nameOrString() string {
	if p.peek().kind == stringToken {
		return p.take().text
	}
	return p.name()
}

func (p *parser) number() int {
	n, err := strconv.ParseUint(p.peek().text, 10, 32)
	if err != nil || p.peek().kind != numberToken {
		p.unexpected()
	}
	p.take()
	return int(n)
}

// tableName reads a name that lies in schema unless it is qualified.
func (p *parser) tableName(schema string) model.Name {
	start := p.peek().start
	p.accept(".")
	name := model.Name{Schema: schema, Table: p.name()}
	if p.accept(".") {
		name = model.Name{Schema: name.Table, Table: p.name()}
	}
	if name.Schema == "" {
		p.refuse("it names no database")
	}
	if p.err == nil {
		p.mentions = append(p.mentions, mention{start: start, end: p.tokens[p.at-1].end, table: name})
	}
	return name
}

// columnName reads a column's name, which MySQL 5.7 lets be qualified.
func (p *parser) columnName() string {
	start, name := p.peek().start, p.name()
	for p.accept(".") {
		p.mentions = append(p.mentions, mention{start: start, end: p.tokens[p.at-1].end})
		start, name = p.peek().start, p.name()
	}
	p.words = append(p.words, name)
	return name
}

func (p *parser) constraintName() string {
	t, name := p.peek(), p.name()
	p.mentions = append(p.mentions, mention{start: t.start, end: t.end, constraint: name})
	return name
}

// list calls item for each item of a list in parentheses.
func (p *parser) list(item func()) {
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		item()
	}
	p.expect(")")
}

// group takes a pair of parentheses and returns what they hold.
func (p *parser) group() []token {
	p.expect("(")
	start := p.at
	for depth := 1; p.err == nil; {
		if t := p.take(); t.is("(") {
			if depth++; depth > maxNesting {
				p.refuse("it nests over %d parentheses", maxNesting)
			}
		} else if t.is(")") {
			if depth--; depth == 0 {
				return p.tokens[start : p.at-1]
			}
		}
	}
	return nil
}

// skipItem takes all up to the end of a list's item.
func (p *parser) skipItem() {
	for !p.atItemEnd() {
		if p.sees("(") {
			p.group()
		} else {
			p.take()
		}
	}
}
