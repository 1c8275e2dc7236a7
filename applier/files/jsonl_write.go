package files

import (
	"encoding/base64"
	"fmt"
	"strings"

	"binraft/applier/model"
)

// jsonLines spells a row as an object. A document stands in it as itself, so the key of a NULL document is left out.
type jsonLines struct{ fields []field }

func (jsonLines) appendHeader(line []byte) []byte { return line }

func (f jsonLines) appendRow(line []byte, cells []cell) []byte {
	line = append(line, '{')
	start := len(line)
	for _, field := range f.fields {
		c := cells[field.slot]
		if !c.present && (field.class == model.JSON || field.slot >= len(cells)/2) {
			continue
		}
		if len(line) > start {
			line = append(line, ',')
		}
		line = appendJSONValue(append(appendJSONString(line, field.Name), ':'), field.class, c)
	}
	return append(line, '}', '\n')
}

func appendJSONValue(line []byte, class model.Class, c cell) []byte {
	switch {
	case !c.present:
		return append(line, "null"...)
	case class == model.JSON:
		// A valid document has line ends only as white space.
		return append(line, strings.ReplaceAll(strings.ReplaceAll(c.text, "\n", " "), "\r", " ")...)
	case class <= model.Year:
		return append(line, c.text...)
	case class.HoldsBytes():
		return append(base64.StdEncoding.AppendEncode(append(line, '"'), []byte(c.text)), '"')
	}
	return appendJSONString(line, c.text)
}

func appendJSONString(line []byte, text string) []byte {
	line = append(line, '"')
	start := 0
	for i := range len(text) {
		b := text[i]
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		line, start = append(line, text[start:i]...), i+1
		if short := strings.IndexByte("\"\\\b\f\n\r\t", b); short >= 0 {
			line = append(line, '\\', `"\bfnrt`[short])
		} else {
			line = fmt.Appendf(line, `\u%04x`, b)
		}
	}
	return append(append(line, text[start:]...), '"')
}
