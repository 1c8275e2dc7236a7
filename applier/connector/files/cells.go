package files

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"binraft/applier/model"
)

// cell is a value as Column.Show gives it. The zero cell is NULL.
//
// A row of n columns has 2n cells, or slots: slot i is column i, and slot n+i has the inner types of its document.
type cell struct {
	text    string
	present bool
}

// typesSuffix turns a JSON column's name into that of the field with its inner types.
const typesSuffix = ":types"

var errNotUTF8 = errors.New("it is not UTF-8: save the file as that, or name its encoding in the URL, as in ?encoding=windows-1252")

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// slots finds the slot of a file's field by its name.
type slots struct {
	table         *model.Table
	exact, folded map[string]int
	// normalize turns text of a CSV or JSON Lines file into what the slot's column parses.
	normalize func(slot int, text string) (string, error)
}

func newSlots(table *model.Table) *slots {
	s := &slots{table: table, exact: map[string]int{}, folded: map[string]int{}}
	for i, c := range table.Columns {
		if c.Class() == model.JSON {
			s.folded[fold(c.Name+typesSuffix)] = len(table.Columns) + i
		}
	}
	for i, c := range table.Columns {
		s.exact[c.Name], s.folded[fold(c.Name)] = i, i
	}
	return s
}

func (s *slots) find(name string) (slot int, found bool) {
	if slot, found = s.exact[name]; !found {
		slot, found = s.folded[fold(name)]
	}
	return slot, found
}

// match returns the slot of each field, and -1 for one without a name. Every column that is not generated needs a field.
func (s *slots) match(names []string) ([]int, error) {
	matched, taken := make([]int, len(names)), map[int]bool{}
	for i, name := range names {
		slot, found := s.find(name)
		switch {
		case !found && fold(name) == "":
			slot = -1
		case !found:
			return nil, fmt.Errorf("the table's definition has no column %.64q", name)
		case taken[slot]:
			return nil, fmt.Errorf("two columns are named %.64q: rename one", name)
		}
		matched[i], taken[slot] = slot, true
	}
	for i, c := range s.table.Columns {
		if !taken[i] && c.Generated == "" {
			return nil, fmt.Errorf("column %q of the table's definition is missing", c.Name)
		}
	}
	return matched, nil
}

// column returns the column in a slot. That of inner types is text.
func (s *slots) column(slot int) *model.Column {
	if slot < len(s.table.Columns) {
		return &s.table.Columns[slot]
	}
	return &model.Column{Name: s.table.Columns[slot-len(s.table.Columns)].Name + typesSuffix, Type: "longtext", Nullable: true}
}

func (s *slots) newCells() []cell { return make([]cell, 2*len(s.table.Columns)) }

func isRequired(c *model.Column) bool { return !c.Nullable && c.Generated == "" }

// parseRow makes a row of cells.
func parseRow(table *model.Table, cells []cell) (row model.Row, err error) {
	row = make(model.Row, len(table.Columns))
	for i := range row {
		c := &table.Columns[i]
		switch {
		case cells[i].present:
			row[i], err = parseValue(c, cells[i].text, cells[len(row)+i].text)
		case isRequired(c):
			err = fmt.Errorf("column %s is NOT NULL, and has no value", c.Name)
		default:
			row[i].Kind = model.Null
		}
		if err != nil {
			return nil, err
		}
	}
	return row, nil
}

func parseValue(c *model.Column, text, types string) (model.Value, error) {
	if c.Class() == model.JSON && nestsTooDeep(text) {
		return model.Value{}, fmt.Errorf("column %s nests over %d levels deep, which is the limit", c.Name, maxDepth)
	}
	value, err := c.Parse(text)
	if err == nil && types == "" && c.Class() == model.JSON {
		err = checkNumbers(c, text)
	}
	if err != nil || types == "" {
		return value, err
	}
	if value, err = typedDocument(text, types); err != nil {
		return value, fmt.Errorf("%s%s does not fit its document (%w): empty it if the document was edited", c.Name, typesSuffix, err)
	}
	return value, nil
}

// showRow fills the cells of a row, and refuses a value that they would not give back.
func showRow(table *model.Table, row model.Row, cells []cell) error {
	clear(cells)
	for i, value := range row {
		c := &table.Columns[i]
		if value.Kind != model.Present {
			if isRequired(c) {
				return fmt.Errorf("column %s is NOT NULL, and has no value", c.Name)
			}
			continue
		}
		text, err := c.Show(value)
		if err != nil {
			return err
		}
		class, types := c.Class(), ""
		if value.SQL != "" {
			if types = documentTypes(value); table.Index(c.Name+typesSuffix) >= 0 {
				return fmt.Errorf("column %s%s has the name that the inner types of %[1]s need: rename it with a rule", c.Name, typesSuffix)
			}
		}
		if !class.HoldsBytes() && !utf8.ValidString(text) {
			return fmt.Errorf("column %s holds bytes that are not text", c.Name)
		}
		// Numbers, bytes and text that was UTF-8 already are written as they are.
		if !class.IsNumeric() && !class.HoldsBytes() && (class != model.Text || text != value.Text) {
			if back, err := parseValue(c, text, types); err != nil {
				return fmt.Errorf("the value could not be read back from a file: %w", err)
			} else if back != value {
				return fmt.Errorf("column %s would be read back from %.60q as another value", c.Name, text)
			}
		}
		cells[i], cells[len(row)+i] = cell{text, true}, cell{types, types != ""}
	}
	return nil
}
