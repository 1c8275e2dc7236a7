package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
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
	inline bool
}

// element reads a column, a key or a constraint.
func (p *parser) element(e *elements) {
	if !p.keyOrConstraint(e) {
		e.columns = append(e.columns, placed{column: p.columnDefinition(p.columnName(), e)})
	}
	p.bound(e)
}

func (p *parser) bound(e *elements) {
	if len(e.columns) > maxColumns || len(e.checks) > maxColumns || len(e.keys) > maxKeys {
		p.refuse("it has over %d columns or checks, or over %d keys", maxColumns, maxKeys)
	}
}

// constraintPrefix takes CONSTRAINT [name], if it is next, and returns the name.
func (p *parser) constraintPrefix() string {
	if p.accept("CONSTRAINT") && !p.seesAny("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
		return p.constraintName()
	}
	return ""
}

func (p *parser) keyOrConstraint(e *elements) bool {
	if !p.seesAny("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "KEY", "INDEX", "FULLTEXT", "SPATIAL") {
		return false
	}
	start := p.peek().start
	switch symbol := p.constraintPrefix(); {
	case p.sees("CHECK"):
		p.check(symbol, e)
	case p.accept("FOREIGN", "KEY"):
		index := symbol
		if !p.sees("(") {
			if name := p.name(); symbol == "" {
				index = name
			}
		}
		columns := p.columnList()
		parent := p.references(model.ForeignKey{Name: symbol, Columns: columns}, index, false, e)
		p.notePointer(start, "KEY ("+quoteAll(columns)+")", parent)
	default:
		k, options := p.keyHead(symbol)
		p.keyBody(k, options, e)
	}
	return true
}

// keyHead reads a key's kind, its name and the options before its parts.
func (p *parser) keyHead(symbol string) (k model.Key, options []string) {
	switch kind := p.oneOf("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL"); kind {
	case "PRIMARY", "UNIQUE":
		k.Primary, k.Unique = kind == "PRIMARY", true
	default:
		k.Kind = strings.ToLower(kind)
	}
	p.acceptAny("KEY", "INDEX")
	if k.Name = symbol; !p.seesAny("(", "USING") {
		k.Name = p.name()
	}
	return k, p.keyOptions(nil)
}

func (p *parser) keyBody(k model.Key, options []string, e *elements) {
	p.list(func() {
		var part model.KeyPart
		if p.sees("(") {
			part.Expression = p.expression()
		} else if part.Column = p.columnName(); p.accept("(") {
			part.Prefix = p.number()
			p.expect(")")
		}
		part.Descending = p.oneOf("ASC", "DESC") == "DESC"
		if k.Parts = append(k.Parts, part); len(k.Parts) > 64 {
			p.refuse("a key has over 64 parts")
		}
	})
	k.Options = strings.Join(p.keyOptions(options), " ")
	e.keys = append(e.keys, key{Key: k})
}

func (p *parser) keyOptions(options []string) []string {
	for {
		switch {
		case p.acceptAny("USING", "TYPE"):
			options = setOption(options, "USING", " ", p.optionValue())
		case p.accept("WITH", "PARSER"):
			options = setOption(options, "WITH PARSER", " ", model.Quote(p.name()))
		case p.accept("VISIBLE"):
			options = setOption(options, "INVISIBLE", "", "")
		case p.accept("INVISIBLE"):
			options = append(setOption(options, "INVISIBLE", "", ""), "INVISIBLE")
		case p.seesAny("COMMENT", "KEY_BLOCK_SIZE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
			name := strings.ToUpper(p.take().text)
			options = setOption(options, name, " ", p.optionValue())
		default:
			slices.Sort(options)
			return options
		}
	}
}

func (p *parser) columnList() (names []string) {
	p.list(func() {
		if names = append(names, p.name()); p.sees("(") {
			p.group()
		}
		if p.acceptAny("ASC", "DESC"); len(names) > 64 {
			p.refuse("a key has over 64 parts")
		}
	})
	return names
}

// references reads the rest of a foreign key, and adds it with the index that it brings.
func (p *parser) references(k model.ForeignKey, indexName string, inline bool, e *elements) (parent model.Name) {
	p.expect("REFERENCES")
	if k.Parent = p.tableName(e.schema); p.sees("(") {
		k.ParentColumns = p.columnList()
	}
	for more := true; more; {
		switch {
		case p.accept("MATCH"):
			p.take()
		case p.accept("ON", "DELETE"):
			k.OnDelete = p.referenceAction()
		case p.accept("ON", "UPDATE"):
			k.OnUpdate = p.referenceAction()
		default:
			more = false
		}
	}
	index := model.Key{Name: indexName, Implicit: true}
	for _, name := range k.Columns {
		index.Parts = append(index.Parts, model.KeyPart{Column: name})
	}
	p.words = append(p.words, k.Columns...)
	e.keys, e.foreignKeys = append(e.keys, key{index, inline}), append(e.foreignKeys, foreignKey{k, inline})
	return k.Parent
}

func (p *parser) referenceAction() string {
	for _, action := range []string{"CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT"} {
		if p.accept(strings.Fields(action)...) {
			return action
		}
	}
	p.expect("NO", "ACTION")
	return ""
}

func (p *parser) check(name string, e *elements) {
	p.expect("CHECK")
	e.checks = append(e.checks, model.Check{Name: name, Expression: p.expression(), Unenforced: p.enforcement()})
}

func (p *parser) enforcement() (unenforced bool) {
	return !p.accept("ENFORCED") && p.accept("NOT", "ENFORCED")
}
