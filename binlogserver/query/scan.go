package query

import (
	"errors"
	"fmt"
	"strings"

	"binraft/internal/mysql/sqllex"
)

const whiteSpace = " \t\n\v\f\r"

// scan returns a statement's tokens, without comments and final semicolons, and so enforces the limits
// on size before the parser sees it. In the text that it returns, it blanks the markers of version
// comments, and the comments that the parser would act on but a MySQL server of this version would not.
func scan(sql string, version int) (string, []sqllex.Token, error) {
	if len(sql) > maxStatementBytes {
		return "", nil, unanswered(fmt.Sprintf("a statement of more than %d bytes", maxStatementBytes))
	}
	var tokens []sqllex.Token
	cleaned, lexer := []byte(sql), sqllex.New(sql, sqllex.Dialect{Version: version})
	for count := 0; ; count++ {
		switch t, err := lexer.Scan(); {
		case t.Kind == sqllex.End && lexer.InVersionComment():
			return "", nil, syntaxError(sqllex.ErrOpenComment.Error())
		case t.Kind == sqllex.End:
			for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
				tokens = tokens[:len(tokens)-1]
			}
			return string(cleaned), tokens, nil
		case count == maxTokens:
			return "", nil, unanswered(fmt.Sprintf("a statement of more than %d tokens", maxTokens))
		case isFatal(err):
			return "", nil, syntaxError(err.Error())
		case t.Kind != sqllex.Comment:
			tokens = append(tokens, t)
		case t.Text == "*/", strings.HasPrefix(t.Text, "/*") && strings.ContainsAny(t.Text[2:3], "!+TM"):
			copy(cleaned[t.Start:], strings.Repeat(" ", len(t.Text)))
		}
	}
}

// isFatal leaves a wrong digit to the parser or the source, under whose sql_mode the text may be no literal at all.
func isFatal(err error) bool { return err != nil && !errors.Is(err, sqllex.ErrWrongDigit) }

// versionNumber turns "8.4.2-binraft" into 80402, the form in /*!80402 comments.
func versionNumber(version string) int {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	return major*10000 + minor*100 + patch
}
