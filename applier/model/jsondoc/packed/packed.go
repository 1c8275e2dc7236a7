// Package packed prints the numbers, dates and times that MySQL packs the same
// way in a row and in a JSON document.
package packed

import "strconv"

// LittleEndian reads up to eight bytes.
func LittleEndian(data []byte) (bits uint64) {
	for i, b := range data {
		bits |= uint64(b) << (8 * i)
	}
	return bits
}

// BigEndian reads up to eight bytes.
func BigEndian(data []byte) (bits uint64) {
	for _, b := range data {
		bits = bits<<8 | uint64(b)
	}
	return bits
}

// Signed extends the sign of an integer of size bytes.
func Signed(bits uint64, size int) int64 {
	unused := 64 - 8*size
	return int64(bits<<unused) >> unused
}

// A DECIMAL is big-endian groups of nine digits, counted from the point outwards.
const groupDigits = 9

func digitBytes(digits int) int {
	return digits/groupDigits*4 + (digits%groupDigits+1)/2
}

// DecimalSize is the bytes of a DECIMAL(precision, scale).
func DecimalSize(precision, scale int) int { return digitBytes(precision-scale) + digitBytes(scale) }

// AppendDecimal prints a DECIMAL of DecimalSize bytes, with exactly scale digits after the point.
func AppendDecimal(text, data []byte, precision, scale int) []byte {
	// The first bit is set unless the number is negative, which also inverts all others.
	var invert byte
	if data[0]&0x80 == 0 {
		invert, text = 0xff, append(text, '-')
	}
	flip, start := invert^0x80, len(text)
	group := func(digits int) (number uint64) {
		size := digitBytes(digits)
		for _, b := range data[:size] {
			number, flip = number<<8|uint64(b^flip), invert
		}
		data = data[size:]
		return number
	}
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		if number := group(digits); len(text) > start {
			text = appendPadded(text, number, digits)
		} else if number > 0 {
			text = strconv.AppendUint(text, number, 10)
		}
		left -= digits
	}
	if len(text) == start {
		text = append(text, '0')
	}
	if scale > 0 {
		text = append(text, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		text = appendPadded(text, group(digits), digits)
	}
	return text
}

// appendPadded prints the last digits of number, which are at most nine.
func appendPadded(text []byte, number uint64, digits int) []byte {
	text = append(text, "000000000"[:digits]...)
	for i := len(text) - 1; i >= len(text)-digits; i-- {
		text[i], number = '0'+byte(number%10), number/10
	}
	return text
}

// Moment is a date, a time or both. Any part may be zero.
type Moment struct {
	Negative                                       bool
	Year, Month, Day, Hour, Minute, Second, Micros uint64
}

// FractionBits is how many low bits of a packed time hold its microseconds.
const FractionBits = 24

// Time unpacks a TIME.
func Time(bits int64) Moment {
	size := uint64(max(bits, -bits))
	whole := size >> FractionBits
	return Moment{Negative: bits < 0, Hour: whole >> 12 & 1023, Minute: whole >> 6 & 63, Second: whole & 63, Micros: size & (1<<FractionBits - 1)}
}

// DateTime unpacks a DATETIME.
func DateTime(bits int64) Moment {
	m, days := Time(bits), uint64(bits)>>(FractionBits+17)
	m.Year, m.Month, m.Day, m.Hour = days>>5/13, days>>5%13, days&31, m.Hour&31
	return m
}

// AppendDate prints 2006-01-02.
func (m Moment) AppendDate(text []byte) []byte {
	text = append(appendPadded(text, m.Year, 4), '-')
	text = append(appendPadded(text, m.Month, 2), '-')
	return appendPadded(text, m.Day, 2)
}

// AppendTime prints 15:04:05, with scale digits after the point.
func (m Moment) AppendTime(text []byte, scale int) []byte {
	if m.Negative {
		text = append(text, '-')
	}
	if m.Hour >= 100 {
		text = strconv.AppendUint(text, m.Hour/100, 10)
	}
	text = append(appendPadded(text, m.Hour, 2), ':')
	text = append(appendPadded(text, m.Minute, 2), ':')
	text = appendPadded(text, m.Second, 2)
	if scale == 0 {
		return text
	}
	text = appendPadded(append(text, '.'), m.Micros, 6)
	return text[:len(text)-6+scale]
}

// AppendDateTime prints both parts.
func (m Moment) AppendDateTime(text []byte, scale int) []byte {
	return m.AppendTime(append(m.AppendDate(text), ' '), scale)
}
