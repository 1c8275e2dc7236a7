package model

import (
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// Expression is SQL from a table's definition, with what it refers to. The zero value is none.
type Expression struct {
	// SQL is for a UTF-8 session in UTC whose sql_mode is empty. It is all that is stored.
	SQL string
	// Columns has the columns that it reads, in the order of the SQL and with repeats.
	Columns []ColumnRef
	// Words has its other bare words, in upper case: functions and keywords.
	Words []string
	// Constant is set if it is one literal or keyword, with or without parentheses.
	Constant *Constant
}

// ColumnRef is a column's name, which stands in an expression's SQL from Start to End.
type ColumnRef struct {
	Name       string
	Start, End int
}

// Constant is a literal, or a keyword such as TRUE.
type Constant struct {
	// Kind and Text are those of its token. A number's Text has its sign.
	Kind sqllex.Kind
	Text string
	// Charset is what an introducer names, or "".
	Charset string
}

// ParseExpression reads an expression, or a PARTITION BY clause.
func ParseExpression(sql string) Expression {
	tokens := sqllex.Tokens(sql, sqllex.Dialect{})
	e := Expression{SQL: sql}
	for i, isColumn := range FindColumns(tokens) {
		if t := tokens[i]; isColumn {
			e.Columns = append(e.Columns, ColumnRef{t.Text, t.Start, t.End})
		} else if t.Kind == sqllex.Word {
			e.Words = append(e.Words, strings.ToUpper(t.Text))
		}
	}
	if e.Columns == nil {
		e.Constant = constantOf(tokens)
	}
	return e
}

func (e Expression) String() string { return e.SQL }

// MarshalText gives the SQL.
func (e Expression) MarshalText() ([]byte, error) { return []byte(e.SQL), nil }

// UnmarshalText works out the rest from the SQL.
func (e *Expression) UnmarshalText(sql []byte) error {
	*e = ParseExpression(string(sql))
	return nil
}

func constantOf(tokens []sqllex.Token) *Constant {
	if last := len(tokens) - 1; last > 0 && tokens[0].Is("(") && tokens[last].Is(")") {
		tokens = tokens[1:last]
	}
	switch {
	case len(tokens) == 1:
		return &Constant{Kind: tokens[0].Kind, Text: tokens[0].Text}
	case len(tokens) != 2:
	case tokens[0].Is("+", "-") && tokens[1].Kind == sqllex.Number:
		return &Constant{Kind: sqllex.Number, Text: tokens[0].Text + tokens[1].Text}
	case tokens[0].Introducer() != "" && tokens[1].IsLiteral():
		return &Constant{Kind: tokens[1].Kind, Text: tokens[1].Text, Charset: tokens[0].Introducer()}
	}
	return nil
}

// FindColumns tells for each token whether it names a column.
// Words such as DATE, DAY and END are not reserved, so only its place tells a column of that name from the keyword.
func FindColumns(tokens []sqllex.Token) []bool {
	isColumn := make([]bool, len(tokens))
	// callers has the token before each open parenthesis. Only what is in parentheses can be a
	// column, so an expression, unlike a PARTITION BY clause, counts as having a pair around it.
	var callers []sqllex.Token
	if len(tokens) > 0 && !tokens[0].Is("PARTITION") {
		callers = append(callers, sqllex.Token{})
	}
	var before sqllex.Token
	wantsOperand := true
	for i, t := range tokens {
		switch {
		case t.Is("("):
			callers, wantsOperand = append(callers, before), true
		case t.Is(")"):
			callers, wantsOperand = callers[:max(len(callers)-1, 0)], false
		case t.Kind == sqllex.Symbol:
			wantsOperand = true
		case !t.IsName() || len(callers) == 0:
			wantsOperand = false
		case t.Is("AND", "OR", "XOR", "LIKE", "REGEXP", "RLIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "DIV", "MOD", "INTERVAL", "FROM", "FOR", "IN"):
			wantsOperand = true
		case t.Is("NOT", "BINARY", "LEADING", "TRAILING", "BOTH"):
		case !wantsOperand:
			wantsOperand = t.Is("ESCAPE")
		default:
			// A word before a parenthesis is a function, and one before a literal its type or character set.
			prefix := i+1 < len(tokens) && (tokens[i+1].Is("(") || tokens[i+1].IsLiteral())
			isColumn[i], wantsOperand = t.Kind == sqllex.QuotedName || !prefix && !isKeywordOperand(t, before, callers[len(callers)-1]), false
		}
		before = t
	}
	return isColumn
}

// isKeywordOperand tells a bare word in an operand's place that is a constant, a unit or a type.
func isKeywordOperand(t, before, caller sqllex.Token) bool {
	return t.Is("NULL", "TRUE", "FALSE", "MAXVALUE", "PARTITION", "SUBPARTITION", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER",
		"LOCALTIME", "LOCALTIMESTAMP", "UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP") ||
		before.Is("(") && caller.Is("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT") ||
		before.Is(",") && caller.Is("CONVERT")
}

// Inputs names the columns that the expression reads.
func (e Expression) Inputs() (names []string) {
	for _, column := range e.Columns {
		names = append(names, column.Name)
	}
	return names
}

// FirstCall returns the first of these functions, given in upper case, that the expression calls, or "".
func (e Expression) FirstCall(functions ...string) string {
	if i := slices.IndexFunc(e.Words, func(word string) bool { return slices.Contains(functions, word) }); i >= 0 {
		return e.Words[i]
	}
	return ""
}

// Same tells whether two expressions differ in nothing but white space.
func (e Expression) Same(other Expression) bool {
	return slices.EqualFunc(sqllex.Tokens(e.SQL, sqllex.Dialect{}), sqllex.Tokens(other.SQL, sqllex.Dialect{}),
		func(a, b sqllex.Token) bool { return a.Kind == b.Kind && a.Text == b.Text })
}

// Rename gives each column the name that rename returns. If that is "" for any, it returns no expression and false.
func (e Expression) Rename(rename func(string) string) (Expression, bool) {
	var sql strings.Builder
	renamed, done := e, 0
	renamed.Columns = nil
	for _, column := range e.Columns {
		name, spelled := rename(column.Name), e.SQL[column.Start:column.End]
		if name == "" {
			return Expression{}, false
		} else if name != column.Name {
			spelled = sqllex.QuoteName(name)
		}
		sql.WriteString(e.SQL[done:column.Start] + spelled)
		renamed.Columns, done = append(renamed.Columns, ColumnRef{name, sql.Len() - len(spelled), sql.Len()}), column.End
	}
	renamed.SQL = sql.String() + e.SQL[done:]
	return renamed, true
}
