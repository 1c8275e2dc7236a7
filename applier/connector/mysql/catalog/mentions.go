package catalog

import (
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// pointer is a clause by which a table's definition points at other tables: a foreign key, or a MERGE table's UNION.
type pointer struct {
	start, end int
	tables     []model.Name
	// instead is a clause that is valid in its place, and names none of them.
	instead string
}

// notePointer records the clause that began at start, and ends with the token just taken.
func (p *parser) notePointer(start int, instead string, tables ...model.Name) {
	if p.err == nil {
		p.pointers = append(p.pointers, pointer{start: start, end: p.tokens[p.at-1].end, tables: tables, instead: instead})
	}
}

// Redact returns a CREATE TABLE or an ALTER TABLE without the clauses that point at a table for which shown is false.
// A foreign key leaves its index. It is false for a statement that names such a table otherwise, or that cannot be read whole.
func Redact(sql string, session model.Session, shown func(model.Name) bool) (string, bool) {
	p := newParser(sql, session)
	s, err := p.statement()
	hidden := func(name model.Name) bool { return name != model.Name{} && !shown(name) }
	if err != nil || hidden(s.like) || hidden(s.alteration.exchangeWith) {
		return "", false
	} else if s.problem != nil {
		return sql, !slices.ContainsFunc(tokensOf(sql, session), func(t token) bool { return t.isAny("REFERENCES", "UNION", "EXCHANGE") })
	}
	var out strings.Builder
	done := 0
	for _, clause := range p.pointers {
		if slices.ContainsFunc(clause.tables, hidden) {
			out.WriteString(sql[done:clause.start] + clause.instead)
			done = clause.end
		}
	}
	return out.String() + sql[done:], true
}

// Mentioned returns the tables that a statement on a view, a routine, a trigger or an event may name.
// It does not parse the body, and errs on the side of too many: a name in a string or a comment counts too,
// and a body that prepares statements from text may name any table of its schema, for which the name * stands.
func (c *Catalog) Mentioned(ddl *model.DDL) (names []model.Name) {
	tokens := append(tokensOf(ddl.SQL, ddl.Session), token{}, token{})
	// An alias is declared somewhere, and a schema is not.
	bare := map[string]bool{"new": true, "old": true}
	for i, t := range tokens {
		if t.isName() && !tokens[i+1].is(".") && (i == 0 || !tokens[i-1].is(".")) {
			bare[strings.ToLower(t.text)] = true
		}
	}
	// listing tells, for each open parenthesis, whether a comma there leads to another table.
	sawOn, listing := false, []bool{false}
	for i := 1; i < len(tokens)-2; i++ {
		before, t := tokens[i-1], tokens[i]
		// The first ON of a trigger leads to its table.
		leads := before.isAny("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE", "TRUNCATE", "REFERENCES") || before.is("ON") && ddl.Object == "trigger" && !sawOn ||
			before.isAny("INSERT", "REPLACE", "IGNORE") || before.is("INTO") && i > 1 && tokens[i-2].isAny("INSERT", "REPLACE", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED") ||
			before.is("UPDATE") && (i < 2 || !tokens[i-2].isAny("KEY", "FOR", "ON"))
		sawOn = sawOn || before.is("ON")
		switch last := len(listing) - 1; {
		case before.is("("):
			nested := listing[last] && tokens[i-2].isAny("FROM", "JOIN", ",", "(")
			listing, leads = append(listing, nested), nested
		case before.is(")"):
			listing = listing[:max(last, 1)]
		case before.is(","):
			leads = listing[last]
		case before.isAny("FROM", "UPDATE", "TABLE") && leads && !t.is("ON"):
			listing[last] = true
		case before.isAny("SELECT", "WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "INTO", "UPDATE", "WINDOW", ";"):
			listing[last] = false
		}
		switch qualified := tokens[i+1].is(".") && tokens[i+2].isName(); {
		case t.is("PREPARE"):
			names = append(names, model.Name{Schema: ddl.Database, Table: "*"})
		case !t.isName() || before.is("."), qualified && t.isAny("NEW", "OLD"):
		case qualified && (leads || !bare[strings.ToLower(t.text)] && !before.is("@")):
			names = append(names, model.Name{Schema: t.text, Table: tokens[i+2].text})
		case leads && !t.isAny("ON", "INTO", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "TABLE", "IF", "DUAL", "VIEW", "ALGORITHM", "DEFINER", "SQL", "JSON_TABLE", "LATERAL", "SELECT", "WITH"):
			names = append(names, model.Name{Schema: ddl.Database, Table: t.text})
		}
	}
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(strings.ToLower(ddl.SQL), func(r rune) bool { return r < utf8.RuneSelf && !isWordByte(byte(r)) }) {
		words[word] = true
	}
	has := func(name string) bool {
		name = strings.ToLower(name)
		return words[name] || !isPlainWord(name) && strings.Contains(strings.ToLower(ddl.SQL), name)
	}
	for _, table := range c.tables {
		if name := table.Name; has(name.Table) && (name.Schema == ddl.Database || name.Schema == ddl.Session.Schema || has(name.Schema)) {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name model.Name) bool {
		return slices.Contains(ddl.Objects, c.stored(name)) && c.Table(name) == nil
	})
}
