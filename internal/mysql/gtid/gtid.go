// Package gtid holds MySQL's global transaction identifiers and sets of them,
// in their text and wire forms.
package gtid

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// MaxNumber is the highest transaction number that MySQL accepts. The lowest is 1.
const MaxNumber = math.MaxInt64 - 1

// SID names a sequence of transactions: a server and, from MySQL 8.3, a tag.
type SID struct {
	UUID uuid.UUID
	Tag  string // lower case; "" when there is none
}

// String returns "uuid" or "uuid:tag".
func (s SID) String() string {
	if s.Tag == "" {
		return s.UUID.String()
	}
	return s.UUID.String() + ":" + s.Tag
}

// compare gives MySQL's order: by UUID, then by tag, the untagged first.
func (s *SID) compare(o *SID) int {
	if s.UUID != o.UUID {
		return cmp.Or(
			cmp.Compare(binary.BigEndian.Uint64(s.UUID[:8]), binary.BigEndian.Uint64(o.UUID[:8])),
			cmp.Compare(binary.BigEndian.Uint64(s.UUID[8:]), binary.BigEndian.Uint64(o.UUID[8:])))
	}
	if s.Tag == o.Tag {
		return 0
	}
	return strings.Compare(s.Tag, o.Tag)
}

// GTID identifies one transaction. The zero value identifies none.
type GTID struct {
	SID    SID
	Number int64
}

// ParseGTID reads "uuid:number" or "uuid:tag:number".
func ParseGTID(text string) (GTID, error) {
	parts := strings.SplitN(text, ":", 4)
	if len(parts) != 2 && len(parts) != 3 {
		return GTID{}, fmt.Errorf("invalid GTID %s: want uuid:number or uuid:tag:number", quote(text))
	}
	var g GTID
	var err error
	g.SID.UUID, err = parseUUID(trim(parts[0]))
	if err == nil && len(parts) == 3 {
		g.SID.Tag, err = parseTag(trim(parts[1]))
	}
	if err == nil {
		g.Number, err = parseNumber(trim(parts[len(parts)-1]))
	}
	if err != nil {
		return GTID{}, fmt.Errorf("invalid GTID: %w", err)
	}
	return g, nil
}

// IsZero reports whether g is the zero GTID.
func (g GTID) IsZero() bool { return g == GTID{} }

// String returns MySQL's text form, or "" for the zero GTID.
func (g GTID) String() string {
	if g.IsZero() {
		return ""
	}
	return g.SID.String() + ":" + strconv.FormatInt(g.Number, 10)
}

// MarshalText returns the text of String.
func (g GTID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText is ParseGTID, except that "" gives the zero GTID.
func (g *GTID) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*g = GTID{}
		return nil
	}
	parsed, err := ParseGTID(string(text))
	if err == nil {
		*g = parsed
	}
	return err
}
