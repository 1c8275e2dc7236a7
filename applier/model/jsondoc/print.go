package jsondoc

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model/jsondoc/packed"
)

// printer turns a binary document into text.
type printer struct {
	text  []byte
	typed []typedScalar
	// budget is the document's bytes that have not been printed yet. A malformed one whose entries share their data runs out of it.
	budget int
}

func (p *printer) print(n node, depth int) (err error) {
	if n.isObject() || n.isArray() {
		return p.container(n, depth+1)
	}
	start := len(p.text)
	kind, err := p.scalar(n)
	if err == nil && !kind.survivesParsing(p.text[start:]) {
		p.typed = append(p.typed, typedScalar{start, kind})
	}
	return err
}

func (p *printer) container(n node, depth int) (err error) {
	const leastEntryBytes = 3
	var c container
	if n.edited != nil {
		c.count = len(*n.edited)
	} else if c, err = n.container(); err != nil {
		return err
	}
	brackets := "[]"
	if n.isObject() {
		brackets = "{}"
	}
	p.text = append(p.text, brackets[0])
	for i := range c.count {
		var m member
		if n.edited != nil {
			m = (*n.edited)[i]
		} else if m, err = c.member(i); err != nil {
			return err
		}
		if p.budget -= leastEntryBytes + len(m.key); p.budget < 0 || depth > maxDepth {
			return errDamaged
		}
		if i > 0 {
			p.text = append(p.text, ", "...)
		}
		if n.isObject() {
			p.text = append(AppendString(p.text, m.key), ": "...)
		}
		if err := p.print(m.node, depth); err != nil {
			return err
		}
	}
	p.text = append(p.text, brackets[1])
	return nil
}

func (p *printer) scalar(n node) (kind, error) {
	var size int
	switch n.form {
	case stringType:
		text, err := p.counted(n.data)
		p.text = AppendString(p.text, text)
		return plain, err
	case opaqueType:
		return p.opaque(n.data)
	case literalType:
		if len(n.data) == 0 || n.data[0] > 2 {
			return plain, errDamaged
		}
		p.text = append(p.text, [...]string{"null", "true", "false"}[n.data[0]]...)
		return plain, nil
	case int16Type, uint16Type:
		size = 2
	case int32Type, uint32Type:
		size = 4
	case int64Type, uint64Type, doubleType:
		size = 8
	}
	if size == 0 || len(n.data) < size {
		return plain, errDamaged
	}
	bits := packed.LittleEndian(n.data[:size])
	switch n.form {
	case doubleType:
		number := math.Float64frombits(bits)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return plain, errDamaged
		}
		p.text = AppendDouble(p.text, number)
		return double, nil
	case uint16Type, uint32Type, uint64Type:
		p.text = strconv.AppendUint(p.text, bits, 10)
		return unsigned, nil
	}
	p.text = strconv.AppendInt(p.text, packed.Signed(bits, size), 10)
	return signed, nil
}

func (p *printer) counted(data []byte) ([]byte, error) {
	data, err := counted(data)
	if p.budget -= len(data); p.budget < 0 {
		return nil, errDamaged
	}
	return data, err
}

// opaque prints a value of one of SQL's own types.
func (p *printer) opaque(data []byte) (kind, error) {
	if len(data) == 0 {
		return plain, errDamaged
	}
	fieldType := data[0]
	data, err := p.counted(data[1:])
	if err != nil {
		return plain, err
	}
	switch fieldType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		if len(data) < 2 || data[1] > data[0] || len(data)-2 != packed.DecimalSize(int(data[0]), int(data[1])) || len(data) == 2 {
			return plain, errDamaged
		}
		p.text = packed.AppendDecimal(p.text, data[2:], int(data[0]), int(data[1]))
		return decimal, nil
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		if len(data) != 8 {
			return plain, errDamaged
		}
		return p.temporal(fieldType, int64(binary.LittleEndian.Uint64(data))), nil
	}
	p.text = appendOpaque(p.text, fieldType, data)
	return opaque, nil
}

func (p *printer) temporal(fieldType byte, bits int64) (k kind) {
	const scale = 6
	p.text = append(p.text, '"')
	switch fieldType {
	case mysql.MYSQL_TYPE_DATE:
		k, p.text = date, packed.DateTime(bits).AppendDate(p.text)
	case mysql.MYSQL_TYPE_TIME:
		k, p.text = clock, packed.Time(bits).AppendTime(p.text, scale)
	case mysql.MYSQL_TYPE_DATETIME:
		k, p.text = dateTime, packed.DateTime(bits).AppendDateTime(p.text, scale)
	default:
		k, p.text = timestamp, packed.DateTime(bits).AppendDateTime(p.text, scale)
	}
	p.text = append(p.text, '"')
	return k
}

const opaquePrefix = `"base64:type`

func appendOpaque(text []byte, fieldType byte, data []byte) []byte {
	const lineBytes = 57
	text = append(strconv.AppendUint(append(text, opaquePrefix...), uint64(fieldType), 10), ':')
	for ; len(data) > lineBytes; data = data[lineBytes:] {
		text = append(base64.StdEncoding.AppendEncode(text, data[:lineBytes]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(text, data), '"')
}

// The bytes that have an escape of one letter, and those letters.
const escapedBytes, escapeLetters = "\"\\\b\f\n\r\t", `"\bfnrt`

// AppendString appends text as a JSON string, with the escapes that MySQL prints.
func AppendString[Text string | []byte](text []byte, raw Text) []byte {
	const hex = "0123456789abcdef"
	text = append(text, '"')
	start := 0
	for i := range len(raw) {
		b := raw[i]
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		text, start = append(append(text, raw[start:i]...), '\\'), i+1
		if known := strings.IndexByte(escapedBytes, b); known >= 0 {
			text = append(text, escapeLetters[known])
		} else {
			text = append(text, 'u', '0', '0', hex[b>>4], hex[b&15])
		}
	}
	return append(append(text, raw[start:]...), '"')
}

// AppendDouble prints the fewest digits that give the number back, with an exponent where MySQL uses one.
func AppendDouble(text []byte, number float64) []byte {
	size, whole := math.Abs(number), number == math.Trunc(number)
	if size == 0 || size >= 1e-15 && (size < 1e15 || !whole) {
		if text = strconv.AppendFloat(text, number, 'f', -1, 64); whole {
			text = append(text, ".0"...)
		}
		return text
	}
	text = strconv.AppendFloat(text, number, 'e', -1, 64)
	if sign := bytes.LastIndexByte(text, 'e') + 1; text[sign] == '+' {
		text = append(text[:sign], text[sign+1:]...)
	}
	return text
}
