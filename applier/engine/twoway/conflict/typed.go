package conflict

import (
	"regexp"
	"slices"
	"strings"
)

// expressionToken is a string, a number, a word or a mark of the SQL that package jsondoc makes of a document.
var expressionToken = regexp.MustCompile(`(?s)\A(?:'(?:[^'\\]|\\.)*'|-?\d+\.?\d*(?:e[-+]\d+)?|[A-Za-z_]\w*|[(), ])`)

// expressionWords can build a value from literals, and nothing else.
const expressionWords = "AS BINARY BIT BLOB CAST COLUMNS CONCAT DATE DATETIME ERROR FROM IF JSON JSON_ARRAY JSON_OBJECT JSON_TABLE JSON_UNQUOTE " +
	"LIKE LONGBLOB MEDIUMBLOB ON PATH SELECT SIGNED TIME TIMESTAMP TINYBLOB UNSIGNED _binary typed v"

// isDocument tells whether SQL from a signal is one expression that only builds a value. Whoever can write to binraft.signals can send any.
func isDocument(sql string) bool {
	words, depth := strings.Fields(expressionWords), 0
	for sql != "" {
		token := expressionToken.FindString(sql)
		switch sql = sql[len(token):]; {
		case token == "":
			return false
		case token == "(":
			depth++
		case token == ")":
			if depth--; depth <= 0 {
				return depth == 0 && sql == ""
			}
		case token[0] >= 'A' && !slices.Contains(words, token), token[0] < 'A' && depth == 0:
			return false
		}
	}
	return false
}
