package files

import (
	"cmp"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"binraft/applier/model"
)

const (
	// definitionKey names the CREATE TABLE in a Parquet file's metadata.
	definitionKey = "binraft.definition"
	// rowGroupBytes bounds what is held in memory before it is written.
	rowGroupBytes = 32 << 20
	secondsPerDay = 24 * 60 * 60
	// portableDigits is the widest DECIMAL of Spark, Hive and DuckDB. The first two refuse a wider one, and DuckDB rounds it.
	portableDigits = 38
)

// orderedGroup keeps fields in the table's order. A Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// parquetEncoder turns a cell's text into a value of its column's type.
type parquetEncoder func(text string) (parquet.Value, error)

func (w *Writer) writeParquet(out io.Writer, definition string, fields []field, marks []byte, rows rowSource) error {
	options := []parquet.WriterOption{
		// The library's defaults are pages of version 2, and delta-encoded strings, which Spark 2 refuses.
		parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain), parquet.Compression(&parquet.Snappy),
		parquet.KeyValueMetadata(definitionKey, definition), parquet.WriteBufferSize(0),
	}
	root, encoders := orderedGroup{Group: parquet.Group{}}, make([]parquetEncoder, len(fields))
	for i, f := range fields {
		node, encoder := parquetType(f.Column, &w.options)
		if i < len(marks) && marks[i]&needsText != 0 {
			node, encoder = parquet.String(), encodeBytes
		}
		if node.Type().Kind() == parquet.ByteArray && (f.Length == 0 || f.Length > 1024) {
			// Statistics would repeat whole values in the footer.
			options = append(options, parquet.SkipPageBounds(f.Name), parquet.SkipPageStatistics(f.Name))
		}
		if !isRequired(f.Column) {
			node = parquet.Optional(node)
		}
		root.Group[f.Name], encoders[i] = node, encoder
		root.fields = append(root.fields, parquet.Group{f.Name: node}.Fields()...)
	}
	// Each column has a page buffer, and those of a wide table must not add up to more than a row group.
	options = append(options, parquet.PageBufferSize(min(parquet.DefaultPageBufferSize, rowGroupBytes/len(fields))))
	sink := &parquetSink{out: out}
	writer := parquet.NewGenericWriter[any](sink, append(options, parquet.NewSchema("row", root))...)
	row, held := []parquet.Row{make(parquet.Row, len(fields))}, 0
	err := rows(func(cells []cell) (err error) {
		for i, f := range fields {
			c, value, level := cells[f.slot], parquet.NullValue(), 0
			if c.present {
				if value, err = encoders[i](c.text); err != nil {
					return fmt.Errorf("column %s: %w", f.Name, err)
				} else if !isRequired(f.Column) {
					level = 1
				}
			}
			row[0][i], held = value.Level(0, level, i), held+len(c.text)+4
		}
		if _, err := writer.WriteRows(row); err != nil || held < rowGroupBytes {
			return err
		}
		held = 0
		return writer.Flush()
	})
	if err != nil {
		return err
	}
	return sink.finish(writer)
}

// parquetHolds tells whether a value fits its column's own type. A zero date does not, nor a TIME that is no time of day.
func parquetHolds(c *model.Column, text string) bool {
	class := c.Class()
	if !class.IsTemporal() {
		return true
	}
	_, err := parseMoment(class, text)
	return err == nil
}

func parseMoment(class model.Class, text string) (time.Time, error) {
	switch class {
	case model.Date:
		return time.Parse(time.DateOnly, text)
	case model.Time:
		text = "1970-01-01 " + text
	}
	return time.Parse(time.DateTime, text)
}

func encodeBytes(text string) (parquet.Value, error) {
	return parquet.ByteArrayValue([]byte(text)), nil
}

// encodeInt96 is the inverse of decodeInt96.
func encodeInt96(text string) (parquet.Value, error) {
	moment, err := time.Parse(time.DateTime, text)
	midnight := moment.Truncate(secondsPerDay * time.Second)
	nanos := moment.Sub(midnight).Nanoseconds()
	return parquet.Int96Value(deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(midnight.Unix()/secondsPerDay + julianEpoch)}), err
}

// parquetType keeps to the types that Spark and Hive have, unless the options ask for Parquet's own.
func parquetType(c *model.Column, o *options) (parquet.Node, parquetEncoder) {
	class, native := c.Class(), o.types == "native"
	micros := func(text string) (parquet.Value, error) {
		moment, err := parseMoment(class, text)
		return parquet.Int64Value(moment.UnixMicro()), err
	}
	switch class {
	case model.Integer, model.Bit, model.Year:
		return integerType(c, native)
	case model.Decimal:
		if native || c.Length <= portableDigits {
			return decimalType(c)
		}
	case model.Float:
		return parquet.Leaf(parquet.FloatType), func(text string) (parquet.Value, error) {
			number, err := strconv.ParseFloat(text, 32)
			return parquet.FloatValue(float32(number)), err
		}
	case model.Double:
		return parquet.Leaf(parquet.DoubleType), func(text string) (parquet.Value, error) {
			number, err := strconv.ParseFloat(text, 64)
			return parquet.DoubleValue(number), err
		}
	case model.Date:
		return parquet.Date(), func(text string) (parquet.Value, error) {
			day, err := parseMoment(class, text)
			return parquet.Int32Value(int32(day.Unix() / secondsPerDay)), err
		}
	case model.Time:
		if native {
			return parquet.TimeAdjusted(parquet.Microsecond, false), micros
		}
	case model.DateTime, model.Timestamp:
		if o.timestamps == "int96" {
			return parquet.Leaf(parquet.Int96Type), encodeInt96
		}
		return parquet.TimestampAdjusted(parquet.Microsecond, class == model.Timestamp), micros
	case model.JSON:
		return parquet.JSON(), encodeBytes
	case model.Binary, model.Geometry, model.Vector:
		return parquet.Leaf(parquet.ByteArrayType), encodeBytes
	}
	return parquet.String(), encodeBytes
}

// integerType gives an unsigned number a wider signed type, unless native is set.
func integerType(c *model.Column, native bool) (parquet.Node, parquetEncoder) {
	bits, unsigned := cmp.Or(c.TypeInfo().Bits, 64), c.Unsigned || c.Type == "bit"
	switch {
	case c.Class() == model.Year:
		bits = 16
	case bits == 24:
		bits = 32 // Parquet has no MEDIUMINT
	case native || !unsigned || c.Type == "bit" && c.Length < 64:
	case bits < 64:
		bits *= 2
	default:
		return decimalType(&model.Column{Type: "decimal", Length: len("18446744073709551615")})
	}
	value := func(number int64) parquet.Value {
		if bits == 64 {
			return parquet.Int64Value(number)
		}
		return parquet.Int32Value(int32(number))
	}
	if native && unsigned {
		return parquet.Uint(bits), func(text string) (parquet.Value, error) {
			number, err := strconv.ParseUint(text, 10, bits)
			return value(int64(number)), err
		}
	}
	return parquet.Int(bits), func(text string) (parquet.Value, error) {
		number, err := strconv.ParseInt(text, 10, bits)
		return value(number), err
	}
}

// decimalType keeps the digits as a big-endian number in two's complement, of the fewest bytes that hold them all.
func decimalType(c *model.Column) (parquet.Node, parquetEncoder) {
	size := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.Length)), nil).BitLen()/8 + 1
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	return parquet.Decimal(c.Scale, c.Length, parquet.FixedLenByteArrayType(size)), func(text string) (parquet.Value, error) {
		whole, fraction, _ := strings.Cut(text, ".")
		number, valid := new(big.Int).SetString(whole+fraction+strings.Repeat("0", max(0, c.Scale-len(fraction))), 10)
		if !valid || len(fraction) > c.Scale || number.BitLen() >= 8*size {
			return parquet.Value{}, fmt.Errorf("%s is no %s", text, c.SQLType())
		}
		return parquet.FixedLenByteArrayValue(number.Mod(number, modulus).FillBytes(make([]byte, size))), nil
	}
}
