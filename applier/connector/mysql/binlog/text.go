package binlog

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// toUTF8 converts a statement from the character set of the client that sent it. A string that stands for
// its very bytes, because it follows an introducer or is no text of that set, becomes a hexadecimal literal.
func toUTF8(text, charset string, sqlMode uint64) (string, error) {
	// MySQL reads the names that a binary client sends as UTF-8.
	if charset == "binary" || charset == "utf8mb3" {
		charset = "utf8mb4"
	}
	if model.IsASCII(text) && charset != "swe7" || charset == "utf8mb4" && utf8.ValidString(text) {
		return text, nil
	}
	var out strings.Builder
	var previous sqllex.Token
	lexer := sqllex.New(text, sqllex.Dialect{Mode: sqlMode, Charset: charset})
	for done := 0; done < len(text); {
		t, _ := lexer.Scan() // a faulty token is converted like any other, and the parser reports it
		written := text[t.Start:t.End]
		converted, err := model.Decode(charset, written)
		switch {
		case t.Kind == sqllex.String && (previous.Introducer() != "" && !model.IsASCII(written) || err != nil && !previous.Is("COMMENT")):
			converted = " " + sqllex.QuoteBytes(t.Text)
		case err != nil && t.Kind != sqllex.String && t.Kind != sqllex.Comment:
			return "", fmt.Errorf("the statement %s is not text in its client's character set, %q", shorten(text), charset)
		case err != nil:
			converted = strings.ToValidUTF8(written, "?")
		}
		out.WriteString(text[done:t.Start] + converted)
		if done = t.End; t.Kind != sqllex.Comment && !t.Is("=") {
			previous = t
		}
	}
	return out.String(), nil
}
