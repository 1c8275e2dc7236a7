package read

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// alias names the table in every statement.
const alias = "t"

func qualified(c *model.Column) string { return alias + "." + sqllex.QuoteName(c.Name) }

// selection selects columns, and makes rows of the result.
type selection struct {
	columns []model.Column
	classes []model.Class
	probes  []jsondoc.Probe // one for each JSON column

	// Rows are carved from these, so that many share an allocation.
	text   strings.Builder
	values []model.Value
	// blockRows is how many rows the next block of values holds. It grows, so that few rows take little.
	blockRows int
}

func newSelection(columns []model.Column) *selection {
	s := &selection{columns: columns, classes: make([]model.Class, len(columns))}
	for i := range columns {
		if s.classes[i] = columns[i].Class(); s.classes[i] == model.JSON {
			s.probes = append(s.probes, jsondoc.Probe{})
		}
	}
	return s
}

// sql returns the statement up to its FROM: the columns, and then the types inside each JSON column.
func (s *selection) sql(conn *client.Bulk) string {
	var values, types []string
	for i := range s.columns {
		name := qualified(&s.columns[i])
		switch s.classes[i] {
		case model.Float, model.Double:
			name += "*1e0" // prints every digit, whatever the column declares, and keeps the sign of a zero
		case model.Bit, model.Enum, model.Set:
			name = "CAST(" + name + " AS UNSIGNED)"
		case model.JSON:
			probe := &s.probes[len(types)]
			probe.Legacy = isLegacy(conn)
			types = append(types, probe.SQL(name))
		}
		values = append(values, name)
	}
	return "SELECT " + strings.Join(append(values, types...), ",")
}

// isLegacy tells a server without JSON_TABLE.
func isLegacy(conn *client.Bulk) bool { return !conn.AtLeast(8, 0, 4) }

// row converts a row of the result. It returns jsondoc.ErrAskAgain if the next sql will do better.
func (s *selection) row(result [][]byte) (model.Row, error) {
	row := s.reserve(result)
	var again error
	documents := 0
	for i, class := range s.classes {
		if class == model.JSON {
			documents++
		}
		if result[i] == nil {
			row[i].Kind = model.Null
			continue
		}
		start := s.text.Len()
		err := s.write(class, result[i])
		if row[i] = model.Of(s.text.String()[start:]); class == model.JSON {
			row[i], err = s.probes[documents-1].Value(row[i].Text, result[len(row)+documents-1])
		}
		if errors.Is(err, jsondoc.ErrAskAgain) {
			again = err
		} else if err != nil {
			return nil, fmt.Errorf("column %s: %w", s.columns[i].Name, err)
		}
	}
	return row, again
}

// reserve returns an empty row, and makes room for its text.
func (s *selection) reserve(result [][]byte) model.Row {
	const blockBytes, blockValues, numberGrowth = 64 << 10, 2048, 4
	width := len(s.columns)
	if len(s.values) < width {
		s.blockRows = min(2*s.blockRows+1, blockValues/width+1)
		s.values = make([]model.Value, s.blockRows*width)
	}
	size := numberGrowth * width
	for _, data := range result[:width] {
		size += len(data)
	}
	if s.text.Cap()-s.text.Len() < size {
		s.text.Reset()
		s.text.Grow(max(1, min(s.blockRows, blockBytes/size)) * size)
	}
	row := s.values[:width:width]
	s.values = s.values[width:]
	return row
}

func (s *selection) write(class model.Class, data []byte) error {
	switch class {
	case model.Integer, model.Decimal, model.Year:
		for len(data) > 1 && data[0] == '0' && data[1] != '.' { // ZEROFILL
			data = data[1:]
		}
	case model.Float, model.Double:
		number, err := strconv.ParseFloat(string(bytes.TrimSpace(data)), 64)
		if err != nil {
			return err
		}
		bits := 64
		if class == model.Float {
			bits = 32
		}
		var room [32]byte
		s.text.Write(strconv.AppendFloat(room[:0], number, 'g', -1, bits))
		return nil
	}
	s.text.Write(data)
	return nil
}
