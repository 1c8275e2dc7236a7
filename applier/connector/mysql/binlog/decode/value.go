package decode

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc/packed"
)

// column is a field with what its definition adds.
type column struct {
	field
	unsigned bool
	// verbatim tells that the value is its bytes, less any trailing space, and filled with zeros up to padTo.
	verbatim bool
	space    []byte
	padTo    int
	// textSize is the most that the value's text takes beyond verbatim bytes.
	textSize int
}

func newColumn(f field, defined *model.Column) column {
	const longestDouble, signAndPoint = 24, 3
	c := column{field: f, unsigned: defined.Unsigned}
	switch class := defined.Class(); {
	case defined.Type == "char":
		c.verbatim, c.space = true, space(defined.Charset)
	case defined.Type == "binary":
		c.verbatim, c.padTo, c.textSize = true, f.length, f.length
	case class == model.Text || class.HoldsBytes():
		c.verbatim = true
	case class == model.Decimal:
		c.textSize = f.length + signAndPoint
	case class == model.Float || class == model.Double:
		c.textSize = longestDouble
	case class.IsTemporal():
		c.textSize = len(time.DateTime) + 1 + f.scale
	case class != model.JSON:
		c.textSize = f.size*5/2 + 2
	}
	return c
}

func space(charset string) []byte {
	switch charset {
	case "ucs2", "utf16":
		return []byte{0, ' '}
	case "utf16le":
		return []byte{' ', 0}
	case "utf32":
		return []byte{0, 0, 0, ' '}
	}
	return []byte{' '}
}

// write adds the text of a value that is not JSON.
func (c *column) write(text *strings.Builder, data []byte) {
	if !c.verbatim {
		var room [96]byte
		text.Write(c.appendText(room[:0], data))
		return
	}
	for c.space != nil && bytes.HasSuffix(data, c.space) {
		data = data[:len(data)-len(c.space)]
	}
	text.Write(data)
	for range c.padTo - len(data) {
		text.WriteByte(0)
	}
}

func (c *column) appendText(text, data []byte) []byte {
	switch c.code {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return packed.AppendDecimal(text, data, c.length, c.scale)
	case mysql.MYSQL_TYPE_BIT:
		return strconv.AppendUint(text, packed.BigEndian(data), 10)
	case mysql.MYSQL_TYPE_TIME2:
		// The whole value is one signed number, so that the fraction of a negative time borrows from its seconds.
		number := int64(packed.BigEndian(data)) - 1<<(8*len(data)-1)
		size, fractionBits := max(number, -number), 8*(len(data)-3)
		m := packed.Time(size >> fractionBits << packed.FractionBits)
		m.Negative, m.Micros = number < 0, micros(uint64(size)&(1<<fractionBits-1), len(data)-3)
		return m.AppendTime(text, c.scale)
	case mysql.MYSQL_TYPE_DATETIME2:
		const sign = 1 << 39
		m := packed.DateTime(int64(packed.BigEndian(data[:5])&^sign) << packed.FractionBits)
		m.Micros = micros(packed.BigEndian(data[5:]), len(data)-5)
		return m.AppendDateTime(text, c.scale)
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return sinceEpoch(packed.BigEndian(data[:4]), micros(packed.BigEndian(data[4:]), len(data)-4)).AppendDateTime(text, c.scale)
	}
	bits := packed.LittleEndian(data)
	switch c.code {
	case mysql.MYSQL_TYPE_FLOAT:
		return strconv.AppendFloat(text, float64(math.Float32frombits(uint32(bits))), 'g', -1, 32)
	case mysql.MYSQL_TYPE_DOUBLE:
		return strconv.AppendFloat(text, math.Float64frombits(bits), 'g', -1, 64)
	case mysql.MYSQL_TYPE_DATE:
		return packed.Moment{Year: bits >> 9, Month: bits >> 5 & 15, Day: bits & 31}.AppendDate(text)
	case mysql.MYSQL_TYPE_TIMESTAMP: // this and the next two are the formats from before MySQL 5.6
		return sinceEpoch(bits, 0).AppendDateTime(text, 0)
	case mysql.MYSQL_TYPE_DATETIME:
		return packed.Moment{Year: bits / 1e10, Month: bits / 1e8 % 100, Day: bits / 1e6 % 100,
			Hour: bits / 1e4 % 100, Minute: bits / 100 % 100, Second: bits % 100}.AppendDateTime(text, 0)
	case mysql.MYSQL_TYPE_TIME:
		number := packed.Signed(bits, len(data))
		size := uint64(max(number, -number))
		return packed.Moment{Negative: number < 0, Hour: size / 1e4, Minute: size / 100 % 100, Second: size % 100}.AppendTime(text, 0)
	case mysql.MYSQL_TYPE_YEAR:
		if bits != 0 {
			bits += 1900
		}
	case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
	default:
		if !c.unsigned {
			return strconv.AppendInt(text, packed.Signed(bits, len(data)), 10)
		}
	}
	return strconv.AppendUint(text, bits, 10)
}

// micros scales a fraction of a second that has two digits for each of its bytes.
func micros(fraction uint64, size int) uint64 { return fraction * [...]uint64{0, 10_000, 100, 1}[size] }

func sinceEpoch(seconds, micros uint64) packed.Moment {
	if seconds == 0 {
		return packed.Moment{Micros: micros}
	}
	at := time.Unix(int64(seconds), 0).UTC()
	year, month, day := at.Date()
	return packed.Moment{Year: uint64(year), Month: uint64(month), Day: uint64(day),
		Hour: seconds / 3600 % 24, Minute: seconds / 60 % 60, Second: seconds % 60, Micros: micros}
}
