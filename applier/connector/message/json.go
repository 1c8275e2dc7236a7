package message

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"

	"binraft/applier/model"
)

// appendString appends UTF-8 text as a JSON string. Unlike MySQL, it has short escapes only for \n and \t.
func appendString(buf []byte, text string) []byte {
	buf = append(buf, '"')
	start := 0
	for i := 0; i < len(text); i++ {
		for len(text)-i > 8 && isPlain(text[i:i+8]) {
			i += 8
		}
		if b := text[i]; b < ' ' || b == '"' || b == '\\' {
			buf, start = appendEscape(append(buf, text[start:i]...), b), i+1
		}
	}
	return append(append(buf, text[start:]...), '"')
}

// isPlain tells whether none of eight bytes needs an escape. A subtraction sets the high bit of a byte that is below what it takes away.
func isPlain(eight string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	word := binary.LittleEndian.Uint64([]byte(eight))
	return ((word-' '*ones)|((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&^word&highs == 0
}

func appendEscape(buf []byte, b byte) []byte {
	switch b {
	case '"', '\\':
		return append(buf, '\\', b)
	case '\n':
		return append(buf, `\n`...)
	case '\t':
		return append(buf, `\t`...)
	}
	return hex.AppendEncode(append(buf, `\u00`...), []byte{b})
}

// appendLatin1 appends bytes as a JSON string with one character for each byte.
func appendLatin1(buf []byte, data string) []byte {
	buf = append(buf, '"')
	for i := range len(data) {
		switch b := data[i]; {
		case b >= 0x80:
			buf = append(buf, 0xC0|b>>6, 0x80|b&0x3F)
		case b < ' ' || b == '"' || b == '\\':
			buf = appendEscape(buf, b)
		default:
			buf = append(buf, b)
		}
	}
	return append(buf, '"')
}

func appendBase64(buf, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(buf, '"'), data), '"')
}

func appendShown(buf []byte, c *column, v model.Value) ([]byte, string, error) {
	text, err := c.Show(v)
	return appendString(buf, text), "", err
}

func appendInt(buf []byte, field string, number int64) []byte {
	return strconv.AppendInt(append(buf, field...), number, 10)
}

func appendUint(buf []byte, field string, number uint64) []byte {
	return strconv.AppendUint(append(buf, field...), number, 10)
}

func appendID(buf, id []byte) []byte {
	return append(append(append(buf, `,"message_id":"`...), id...), '"')
}

func quoted(text string) string {
	return string(appendString(nil, strings.ToValidUTF8(text, "\uFFFD")))
}

// appendFloatColumn appends a FLOAT or DOUBLE.
func appendFloatColumn(buf []byte, c *column, text string) ([]byte, error) {
	bits := 64
	if c.class == model.Float {
		bits = 32
	}
	number, err := strconv.ParseFloat(text, bits)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return buf, fmt.Errorf("column %s holds %q, which is no number in JSON", c.Name, text)
	}
	return appendFloat(buf, number, bits), nil
}

// appendFloat appends a finite number as Java prints it, since all three tools do: 2.0, 1.0E10.
func appendFloat(buf []byte, number float64, bits int) []byte {
	var scratch [32]byte
	style := byte('E')
	if size := math.Abs(number); size == 0 || size >= 1e-3 && size < 1e7 {
		style = 'f'
	}
	digits, exponent, scaled := bytes.Cut(strconv.AppendFloat(scratch[:0], number, style, -1, bits), []byte("E"))
	buf = append(buf, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		buf = append(buf, ".0"...)
	}
	if scaled {
		buf = append(buf, 'E')
		if exponent[0] == '-' {
			buf = append(buf, '-')
		}
		buf = append(buf, bytes.TrimLeft(exponent[1:], "0")...)
	}
	return buf
}

// appendVector appends a VECTOR as an array.
func appendVector(buf []byte, c *column, data string) ([]byte, error) {
	if len(data)%4 != 0 {
		return buf, fmt.Errorf("column %s holds %d bytes, which is no vector", c.Name, len(data))
	}
	buf = append(buf, '[')
	for i := 0; i < len(data); i += 4 {
		number := float64(math.Float32frombits(binary.LittleEndian.Uint32([]byte(data[i : i+4]))))
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return buf, fmt.Errorf("column %s holds %v, which is no number in JSON", c.Name, number)
		} else if i > 0 {
			buf = append(buf, ',')
		}
		buf = appendFloat(buf, number, 32)
	}
	return append(buf, ']'), nil
}

// object is a JSON object of names and values in turn, for what is encoded once or seldom.
type object []any

// raw is JSON that is already encoded.
type raw string

func appendAny(buf []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(buf, "null"...)
	case raw:
		return append(buf, value...)
	case string:
		return append(buf, quoted(value)...)
	case []string:
		return appendList(buf, value)
	case []object:
		return appendList(buf, value)
	case object:
		buf = append(buf, '{')
		for i := 0; i < len(value); i += 2 {
			if i > 0 {
				buf = append(buf, ',')
			}
			buf = appendAny(append(appendAny(buf, value[i]), ':'), value[i+1])
		}
		return append(buf, '}')
	}
	return fmt.Append(buf, value) // an integer or a truth value
}

func appendList[T any](buf []byte, values []T) []byte {
	buf = append(buf, '[')
	for i, value := range values {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = appendAny(buf, value)
	}
	return append(buf, ']')
}

func encoded(value any) string { return string(appendAny(nil, value)) }

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}
