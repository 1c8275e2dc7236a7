// Package jobfile reads, checks and writes the YAML or JSON file that describes a job.
//
// The struct tags of Job are the file's schema, for reading and for writing: `json` is the key, `single` another
// spelling of a list's key, `oneof` the allowed words, and `trim:"no"` keeps the spaces around a value.
// An error names its line and key but never shows a value, as a typing error can put a password anywhere.
package jobfile

import "binraft/applier/endpoint"

// Values of Job.Mode.
const (
	ModeAll         = "all"
	ModeFull        = "full"
	ModeIncremental = "incremental"
)

// Values of Job.Consistency.
const (
	ByTransaction = "transaction"
	ByRow         = "row"
)

// Values of Job.OnMissingRow.
const (
	MissingRepair = "repair"
	MissingStop   = "stop"
)

// Values in Job.Accept: risks that a job refuses unless its file names them. Package endpoint has the connectors' own.
const (
	AcceptExistingRows   = endpoint.AcceptExistingRows
	AcceptLostCascades   = "lost_cascades"
	AcceptChangedRules   = "changed_rules"
	AcceptKeptRows       = "kept_rows"
	AcceptMissingObjects = "missing_objects"
)

// Job is a job file that has been checked, with its defaults filled in.
type Job struct {
	Name string `json:"name"`
	// Sources and Targets have at least one entry, whichever spelling the file used.
	Sources []Source `json:"sources" single:"source"`
	Targets []Target `json:"targets" single:"target"`
	// Tables and Exclude are SCHEMA.TABLE patterns.
	Tables  []string `json:"tables"`
	Exclude []string `json:"exclude"`
	Rules   []Rule   `json:"rules"`
	// Mode is ModeAll by default, and ModeFull if a source or target can only be copied.
	Mode string `json:"mode" oneof:"all full incremental"`
	// OnlyCopies tells that the file itself is for mode full, so that no later run is expected to follow the log.
	OnlyCopies  bool   `json:"-"`
	Consistency string `json:"consistency" oneof:"transaction row"`
	Workers     int    `json:"workers"`
	// StartFrom is "", "now", "earliest", a GTID set or a time.
	StartFrom string `json:"start_from"`
	// Skip is a GTID set whose transactions are not sent to the targets. Their DDL is still followed.
	Skip         string   `json:"skip"`
	Limit        Limit    `json:"limit"`
	OnMissingRow string   `json:"on_missing_row" oneof:"repair stop"`
	Accept       []string `json:"accept" oneof:"existing_rows lost_cascades target_triggers colliding_ids changed_rules kept_rows missing_objects expired_messages"`
	// Checkpoint is a mysql:// or file:// URL. It is zero if the first target is to hold the checkpoint.
	Checkpoint endpoint.URL `json:"checkpoint"`
	// OnGap says what a job does that has fallen behind the cluster's log.
	OnGap  string          `json:"on_gap" oneof:"stop resnapshot"`
	TwoWay endpoint.TwoWay `json:"two_way"`
	// StateFile holds the checkpoint if nothing else can. By default it is NAME.state beside the job file.
	StateFile string `json:"state_file"`
	// RejectFile takes up to ErrorLimit bad rows. By default it is NAME.rejects.jsonl beside the job file.
	RejectFile string `json:"reject_file"`
	ErrorLimit int    `json:"error_limit"`
	// ResyncLimit is how often in an hour the job may resync one table by itself. The next time, it stops.
	ResyncLimit int `json:"resync_limit"`
	// Members are those that may run the job once it is submitted. Nil means any.
	Members []string `json:"members"`
}

// Values of Job.OnGap.
const (
	GapStop       = "stop"
	GapResnapshot = "resnapshot"
)

// Snapshot names a MySQL server that another job keeps equal to a source.
type Snapshot struct {
	URL endpoint.URL `json:"url"`
	Job string       `json:"job"`
}

// Source is where rows and changes come from.
type Source struct {
	// URL serves the copy, the check and the definitions. A MySQL URL with a database selects only that schema.
	URL endpoint.URL `json:"url"`
	// Binlog lists members of the cluster. It is zero for a job that only copies.
	Binlog endpoint.URL `json:"binlog"`
	// Channel, in a submitted job without Binlog, names the log of this source. It is "" for the job's own.
	Channel string `json:"channel"`
	// Snapshot, if it has a URL, serves the copy and the definitions in the source's place. URL is then the same by default.
	Snapshot Snapshot `json:"snapshot"`
}

// Target is where rows and changes go.
type Target struct {
	// Shards has one URL for a target that is not sharded. A MySQL URL's database takes the place of every schema.
	Shards  []endpoint.URL `json:"shards" single:"url"`
	Sharded bool           `json:"-"`
	endpoint.TargetOptions
}

// Rule says what becomes of the tables that match a pattern. The first that matches applies.
type Rule struct {
	Table string `json:"table"`
	To    string `json:"to"`
	Where string `json:"where"`
	// Columns are in the file's order.
	Columns []ColumnRule `json:"columns"`
	ShardBy string       `json:"shard_by"`
	// Buckets gives the shard of each bucket.
	Buckets []int `json:"buckets"`
	// Broadcast sends every row to every shard.
	Broadcast bool `json:"broadcast"`
}

// ColumnRule fills a target column from an expression, or drops a column if Expression is empty.
type ColumnRule struct {
	Name       string `json:"-"`
	Expression string `json:"value"`
	// Type is the column's MySQL type, if the file gives one.
	Type string `json:"type"`
}
