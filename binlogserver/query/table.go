package query

import (
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	binaryCollation = 63
	textCollation   = 45 // utf8mb4_general_ci, which clients of every version know
	floatingScale   = 31
	nullCell        = 0xfb
)

// table is a result set in the text protocol. It does not use go-mysql's
// builder, which needs a row to learn a column's type from.
type table struct {
	fields []*mysql.Field
	rows   []mysql.RowData
	size   int // of all rows, in bytes
}

// newTable takes column names, of which those that start with # hold integers.
func newTable(columns ...string) *table {
	t := &table{}
	for _, column := range columns {
		if name, isInteger := strings.CutPrefix(column, "#"); isInteger {
			t.addColumn(name, integer(0))
		} else {
			t.addColumn(name, text(""))
		}
	}
	return t
}

// addColumn adds a column with the type of sample.
func (t *table) addColumn(name string, sample value) {
	f := &mysql.Field{Name: []byte(name), Charset: binaryCollation, Flag: mysql.BINARY_FLAG}
	switch sample.kind {
	case integerKind:
		f.Type, f.ColumnLength = mysql.MYSQL_TYPE_LONGLONG, 21
		// Connectors map an unsigned BIGINT to a big-number type, so only a
		// value that needs it is marked.
		if !sample.exact().Num().IsInt64() {
			f.Flag |= mysql.UNSIGNED_FLAG
		}
	case decimalKind:
		f.Type, f.Decimal = mysql.MYSQL_TYPE_NEWDECIMAL, uint8(sample.scale())
	case doubleKind:
		f.Type, f.Decimal = mysql.MYSQL_TYPE_DOUBLE, floatingScale
	case datetimeKind:
		f.Type, f.Decimal = mysql.MYSQL_TYPE_DATETIME, uint8(sample.scale())
	case timeKind:
		f.Type, f.Decimal = mysql.MYSQL_TYPE_TIME, uint8(sample.scale())
	case binaryKind:
		f.Type, f.Decimal = mysql.MYSQL_TYPE_VAR_STRING, floatingScale
	default:
		f.Type, f.Decimal, f.Charset, f.Flag = mysql.MYSQL_TYPE_VAR_STRING, floatingScale, textCollation, 0
	}
	t.fields = append(t.fields, f)
}

func (t *table) addRow(cells ...value) {
	var row mysql.RowData
	for i, cell := range cells {
		if cell.isNull() {
			row = append(row, nullCell)
			continue
		}
		row = append(mysql.AppendLengthEncodedInteger(row, uint64(len(cell.text))), cell.text...)
		// Clients divide a text column's length by the widest character's.
		f, width := t.fields[i], uint32(len(cell.text))
		if f.Charset == textCollation {
			width *= 4
		}
		f.ColumnLength = max(f.ColumnLength, width)
	}
	t.rows = append(t.rows, row)
	t.size += len(row)
}

func (t *table) result() *mysql.Result {
	return mysql.NewResult(&mysql.Resultset{Fields: t.fields, RowDatas: t.rows})
}
