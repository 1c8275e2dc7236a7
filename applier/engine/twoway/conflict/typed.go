package conflict

import (
	"slices"
	"strings"

	"binraft/internal/mysql/sqllex"
)

// expressionWords can build a value from literals, and nothing else.
const expressionWords = "AS BINARY BIT BLOB CAST COLUMNS CONCAT DATE DATETIME ERROR FROM IF JSON JSON_ARRAY JSON_OBJECT JSON_TABLE JSON_UNQUOTE " +
	"LIKE LONGBLOB MEDIUMBLOB ON PATH SELECT SIGNED TIME TIMESTAMP TINYBLOB UNSIGNED _binary typed v"

// isDocument tells whether SQL from a signal is one expression that only builds a value. Whoever can write to binraft.signals can send any.
func isDocument(sql string) bool {
	words, depth := strings.Fields(expressionWords), 0
	for lexer := sqllex.New(sql, sqllex.Dialect{Mode: sqllex.ANSIQuotes}); ; {
		switch t, err := lexer.Scan(); {
		case err != nil, depth == 0 && t.Spaced:
			return false
		case t.Is("("):
			depth++
		case t.Is(")"):
			if depth--; depth <= 0 {
				return depth == 0 && t.End == len(sql)
			}
		case t.Kind == sqllex.Word && slices.Contains(words, t.Text):
		case depth == 0, t.Kind != sqllex.String && t.Kind != sqllex.Number && !t.Is(",", "-"):
			return false
		}
	}
}
