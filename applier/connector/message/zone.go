package message

import (
	"time"

	"binraft/applier/model"
)

// printIn gives the TIMESTAMP columns a zone.
func (s *shape) printIn(zone *time.Location) {
	for i := range s.columns {
		if c := &s.columns[i]; c.class == model.Timestamp && zone != time.UTC {
			c.zone = zone
		}
	}
}

// localTime returns a TIMESTAMP as a zone's clocks show it. If they show that twice, as when they go back, exact has it in UTC.
func localTime(utc string, zone *time.Location) (local, exact string) {
	const seconds = len(time.DateTime)
	at, err := time.Parse(time.DateTime, utc)
	if err != nil {
		return utc, "" // the zero value
	}
	at = at.In(zone)
	_, offset := at.Zone()
	for _, days := range [...]int{-1, 1} {
		_, other := at.AddDate(0, 0, days).Zone()
		if _, then := at.Add(time.Duration(offset-other) * time.Second).Zone(); other != offset && then == other {
			exact = utc[:len(time.DateOnly)] + "T" + utc[len(time.DateOnly)+1:] + "Z"
		}
	}
	return at.Format(time.DateTime) + utc[seconds:], exact
}
