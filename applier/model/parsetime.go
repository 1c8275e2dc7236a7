package model

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// clockPattern captures hours, minutes, seconds, their fraction, and AM or PM.
const clockPattern = `(\d{1,3}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?[\s\x{a0}\x{202f}]*([AP]M)?`

var (
	timeParts   = regexp.MustCompile(`^(-?)` + clockPattern + `$`)
	momentParts = regexp.MustCompile(`^(.*?\d),?(?:T|\s+)` + clockPattern + `\s*(?:Z|UTC|GMT)?(?:([+-])(\d\d)(?::?([0-5]\d))?)?$`)
	dateParts   = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?(\d{1,4}|[A-Z]+)([-/., ]+)(\d{1,2}|[A-Z]+)[-/., ]+(\d{1,4})$`)

	errNotDate = errors.New("want a date such as 2026-01-31, or 2026-01-31 08:00:00 with a time")
)

// moment is a date and a time as written. Parts of the date may be zero.
type moment struct {
	year, month, day     int
	hour, minute, second int
	fraction             string
	// offset is the zone's distance from UTC.
	offset time.Duration
}

// atoi reads digits that a pattern has matched. None are zero.
func atoi(digits string) (n int) {
	for i := range len(digits) {
		n = n*10 + int(digits[i]-'0')
	}
	return n
}

func (c *Column) parseTime(text string) (string, error) {
	const mostHours = 838
	parts := timeParts.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return "", errors.New("want a time such as 08:00:00")
	}
	var m moment
	if err := m.readClock(parts[2:]); err != nil {
		return "", err
	}
	if m.hour > mostHours || m.hour == mostHours && m.minute == 59 && m.second == 59 && m.fraction != "" {
		return "", errOutOfRange
	}
	var clock []byte
	if !m.atMidnight() {
		clock = append(clock, parts[1]...)
	}
	return m.finish(clock, c.Scale)
}

func (m *moment) atMidnight() bool { return m.hour+m.minute+m.second == 0 && m.fraction == "" }

func (m *moment) readClock(parts []string) error {
	m.hour, m.minute, m.second, m.fraction = atoi(parts[0]), atoi(parts[1]), atoi(parts[2]), strings.TrimRight(parts[3], "0")
	half := parts[4]
	if m.minute > 59 || m.second > 59 || half != "" && (m.hour < 1 || m.hour > 12) {
		return errors.New("there is no such time")
	}
	if half != "" {
		m.hour %= 12
	}
	if half == "PM" {
		m.hour += 12
	}
	return nil
}

func appendPadded(text []byte, n, width int, then string) []byte {
	digits := strconv.Itoa(n)
	return append(append(append(text, "0000"[:max(0, width-len(digits))]...), digits...), then...)
}

// finish appends the time of day.
func (m *moment) finish(text []byte, scale int) (string, error) {
	if len(m.fraction) > scale {
		return "", errTooPrecise(scale)
	}
	text = appendPadded(appendPadded(appendPadded(text, m.hour, 2, ":"), m.minute, 2, ":"), m.second, 2, "")
	if scale > 0 {
		text = append(append(append(text, '.'), m.fraction...), strings.Repeat("0", scale-len(m.fraction))...)
	}
	return string(text), nil
}

func (c *Column) parseMoment(text string) (string, error) {
	var m moment
	if err := m.read(text); err != nil {
		return "", err
	}
	if m.hour > 23 {
		return "", errors.New("there is no such time")
	}
	if m.month > 12 || m.day > 31 || m.month > 0 && m.day > time.Date(m.year, time.Month(m.month+1), 0, 0, 0, 0, 0, time.UTC).Day() {
		return "", errors.New("there is no such date")
	}
	class := c.Class()
	switch {
	case class == Timestamp:
		if err := m.toUTC(); err != nil {
			return "", err
		}
	case m.offset != 0:
		return "", errors.New("only a TIMESTAMP takes a time zone: give the time without one")
	case class == Date && !m.atMidnight():
		return "", errors.New("its time of day would be lost")
	}
	date := appendPadded(appendPadded(appendPadded(make([]byte, 0, 32), m.year, 4, "-"), m.month, 2, "-"), m.day, 2, "")
	if class == Date {
		return string(date), nil
	}
	return m.finish(append(date, ' '), c.Scale)
}

func (m *moment) toUTC() error {
	if *m == (moment{}) {
		return nil
	}
	t := time.Date(m.year, time.Month(m.month), m.day, m.hour, m.minute, m.second, 0, time.UTC).Add(-m.offset)
	if m.month == 0 || m.day == 0 || t.Unix() < 1 || t.Unix() >= 1<<31 {
		return errors.New("a TIMESTAMP lies between 1970-01-01 00:00:01 and 2038-01-19 03:14:07 UTC")
	}
	m.year, m.month, m.day, m.hour, m.minute, m.second = t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second()
	return nil
}

// hasShape tells whether text has a digit wherever shape has a 0, and shape's other bytes.
func hasShape(text, shape string) bool {
	for i := range len(text) {
		if i >= len(shape) || text[i] != shape[i] && (shape[i] != '0' || !IsDigits(text[i:i+1])) {
			return false
		}
	}
	return true
}

func (m *moment) read(text string) error {
	// MySQL's own spelling needs no pattern.
	if size := len(text); (size == 10 || size == 19 || size > 20) && hasShape(text, "0000-00-00 00:00:00.000000") {
		if m.year, m.month, m.day = atoi(text[:4]), atoi(text[5:7]), atoi(text[8:10]); size == 10 {
			return nil
		}
		return m.readClock([]string{text[11:13], text[14:16], text[17:19], text[min(20, size):], ""})
	}
	text = strings.ToUpper(text)
	parts := momentParts.FindStringSubmatch(text)
	if parts == nil {
		return m.readDate(text)
	}
	if atoi(parts[8]) > 15 {
		return errors.New("there is no such time zone")
	}
	if m.offset = time.Duration(atoi(parts[8])*60+atoi(parts[9])) * time.Minute; parts[7] == "-" {
		m.offset = -m.offset
	}
	if err := m.readDate(parts[1]); err != nil {
		return err
	}
	return m.readClock(parts[2:])
}

func (m *moment) readDate(text string) error {
	if len(text) == len("20060102") && IsDigits(text) {
		text = text[:4] + "-" + text[4:6] + "-" + text[6:]
	}
	parts := dateParts.FindStringSubmatch(text)
	if parts == nil {
		return errNotDate
	}
	first, separator, second, third := parts[1], parts[2], parts[3], parts[4]
	var year, month, day string
	switch {
	case len(first) == 4 && IsDigits(first):
		year, month, day = first, second, third
	case len(third) != 4:
		return errors.New("want the year in four digits, as in 2026-01-31")
	case !IsDigits(first):
		month, day, year = first, second, third
	case !IsDigits(second) || separator == "." || atoi(first) > 12 || atoi(first) == atoi(second):
		day, month, year = first, second, third
	case atoi(second) > 12:
		month, day, year = first, second, third
	default:
		return fmt.Errorf("either of %s and %s could be the month: write the date as YYYY-MM-DD", first, second)
	}
	if len(day) > 2 || !IsDigits(day) {
		return errNotDate
	}
	if m.year, m.day = atoi(year), atoi(day); IsDigits(month) {
		m.month = atoi(month)
		return nil
	}
	for named := time.January; named <= time.December; named++ {
		if len(month) >= 3 && strings.HasPrefix(strings.ToUpper(named.String()), month) {
			m.month = int(named)
			return nil
		}
	}
	return errNotDate
}
