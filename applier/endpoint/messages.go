package endpoint

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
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
