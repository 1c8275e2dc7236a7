package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
)

// jsonFile has an object on each line.
type jsonFile struct{ *textFile }

// eachMember passes the keys of a line's object to each, with their values as they are written.
func eachMember(line []byte, each func(key, value string) error) error {
	text := strings.Trim(string(line), jsonSpace)
	switch {
	case strings.Contains(text, "\x00"):
		return errNotUTF8
	case !strings.HasPrefix(text, "{"):
		return errors.New("want one JSON object on each line, with no array around them")
	case !json.Valid(line):
		return syntaxError(line)
	}
	for quoted, value := range members(text) {
		key, err := unquote(quoted)
		if err == nil {
			err = each(key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func syntaxError(line []byte) error {
	err := json.Unmarshal(line, new(json.RawMessage))
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		for _, word := range []string{"NaN", "Infinity"} {
			if bytes.HasPrefix(line[max(syntax.Offset-1, 0):], []byte(word)) {
				return fmt.Errorf("it has %s, which is no number in JSON or in MySQL: write null in its place", word)
			}
		}
	}
	return fmt.Errorf("want one whole JSON object on each line: %w", err)
}

// widen returns the narrowest type that holds a value and all that the given type does. That of no values is "".
func widen(sqlType, value string) string {
	own := "longtext"
	switch value[0] {
	case 'n':
		return sqlType
	case 't', 'f':
		own = "tinyint(1)"
	case '[', '{':
		if roundedNumber(value) == "" {
			own = "json"
		}
	case '"':
	default:
		own = numberType(value)
	}
	switch pair := min(sqlType, own) + " " + max(sqlType, own); {
	case sqlType == "" || sqlType == own:
		return own
	case pair == "bigint int":
		return "bigint"
	case pair == "double int":
		return "double"
	}
	return "longtext"
}

// numberType tells int from bigint, as a double holds each of the former.
func numberType(value string) string {
	for _, sqlType := range []string{"int", "bigint", "double"} {
		if sqlType != "double" && strings.ContainsAny(value, ".eE") {
			continue
		}
		if _, err := (&model.Column{Type: sqlType}).Parse(value); err == nil {
			return sqlType
		}
	}
	return "longtext"
}

// table reads a file without a definition to its end, since any line may bring a new key.
func (f jsonFile) table(ctx context.Context) (*model.Table, error) {
	if f.definition.table != nil {
		return f.definition.table, nil
	}
	var names, types []string
	var firstProblem error
	places := map[string]int{}
	err := f.scan(f.body, func(s *scanner) error {
		if len(bytes.TrimSpace(s.text)) == 0 {
			return nil
		}
		problem := eachMember(s.text, func(key, value string) error {
			i, known := places[fold(key)]
			if !known {
				if fold(key) == "" || len(names) > maxColumns || !utf8.ValidString(key) {
					return nil
				}
				i, places[fold(key)] = len(names), len(names)
				names, types = append(names, strings.Clone(key)), append(types, "")
			}
			types[i] = widen(types[i], value)
			return nil
		})
		if problem != nil && firstProblem == nil {
			firstProblem = fmt.Errorf("line %d: %w", s.first, problem)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	} else if len(names) == 0 && firstProblem != nil {
		return nil, firstProblem
	}
	columns := make([]model.Column, len(names))
	for i, sqlType := range types {
		if sqlType == "int" {
			sqlType = "bigint"
		}
		columns[i] = inferredColumn(names[i], cmp.Or(sqlType, "longtext"))
	}
	return inferredTable(f.name, columns)
}

func (f jsonFile) read(slots *slots, from span, take func(record) error) error {
	cells := slots.newCells()
	given := make([]bool, len(cells))
	return f.scan(from, func(s *scanner) error {
		if len(bytes.TrimSpace(s.text)) == 0 {
			return nil
		}
		r := f.record(s, from, cells)
		if clear(given); r.problem != nil {
			return take(r)
		}
		r.problem = eachMember(s.text, func(key, value string) (err error) {
			slot, found := slots.find(key)
			if !found {
				return fmt.Errorf("the table has no column %.64q", key)
			} else if given[slot] {
				return fmt.Errorf("it has the key %.64q twice", key)
			}
			given[slot] = true
			cells[slot], err = f.cell(slots, slot, value)
			return err
		})
		return take(r)
	})
}

func (f jsonFile) cell(slots *slots, slot int, value string) (cell, error) {
	c := slots.column(slot)
	class, defined := c.Class(), f.definition.table != nil
	switch {
	case value == "null" && (class != model.JSON || !defined):
		return cell{}, nil
	case class.HoldsBytes() && value[0] != '"':
		return cell{}, fmt.Errorf("column %s wants its bytes as a string in base64", c.Name)
	case class == model.JSON || value[0] != '"':
		return cell{value, true}, nil
	}
	text, err := unquote(value)
	if err != nil {
		return cell{}, err
	} else if !class.HoldsBytes() {
		text, err = slots.normalize(slot, text)
		return cell{text, true}, err
	}
	text, err = f.options.readBytes(c, text, readBase64)
	return cell{text, true}, err
}

// jsonLines writes a row as an object. A document stands in it as itself, so the key of a NULL document is left out.
type jsonLines struct {
	fields []field
	// quoteDecimals is for readers that take each number through a double.
	quoteDecimals bool
}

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
		if f.quoteDecimals && field.class == model.Decimal {
			field.class = model.Text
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
