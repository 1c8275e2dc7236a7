package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
)

// columnTokens returns the tokens of an expression, or of SQL that holds expressions, that stand where a column does.
// Words such as DATE, DAY and END are not reserved, so only its place tells a column of that name from the keyword.
// Nothing outside parentheses, of which depth are open at the start, is a column.
func columnTokens(tokens []token, depth int) (columns []token) {
	at := func(i int) token {
		if i < 0 || i >= len(tokens) {
			return token{}
		}
		return tokens[i]
	}
	// callers has the token before each open parenthesis.
	callers, wantsOperand := make([]token, depth), true
	for i, t := range tokens {
		before, next := at(i-1), at(i+1)
		switch {
		case t.is("("):
			callers, wantsOperand = append(callers, before), true
		case t.is(")"):
			callers, wantsOperand = callers[:max(len(callers)-1, 0)], false
		case t.kind == symbolToken:
			wantsOperand = true
		case !t.isName() || len(callers) == 0:
			wantsOperand = false
		case t.isAny("AND", "OR", "XOR", "LIKE", "REGEXP", "RLIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "DIV", "MOD", "INTERVAL", "FROM", "FOR", "IN"):
			wantsOperand = true
		case t.isAny("NOT", "BINARY", "LEADING", "TRAILING", "BOTH"):
		case !wantsOperand:
			wantsOperand = t.is("ESCAPE")
		default:
			wantsOperand = false
			if t.kind == quotedToken || !next.is("(") && !next.isLiteral() && !isKeywordOperand(t, before, callers[len(callers)-1]) {
				columns = append(columns, t)
			}
		}
	}
	return columns
}

// isKeywordOperand tells a bare word in an operand's place that is a constant, a unit or a type.
func isKeywordOperand(t, before, caller token) bool {
	return t.isAny("NULL", "TRUE", "FALSE", "MAXVALUE", "PARTITION", "SUBPARTITION", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER",
		"LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP") ||
		before.is("(") && caller.isAny("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT") ||
		before.is(",") && caller.is("CONVERT")
}

func (t token) isAny(keywords ...string) bool { return slices.ContainsFunc(keywords, t.is) }

// tokensOf returns the tokens up to the end, or up to the first that cannot be read.
func tokensOf(sql string, session model.Session) []token {
	p := newParser(sql, session)
	for p.peek().kind != endToken {
		p.take()
	}
	return p.tokens
}

// RenameColumns gives each column in SQL of the catalog the name that rename returns.
// Depth is 1 for a bare expression, and 0 for a column's definition or a PARTITION BY clause.
func RenameColumns(sql string, depth int, rename func(string) string) string {
	var out strings.Builder
	done := 0
	for _, t := range columnTokens(tokensOf(sql, model.Session{}), depth) {
		if name := rename(t.text); name != t.text {
			out.WriteString(sql[done:t.start] + model.Quote(name))
			done = t.end
		}
	}
	return out.String() + sql[done:]
}

// Inputs names the columns from which a column is generated, or takes its default.
func Inputs(column *model.Column) (names []string) {
	for _, t := range columnTokens(tokensOf(column.Definition, model.Session{}), 0) {
		names = append(names, t.text)
	}
	return names
}

// columnsIn returns the names of those columns that an expression reads.
func columnsIn(expression string, table *model.Table) (names []string) {
	for _, t := range columnTokens(tokensOf(expression, model.Session{}), 1) {
		if i := table.Index(t.text); i >= 0 {
			names = append(names, table.Columns[i].Name)
		}
	}
	return names
}

// Computation returns the SQL of a column's generating expression or of its default, or "".
func Computation(column *model.Column) string {
	c, err := reopen(*column)
	if err != nil {
		return column.Definition
	}
	return c.expression + c.defaultSQL
}

// FirstCall returns the first of the functions, given in upper case, that an expression calls, or "".
func FirstCall(expression string, functions ...string) string {
	tokens := tokensOf(expression, model.Session{})
	columns := columnTokens(tokens, 1)
	for _, t := range tokens {
		if t.isAny(functions...) && !slices.Contains(columns, t) {
			return strings.ToUpper(t.text)
		}
	}
	return ""
}
