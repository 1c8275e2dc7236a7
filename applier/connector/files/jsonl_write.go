package files

import (
	"encoding/base64"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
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
		line = appendJSONValue(append(jsondoc.AppendString(line, field.Name), ':'), field.class, c)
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
	case class.IsNumeric():
		return append(line, c.text...)
	case class.HoldsBytes():
		return append(base64.StdEncoding.AppendEncode(append(line, '"'), []byte(c.text)), '"')
	}
	return jsondoc.AppendString(line, c.text)
}
