package files

import (
	"encoding/hex"
	"strings"
)

// csvLines writes CSV as PostgreSQL does: NULL is an empty field, the empty string is "", and bytes are \x and hexadecimal.
type csvLines struct {
	fields    []field
	delimiter byte
	guard     bool
}

// isFormula recognizes text that a spreadsheet would run. Apostrophes before it count too, which makes the guard reversible.
func isFormula(text string) bool {
	text = strings.TrimLeft(strings.TrimLeft(text, "'"), " ")
	return text != "" && strings.IndexByte("=+-@\t\r\n", text[0]) >= 0
}

func unguard(text string) string {
	if rest, marked := strings.CutPrefix(text, "'"); marked && isFormula(rest) {
		return rest
	}
	return text
}

func (f csvLines) appendHeader(line []byte) []byte {
	for _, field := range f.fields {
		line = append(f.appendText(line, field.Name, f.guard), f.delimiter)
	}
	return append(line[:len(line)-1], '\n')
}

func (f csvLines) appendRow(line []byte, cells []cell) []byte {
	for _, field := range f.fields {
		switch c := cells[field.slot]; {
		case !c.present:
		case field.class.HoldsBytes():
			line = hex.AppendEncode(append(line, hexPrefix...), []byte(c.text))
		default:
			line = f.appendText(line, c.text, f.guard && field.class.HasCharset())
		}
		line = append(line, f.delimiter)
	}
	return append(line[:len(line)-1], '\n')
}

func (csvLines) appendText(line []byte, text string, guard bool) []byte {
	if guard && isFormula(text) {
		text = "'" + text
	}
	// Quotes also keep text from being taken for a blank line, PostgreSQL's end mark, a byte-order mark or a sep= line.
	if text != "" && text != `\.` && strings.TrimSpace(text) == text && !strings.ContainsAny(text, delimiters+"\"\r\n=") && text[0] != 0xEF {
		return append(line, text...)
	}
	return append(append(append(line, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}
