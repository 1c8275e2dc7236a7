package dml

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// Limits beyond which SQL counts as opaque. MySQL joins 61 tables at most.
const (
	mostNesting = 1000
	mostNames   = 4096
)

// checksumColumns are those that pt-table-checksum fills, in its order.
const checksumColumns = "db,tbl,chunk,chunk_index,lower_boundary,upper_boundary,this_cnt,this_crc"

// scanner finds the names in SQL that a server has accepted. It looks for the reserved words that lead to them,
// and passes over the rest, so it reads stored programs as it does statements, and syntax that it has never heard of.
type scanner struct {
	*tokens
	Statement
	nesting int
}

// reference is an item of a list of tables. A derived table has no name.
type reference struct {
	table model.Name
	alias string
}

// scope is the state within one pair of parentheses.
type scope struct {
	// queries counts the SELECTs that this is or lies in, and selects tells that it is one.
	queries int
	selects bool
	// listing tells that a comma leads to another table, and expects that one comes next.
	listing, expects bool
	references       []reference
	// common has the names that WITH has declared.
	common []string
	// inserted is the table of the INSERT that is being read.
	inserted model.Name
}

// Parse reads a statement. Nothing makes it fail: what it cannot read is Opaque.
func Parse(sql string, syntax Syntax) Statement {
	s := scan(newTokens(sql, syntax))
	s.Checksum = isChecksum(newTokens(sql, syntax))
	return s
}

// scan reads the rest of the tokens.
func scan(t *tokens) Statement {
	s := scanner{tokens: t, Statement: Statement{Opens: true}}
	s.until(&scope{})
	s.Opaque = s.failed || !s.atEnd()
	return s.Statement
}

func isChecksum(t *tokens) bool {
	if !t.accept("REPLACE") || !t.accept("INTO") || t.path() == nil || !t.accept("(") {
		return false
	}
	for column := range strings.SplitSeq(checksumColumns, ",") {
		if !t.accept(column) || !t.accept(",", ")") {
			return false
		}
	}
	return t.accept("SELECT")
}

// until reads up to one of the words, a closing parenthesis or the end.
func (s *scanner) until(in *scope, words ...string) {
	if s.nesting++; s.nesting > mostNesting {
		s.failed = true
	}
	for !s.failed && !s.atEnd() && !s.next.Is(")") && !s.next.Is(words...) {
		if in.expects {
			s.reference(in)
		} else {
			s.step(in)
		}
		s.failed = s.failed || len(s.Writes)+len(s.Reads)+len(s.Calls)+len(in.references)+len(in.common) > mostNames
	}
	s.nesting--
}

// group reads a pair of parentheses, and returns the tables that it joins if it is no query.
func (s *scanner) group(outer *scope, joins bool) []reference {
	s.take()
	in := scope{queries: outer.queries, common: slices.Clip(outer.common), listing: joins, expects: joins}
	if s.until(&in); !s.accept(")") {
		s.failed = true
	}
	if in.selects {
		return nil
	}
	return in.references
}

func (s *scanner) step(in *scope) {
	switch {
	case s.next.Is("("):
		s.group(in, false)
	case s.next.Kind == sqllex.Word && !s.second.Is(".") && s.keyword(in):
	case s.next.IsName():
		if path := s.path(); s.next.Is("(") && len(path) <= 2 {
			s.call(path, false)
		}
	case s.accept(","):
		in.expects = in.listing
	case s.accept(";"):
		*in = scope{}
	case s.accept("@"): // a variable may be named like a keyword
		s.path()
	default:
		s.take()
	}
}

// keyword reads what the next word leads to. It is false for a word that leads to no name.
func (s *scanner) keyword(in *scope) bool {
	switch {
	case s.accept("FOR"): // FOR UPDATE, or an index hint
		in.listing = !s.accept("UPDATE", "SHARE") && in.listing
		s.accept("JOIN", "ORDER", "GROUP")
	case s.accept("ON"): // a column's ON UPDATE
		s.accept("UPDATE", "DELETE")
	case s.accept("KEY"):
		if s.accept("UPDATE") && in.inserted != (model.Name{}) {
			addTo(&s.Writes, Write{Table: in.inserted, Events: Update})
			in.listing = false
		}
	case s.next.Is("SELECT", "TABLE"):
		if !in.selects {
			in.queries++
		}
		in.selects, in.listing, in.expects = true, false, s.take().Is("TABLE")
	case s.accept("FROM"): // it is also a part of EXTRACT, TRIM and SUBSTRING
		in.listing, in.expects = in.selects, in.selects
	case s.accept("JOIN", "STRAIGHT_JOIN"):
		in.expects = in.listing
	case s.accept("WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "INTO", "UNION", "VALUES"):
		in.listing = in.listing && s.next.Is("(") && s.last.Is("VALUES")
	case s.next.Is("INSERT", "REPLACE") && !s.second.Is("(", "SELECT", "AS"):
		s.insert(in)
	case s.accept("UPDATE"):
		s.update(in)
	case s.accept("DELETE"):
		s.delete(in)
	case s.accept("LOAD"):
		s.load()
	case s.accept("CALL"):
		s.call(s.path(), true)
	case s.accept("WITH"):
		s.with(in)
	case s.accept("WINDOW"): // in MySQL 5.7 it may be a name
		in.listing = in.listing && !(s.next.IsName() && s.second.Is("AS"))
	default:
		return false
	}
	return true
}

func (s *scanner) call(path []string, procedure bool) {
	if len(path) > 1 || procedure || !isBuiltIn(s.last, s.next) {
		name := s.nameOf(path)
		name.Table = strings.ToLower(name.Table)
		addTo(&s.Calls, Call{Routine: name, Procedure: procedure})
	}
}

// with reads common table expressions. The word also starts WITH ROLLUP and WITH CHECK OPTION.
func (s *scanner) with(in *scope) {
	recursive := s.accept("RECURSIVE")
	for more := true; more && s.next.IsName() && s.second.Is("AS", "("); more = s.accept(",") {
		name := s.take().Text
		if s.Opens = false; recursive {
			in.common = append(in.common, name)
		}
		if s.next.Is("(") {
			s.group(in, false)
		}
		if s.accept("AS") && s.next.Is("(") {
			s.group(in, false)
		}
		in.common = append(in.common, name)
	}
}

// reference reads an item of a list of tables, up to its alias.
func (s *scanner) reference(in *scope) {
	in.expects = false
	var found reference
	switch {
	case s.next.Is("SELECT", "WITH", "VALUES", "TABLE", "DUAL"):
		in.listing = false
		return
	case s.accept("{"): // ODBC's { OJ a LEFT JOIN b }
		s.take()
		in.expects = true
		return
	case s.next.Is("LATERAL", "JSON_TABLE") && s.second.Is("("):
		s.take()
		s.group(in, false)
	case s.next.Is("("):
		in.references = append(in.references, s.group(in, true)...)
	default:
		path := s.path()
		if len(path) == 1 && slices.Contains(in.common, path[0]) {
			found.alias = path[0]
			break
		}
		found.table = s.nameOf(path)
		if addTo(&s.Reads, found.table); in.queries <= 1 {
			addTo(&s.Outer, found.table)
		}
	}
	if s.next.Is("PARTITION") && s.second.Is("(") {
		s.take()
		s.group(in, false)
	}
	if s.accept("AS") || s.next.IsName() && !endsReference(s.next) {
		found.alias = s.take().Text
	}
	in.references = append(in.references, found)
}

// endsReference tells the reserved words that may follow a table, where any other word is its alias.
func endsReference(t sqllex.Token) bool {
	return t.Is("ON", "USING", "JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "USE", "IGNORE", "FORCE",
		"WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "INTO", "UNION", "FOR", "LOCK", "WITH", "WINDOW", "PROCEDURE")
}
