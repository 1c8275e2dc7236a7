package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// csvFile is a CSV whose header has been found.
type csvFile struct {
	*textFile
	// names has that of each field. One that is blank must stay empty.
	names []string
}

type csvField struct {
	text   string
	quoted bool
}

func (f csvField) filled() bool { return strings.TrimSpace(f.text) != "" }

func openCSV(text *textFile) (source, error) {
	f := &csvFile{textFile: text}
	if f.options.guard != "" {
		f.guarded = f.options.guard == "on"
	}
	return f, f.findHeader()
}

// splitFields appends the fields of the scanner's latest record.
func splitFields(s *scanner, fields []csvField) ([]csvField, error) {
	text, start := string(s.text), 0
	for i, end := range s.ends {
		field := csvField{text: text[start:end]}
		if s.spaced {
			field.text = strings.TrimLeft(field.text, " ")
		}
		if start = end + 1; strings.HasPrefix(field.text, `"`) {
			inner, closed := strings.CutSuffix(strings.TrimRight(field.text[1:], " "), `"`)
			if !closed || strings.Count(inner, `"`) != 2*strings.Count(inner, `""`) {
				return nil, fmt.Errorf("field %d goes on after its closing quote: double each quote inside quotes", i+1)
			}
			field = csvField{strings.ReplaceAll(inner, `""`, `"`), true}
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func (f *csvFile) table(context.Context) (*model.Table, error) {
	if table := f.definition.table; table != nil {
		_, err := newSlots(table).match(f.names)
		return table, err
	}
	var columns []model.Column
	for _, name := range f.names {
		if fold(name) != "" {
			columns = append(columns, inferredColumn(name, "longtext"))
		}
	}
	return inferredTable(f.name, columns)
}

func (f *csvFile) read(slots *slots, from span, take func(record) error) error {
	places, err := slots.match(f.names)
	if err != nil {
		return err
	}
	cells := slots.newCells()
	var fields []csvField
	return f.scan(from, func(s *scanner) error {
		r := f.record(s, from, cells)
		if r.problem == nil {
			fields, r.problem = splitFields(s, fields[:0])
		}
		if r.problem == nil && !slices.ContainsFunc(fields, csvField.filled) {
			var keep bool
			if keep, r.problem = f.keepsEmpty(s, fields); !keep {
				return nil
			}
		}
		if r.problem == nil {
			r.problem = f.fill(slots, places, fields, cells)
		}
		return take(r)
	})
}

// keepsEmpty tells whether a record of blank fields is a row, or else a gap between rows.
func (f *csvFile) keepsEmpty(s *scanner, fields []csvField) (bool, error) {
	defined := f.definition.table
	switch {
	case len(fields) != len(f.names) || f.options.emptyRows == "skip":
		return false, nil
	case f.options.emptyRows == "keep":
		return true, nil
	case defined != nil:
		// A row of NULLs that the table could not hold is none of its rows.
		return slices.ContainsFunc(fields, func(field csvField) bool { return field.quoted }) ||
			!slices.ContainsFunc(defined.Columns, func(c model.Column) bool { return isRequired(&c) }), nil
	case len(fields) > 1:
		// A spreadsheet quotes all of an empty row or none. Only a writer that tells NULL from "" mixes them.
		return slices.ContainsFunc(fields, func(field csvField) bool { return field.quoted != fields[0].quoted }), nil
	case fields[0].quoted:
		return true, nil
	}
	return !s.onlySpaceRemains(), errors.New("an empty line in a file of one column could be NULL or no row: say ?empty_rows=keep or ?empty_rows=skip in the URL")
}

func (f *csvFile) fill(slots *slots, places []int, fields []csvField, cells []cell) (err error) {
	for i := range max(len(places), len(fields)) {
		named := i < len(places) && places[i] >= 0
		switch {
		case named && i < len(fields):
			if cells[places[i]], err = f.cell(slots, places[i], fields[i]); err != nil {
				return err
			}
		case named || i >= len(places) && fields[i].filled():
			return fmt.Errorf("it has %d fields, and the header has %d", len(fields), len(places))
		case i < len(fields) && fields[i].filled():
			return fmt.Errorf("its field %d has no name in the header", i+1)
		}
	}
	return nil
}

func (f *csvFile) cell(slots *slots, slot int, field csvField) (cell, error) {
	c := slots.column(slot)
	class, text := c.Class(), field.text
	switch null := f.options.null; {
	case null != nil && text == *null && (!field.quoted || text == ""):
		return cell{}, nil
	case !class.HasCharset() && class != model.Binary && !field.filled():
		return cell{}, nil
	case text == "" && null != nil && (class != model.Enum || slices.Contains(c.Labels, "")):
		// A writer that has a word for NULL needs no quotes for the empty string.
		return cell{present: true}, nil
	case text == "" && !field.quoted:
		// Spreadsheets drop the quotes of an empty string, which is all that this can be in a column without NULLs.
		return cell{present: isRequired(c) && class != model.Enum}, nil
	case class.HoldsBytes():
		raw, err := f.options.readBytes(c, text, readHex)
		return cell{raw, true}, err
	case f.guarded && class.HasCharset():
		text = unguard(text)
	}
	text, err := slots.normalize(slot, text)
	return cell{text, true}, err
}
