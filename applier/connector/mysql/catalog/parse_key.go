package catalog

import (
	"cmp"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// elements is what a CREATE TABLE or an ALTER TABLE adds, each kind in the statement's order.
type elements struct {
	// schema is the table's, in which an unqualified parent lies.
	schema      string
	columns     []placed
	keys        []key
	foreignKeys []foreignKey
	checks      []model.Check
}

// placed is a column's definition and where it goes.
type placed struct {
	*column
	replaces string // the column that CHANGE or MODIFY names
	first    bool
	after    string
}

// key and foreignKey are inline if they come from a column's REFERENCES, which MySQL ignores before 9.0.
type key struct {
	model.Key
	inline bool
}

type foreignKey struct {
	model.ForeignKey
	inline    bool
	indexName string // the name after FOREIGN KEY, if any
}

// readElement reads a column, a key or a constraint.
func (e *elements) readElement(p *parser) {
	if !e.readKeyOrConstraint(p) {
		e.columns = append(e.columns, placed{column: e.readColumn(p, p.columnName())})
	}
	e.checkLimits(p)
}

func (e *elements) checkLimits(p *parser) {
	if len(e.columns) > maxColumns || len(e.checks) > maxColumns || len(e.keys) > maxKeys {
		p.Fail("it has over %d columns or checks, or over %d keys", maxColumns, maxKeys)
	}
}

// constraintPrefix takes CONSTRAINT [name], if it is next, and returns the name.
func (p *parser) constraintPrefix() string {
	if p.Accept("CONSTRAINT") && !p.Sees("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
		return p.constraintName()
	}
	return ""
}

func (e *elements) readKeyOrConstraint(p *parser) bool {
	if !p.Sees("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "KEY", "INDEX", "FULLTEXT", "SPATIAL") {
		return false
	}
	start := p.Peek().Start
	switch symbol := p.constraintPrefix(); {
	case p.Sees("CHECK"):
		e.readCheck(p, start, symbol)
	case p.Accept("FOREIGN KEY"):
		index := ""
		if !p.Sees("(") {
			index = p.name()
		}
		columns := p.columnList()
		parent := e.readReferences(p, model.ForeignKey{Name: symbol, Columns: columns}, index, false)
		p.noteReference(start, "KEY ("+quoteAll(columns)+")", parent)
	default:
		k, options := readKeyHead(p, symbol)
		e.readKeyBody(p, k, options)
	}
	return true
}

// readKeyHead reads a key's kind, its name and the options before its parts.
func readKeyHead(p *parser, symbol string) (k model.Key, options []string) {
	switch kind := p.OneOf("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL"); kind {
	case "PRIMARY", "UNIQUE":
		k.Primary, k.Unique = kind == "PRIMARY", true
	default:
		k.Kind = strings.ToLower(kind)
	}
	p.Accept("KEY", "INDEX")
	if k.Name = symbol; !p.Sees("(", "USING") {
		k.Name = p.name()
	}
	return k, readKeyOptions(p, nil)
}

func (e *elements) readKeyBody(p *parser, k model.Key, options []string) {
	p.List(func() {
		var part model.KeyPart
		if p.Sees("(") {
			part.Expression = p.expression()
		} else if part.Column = p.columnName(); p.Accept("(") {
			part.Prefix = p.number()
			p.Expect(")")
		}
		part.Descending = p.OneOf("ASC", "DESC") == "DESC"
		if k.Parts = append(k.Parts, part); len(k.Parts) > 64 {
			p.Fail("a key has over 64 parts")
		}
	})
	k.Options = strings.Join(readKeyOptions(p, options), " ")
	e.keys = append(e.keys, key{Key: k})
}

func readKeyOptions(p *parser, options []string) []string {
	for {
		switch {
		case p.Accept("USING", "TYPE"):
			options = setOption(options, "USING", " ", p.optionValue())
		case p.Accept("WITH PARSER"):
			options = setOption(options, "WITH PARSER", " ", sqllex.QuoteName(p.name()))
		case p.Accept("VISIBLE"):
			options = setOption(options, "INVISIBLE", "", "")
		case p.Accept("INVISIBLE"):
			options = append(setOption(options, "INVISIBLE", "", ""), "INVISIBLE")
		case p.Sees("COMMENT", "KEY_BLOCK_SIZE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
			name := strings.ToUpper(p.Take().Text)
			options = setOption(options, name, " ", p.optionValue())
		default:
			slices.Sort(options)
			return options
		}
	}
}

func (p *parser) columnList() (names []string) {
	p.List(func() {
		if names = append(names, p.name()); p.Sees("(") {
			p.Group()
		}
		if p.Accept("ASC", "DESC"); len(names) > 64 {
			p.Fail("a key has over 64 parts")
		}
	})
	return names
}

// readReferences reads the rest of a foreign key, and adds it with the index that it brings.
func (e *elements) readReferences(p *parser, k model.ForeignKey, indexName string, inline bool) (parent model.Name) {
	p.Expect("REFERENCES")
	if k.Parent = p.tableName(e.schema); p.Sees("(") {
		k.ParentColumns = p.columnList()
	}
	for more := true; more; {
		switch {
		case p.Accept("MATCH"):
			p.Take()
		case p.Accept("ON DELETE"):
			k.OnDelete = readReferenceAction(p)
		case p.Accept("ON UPDATE"):
			k.OnUpdate = readReferenceAction(p)
		default:
			more = false
		}
	}
	index := model.Key{Name: cmp.Or(k.Name, indexName), Implicit: true}
	for _, name := range k.Columns {
		index.Parts = append(index.Parts, model.KeyPart{Column: name})
	}
	p.columns = append(p.columns, k.Columns...)
	e.keys, e.foreignKeys = append(e.keys, key{index, inline}), append(e.foreignKeys, foreignKey{k, inline, indexName})
	return k.Parent
}

func readReferenceAction(p *parser) string {
	action := p.OneOf("CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT")
	if action == "" {
		p.Expect("NO ACTION")
	}
	return action
}

// readCheck reads the rest of a check that began at start.
func (e *elements) readCheck(p *parser, start int, name string) {
	p.Expect("CHECK")
	e.checks = append(e.checks, model.Check{Name: name, Expression: p.expression(), Unenforced: p.enforcement()})
	p.places.checks = append(p.places.checks, span{start, p.Offset()})
}

func (p *parser) enforcement() (unenforced bool) {
	return !p.Accept("ENFORCED") && p.Accept("NOT ENFORCED")
}
