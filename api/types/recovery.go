package types

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"binraft/internal/mysql/gtid"
)

// Point is a place in the history. One of GTID, Time, After and File is set.
type Point struct {
	GTID gtid.GTID // this transaction
	Time time.Time // the first transaction that committed then or later
	// After is the first transaction outside the set.
	After *gtid.Set
	// File and Position, where 0 is the file's first transaction.
	File     string
	Position uint64
}

func (p Point) String() string {
	switch {
	case !p.GTID.IsZero():
		return p.GTID.String()
	case !p.Time.IsZero():
		return p.Time.Format(time.RFC3339Nano)
	case p.After != nil:
		return fmt.Sprintf("the first transaction after '%s'", p.After)
	default:
		return fmt.Sprintf("%s:%d", p.File, p.Position)
	}
}

var (
	startsWithDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)
	// A time may have a space for its T, and for the plus of its zone, which a URL turns into one.
	timeParts = regexp.MustCompile(`^(\S{10})[T ](\d\d:\d\d:[\d.]+) ?(?:(Z|UTC)|([-+ ])(\d\d):?(\d\d))$`)
)

// ParseTime reads a time with its zone. It never guesses the zone: a wrong one would move a purge or a recovery by hours.
func ParseTime(text string) (time.Time, error) {
	if parts := timeParts.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text))); parts != nil {
		zone := "Z"
		if parts[3] == "" {
			zone = strings.Replace(parts[4], " ", "+", 1) + parts[5] + ":" + parts[6]
		}
		if moment, err := time.Parse(time.RFC3339, parts[1]+"T"+parts[2]+zone); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, errors.New("want a time with its zone, such as 2026-01-31T08:00:00Z or 2026-01-31 09:00:00+01:00")
}

// ParsePoint reads a GTID, a time, or FILE[:POSITION].
func ParsePoint(text string) (point Point, err error) {
	text = strings.TrimSpace(text)
	file, position, hasPosition := strings.Cut(text, ":")
	switch {
	case startsWithDate.MatchString(text):
		point.Time, err = ParseTime(text)
	case strings.Contains(file, "."):
		if point.File = file; hasPosition {
			point.Position, err = strconv.ParseUint(position, 10, 64)
		}
	default:
		if point.GTID, err = gtid.ParseGTID(text); err != nil {
			err = fmt.Errorf("want a GTID, a time with its zone, or FILE:POSITION: %w", err)
		}
	}
	return point, err
}

// Location is the start of a transaction. At the end of the log it has no GTID and no time.
type Location struct {
	File     string    `json:"file"`
	Position uint64    `json:"position"`
	GTID     string    `json:"gtid"`
	Time     time.Time `json:"time,omitzero"` // of its commit
	GTIDSet  string    `json:"gtid_set"`      // all that comes before it
}

// Export lists the downloads that hold exactly a range of transactions.
type Export struct {
	Files           []ExportFile `json:"files"`
	PreviousGTIDSet string       `json:"previous_gtid_set"`
	GTIDSet         string       `json:"gtid_set"`
	Warnings        []string     `json:"warnings"`
}

// ExportFile is a part of one of the cluster's files, and its size as a file of its own.
type ExportFile struct {
	Name string `json:"name"`
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	Size int64  `json:"size"`
}
