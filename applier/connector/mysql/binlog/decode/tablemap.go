// Package decode turns the binlog's table-map and rows events into the applier's
// changes. What the log does not say of a column comes from the table's definition.
package decode

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc/packed"
	"binraft/internal/mysql/fields"
)

const (
	tableIDSize = 6
	// typedArray is the type of the hidden column of a multi-valued index.
	typedArray = 20
)

// TableMap is the event that tells how the rows of a table are laid out.
type TableMap struct {
	ID   uint64
	Name model.Name

	fields   []field
	nullable bitmap
	optional []byte // what binlog_row_metadata adds
}

// field is a column as the log describes it.
type field struct {
	// code is MySQL's number for the type, with ENUM and SET told from CHAR.
	code byte
	// A value is size bytes, or follows a length of prefix bytes.
	size, prefix int
	// length is the most bytes of a CHAR or VARCHAR, the digits of a DECIMAL or the bits of a BIT.
	length, scale int
}

type bitmap []byte

func (b bitmap) has(i int) bool { return b[i>>3]>>(i&7)&1 != 0 }

func bitmapSize(bits int) uint64 { return uint64(bits+7) / 8 }

// TableID returns the id in the body of a table-map or rows event.
func TableID(body []byte) uint64 { return packed.LittleEndian(body[:min(len(body), tableIDSize)]) }

// ParseTableMap reads the body of an event, without header and checksum. It keeps no reference to it.
func ParseTableMap(body []byte) (*TableMap, error) {
	const flagsSize = 2
	in := fields.Reader{Rest: body}
	m := &TableMap{ID: in.Fixed(tableIDSize)}
	in.Take(flagsSize)
	for _, name := range [...]*string{&m.Name.Schema, &m.Name.Table} {
		*name = string(in.Take(in.Packed()))
		in.Take(1) // a NUL
	}
	codes := in.Take(in.Packed())
	metadata := fields.Reader{Rest: in.Take(in.Packed())}
	m.nullable = append(m.nullable, in.Take(bitmapSize(len(codes)))...)
	m.optional = append(m.optional, in.Rest...)
	m.fields = make([]field, len(codes))
	for i, code := range codes {
		m.fields[i] = parseField(code, &metadata)
	}
	if in.Failed || len(codes) == 0 {
		return nil, errors.New("a table-map event is cut short")
	}
	// A table with an unknown type is refused only if a job selects it.
	if metadata.Failed && m.unreadable() < 0 {
		return nil, fmt.Errorf("the table-map event of %s is cut short", m.Name)
	}
	return m, nil
}

// unreadable returns the first column whose values have no known size, or -1.
func (m *TableMap) unreadable() int {
	const mostScale, mostPrefix, mostBytes = 6, 4, 8
	for i, f := range m.fields {
		if f.size+f.prefix == 0 || f.prefix > mostPrefix || f.code != mysql.MYSQL_TYPE_NEWDECIMAL && (f.size > mostBytes || f.scale > mostScale) {
			return i
		}
	}
	return -1
}

func parseField(code byte, metadata *fields.Reader) field {
	f := field{code: code}
	next := func() int { return int(metadata.Fixed(1)) }
	fraction := func(whole int) {
		f.scale = next()
		f.size = whole + (f.scale+1)/2
	}
	switch code {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_YEAR:
		f.size = 1
	case mysql.MYSQL_TYPE_SHORT:
		f.size = 2
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME:
		f.size = 3
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_TIMESTAMP:
		f.size = 4
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DATETIME:
		f.size = 8
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		f.size = next()
	case mysql.MYSQL_TYPE_TIME2:
		fraction(3)
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		fraction(4)
	case mysql.MYSQL_TYPE_DATETIME2:
		fraction(5)
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		if f.length, f.scale = next(), next(); f.scale <= f.length {
			f.size = packed.DecimalSize(f.length, f.scale)
		}
	case mysql.MYSQL_TYPE_BIT:
		f.length = next() + 8*next()
		f.size = int(bitmapSize(f.length))
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_VECTOR:
		f.prefix = next()
	case mysql.MYSQL_TYPE_VARCHAR:
		f.setLength(int(metadata.Fixed(2)))
	case mysql.MYSQL_TYPE_STRING:
		// The real type lends two of its bits, inverted, to a length over 255.
		const lent = 0x30
		realCode, low := next(), next()
		if f.code = byte(realCode | lent); f.code == mysql.MYSQL_TYPE_ENUM || f.code == mysql.MYSQL_TYPE_SET {
			f.size = low
		} else if f.code == mysql.MYSQL_TYPE_STRING {
			f.setLength(^realCode&lent<<4 | low)
		}
	case typedArray:
		f.prefix = 4
		if element := byte(next()); element == mysql.MYSQL_TYPE_VARCHAR {
			metadata.Take(3)
		} else if element != typedArray {
			parseField(element, metadata)
		}
	}
	return f
}

func (f *field) setLength(bytes int) {
	if f.length, f.prefix = bytes, 1; bytes > 255 {
		f.prefix = 2
	}
}
