package message

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"binraft/applier/model"
)

// maxMilliScale is the finest DATETIME that is given in milliseconds.
const maxMilliScale = 3

func debeziumValue(buf []byte, c *column, v model.Value) (_ []byte, exact string, err error) {
	switch c.decimals {
	case decimalPrecise:
		buf, err = appendUnscaled(buf, c, v.Text)
		return buf, "", err
	case decimalString:
		return appendString(buf, v.Text), "", nil
	}
	switch c.class {
	case model.Integer, model.Year:
		buf = append(buf, v.Text...)
	case model.Float, model.Double, model.Decimal:
		buf, err = appendFloatColumn(buf, c, v.Text)
	case model.Bit:
		buf, err = appendBits(buf, c, v.Text)
	case model.Time:
		buf, err = appendMicroTime(buf, c, v.Text)
	case model.Date, model.DateTime, model.Timestamp:
		buf, exact = appendMoment(buf, c, v.Text)
	case model.Binary:
		buf = appendBase64(buf, []byte(v.Text))
	case model.Vector:
		buf, err = appendVector(buf, c, v.Text)
	case model.Geometry:
		buf, err = appendGeometry(buf, c, v.Text)
	default:
		return appendShown(buf, c, v)
	}
	return buf, exact, err
}

func malformed(c *column, text string) error {
	return fmt.Errorf("column %s holds %.100q, which is no %s", c.Name, text, c.SQLType())
}

// appendUnscaled appends a decimal's digits as the shortest big-endian two's complement.
func appendUnscaled(buf []byte, c *column, text string) ([]byte, error) {
	number, ok := new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10)
	if !ok {
		return buf, malformed(c, text)
	}
	negative := number.Sign() < 0
	if negative {
		number.Not(number)
	}
	data := number.FillBytes(make([]byte, number.BitLen()/8+1))
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return appendBase64(buf, data), nil
}

func appendBits(buf []byte, c *column, text string) ([]byte, error) {
	bits, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return buf, malformed(c, text)
	} else if c.Length <= 1 {
		return strconv.AppendBool(buf, bits != 0), nil
	}
	var data [8]byte
	binary.LittleEndian.PutUint64(data[:], bits)
	return appendBase64(buf, data[:(c.Length+7)/8]), nil
}

func appendMicroTime(buf []byte, c *column, text string) ([]byte, error) {
	span, err := time.ParseDuration(strings.Replace(strings.Replace(text, ":", "h", 1), ":", "m", 1) + "s")
	if err != nil {
		return buf, malformed(c, text)
	}
	return strconv.AppendInt(buf, span.Microseconds(), 10), nil
}

// appendMoment appends a date or a time. Like Debezium, it writes an invalid date as NULL, or as the epoch in a NOT NULL column.
func appendMoment(buf []byte, c *column, text string) (_ []byte, exact string) {
	layout := time.DateTime
	if c.class == model.Date {
		layout = time.DateOnly
	}
	moment, err := time.Parse(layout, text)
	if err != nil {
		if c.Nullable {
			return append(buf, "null"...), text
		}
		moment, exact, text = time.Unix(0, 0), text, "1970-01-01 00:00:00"
	}
	switch {
	case c.class == model.Timestamp:
		day, clock, _ := strings.Cut(text, " ")
		return append(append(append(append(append(buf, '"'), day...), 'T'), clock...), 'Z', '"'), exact
	case c.class == model.Date:
		const secondsPerDay = 24 * 60 * 60
		return strconv.AppendInt(buf, moment.Unix()/secondsPerDay, 10), exact
	case c.Scale <= maxMilliScale:
		return strconv.AppendInt(buf, moment.UnixMilli(), 10), exact
	}
	return strconv.AppendInt(buf, moment.UnixMicro(), 10), exact
}

func appendGeometry(buf []byte, c *column, stored string) ([]byte, error) {
	if len(stored) < sridBytes+wkbHeaderBytes {
		return buf, malformed(c, stored)
	}
	buf = append(buf, '{')
	if c.Type == "point" {
		x, y, err := pointOf(stored)
		if err != nil {
			return buf, malformed(c, stored)
		}
		buf = appendFloat(append(buf, `"x":`...), x, 64)
		buf = append(appendFloat(append(buf, `,"y":`...), y, 64), ',')
	}
	buf = appendBase64(append(buf, `"wkb":`...), []byte(stored[sridBytes:]))
	srid := binary.LittleEndian.Uint32([]byte(stored[:sridBytes]))
	return append(appendAny(append(buf, `,"srid":`...), orNull(srid)), '}'), nil
}
