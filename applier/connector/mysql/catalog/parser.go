package catalog

import (
	"strconv"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Limits of a statement, each beyond what MySQL itself takes.
const (
	maxColumns = 4096
	maxClauses = 3 * maxColumns
	maxKeys    = 1024
)

// parser reads the parts that all statements share: names, literals, expressions and the values of options.
// The rest of the grammar is in the read functions of what it fills: statement, alteration, elements, column and partitioning.
type parser struct {
	*sqllex.Cursor
	session model.Session
	// columns has every name that may be a column's.
	columns []string
	// These have the places that Rewrite, Redact and Reanchor may replace, in the statement's order.
	names      []namePlace
	references []referencePlace
	afters     []afterPlace
	// places has those that Adapt may replace.
	places versionPlaces
}

// namePlace is a part of the statement that depends on a table's name. With neither name set, it is a column's qualifier.
type namePlace struct {
	start, end int
	table      model.Name
	constraint string
}

func newParser(sql string, session model.Session) *parser {
	return &parser{Cursor: sqllex.NewCursor(sql, sqllex.Dialect{Mode: session.SQLMode}), session: session}
}

// atItemEnd tells the end of an item of a list.
func (p *parser) atItemEnd() bool { return p.AtEnd() || p.Sees(",", ")") }

func (p *parser) name() string {
	p.places.identifiers = append(p.places.identifiers, p.Peek().Start)
	return p.word()
}

// word reads a name that may also be a keyword, such as DEFAULT for a character set.
func (p *parser) word() string {
	if t := p.Peek(); !t.IsName() || t.Text == "" || !utf8.ValidString(t.Text) {
		p.Unexpected()
	}
	return p.Take().Text
}

func (p *parser) nameOrString() string {
	if p.Peek().Kind == sqllex.String {
		return p.Take().Text
	}
	return p.word()
}

func (p *parser) number() int {
	n, err := strconv.ParseUint(p.Peek().Text, 10, 32)
	if err != nil || p.Peek().Kind != sqllex.Number {
		p.Unexpected()
	}
	p.Take()
	return int(n)
}

// tableName reads a name that lies in schema unless it is qualified.
func (p *parser) tableName(schema string) model.Name {
	start := p.Peek().Start
	p.Accept(".")
	name := model.Name{Schema: schema, Table: p.name()}
	if p.Accept(".") {
		name = model.Name{Schema: name.Table, Table: p.name()}
	}
	if name.Schema == "" {
		p.Fail("it names no database")
	}
	if p.Err == nil {
		p.names = append(p.names, namePlace{start: start, end: p.Offset(), table: name})
	}
	return name
}

// columnName reads a column's name, which MySQL 5.7 lets be qualified.
func (p *parser) columnName() string {
	start, name := p.Peek().Start, p.name()
	for p.Accept(".") {
		p.names = append(p.names, namePlace{start: start, end: p.Offset()})
		start, name = p.Peek().Start, p.name()
	}
	p.columns = append(p.columns, name)
	return name
}

func (p *parser) constraintName() string {
	t, name := p.Peek(), p.name()
	p.names = append(p.names, namePlace{start: t.Start, end: t.End, constraint: name})
	return name
}

// noteKeyClause records the clause that began at start and ends with the token just taken, which names a key or a constraint.
func (p *parser) noteKeyClause(start int, kind string, name sqllex.Token) {
	p.places.keyClauses = append(p.places.keyClauses, keyClause{span{start, p.Offset()}, kind, name})
}

// skipItem takes all up to the end of a list's item.
func (p *parser) skipItem() {
	for !p.atItemEnd() {
		if p.Sees("(") {
			p.Group()
		} else {
			p.Take()
		}
	}
}

func isPlainWord(text string) bool {
	return text != "" && sqllex.Span(text, sqllex.IsWordByte) == len(text)
}
