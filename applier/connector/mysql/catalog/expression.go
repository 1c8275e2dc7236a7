package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// expression reads an expression in parentheses, and returns it without them, for a UTF-8 session whose sql_mode is empty.
func (p *parser) expression() model.Expression {
	var out []sqllex.Token
	tokens := p.Group()
	for i, isColumn := range model.FindColumns(tokens) {
		if isColumn {
			p.places.operands = append(p.places.operands, tokens[i])
		}
	}
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		var before sqllex.Token
		if i > 0 {
			before = tokens[i-1]
		}
		switch mode := p.session.SQLMode; {
		case t.IsName() && i+1 < len(tokens) && tokens[i+1].Is("."):
			// A column's qualifier would tie the expression to the table's present name.
			i++
			p.names = append(p.names, namePlace{start: t.Start, end: tokens[i].End})
			continue
		case t.IsName() && before.Is("."):
			t.Kind, t.Spaced = sqllex.QuotedName, true
		case t.Is("(") && before.Kind == sqllex.Word && mode&sqllex.IgnoreSpace != 0:
			t.Spaced = false
		case t.Is("REAL") && mode&sqllex.RealAsFloat != 0:
			t.Text = "FLOAT"
		case t.Is("NOT") && mode&sqllex.HighNotPrecedence != 0 && (i == 0 || isOperator(before) && !before.Is("IS")):
			t.Kind, t.Text = sqllex.Symbol, "!"
		case t.Kind == sqllex.String && introducer(before) == "" && !before.Is("N") && before.Kind != sqllex.String:
			if bytes := p.sent(t.Text); bytes != t.Text {
				out = append(out, sqllex.Token{Kind: sqllex.Word, Spaced: true, Text: "_" + Charset(p.session.ConnectionCollation)})
				t.Kind, t.Text = sqllex.Hex, bytes
			}
		}
		out = append(out, t)
	}
	if len(out) == 0 {
		p.Fail("an expression is empty")
	}
	if p.session.SQLMode&sqllex.PipesAsConcat != 0 {
		out = p.concatenate(out)
	}
	e := model.ParseExpression(render(out))
	p.columns = append(p.columns, e.Inputs()...)
	return e
}

// sent returns the bytes that a string had in the statement's session.
func (p *parser) sent(text string) string {
	charset := Charset(p.session.ConnectionCollation)
	if model.IsASCII(text) || charset == "" || charset == binary || strings.HasPrefix(charset, "utf8") {
		return text
	}
	bytes, err := model.Encode(charset, text)
	if err != nil {
		p.Fail("a string is not text in %s", charset)
	}
	return bytes
}

// isOperator tells a token after which an operand starts.
func isOperator(t sqllex.Token) bool {
	return t.Kind == sqllex.Symbol && !t.Is(")") || t.Is("AND", "OR", "XOR", "NOT", "IS", "LIKE", "REGEXP",
		"RLIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "DIV", "INTERVAL", "FROM", "IN", "ESCAPE", "BINARY")
}

// concatenate turns each a || b into concat(a, b). That operator binds tighter than all others.
func (p *parser) concatenate(tokens []sqllex.Token) []sqllex.Token {
	symbol := func(text string) sqllex.Token { return sqllex.Token{Kind: sqllex.Symbol, Text: text} }
	for count := 0; ; count++ {
		at := slices.IndexFunc(tokens, func(t sqllex.Token) bool { return t.Is("||") })
		if at < 0 {
			return tokens
		}
		start, end := operand(tokens, at, -1), operand(tokens, at, 1)
		if start == at || end == at || count == 100 {
			p.Fail("its use of || is not understood; write CONCAT")
			return nil
		}
		tokens[at] = symbol(",")
		tokens = slices.Insert(tokens, end+1, symbol(")"))
		tokens = slices.Insert(tokens, start, sqllex.Token{Kind: sqllex.Word, Spaced: true, Text: "concat"}, symbol("("))
	}
}

// operand returns the far end of the operand that lies in the direction step from the operator at position at.
func operand(tokens []sqllex.Token, at, step int) int {
	open, shut := "(", ")"
	first, last := "CASE", "END"
	if step < 0 {
		open, shut, first, last = shut, open, last, first
	}
	for depth := 0; at+step >= 0 && at+step < len(tokens); at += step {
		switch t := tokens[at+step]; {
		case t.Is(open, first):
			depth++
		case depth > 0 && t.Is(shut, last):
			depth--
		case depth > 0, isArrow(tokens, at+step):
		case t.Kind == sqllex.Symbol, isOperator(t), t.Is("END", "AS", "USING", "FOR"):
			return at
		}
	}
	return at
}

// isArrow tells a part of the JSON operators -> and ->>.
func isArrow(tokens []sqllex.Token, at int) bool {
	for start := max(at-2, 0); start <= at && start+1 < len(tokens); start++ {
		if tokens[start].Is("-") && tokens[start+1].Is(">") && (at < start+2 || tokens[at].Is(">")) {
			return true
		}
	}
	return false
}

// render writes tokens without comments, for a UTF-8 session whose sql_mode is empty.
func render(tokens []sqllex.Token) string {
	var out strings.Builder
	for i, t := range tokens {
		if i > 0 && (t.Spaced || t.Kind != sqllex.Symbol && tokens[i-1].Kind != sqllex.Symbol && !tokens[i-1].Is("N")) {
			// Two minus signs before a space would start a comment.
			if !tokens[i-1].Is("-") {
				out.WriteByte(' ')
			}
		}
		out.WriteString(t.SQL())
	}
	return out.String()
}
