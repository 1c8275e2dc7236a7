package endpoint

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // a zone's name must mean the same on every host
)

// MessageOptions are a target's keys that shape its messages. Where the original of a format has such an option, it has that
// name. A `format` tag gives the one format that a key is for. Zero values stand for the defaults, which package message has.
type MessageOptions struct {
	// Truncate says what tells that a table has lost its rows: a delete of each, a message, or nothing.
	Truncate string `json:"truncate" oneof:"deletes message skip"`

	// TimeZone is that in which a TIMESTAMP is printed.
	TimeZone  string `json:"time_zone" format:"canal"`
	FilterDDL bool   `json:"canal.instance.filter.query.ddl" format:"canal"`

	// Schema wraps keys and values as {"schema", "payload"}.
	Schema            bool   `json:"schema" format:"debezium"`
	DecimalHandling   string `json:"decimal.handling.mode" format:"debezium" oneof:"precise string double"`
	UnsignedHandling  string `json:"bigint.unsigned.handling.mode" format:"debezium" oneof:"long precise"`
	SkippedOperations string `json:"skipped.operations" format:"debezium"`
	SchemaChanges     *bool  `json:"include.schema.changes" format:"debezium"`
	Tombstones        *bool  `json:"tombstones.on.delete" format:"debezium"`

	OutputDDL bool `json:"output_ddl" format:"maxwell"`
	// OutputBootstrap sends a copy as Maxwell's bootstrap, and not as inserts.
	OutputBootstrap bool `json:"output_bootstrap" format:"maxwell"`
}

// Values of MessageOptions.Truncate.
const (
	TruncateDeletes = "deletes"
	TruncateMessage = "message"
	TruncateSkip    = "skip"
)

// ParseSkipped returns the letters in Debezium's skipped.operations.
func ParseSkipped(list string) (letters string, _ error) {
	if list == "" || strings.EqualFold(list, "none") {
		return "", nil
	}
	for item := range strings.SplitSeq(strings.ToLower(list), ",") {
		if item = strings.TrimSpace(item); len(item) != 1 || !strings.Contains("cudt", item) {
			return "", errors.New("want none, or some of c, u, d and t with commas between")
		}
		letters += item
	}
	return letters, nil
}

// ParseZone reads a time zone's name or offset. The empty one is UTC.
func ParseZone(name string) (*time.Location, error) {
	if at, err := time.Parse("-07:00", name); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(name, offset), nil
	} else if zone, err := time.LoadLocation(name); err == nil {
		return zone, nil
	}
	return nil, errors.New(`want a time zone such as UTC, Asia/Shanghai or "+08:00"`)
}

// LocalZone names this process's time zone. It is empty for UTC, and "Local" where the system does not tell the name.
// A TZ that is no name, which Go would take for UTC, is returned as it is, to be refused where it matters.
func LocalZone() string {
	name, given := os.LookupEnv("TZ")
	if name = strings.TrimPrefix(name, ":"); !given || strings.HasPrefix(name, "/") {
		path, err := filepath.EvalSymlinks(cmp.Or(name, "/etc/localtime"))
		var named bool
		if _, name, named = strings.Cut(path, "zoneinfo/"); err == nil && !named {
			return "Local"
		}
	}
	if strings.HasSuffix(name, "UTC") || name == "UTC0" {
		return ""
	}
	return name
}
