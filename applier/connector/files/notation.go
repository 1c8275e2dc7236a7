package files

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"binraft/applier/model"
)

// notation is a set of the two ways to write a kind of value: the words of the option decimal, or of dates.
type notation uint8

const (
	pointOrDMY notation = 1 << iota
	commaOrMDY
)

var (
	localDate   = regexp.MustCompile(`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})((?:,? +|T)\d\d?:\d\d.{0,20})?$`)
	commaNumber = regexp.MustCompile(`^[-+]?(?:\d*|[1-9]\d{0,2}(?:[. \x{a0}\x{202f}'’]\d{3})+)(?:,\d+(?:[eE][-+]?\d+)?)?$`)
	// In India, groups above the thousands have two digits.
	pointNumber = regexp.MustCompile(`^[-+]?(?:[1-9]\d{0,2}(?:[, \x{a0}\x{202f}'’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?$`)
)

// otherMinus matches a negative number as typesetters, accountants and banks write it.
var otherMinus = regexp.MustCompile(`^(?:−([\d.,].*)|\(([\d.,].*)\)|([\d.,].*)-)$`)

func plainMinus(text string) string {
	if !strings.HasPrefix(text, "−") && !strings.HasSuffix(text, ")") && !strings.HasSuffix(text, "-") {
		return text
	}
	return otherMinus.ReplaceAllString(text, "-$1$2$3")
}

// readings has what a text means in each notation, as a column parses it, or "" where it means nothing.
type readings struct{ pointOrDMY, commaOrMDY string }

func (r readings) in(n notation) string {
	if n == commaOrMDY {
		return r.commaOrMDY
	}
	return r.pointOrDMY
}

// only returns the one notation that the text can be in, or 0.
func (r readings) only() notation {
	switch {
	case r.pointOrDMY != "" && r.commaOrMDY == "":
		return pointOrDMY
	case r.pointOrDMY == "" && r.commaOrMDY != "":
		return commaOrMDY
	}
	return 0
}

func numberReadings(text string) (r readings) {
	// Most numbers are plain, and need no pattern.
	whole, fraction, pointed := strings.Cut(strings.TrimLeft(text, "+-"), ".")
	if model.IsDigits(whole) && model.IsDigits(fraction) {
		if !pointed {
			return readings{text, text}
		} else if r.pointOrDMY = text; len(fraction) == 3 && len(whole) > 0 && len(whole) <= 3 && whole[0] != '0' {
			r.commaOrMDY = plainNumber(text, ',')
		}
		return r
	}
	if pointNumber.MatchString(text) {
		r.pointOrDMY = plainNumber(text, '.')
	}
	if commaNumber.MatchString(text) {
		r.commaOrMDY = plainNumber(text, ',')
	}
	return r
}

// plainNumber drops the separators of thousands, and writes the decimal mark as a point.
func plainNumber(text string, mark rune) string {
	return strings.Map(func(r rune) rune {
		if r == mark {
			return '.'
		} else if r == '-' || r == 'e' || r == 'E' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, text)
}

func dateReadings(text string) (r readings) {
	if len(text) < len("1/2/2006") || model.IsDigits(text[:3]) {
		return r
	}
	parts := localDate.FindStringSubmatch(text)
	if parts == nil {
		return r
	}
	normalize := func(day, month string) string {
		if len(month) == 2 && month > "12" {
			return ""
		}
		return fmt.Sprintf("%s-%02s-%02s%s", parts[3], month, day, parts[4])
	}
	return readings{normalize(parts[1], parts[2]), normalize(parts[2], parts[1])}
}

func isDate(class model.Class) bool {
	return class == model.Date || class == model.DateTime || class == model.Timestamp
}

// survey is the result of a pass over a whole file: for each column, the notations of those values
// that can be read in only one way. It decides what an ambiguous value such as 1,234 or 01/02/2024 means.
type survey struct {
	// dotted is for dates with dots, which say nothing of those with slashes.
	columns, dotted []notation
	// numbers has those of all columns of numbers.
	numbers notation
}

// normalizer rewrites the numbers and dates of a text file in the form that a column parses.
type normalizer struct {
	options *options
	// types has each column's type: that of the definition, or else that of the target's column. It is nil where neither tells.
	types   []*model.Column
	defined bool
	csv     bool
	// semicolons is true for the delimiter of the countries that write a decimal comma.
	semicolons bool
	// surveyed reads the whole file, so it is called only for a value with two readings.
	surveyed func() (survey, error)
}

func (s *normalizer) normalize(slot int, text string) (string, error) {
	if slot >= len(s.types) {
		return text, nil
	}
	c, trimmed := s.types[slot], strings.TrimSpace(text)
	if c == nil {
		return s.normalizeUntyped(text, trimmed), nil
	}
	switch class := c.Class(); {
	case (class.HasSign() || isDate(class)) && s.csv && s.options.null == nil && isNullWord(text):
		// It can mean nothing else here, but the file's text columns would keep the word.
		return "", fmt.Errorf("column %s has %s: if that means NULL, say ?null=%s in the URL", c.Name, text, url.QueryEscape(text))
	case class.HasSign():
		return s.normalizeNumber(slot, plainMinus(trimmed))
	case isDate(class):
		return s.normalizeDate(slot, trimmed)
	case class.HoldsBytes() && s.options.binary != "text" && (s.options.binary != "" || spellsBytes(text)):
		// Only a file without a definition gets here: its column is text, which cannot carry the bytes.
		return "", fileError{fmt.Errorf("column %s holds bytes on the target, and has %.60q: to decode that, give the file a definition in FILE.sql. "+
			"Only if the text itself is the value, say ?binary=text in the URL", c.Name, text)}
	case class == model.JSON && !s.defined && json.Valid([]byte(text)):
		return text, checkNumbers(c, text)
	}
	return text, nil
}

// normalizeUntyped applies the URL's options to whatever has the shape of a date or a number.
func (s *normalizer) normalizeUntyped(text, trimmed string) string {
	if named := s.options.datesIn; named != 0 {
		if date := dateReadings(trimmed).in(named); date != "" {
			return date
		}
	}
	if named := s.options.numbersIn; named != 0 {
		if number := numberReadings(trimmed).in(named); number != "" && number != trimmed {
			return number
		}
	}
	return text
}

func (s *normalizer) normalizeNumber(slot int, text string) (string, error) {
	c, r := s.types[slot], numberReadings(text)
	switch named := s.options.numbersIn; {
	case r == readings{}:
		return text, nil // the column says what is wrong with it
	case named != 0 && r.in(named) != "":
		return r.in(named), nil
	case named != 0 && r.pointOrDMY != text:
		return "", fmt.Errorf("column %s has %.60q, which is no number with ?decimal=%s as the URL says", c.Name, text, s.options.decimal)
	case r.only() != 0 || r.pointOrDMY == r.commaOrMDY:
		return r.in(r.only()), nil
	}
	found, err := s.surveyed()
	if err != nil {
		return "", err
	}
	if proved := found.columns[slot]; proved == pointOrDMY || proved == commaOrMDY {
		return r.in(proved), nil
	}
	// A point is a decimal point, unless the file gives cause for doubt. The writer gives a column as many digits as it has.
	asWritten := s.defined && (c.Scale == 3 || c.Class() == model.Float || c.Class() == model.Double)
	if r.pointOrDMY == text && (found.numbers == pointOrDMY || found.numbers == 0 && (!s.semicolons || asWritten)) {
		return text, nil
	}
	return "", fmt.Errorf("column %s has %.60q, which is %s with ?decimal=point and %s with ?decimal=comma: say one of them in the URL",
		c.Name, text, r.pointOrDMY, r.commaOrMDY)
}

func (s *normalizer) normalizeDate(slot int, text string) (string, error) {
	c, r := s.types[slot], dateReadings(text)
	switch named := s.options.datesIn; {
	case r == readings{}:
		return text, nil
	case named != 0 && r.in(named) == "":
		return "", fmt.Errorf("column %s has %.60q, which is no date with ?dates=%s as the URL says", c.Name, text, s.options.dates)
	case named != 0:
		return r.in(named), nil
	case r.only() != 0 || r.pointOrDMY == r.commaOrMDY:
		return r.in(r.only()), nil
	}
	found, err := s.surveyed()
	if err != nil {
		return "", err
	}
	proved := found.columns[slot]
	if isDotted(text) {
		// Those who write dates with dots put the day first.
		proved = cmp.Or(found.dotted[slot], pointOrDMY)
	}
	if proved == pointOrDMY || proved == commaOrMDY {
		return r.in(proved), nil
	}
	return "", fmt.Errorf("column %s has %.60q, where either number could be the month: say ?dates=dmy or ?dates=mdy in the URL", c.Name, text)
}

// note adds what a value proves.
func (found *survey) note(c *model.Column, slot int, text string) {
	switch class, text := c.Class(), strings.TrimSpace(text); {
	case class.HasSign():
		found.columns[slot] |= numberReadings(plainMinus(text)).only()
		found.numbers |= found.columns[slot]
	case isDate(class) && isDotted(text):
		found.dotted[slot] |= dateReadings(text).only()
	case isDate(class):
		found.columns[slot] |= dateReadings(text).only()
	}
}

func isDotted(date string) bool { return strings.HasPrefix(strings.TrimLeft(date, "0123456789"), ".") }
