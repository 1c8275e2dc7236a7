package files

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// parquetDecoder returns a value as a cell's text.
type parquetDecoder func(parquet.Value) string

const (
	momentLayout = time.DateTime + ".999999999"
	// julianEpoch is the Julian number of 1970-01-01.
	julianEpoch = 2440588
)

func decodeBytes(v parquet.Value) string { return string(v.ByteArray()) }

func logicalType(t parquet.Type) format.LogicalTypeValue {
	if logical := t.LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

// nearestType returns the MySQL type for a leaf of a Parquet schema.
func nearestType(t parquet.Type, element *format.SchemaElement) (string, parquetDecoder, error) {
	// The library gives these two as plain bytes.
	if _, half := element.LogicalType.Value.(*format.Float16Type); half && t.Length() == 2 {
		return "float", decodeFloat16, nil
	} else if converted := t.ConvertedType(); converted != nil && *converted == deprecated.Interval {
		return "json", decodeInterval, nil
	}
	switch logical := logicalType(t).(type) {
	case *format.StringType, *format.EnumType, *format.NullType:
		return "longtext", decodeBytes, nil
	case *format.JsonType:
		return "json", decodeBytes, nil
	case *format.UUIDType:
		return "char(36)", func(v parquet.Value) string { return uuid.UUID(v.ByteArray()).String() }, nil
	case *format.IntType:
		return nearestInteger(logical)
	case *format.DecimalType:
		return nearestDecimal(int(logical.Precision), int(logical.Scale))
	case *format.DateType:
		return "date", func(v parquet.Value) string {
			return time.Unix(int64(v.Int32())*secondsPerDay, 0).UTC().Format(time.DateOnly)
		}, nil
	case *format.TimeType:
		return "time(6)", func(v parquet.Value) string {
			// DuckDB's day ends with 24:00:00.
			return strings.TrimPrefix(strings.Replace(sinceEpoch(v, logical.Unit), "1970-01-02 00", "24", 1), "1970-01-01 ")
		}, nil
	case *format.TimestampType:
		// A TIMESTAMP would end in 2038.
		return "datetime(6)", func(v parquet.Value) string { return sinceEpoch(v, logical.Unit) }, nil
	case nil, *format.BsonType, *format.GeometryType, *format.GeographyType:
		sqlType, decoder := physicalType(t.Kind())
		return sqlType, decoder, nil
	default:
		return "", nil, fmt.Errorf("its type %s is not supported: write it as another", logical)
	}
}

func physicalType(kind parquet.Kind) (string, parquetDecoder) {
	signed := func(v parquet.Value) string { return strconv.FormatInt(integerOf(v), 10) }
	switch kind {
	case parquet.Boolean:
		return "tinyint(1)", func(v parquet.Value) string {
			if v.Boolean() {
				return "1"
			}
			return "0"
		}
	case parquet.Int32:
		return "int", signed
	case parquet.Int64:
		return "bigint", signed
	case parquet.Int96:
		return "datetime(6)", decodeInt96
	case parquet.Float:
		return "float", func(v parquet.Value) string { return strconv.FormatFloat(float64(v.Float()), 'g', -1, 32) }
	case parquet.Double:
		return "double", func(v parquet.Value) string { return strconv.FormatFloat(v.Double(), 'g', -1, 64) }
	}
	return "longblob", decodeBytes
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

// decodeInt96 reads the timestamp of Hive and Spark: the nanoseconds of a day, and its Julian number.
func decodeInt96(v parquet.Value) string {
	raw := v.ByteArray()
	day := int64(binary.LittleEndian.Uint32(raw[8:])) - julianEpoch
	return time.Unix(day*secondsPerDay, int64(binary.LittleEndian.Uint64(raw))).UTC().Format(momentLayout)
}

// decodeFloat16 reads IEEE 754's half precision, each value of which a FLOAT holds exactly.
func decodeFloat16(v parquet.Value) string {
	bits := binary.LittleEndian.Uint16(v.ByteArray())
	exponent, fraction := int(bits>>10&0x1F), float64(bits&0x3FF)
	number := math.Ldexp(0x400+fraction, exponent-25)
	switch {
	case exponent == 0:
		number = math.Ldexp(fraction, -24)
	case exponent == 0x1F && fraction == 0:
		number = math.Inf(1)
	case exponent == 0x1F:
		number = math.NaN()
	}
	if bits>>15 != 0 {
		number = -number
	}
	return strconv.FormatFloat(number, 'g', -1, 32)
}

func decodeInterval(v parquet.Value) string {
	raw, order := v.ByteArray(), binary.LittleEndian
	return fmt.Sprintf(`{"months":%d,"days":%d,"milliseconds":%d}`, order.Uint32(raw), order.Uint32(raw[4:]), order.Uint32(raw[8:]))
}

func sinceEpoch(v parquet.Value, unit format.TimeUnit) string {
	moment := time.Unix(0, integerOf(v))
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		moment = time.UnixMilli(integerOf(v))
	case *format.MicroSeconds:
		moment = time.UnixMicro(integerOf(v))
	}
	return moment.UTC().Format(momentLayout)
}

func nearestInteger(logical *format.IntType) (string, parquetDecoder, error) {
	sqlType, known := map[int8]string{8: "tinyint", 16: "smallint", 32: "int", 64: "bigint"}[logical.BitWidth]
	if !known {
		return "", nil, fmt.Errorf("it is an integer of %d bits", logical.BitWidth)
	} else if logical.IsSigned {
		_, decoder := physicalType(parquet.Int64)
		return sqlType, decoder, nil
	}
	return sqlType + " unsigned", func(v parquet.Value) string {
		if v.Kind() == parquet.Int32 {
			return strconv.FormatUint(uint64(v.Uint32()), 10)
		}
		return strconv.FormatUint(v.Uint64(), 10)
	}, nil
}

func nearestDecimal(precision, scale int) (string, parquetDecoder, error) {
	const maxDigits, maxBytes = 100, 64
	if precision < 1 || precision > maxDigits || scale < 0 || scale > precision {
		return "", nil, fmt.Errorf("it is a DECIMAL(%d,%d): want 1 to %d digits, and a scale within them", precision, scale, maxDigits)
	}
	sqlType := fmt.Sprintf("decimal(%d,%d)", precision, scale)
	if precision > 65 || scale > 30 {
		sqlType = "longtext"
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return sqlType, func(v parquet.Value) string {
		number := new(big.Int)
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			number.SetInt64(integerOf(v))
		} else if raw := v.ByteArray(); len(raw) > maxBytes {
			return fmt.Sprintf("a number of %d bytes", len(raw)) // which no DECIMAL parses
		} else if number.SetBytes(raw); len(raw) > 0 && raw[0] >= 0x80 {
			number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		return new(big.Rat).SetFrac(number, unit).FloatString(scale)
	}, nil
}
