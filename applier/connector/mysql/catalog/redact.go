package catalog

import (
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// referencePlace is a clause in which a table's definition names other tables: a foreign key, or a MERGE table's UNION.
type referencePlace struct {
	start, end int
	tables     []model.Name
	// instead is a clause that is valid in its place, and names none of them.
	instead string
}

// noteReference records the clause that began at start, and ends with the token just taken.
func (p *parser) noteReference(start int, instead string, tables ...model.Name) {
	if p.Err == nil {
		p.references = append(p.references, referencePlace{start: start, end: p.Offset(), tables: tables, instead: instead})
	}
}

// Redact returns a CREATE TABLE or an ALTER TABLE without the clauses that point at a table for which shown is false.
// A foreign key leaves its index. It is false for a statement that names such a table otherwise, or that cannot be read whole.
func Redact(sql string, session model.Session, shown func(model.Name) bool) (string, bool) {
	p := newParser(sql, session)
	s, err := readStatement(p)
	hidden := func(name model.Name) bool { return name != model.Name{} && !shown(name) }
	if err != nil || hidden(s.like) || hidden(s.alteration.exchangeWith) {
		return "", false
	} else if s.problem != nil {
		return sql, !slices.ContainsFunc(sqllex.Tokens(sql, sqllex.Dialect{Mode: session.SQLMode}), func(t sqllex.Token) bool { return t.Is("REFERENCES", "UNION", "EXCHANGE") })
	}
	var out strings.Builder
	done := 0
	for _, clause := range p.references {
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
	tokens := append(sqllex.Tokens(ddl.SQL, sqllex.Dialect{Mode: ddl.Session.SQLMode}), sqllex.Token{}, sqllex.Token{})
	// An alias is declared somewhere, and a schema is not.
	bare := map[string]bool{"new": true, "old": true}
	for i, t := range tokens {
		if t.IsName() && !tokens[i+1].Is(".") && (i == 0 || !tokens[i-1].Is(".")) {
			bare[strings.ToLower(t.Text)] = true
		}
	}
	// listing tells, for each open parenthesis, whether a comma there leads to another table.
	sawOn, listing := false, []bool{false}
	for i := 1; i < len(tokens)-2; i++ {
		before, t := tokens[i-1], tokens[i]
		// The first ON of a trigger leads to its table.
		leads := before.Is("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE", "TRUNCATE", "REFERENCES") || before.Is("ON") && ddl.Object == "trigger" && !sawOn ||
			before.Is("INSERT", "REPLACE", "IGNORE") || before.Is("INTO") && i > 1 && tokens[i-2].Is("INSERT", "REPLACE", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED") ||
			before.Is("UPDATE") && (i < 2 || !tokens[i-2].Is("KEY", "FOR", "ON"))
		sawOn = sawOn || before.Is("ON")
		switch last := len(listing) - 1; {
		case before.Is("("):
			nested := listing[last] && tokens[i-2].Is("FROM", "JOIN", ",", "(")
			listing, leads = append(listing, nested), nested
		case before.Is(")"):
			listing = listing[:max(last, 1)]
		case before.Is(","):
			leads = listing[last]
		case before.Is("FROM", "UPDATE", "TABLE") && leads && !t.Is("ON"):
			listing[last] = true
		case before.Is("SELECT", "WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "INTO", "UPDATE", "WINDOW", ";"):
			listing[last] = false
		}
		switch qualified := tokens[i+1].Is(".") && tokens[i+2].IsName(); {
		case t.Is("PREPARE"):
			names = append(names, model.Name{Schema: ddl.Database, Table: "*"})
		case !t.IsName() || before.Is("."), qualified && t.Is("NEW", "OLD"):
		case qualified && (leads || !bare[strings.ToLower(t.Text)] && !before.Is("@")):
			names = append(names, model.Name{Schema: t.Text, Table: tokens[i+2].Text})
		case leads && !t.Is("ON", "INTO", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "TABLE", "IF", "DUAL", "VIEW", "ALGORITHM", "DEFINER", "SQL", "JSON_TABLE", "LATERAL", "SELECT", "WITH"):
			names = append(names, model.Name{Schema: ddl.Database, Table: t.Text})
		}
	}
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(strings.ToLower(ddl.SQL), func(r rune) bool { return r < utf8.RuneSelf && !sqllex.IsWordByte(byte(r)) }) {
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
