package postgres

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"binraft/applier/model"
)

var errUnknownZone = errors.New("its default is a time in a zone that binraft does not know")

// floatScale returns the D of a FLOAT(M,D) or DOUBLE(M,D), to which MySQL rounds its values.
func floatScale(c *model.Column) (scale int, rounds bool) {
	if digits := c.Clauses().Digits; len(digits) == 2 {
		return digits[1], true
	}
	return 0, false
}

// typeWithDigits is SQLType with the digits of a FLOAT(M,D) or DOUBLE(M,D).
func typeWithDigits(c *model.Column) string {
	if scale, rounds := floatScale(c); rounds {
		return strings.Replace(c.SQLType(), c.Type, fmt.Sprintf("%s(%d,%d)", c.Type, c.Clauses().Digits[0], scale), 1)
	}
	return c.SQLType()
}

// defaultOf returns the value that MySQL gives a column for which a row has none.
// The session is that of the ALTER that adds the column; without one, times are unknown.
func defaultOf(c *model.Column, session *model.Session) (model.Value, error) {
	given := c.Clauses().Default
	switch {
	case c.Generated != "":
		return model.Value{}, errors.New("its values are generated")
	case c.AutoIncrement:
		return model.Value{}, errors.New("its values come from AUTO_INCREMENT")
	case c.Definition == "":
		return model.Value{}, errors.New("it has no MySQL definition to tell its default")
	case given.SQL == "" && !c.Nullable:
		return c.ImplicitDefault()
	case given.SQL == "":
		return model.Value{Kind: model.Null}, nil
	case given.SQL == c.CurrentTimestamp(), given.Constant != nil && given.FirstCall("CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP") != "":
		return statementTime(c, session)
	case given.Constant == nil:
		return model.Value{}, model.ErrUnknownDefault
	}
	text, err := c.ConstantText(given.Constant)
	if err != nil {
		return model.Value{}, err
	}
	// The catalog has restated a TIMESTAMP's default in UTC, if it knew the zone.
	if c.Class() == model.Timestamp && !strings.HasPrefix(text, "0000") && zoneOf(session) == nil {
		return model.Value{}, errUnknownZone
	}
	if scale, rounds := floatScale(c); rounds && !hasScale(text, scale) {
		return model.Value{}, model.ErrUnknownDefault
	}
	if c.Class() == model.JSON {
		text, err = mysqlJSON(text)
	}
	value, parseErr := c.Parse(text)
	if err != nil || parseErr != nil {
		return model.Value{}, model.ErrUnknownDefault
	}
	return value, nil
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
		return value, fmt.Errorf("%w: %w", model.ErrUnknownDefault, err)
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
