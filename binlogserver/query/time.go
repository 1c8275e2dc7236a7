package query

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	maxTimePrecision = 6
	maxTime          = 838*time.Hour + 59*time.Minute + 59*time.Second
	// zoneWork is the cost of finding the session's time zone, which may read a file.
	zoneWork = 64 << 10
)

func (st *statement) timeFunction(name string) (f function, found bool) {
	switch name {
	case "now", "current_timestamp", "localtime", "localtimestamp", "sysdate":
		f = function{0, 1, false, func(args []value) (value, error) {
			zone, err := st.timeZone()
			if err != nil {
				return null, err
			}
			return currentTime(st.now.In(zone), args)
		}}
	case "utc_timestamp":
		f = function{0, 1, false, func(args []value) (value, error) { return currentTime(st.now.UTC(), args) }}
	case "unix_timestamp":
		f = function{0, 1, false, st.unixTimestamp}
	case "from_unixtime":
		f = function{1, 2, false, st.fromUnixTime}
	case "timediff":
		f = function{2, 2, false, timeDiff}
	case "time_to_sec":
		f = ofText(func(s string) value {
			if d, ok := parseTime(s); ok {
				return integer(int64(d / time.Second))
			}
			return null
		})
	default:
		return f, false
	}
	return f, true
}

// timeZone is the session's zone.
func (st *statement) timeZone() (*time.Location, error) {
	name, err := st.systemVariable("time_zone", anyScope)
	if err != nil {
		return nil, err
	}
	return st.findZone(name.text)
}

// findZone takes SYSTEM, an offset such as +08:00, or a name such as Asia/Tokyo.
func (st *statement) findZone(name string) (*time.Location, error) {
	if err := st.spend(zoneWork); err != nil {
		return nil, err
	}
	if strings.EqualFold(name, "SYSTEM") {
		return time.Local, nil
	}
	if strings.IndexAny(name, "+-") == 0 {
		if offset, ok := parseTime(name + ":00"); ok && -14*time.Hour < offset && offset <= 14*time.Hour {
			return time.FixedZone(name, int(offset/time.Second)), nil
		}
	} else if zone, err := time.LoadLocation(name); err == nil && name != "" {
		return zone, nil
	}
	return nil, errorf(mysql.ER_UNKNOWN_TIME_ZONE, "Unknown or incorrect time zone: '%s'", brief(name))
}

func currentTime(now time.Time, args []value) (value, error) {
	precision := 0.0
	if len(args) > 0 {
		precision = args[0].float()
	}
	if precision < 0 || precision > maxTimePrecision {
		return null, errorf(mysql.ER_TOO_BIG_PRECISION, "Too-big precision %s specified. Maximum is %d.", brief(args[0].text), maxTimePrecision)
	}
	return value{datetimeKind, now.Format(time.DateTime) + fraction(now.Nanosecond(), int(precision))}, nil
}

// fraction prints the first digits of a part of a second, after a point.
func fraction(nanoseconds, digits int) string {
	if digits == 0 {
		return ""
	}
	return fmt.Sprintf(".%09d", nanoseconds)[:1+min(digits, maxTimePrecision)]
}

func (st *statement) unixTimestamp(args []value) (value, error) {
	if len(args) == 0 {
		return integer(st.now.Unix()), nil
	}
	zone, err := st.timeZone()
	if err != nil {
		return null, err
	}
	t, ok := parseDatetime(args[0].text, zone)
	if !ok || t.Unix() < 0 {
		return integer(0), nil
	}
	if digits := args[0].scale(); digits > 0 {
		return value{decimalKind, integer(t.Unix()).text + fraction(t.Nanosecond(), digits)}, nil
	}
	return integer(t.Unix()), nil
}

func (st *statement) fromUnixTime(args []value) (value, error) {
	const maxUnixTime = 32536771199 // MySQL's, early in the year 3001
	if len(args) > 1 || args[0].scale() > 0 {
		return null, unanswered("FROM_UNIXTIME with a format or a fraction")
	}
	zone, err := st.timeZone()
	seconds := args[0].float()
	if err != nil || seconds < 0 || seconds > maxUnixTime {
		return null, err
	}
	return currentTime(time.Unix(int64(seconds), 0).In(zone), nil)
}

// timeDiff takes two datetimes or two times; anything else gives NULL.
func timeDiff(args []value) (value, error) {
	var difference time.Duration
	if a, ok := parseDatetime(args[0].text, time.UTC); ok {
		b, ok := parseDatetime(args[1].text, time.UTC)
		if !ok {
			return null, nil
		}
		difference = a.Sub(b)
	} else {
		a, okA := parseTime(args[0].text)
		b, okB := parseTime(args[1].text)
		if !okA || !okB {
			return null, nil
		}
		difference = a - b
	}
	sign, d := "", min(difference.Abs(), maxTime)
	if difference < 0 {
		sign = "-"
	}
	clock := fmt.Sprintf("%s%02d:%02d:%02d", sign, d/time.Hour, d/time.Minute%60, d/time.Second%60)
	return value{timeKind, clock + fraction(int(d%time.Second), max(args[0].scale(), args[1].scale()))}, nil
}

func parseDatetime(s string, zone *time.Location) (time.Time, bool) {
	layout := time.DateTime
	if len(s) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	t, err := time.ParseInLocation(layout, s, zone)
	return t, err == nil
}

// parseTime reads MySQL's TIME: [-]hours:minutes:seconds[.fraction].
func parseTime(s string) (time.Duration, bool) {
	s, negative := strings.CutPrefix(strings.TrimPrefix(s, "+"), "-")
	hoursText, rest, _ := strings.Cut(s, ":")
	hours, hoursErr := strconv.ParseUint(hoursText, 10, 16)
	t, err := time.Parse("4:5", rest)
	if hoursErr != nil || err != nil {
		return 0, false
	}
	d := min(time.Duration(hours)*time.Hour+t.Sub(t.Truncate(time.Hour)), maxTime)
	if negative {
		d = -d
	}
	return d, true
}
