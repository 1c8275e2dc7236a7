package catalog

import (
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// readColumn reads what follows a column's name. The keys and constraints in it go to e.
func (e *elements) readColumn(p *parser, name string) *column {
	c := &column{Column: model.Column{Name: name, Nullable: true}}
	primary, unique := false, false
	if p.Accept("SERIAL") {
		c.Type, c.Unsigned, c.AutoIncrement, c.Nullable, unique = "bigint", true, true, false, true
	} else {
		c.readType(p)
	}
	for !p.atItemEnd() && !p.Sees("FIRST", "AFTER", "PARTITION", "REMOVE") {
		switch {
		case p.Accept("PRIMARY KEY", "KEY"):
			primary, c.Nullable = true, false
		case p.Accept("UNIQUE"):
			p.Accept("KEY")
			unique = true
		case p.Accept("SERIAL DEFAULT VALUE"):
			c.AutoIncrement, c.Nullable, unique = true, false, true
		case p.Sees("CONSTRAINT", "CHECK"):
			start := p.Peek().Start
			e.readCheck(p, start, p.constraintPrefix())
		case p.Sees("ENFORCED", "NOT ENFORCED"):
			if unenforced := p.enforcement(); len(e.checks) > 0 {
				e.checks[len(e.checks)-1].Unenforced = unenforced
			}
		case p.Sees("REFERENCES"):
			start := p.Peek().Start
			p.noteReference(start, "", e.readReferences(p, model.ForeignKey{Columns: []string{name}}, "", true))
			p.places.inlineReferences = append(p.places.inlineReferences, inlineReference{span{start, p.Offset()}, name})
		default:
			c.readAttribute(p)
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
	slices.Sort(c.attributes)
	c.clauses.Attributes = strings.Join(c.attributes, " ")
	return c
}

func (c *column) readAttribute(p *parser) {
	switch {
	case c.encoding.readOption(p):
	case p.Accept("BINARY"):
		c.binaryOrder = true
	case p.Accept("ASCII"):
		c.encoding.charset = "latin1"
	case p.Accept("UNICODE"):
		c.encoding.charset = "ucs2"
	case p.Accept("BYTE"):
		c.encoding.charset = binary
	case p.Accept("NOT NULL"):
		c.Nullable, c.saysNull = false, false
	case p.Accept("NULL"):
		c.Nullable, c.saysNull = true, true
	case p.Accept("DEFAULT"):
		c.readDefault(p)
	case p.Accept("ON UPDATE"):
		if c.clauses.OnUpdate = c.CurrentTimestamp(); !p.now() {
			p.Unexpected()
		}
	case p.Accept("AUTO_INCREMENT"):
		c.AutoIncrement, c.Nullable = true, false
	case p.Accept("GENERATED ALWAYS AS", "AS"):
		c.clauses.Expression, c.Generated = p.expression(), model.Virtual
		if p.OneOf("VIRTUAL", "STORED") == "STORED" {
			c.Generated = model.Stored
		}
	case p.Sees("VISIBLE", "INVISIBLE"):
		c.Invisible = p.Take().Is("INVISIBLE")
	case p.Accept("NOT SECONDARY"):
		c.attributes = setOption(c.attributes, "NOT", " ", "SECONDARY")
	case p.Sees("COMMENT", "SRID", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		name := strings.ToUpper(p.Take().Text)
		c.attributes = setOption(c.attributes, name, " ", p.optionValue())
	default:
		p.Unexpected()
	}
}

// now takes a function that gives the present time, if one is next.
func (p *parser) now() bool {
	found := p.Accept("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP")
	if found && p.Sees("(") {
		p.Group()
	}
	return found
}

func (c *column) readDefault(p *parser) {
	c.clauses.Default, c.defaultValue = model.Expression{}, nil
	switch t := p.Peek(); {
	case p.Accept("NULL"):
	case p.now():
		c.setDefault(c.CurrentTimestamp())
	case t.Is("("):
		c.setDefault("(" + p.expression().SQL + ")")
	case p.Sees("TRUE", "FALSE"), t.Kind == sqllex.Bits, t.Kind == sqllex.Number:
		c.setDefault(p.Take().SQL())
	case p.Sees("+", "-") && p.Ahead(1).Kind == sqllex.Number:
		c.setDefault(p.Take().Text + p.Take().Text)
	case p.Sees("DATE", "TIME", "TIMESTAMP"):
		c.setDefault(strings.ToUpper(p.Take().Text) + " " + sqllex.QuoteString(p.literal().text))
	default:
		value := p.literal()
		c.defaultValue = &value
	}
}

// literal reads a string, with those that continue it, or a literal of bytes.
func (p *parser) literal() (l literal) {
	if l.charset = introducer(p.Peek()); l.charset != "" {
		p.Take()
	} else if p.Accept("N") {
		l.charset = "utf8mb3"
	}
	if !p.Peek().IsLiteral() {
		p.Unexpected()
	}
	var text strings.Builder
	for p.Peek().IsLiteral() {
		t := p.Take()
		if t.Kind == sqllex.Bits {
			bits, _ := new(big.Int).SetString("0"+t.Text, 2)
			t.Text = string(bits.FillBytes(make([]byte, (len(t.Text)+7)/8)))
		}
		if text.WriteString(t.Text); l.charset == "" && (t.Kind != sqllex.String || !utf8.ValidString(t.Text)) {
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
	written := strings.Trim(strings.TrimPrefix(c.clauses.Default.SQL, "TIMESTAMP "), "'")
	for _, layout := range []string{time.DateTime, time.DateOnly, "20060102150405"} {
		if moment, err := time.ParseInLocation(layout, written, zone); err == nil {
			c.setDefault(sqllex.QuoteString(moment.UTC().Format(time.DateTime + ".999999")))
			return
		}
	}
}
