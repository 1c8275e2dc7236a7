package catalog

import (
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"binraft/applier/model"
)

// columnDefinition reads what follows a column's name. The keys and constraints in it go to e.
func (p *parser) columnDefinition(name string, e *elements) *column {
	c := &column{Column: model.Column{Name: name, Nullable: true}}
	primary, unique := false, false
	if p.accept("SERIAL") {
		c.Type, c.Unsigned, c.AutoIncrement, c.Nullable, unique = "bigint", true, true, false, true
	} else {
		p.columnType(c)
	}
	for !p.atItemEnd() && !p.seesAny("FIRST", "AFTER", "PARTITION", "REMOVE") {
		switch {
		case p.accept("PRIMARY", "KEY"), p.accept("KEY"):
			primary, c.Nullable = true, false
		case p.accept("UNIQUE"):
			p.accept("KEY")
			unique = true
		case p.accept("SERIAL", "DEFAULT", "VALUE"):
			c.AutoIncrement, c.Nullable, unique = true, false, true
		case p.seesAny("CONSTRAINT", "CHECK"):
			p.check(p.constraintPrefix(), e)
		case p.sees("ENFORCED"), p.sees("NOT", "ENFORCED"):
			if unenforced := p.enforcement(); len(e.checks) > 0 {
				e.checks[len(e.checks)-1].Unenforced = unenforced
			}
		case p.sees("REFERENCES"):
			start := p.peek().start
			p.notePointer(start, "", p.references(model.ForeignKey{Columns: []string{name}}, "", true, e))
		default:
			p.columnAttribute(c)
		}
	}
	parts := []model.KeyPart{{Column: name}}
	if primary {
		e.keys = append(e.keys, key{Key: model.Key{Primary: true, Unique: true, Parts: parts}})
	}
	if unique {
		e.keys = append(e.keys, key{Key: model.Key{Unique: true, Parts: parts}})
	}
	if c.Type == "timestamp" && p.session.ImplicitTimestamps && !c.saysNull && c.Generated == "" {
		c.Nullable = false
	}
	slices.Sort(c.extras)
	return c
}

func (p *parser) columnAttribute(c *column) {
	switch {
	case p.encodingOption(&c.encoding):
	case p.accept("BINARY"):
		c.binaryOrder = true
	case p.accept("ASCII"):
		c.encoding.charset = "latin1"
	case p.accept("UNICODE"):
		c.encoding.charset = "ucs2"
	case p.accept("BYTE"):
		c.encoding.charset = binary
	case p.accept("NOT", "NULL"):
		c.Nullable, c.saysNull = false, false
	case p.accept("NULL"):
		c.Nullable, c.saysNull = true, true
	case p.accept("DEFAULT"):
		p.defaultValue(c)
	case p.accept("ON", "UPDATE"):
		if c.onUpdate = c.now(); !p.now() {
			p.unexpected()
		}
	case p.accept("AUTO_INCREMENT"):
		c.AutoIncrement, c.Nullable = true, false
	case p.accept("GENERATED", "ALWAYS", "AS"), p.accept("AS"):
		c.expression, c.Generated = p.expression(), model.Virtual
		if p.oneOf("VIRTUAL", "STORED") == "STORED" {
			c.Generated = model.Stored
		}
	case p.seesAny("VISIBLE", "INVISIBLE"):
		c.Invisible = p.take().is("INVISIBLE")
	case p.accept("NOT", "SECONDARY"):
		c.extras = setOption(c.extras, "NOT", " ", "SECONDARY")
	case p.seesAny("COMMENT", "SRID", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		name := strings.ToUpper(p.take().text)
		c.extras = setOption(c.extras, name, " ", p.optionValue())
	default:
		p.unexpected()
	}
}

// now takes a function that gives the present time, if one is next.
func (p *parser) now() bool {
	found := p.acceptAny("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP")
	if found && p.sees("(") {
		p.group()
	}
	return found
}

func (p *parser) defaultValue(c *column) {
	c.defaultSQL, c.defaultValue = "", nil
	switch t := p.peek(); {
	case p.accept("NULL"):
	case p.now():
		c.defaultSQL = c.now()
	case t.is("("):
		c.defaultSQL = "(" + p.expression() + ")"
	case p.seesAny("TRUE", "FALSE"), t.kind == bitsToken, t.kind == numberToken:
		c.defaultSQL = render([]token{p.take()})
	case p.seesAny("+", "-") && p.ahead(1).kind == numberToken:
		c.defaultSQL = p.take().text + p.take().text
	case p.seesAny("DATE", "TIME", "TIMESTAMP"):
		c.defaultSQL = strings.ToUpper(p.take().text) + " " + quoteString(p.literal().text)
	default:
		value := p.literal()
		c.defaultValue = &value
	}
}

// literal reads a string, with those that continue it, or a literal of bytes.
func (p *parser) literal() (l literal) {
	if l.charset = p.peek().introduces(); l.charset != "" {
		p.take()
	} else if p.accept("N") {
		l.charset = "utf8mb3"
	}
	if !p.peek().isLiteral() {
		p.unexpected()
	}
	var text strings.Builder
	for p.peek().isLiteral() {
		t := p.take()
		if t.kind == bitsToken {
			bits, _ := new(big.Int).SetString("0"+t.text, 2)
			t.text = string(bits.FillBytes(make([]byte, (len(t.text)+7)/8)))
		}
		if text.WriteString(t.text); l.charset == "" && (t.kind != stringToken || !utf8.ValidString(t.text)) {
			l.charset = binary
		}
	}
	if l.text, l.sent = text.String(), text.String(); l.charset == "" {
		l.sent = p.sent(l.text)
	}
	return l
}

// defaultToUTC restates the constant default of a TIMESTAMP, which a statement gives in its session's time zone.
func (c *column) defaultToUTC(zoneName string) {
	if c.Type != "timestamp" || zoneName == "" {
		return
	}
	zone, err := time.LoadLocation(zoneName)
	if offset, notOffset := time.Parse("-07:00", zoneName); notOffset == nil {
		zone = offset.Location()
	} else if err != nil {
		return // such as SYSTEM, of which the log says no more
	}
	for _, layout := range []string{time.DateTime, time.DateOnly, "20060102150405"} {
		if moment, err := time.ParseInLocation(layout, strings.Trim(strings.TrimPrefix(c.defaultSQL, "TIMESTAMP "), "'"), zone); err == nil {
			c.defaultSQL = quoteString(moment.UTC().Format(time.DateTime + ".999999"))
			return
		}
	}
}
