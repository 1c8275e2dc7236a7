package postgres

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"binraft/applier/model"
)

var (
	// sqlToken is a string with any prefix, a quoted name, a word or number, or one other character.
	sqlToken = regexp.MustCompile(`(?s)\w*'(?:[^'\\]|''|\\.)*'|"(?:[^"\\]|""|\\.)*"|` + "`(?:[^`]|``)*`" + `|[-+]?[\d.]+[eE][-+]\d+|[-+]?[\w.]+|\S`)
	// sqlEscape is an escape in a string.
	sqlEscape = regexp.MustCompile(`(?s)''|\\.`)

	errUnsure      = errors.New("its default is not a value that binraft can work out")
	errUnknownZone = errors.New("its default is a time in a zone that binraft does not know")
)

// clause returns the tokens of a column's definition that follow a keyword outside parentheses, or nil.
func clause(definition, keyword string) []string {
	tokens, depth := sqlToken.FindAllString(definition, -1), 0
	for i, token := range tokens {
		switch {
		case token == "(":
			depth++
		case token == ")":
			depth--
		case depth == 0 && strings.EqualFold(token, keyword):
			return tokens[i+1:]
		}
	}
	return nil
}

// generation returns the expression of a generated column, in a form to compare.
func generation(c *model.Column) []string {
	tokens, depth := clause(c.Definition, "AS"), 0
	for i, token := range tokens {
		if token == "(" {
			depth++
		} else if token == ")" {
			if depth--; depth == 0 {
				return tokens[:i]
			}
		}
	}
	return tokens
}

// floatScale returns the D of a FLOAT(M,D) or DOUBLE(M,D), to which MySQL rounds its values.
func floatScale(c *model.Column) (scale int, rounds bool) {
	var digits int
	_, err := fmt.Sscanf(c.Definition, c.Type+"(%d,%d)", &digits, &scale)
	return scale, err == nil && (c.Class() == model.Float || c.Class() == model.Double)
}

// spelledType is SQLType with the digits of a FLOAT(M,D) or DOUBLE(M,D).
func spelledType(c *model.Column) string {
	if _, rounds := floatScale(c); rounds {
		spelled, _, _ := strings.Cut(c.Definition, " ")
		return strings.Replace(c.SQLType(), c.Type, spelled, 1)
	}
	return c.SQLType()
}

// defaultOf returns the value that MySQL gives a column for which a row has none.
// The session is that of the ALTER that adds the column; without one, times are unknown.
func defaultOf(c *model.Column, session *model.Session) (model.Value, error) {
	tokens := clause(c.Definition, "DEFAULT")
	switch {
	case c.Generated != "":
		return model.Value{}, errors.New("its values are generated")
	case c.AutoIncrement:
		return model.Value{}, errors.New("its values come from AUTO_INCREMENT")
	case c.Definition == "":
		return model.Value{}, errors.New("it has no MySQL definition to tell its default")
	case len(tokens) == 0 && !c.Nullable:
		return implicitDefault(c)
	case len(tokens) == 0 || strings.EqualFold(tokens[0], "NULL"):
		return model.Value{Kind: model.Null}, nil
	}
	// A parenthesis around one literal, as TEXT and JSON need it, changes nothing.
	if end := slices.Index(tokens, ")"); tokens[0] == "(" && (end == 2 || end == 3 && tokens[1][0] == '_') {
		tokens = tokens[1:end]
	}
	if slices.Contains([]string{"CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"}, strings.ToUpper(tokens[0])) {
		return statementTime(c, session)
	}
	text, err := literalText(c, tokens)
	if err != nil {
		return model.Value{}, err
	}
	// The catalog has restated a TIMESTAMP's default in UTC, if it knew the zone.
	if c.Class() == model.Timestamp && !strings.HasPrefix(text, "0000") && zoneOf(session) == nil {
		return model.Value{}, errUnknownZone
	}
	if scale, rounds := floatScale(c); rounds && !hasScale(text, scale) {
		return model.Value{}, errUnsure
	}
	if c.Class() == model.JSON {
		text, err = mysqlJSON(text)
	}
	value, parseErr := c.Parse(text)
	if err != nil || parseErr != nil {
		return model.Value{}, errUnsure
	}
	return value, nil
}

// literalText returns the literal that tokens begin with, as the column's Parse takes it.
func literalText(c *model.Column, tokens []string) (string, error) {
	token := tokens[0]
	if token[0] == '_' && !strings.Contains(token, "'") && len(tokens) > 1 {
		token, tokens = token+tokens[1], tokens[1:] // an introducer, apart from its string
	}
	prefix, body, quoted := strings.Cut(token, "'")
	prefix, body = strings.ToLower(prefix), strings.TrimSuffix(body, "'")
	class := c.Class()
	numeric := class <= model.Bit
	switch {
	case len(tokens) > 1 && strings.ContainsAny(tokens[1][:1], `'"`): // strings side by side are joined
	case prefix == "b" && quoted || strings.HasPrefix(prefix, "0b"):
		if number, ok := new(big.Int).SetString("0"+body+strings.TrimPrefix(prefix[1:], "b"), 2); ok && numeric {
			return number.String(), nil
		}
	case prefix == "x" && quoted || strings.HasPrefix(prefix, "0x"):
		if bytes, err := hex.DecodeString(body + strings.TrimPrefix(prefix[1:], "x")); err == nil && numeric {
			return new(big.Int).SetBytes(bytes).String(), nil
		} else if err == nil && class == model.Binary {
			return string(bytes), nil
		}
	case quoted && class != model.Bit && class != model.Year:
		// Beyond ASCII, the bytes depend on the character set in which the statement was sent.
		ascii := !strings.ContainsFunc(body, func(r rune) bool { return r > 0x7f })
		if strings.HasPrefix(prefix, "_utf8") || prefix == "" && (ascii || class != model.Binary) || ascii && (prefix == "_binary" || prefix == "_latin1" || prefix == "_ascii") {
			return sqlEscape.ReplaceAllStringFunc(body, unescape), nil
		}
	case class == model.Year:
		if quoted && len(body) == len("2006") {
			return body, nil
		} else if !quoted && (len(prefix) == len("2006") || prefix == "0") {
			return prefix, nil
		}
	case quoted:
	case numeric && prefix == "true":
		return "1", nil
	case numeric && prefix == "false":
		return "0", nil
	case numeric || class == model.Text && strings.Trim(prefix, "0123456789") == "" && (prefix == "0" || prefix[0] != '0'):
		return prefix, nil
	}
	return "", errUnsure
}

func unescape(escape string) string {
	if at := strings.IndexByte("0bnrtZ", escape[1]); at >= 0 {
		return "\x00\b\n\r\t\x1a"[at : at+1]
	} else if escape[1] == '%' || escape[1] == '_' {
		return escape
	}
	return escape[1:]
}

// implicitDefault returns the value of a NOT NULL column without a default.
func implicitDefault(c *model.Column) (model.Value, error) {
	switch c.Class() {
	case model.Text, model.Binary, model.Set:
		return c.Parse("")
	case model.Enum:
		return model.Of("1"), nil
	case model.Time:
		return c.Parse("00:00:00")
	case model.Date, model.DateTime, model.Timestamp:
		return c.Parse("0000-00-00")
	case model.JSON:
		return model.Of("null"), nil
	case model.Geometry, model.Vector:
		return model.Value{}, errUnsure
	}
	return c.Parse("0")
}

// statementTime returns CURRENT_TIMESTAMP as the ALTER saw it.
func statementTime(c *model.Column, session *model.Session) (model.Value, error) {
	zone := zoneOf(session)
	if c.Class() == model.Timestamp {
		zone = time.UTC
	}
	if session == nil || zone == nil {
		return model.Value{}, errUnknownZone
	}
	layout := time.DateTime
	if c.Scale > 0 {
		layout += "." + strings.Repeat("0", c.Scale)
	}
	value, err := c.Parse(time.UnixMicro(session.Micros).In(zone).Format(layout))
	if err != nil {
		return value, fmt.Errorf("%w: %w", errUnsure, err)
	}
	return value, nil
}

// zoneOf returns a session's time zone, or nil if it is unknown. The source's SYSTEM zone is known
// only if it is UTC, as another's offset may have changed with the season since the job began.
func zoneOf(session *model.Session) *time.Location {
	if session == nil {
		return nil
	}
	name := session.TimeZone
	if name == "SYSTEM" && session.SystemOffset == "+00:00" || name == "+00:00" {
		return time.UTC
	}
	if offset, err := time.Parse("-07:00", name); err == nil {
		_, seconds := offset.Zone()
		return time.FixedZone(name, seconds)
	}
	if zone, err := time.LoadLocation(name); err == nil && name != "" {
		return zone
	}
	return nil
}
