// Package jobfile reads and checks the file that describes a job.
package jobfile

import (
	"binraft/applier/endpoint"
	"binraft/internal/units"
)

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

// Values in Job.Accept: risks that a job refuses unless its file names them.
const (
	AcceptExistingRows   = endpoint.AcceptExistingRows
	AcceptCollidingIDs   = endpoint.AcceptCollidingIDs
	AcceptLostCascades   = "lost_cascades"
	AcceptChangedRules   = "changed_rules"
	AcceptKeptRows       = "kept_rows"
	AcceptMissingObjects = "missing_objects"
	AcceptTriggers       = endpoint.AcceptTriggers
)

// Job is a job file that has been checked, with its defaults filled in.
type Job struct {
	Name string
	// Sources and Targets have at least one entry, whichever spelling the file used.
	Sources []Source
	Targets []Target
	// Tables and Exclude are SCHEMA.TABLE patterns.
	Tables, Exclude []string
	Rules           []Rule
	// Mode is ModeAll by default, and ModeFull where one end can only be copied.
	Mode string
	// OnlyCopies tells that the file itself is for mode full, so that no later run is expected to follow the log.
	OnlyCopies  bool
	Consistency string
	Workers     int
	// StartFrom is "", "now", "earliest", a GTID set or a time.
	StartFrom string
	// Skip is a GTID set whose transactions are not sent to the targets. Their DDL is still followed.
	Skip         string
	Limit        Limit
	OnMissingRow string
	Accept       []string
	// Checkpoint is a mysql:// or file:// URL. It is zero if the first target is to hold the checkpoint.
	Checkpoint endpoint.URL
	// StateFile holds the checkpoint if nothing else can. By default it is NAME.state beside the job file.
	StateFile string
	// RejectFile takes up to ErrorLimit bad rows. By default it is NAME.rejects.jsonl beside the job file.
	RejectFile string
	ErrorLimit int
	// OnGap says what a job does that has fallen behind the cluster's log.
	OnGap  string
	TwoWay endpoint.TwoWay
	// Members are those that may run the job once it is submitted. Nil means any.
	Members []string
}

// Values of Job.OnGap.
const (
	GapStop       = "stop"
	GapResnapshot = "resnapshot"
)

// Snapshot names a MySQL server that another job keeps equal to a source.
type Snapshot struct {
	URL endpoint.URL
	Job string
}

// Source is where rows and changes come from.
type Source struct {
	// URL serves the copy, the check and the definitions. A MySQL URL with a database selects only that schema.
	URL endpoint.URL
	// Binlog lists members of the cluster. It is zero for a job that only copies.
	Binlog endpoint.URL
	// Snapshot, if it has a URL, serves the copy and the definitions in the source's place. URL is then the same by default.
	Snapshot Snapshot
}

// Target is where rows and changes go.
type Target struct {
	// Shards has one URL for a target that is not sharded. A MySQL URL's database takes the place of every schema.
	Shards  []endpoint.URL
	Sharded bool
	endpoint.TargetOptions
}

// Rule says what becomes of the tables that match a pattern. The first that matches applies.
type Rule struct {
	Table string
	To    string
	Where string
	// Columns are in the file's order.
	Columns []ColumnRule
	ShardBy string
	// Buckets gives the shard of each bucket.
	Buckets []int
	// Broadcast sends every row to every shard.
	Broadcast bool
}

// ColumnRule fills a target column from an expression, or drops a column if Expression is empty.
type ColumnRule struct {
	Name, Expression string
	// Type is the column's MySQL type, if the file gives one.
	Type string
}

// Limit throttles a job. Zero is no limit.
type Limit struct {
	RowsPerSecond  int
	BytesPerSecond units.Size
}
