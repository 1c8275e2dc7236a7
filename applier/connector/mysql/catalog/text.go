package catalog

import (
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// text is a statement that is edited token by token. What lies between tokens stays, so a version comment keeps both its ends.
type text struct {
	sql    string
	tokens []sqllex.Token
	// out has what is written for each token.
	out []string
}

func newText(sql string, mode uint64) *text {
	t := &text{sql: sql, tokens: sqllex.Tokens(sql, sqllex.Dialect{Mode: mode})}
	for _, token := range t.tokens {
		t.out = append(t.out, sql[token.Start:token.End])
	}
	return t
}

// at returns the position of the first token that starts at the offset or after it.
func (t *text) at(offset int) int {
	i, _ := slices.BinarySearchFunc(t.tokens, offset, func(token sqllex.Token, offset int) int { return token.Start - offset })
	return i
}

func (t *text) quote(i int) {
	if t.tokens[i].Kind == sqllex.Word {
		t.out[i] = sqllex.QuoteName(t.tokens[i].Text)
	}
}

// replace puts one text in place of the tokens of a span.
func (t *text) replace(s span, with string) {
	for i := t.at(s.start); i < t.at(s.end); i++ {
		t.out[i], with = with, ""
	}
}

func (t *text) String() string {
	var sql strings.Builder
	done, quoted := 0, false
	for i, token := range t.tokens {
		sql.WriteString(t.sql[done:token.Start])
		// Two quoted names that touch would read as one.
		if quoted && done == token.Start && strings.HasPrefix(t.out[i], "`") {
			sql.WriteByte(' ')
		}
		sql.WriteString(t.out[i])
		done, quoted = token.End, strings.HasSuffix(t.out[i], "`")
	}
	return sql.String() + t.sql[done:]
}

// Respellings returns other forms of a statement on a view, a routine, a trigger or an event, for a server that cannot parse it.
// They quote the words that MySQL has reserved since 8.0, and then also those since 5.7. The source took such a word for a name.
func Respellings(sql string, mode uint64) (forms []string) {
	const since80 = "EXTERNAL FULL INTERSECT LIBRARY MANUAL PARALLEL QUALIFY SETS TABLESAMPLE"
	const since57 = "ARRAY CUBE CUME_DIST DENSE_RANK EMPTY EXCEPT FIRST_VALUE FUNCTION GROUPING GROUPS JSON_TABLE LAG LAST_VALUE LATERAL LEAD " +
		"MEMBER NTH_VALUE NTILE OF OVER PERCENT_RANK RANK RECURSIVE ROW ROWS ROW_NUMBER SYSTEM WINDOW"
	t := newText(sql, mode)
	object := slices.IndexFunc(t.tokens, func(token sqllex.Token) bool { return token.Is("VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT") })
	for _, words := range [][]string{strings.Fields(since80), strings.Fields(since57)} {
		for i := object + 1; object >= 0 && i < len(t.tokens); i++ {
			constructor := t.tokens[i].Is("ROW") && i+1 < len(t.tokens) && t.tokens[i+1].Is("(")
			if t.tokens[i].Is(words...) && !constructor && !t.tokens[i-1].Is("EACH", "@", "SHOW") {
				t.quote(i)
			}
		}
		if form := t.String(); form != sql && !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	return forms
}
