package binlog

import (
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// toUTF8 converts a statement from the character set of the client that sent it. A string that stands for
// its very bytes, because it follows an introducer or is no text of that set, becomes a hexadecimal literal.
// A word that is no such text is garbled: it becomes a replacement character.
func toUTF8(text, charset string, sqlMode uint64) (_ string, garbled bool) {
	// MySQL reads the names that a binary client sends as UTF-8.
	if charset == "binary" || charset == "utf8mb3" {
		charset = "utf8mb4"
	}
	if model.IsASCII(text) && charset != "swe7" || charset == "utf8mb4" && utf8.ValidString(text) {
		return text, false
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
			converted, garbled = "`\uFFFD`", true
		case err != nil:
			converted = strings.ToValidUTF8(written, "?")
		}
		out.WriteString(text[done:t.Start] + converted)
		if done = t.End; t.Kind != sqllex.Comment && !t.Is("=") {
			previous = t
		}
	}
	return out.String(), garbled
}
