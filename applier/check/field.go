package check

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// form is the way in which the values of a column are normalized, so that equal values of different types are equal texts.
type form uint8

const (
	// asStored is for a column that has the same type on every side.
	asStored form = iota
	asText
	asNumber
	// asFloat is for a column that has 32 bits on some side.
	asFloat
	asTime
	asJSON
)

// field is a column that is compared.
type field struct {
	name string
	form form
	// column is the first source's, after the rules.
	column *model.Column
	// digested is set if the servers hash the column, and do not send it.
	digested bool
}

// sameForm tells whether equal values of two columns are the same bytes.
func sameForm(a, b *model.Column) bool {
	return a.Class() == b.Class() && a.Scale == b.Scale && a.Charset == b.Charset && slices.Equal(a.Labels, b.Labels)
}

func formOf(columns []*model.Column) form {
	best, same := asText, true
	for _, column := range columns {
		same = same && sameForm(column, columns[0])
		switch column.Class() {
		case model.Integer, model.Decimal, model.Double, model.Bit, model.Year:
			best = max(best, asNumber)
		case model.Float:
			best = max(best, asFloat)
		case model.Date, model.Time, model.DateTime, model.Timestamp:
			best = max(best, asTime)
		case model.JSON:
			best = asJSON
		}
	}
	if same && best != asJSON {
		return asStored
	}
	return best
}

// normalize returns a present value of one side's column as every side would have it.
func (f *field) normalize(column *model.Column, value model.Value) string {
	if f.form == asStored {
		return value.Text
	}
	text, err := column.Show(value)
	if err != nil {
		// No UTF-8 text starts so.
		return "\xff" + value.Text
	}
	switch f.form {
	case asNumber:
		return plainNumber(text)
	case asFloat:
		if number, err := strconv.ParseFloat(text, 32); err == nil {
			return strconv.FormatFloat(number, 'g', -1, 32)
		}
	case asTime:
		return strings.TrimSuffix(trimFraction(text), " 00:00:00")
	case asJSON:
		return plainJSON(text)
	}
	return text
}

// searchable tells whether a normalized value can be turned back into the stored one, for a search by index.
func (f *field) searchable() bool { return f.form != asFloat && f.form != asJSON }

// value undoes normalize. It fails if the column cannot hold such a value.
func (f *field) value(column *model.Column, normalized model.Value) (model.Value, error) {
	if f.form == asStored || normalized.Kind != model.Present {
		return normalized, nil
	}
	if stored, found := strings.CutPrefix(normalized.Text, "\xff"); found && column.Class() == model.Text {
		return model.Of(stored), nil
	}
	return column.Parse(normalized.Text)
}

func trimFraction(text string) string {
	if !strings.Contains(text, ".") {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

func plainNumber(text string) string {
	if strings.ContainsAny(text, "eE") {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return text
		}
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	if text = trimFraction(text); text == "-0" {
		return "0"
	}
	return text
}

// plainJSON removes what servers do not keep of a document: spacing, escapes, the order of keys and the spelling of numbers.
func plainJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) != nil || strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return text
	}
	plain, err := json.Marshal(plainNumbers(document))
	if err != nil {
		return text
	}
	return string(plain)
}

func plainNumbers(node any) any {
	switch node := node.(type) {
	case json.Number:
		return json.Number(plainNumber(string(node)))
	case []any:
		for i := range node {
			node[i] = plainNumbers(node[i])
		}
	case map[string]any:
		for key := range node {
			node[key] = plainNumbers(node[key])
		}
	}
	return node
}

// appendValue adds a value of one side's column to a list of normalized values.
func (f *field) appendValue(list []byte, column *model.Column, value model.Value) []byte {
	if value.Kind != model.Present {
		return append(list, 0)
	}
	text := f.normalize(column, value)
	return append(binary.AppendUvarint(list, uint64(len(text))+1), text...)
}

// splitValues returns the normalized values of a list that appendValue made.
func splitValues(list string) (values model.Row) {
	for rest := []byte(list); len(rest) > 0; {
		size, width := binary.Uvarint(rest)
		if rest = rest[width:]; size == 0 {
			values = append(values, model.Value{Kind: model.Null})
			continue
		}
		values, rest = append(values, model.Of(string(rest[:size-1]))), rest[size-1:]
	}
	return values
}
