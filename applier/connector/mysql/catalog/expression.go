package catalog

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// expression reads an expression in parentheses, and returns it without them, for a UTF-8 session whose sql_mode is empty.
func (p *parser) expression() string {
	var out []token
	tokens := p.group()
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		var before token
		if i > 0 {
			before = tokens[i-1]
		}
		switch mode := p.session.SQLMode; {
		case t.isName() && i+1 < len(tokens) && tokens[i+1].is("."):
			// A column's qualifier would tie the expression to the table's present name.
			i++
			p.mentions = append(p.mentions, mention{start: t.start, end: tokens[i].end})
			continue
		case t.isName() && before.is("."):
			t.kind, t.spaced = quotedToken, true
		case t.is("(") && before.kind == wordToken && mode&ignoreSpace != 0:
			t.spaced = false
		case t.is("REAL") && mode&realAsFloat != 0:
			t.text = "FLOAT"
		case t.is("NOT") && mode&highNotPrecedence != 0 && (i == 0 || isOperator(before) && !before.is("IS")):
			t.kind, t.text = symbolToken, "!"
		case t.kind == stringToken && before.introduces() == "" && !before.is("N") && before.kind != stringToken:
			if bytes := p.sent(t.text); bytes != t.text {
				out = append(out, token{kind: wordToken, spaced: true, text: "_" + Charset(p.session.ConnectionCollation)})
				t.kind, t.text = bytesToken, bytes
			}
		}
		out = append(out, t)
	}
	for _, t := range columnTokens(out, 1) {
		p.words = append(p.words, t.text)
	}
	if len(out) == 0 {
		p.refuse("an expression is empty")
	}
	if p.session.SQLMode&pipesAsConcat != 0 {
		out = p.concatenate(out)
	}
	return render(out)
}

// sent returns the bytes that a string had in the statement's session.
func (p *parser) sent(text string) string {
	charset := Charset(p.session.ConnectionCollation)
	if isASCII(text) || charset == "" || charset == binary || strings.HasPrefix(charset, "utf8") {
		return text
	}
	value, err := (&model.Column{Type: "longtext", Charset: charset}).Parse(text)
	if err != nil {
		p.refuse("a string is not text in %s", charset)
	}
	return value.Text
}

// isOperator tells a token after which an operand starts.
func isOperator(t token) bool {
	return t.kind == symbolToken && !t.is(")") || slices.ContainsFunc([]string{"AND", "OR", "XOR", "NOT", "IS", "LIKE", "REGEXP",
		"RLIKE", "BETWEEN", "CASE", "WHEN", "THEN", "ELSE", "DIV", "INTERVAL", "FROM", "IN", "ESCAPE", "BINARY"}, t.is)
}

// concatenate turns each a || b into concat(a, b). That operator binds tighter than all others.
func (p *parser) concatenate(tokens []token) []token {
	symbol := func(text string) token { return token{kind: symbolToken, text: text} }
	for count := 0; ; count++ {
		at := slices.IndexFunc(tokens, func(t token) bool { return t.is("||") })
		if at < 0 {
			return tokens
		}
		start, end := operand(tokens, at, -1), operand(tokens, at, 1)
		if start == at || end == at || count == 100 {
			p.refuse("its use of || is not understood; write CONCAT")
			return nil
		}
		tokens[at] = symbol(",")
		tokens = slices.Insert(tokens, end+1, symbol(")"))
		tokens = slices.Insert(tokens, start, token{kind: wordToken, spaced: true, text: "concat"}, symbol("("))
	}
}

// operand returns the far end of the operand that lies in the direction step from the operator at position at.
func operand(tokens []token, at, step int) int {
	open, shut := "(", ")"
	first, last := "CASE", "END"
	if step < 0 {
		open, shut, first, last = shut, open, last, first
	}
	for depth := 0; at+step >= 0 && at+step < len(tokens); at += step {
		switch t := tokens[at+step]; {
		case t.is(open), t.is(first):
			depth++
		case depth > 0 && (t.is(shut) || t.is(last)):
			depth--
		case depth > 0, isArrow(tokens, at+step):
		case t.kind == symbolToken, isOperator(t), t.is("END"), t.is("AS"), t.is("USING"), t.is("FOR"):
			return at
		}
	}
	return at
}

// isArrow tells a part of the JSON operators -> and ->>.
func isArrow(tokens []token, at int) bool {
	for start := max(at-2, 0); start <= at && start+1 < len(tokens); start++ {
		if tokens[start].is("-") && tokens[start+1].is(">") && (at < start+2 || tokens[at].is(">")) {
			return true
		}
	}
	return false
}

// render writes tokens without comments, for a UTF-8 session whose sql_mode is empty.
func render(tokens []token) string {
	var out strings.Builder
	for i, t := range tokens {
		if i > 0 && (t.spaced || t.kind != symbolToken && tokens[i-1].kind != symbolToken && !tokens[i-1].is("N")) {
			// Two minus signs before a space would start a comment.
			if !tokens[i-1].is("-") {
				out.WriteByte(' ')
			}
		}
		switch t.kind {
		case quotedToken:
			out.WriteString(model.Quote(t.text))
		case stringToken:
			out.WriteString(quoteString(t.text))
		case bytesToken:
			out.WriteString(quoteBytes(t.text))
		case bitsToken:
			out.WriteString("b'" + t.text + "'")
		default:
			out.WriteString(t.text)
		}
	}
	return out.String()
}

func quoteString(text string) string {
	if !utf8.ValidString(text) {
		return quoteBytes(text)
	}
	return string(sqllex.AppendString(nil, text))
}

func quoteBytes(bytes string) string { return fmt.Sprintf("X'%X'", bytes) }
