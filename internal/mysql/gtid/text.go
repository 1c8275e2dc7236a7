package gtid

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const (
	maxTagLength    = 32
	maxQuotedLength = 60
)

// Parse reads a set in MySQL's text form, "uuid:1-5:7:tag:1-3,uuid:1". Case and
// white space are free, intervals may overlap and come in any order, and the \n
// that the mysql client prints counts as a newline. Unlike MySQL, which skips
// it, Parse refuses an interval that ends before it starts.
func Parse(text string) (Set, error) {
	var intervals []interval
	for part := range strings.SplitSeq(strings.ReplaceAll(text, `\n`, "\n"), ",") {
		if part = trim(part); part == "" {
			continue
		}
		var err error
		if intervals, err = appendParsed(intervals, part); err != nil {
			return Set{}, fmt.Errorf("invalid GTID set: %w", err)
		}
	}
	return normalize(intervals), nil
}

// appendParsed reads one UUID with its tags and intervals.
func appendParsed(intervals []interval, part string) ([]interval, error) {
	head, fields, hasFields := strings.Cut(part, ":")
	id, err := parseUUID(trim(head))
	if err != nil || !hasFields {
		return intervals, err
	}
	sid := SID{UUID: id}
	for field := range strings.SplitSeq(fields, ":") {
		if field = trim(field); field != "" && isTagStart(field[0]) {
			if sid.Tag, err = parseTag(field); err != nil {
				return nil, err
			}
			continue
		}
		first, last, err := parseRange(field)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", quote(part), err)
		}
		intervals = append(intervals, interval{sid, first, last + 1})
	}
	return intervals, nil
}

func parseRange(text string) (first, last int64, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if first, err = parseNumber(trim(from)); err != nil || !isRange {
		return first, first, err
	}
	if last, err = parseNumber(trim(to)); err == nil && last < first {
		err = fmt.Errorf("interval %s ends before it starts", quote(text))
	}
	return first, last, err
}

func parseNumber(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil || n < 1 || n > MaxNumber {
		return 0, fmt.Errorf("%s is not a transaction number from 1 to %d", quote(text), int64(MaxNumber))
	}
	return int64(n), nil
}

func parseUUID(text string) (uuid.UUID, error) {
	// uuid.Parse also takes URNs, and any two characters in place of braces.
	id, err := uuid.Parse(text)
	braced := len(text) == 38 && text[0] == '{' && text[37] == '}'
	if err != nil || len(text) > 36 && !braced {
		return uuid.Nil, fmt.Errorf("%s is not a server UUID", quote(text))
	}
	return id, nil
}

func parseTag(text string) (string, error) {
	valid := text != "" && len(text) <= maxTagLength && isTagStart(text[0])
	for i := 1; valid && i < len(text); i++ {
		valid = isTagStart(text[i]) || '0' <= text[i] && text[i] <= '9'
	}
	if !valid {
		return "", fmt.Errorf("%s is not a tag: want up to %d letters, digits and underscores, the first not a digit", quote(text), maxTagLength)
	}
	// The clone keeps a set from holding on to all the text that it came from.
	return strings.Clone(strings.ToLower(text)), nil
}

// ValidTag tells whether a tag is empty or in canonical form.
func ValidTag(tag string) bool {
	canonical, _ := parseTag(tag)
	return canonical == tag
}

func isTagStart(c byte) bool { return c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func trim(text string) string { return strings.Trim(text, " \t\n\v\f\r") }

func quote(text string) string {
	if len(text) > maxQuotedLength {
		text = text[:maxQuotedLength] + "..."
	}
	return strconv.Quote(text)
}

// String returns MySQL's canonical form on one line.
func (s Set) String() string { return string(s.format(",")) }

// MySQLString returns the set as mysqld prints it, with a newline after each comma.
func (s Set) MySQLString() string { return string(s.format(",\n")) }

// MarshalText returns the text of String.
func (s Set) MarshalText() ([]byte, error) { return s.format(","), nil }

// UnmarshalText replaces the set with the result of Parse.
func (s *Set) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*s = parsed
	}
	return err
}

func (s Set) format(separator string) []byte {
	text := []byte{}
	var current SID
	for i, iv := range s.intervals {
		if i == 0 || iv.sid.UUID != current.UUID {
			if i > 0 {
				text = append(text, separator...)
			}
			text = append(text, iv.sid.UUID.String()...)
			current.Tag = ""
		}
		if iv.sid.Tag != current.Tag {
			text = append(append(text, ':'), iv.sid.Tag...)
		}
		current = iv.sid
		text = strconv.AppendInt(append(text, ':'), iv.start, 10)
		if last := iv.end - 1; last > iv.start {
			text = strconv.AppendInt(append(text, '-'), last, 10)
		}
	}
	return text
}
