package endpoint

import (
	"io"
	"slices"

	"github.com/sirupsen/logrus"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// MaxWorkers bounds the workers of a job.
const MaxWorkers = 64

// MaxLane is the highest WriterSettings.Lane.
const MaxLane = 2

// ReaderSettings are what a reader is opened with.
type ReaderSettings struct {
	URL     URL
	Workers int
	// JobFiles are the local files that the job itself writes. They are no tables, even if they lie among some.
	JobFiles []string
	// NeedsCounters tells that a target will need NextID, so that a counter which cannot be read is an error.
	NeedsCounters bool
	// Pauses tells that the job may give way, so that a Read must outlast any wait in its emit.
	Pauses bool
}

// ChangeSettings are what a change source is opened with.
type ChangeSettings struct {
	Job string
	// URL is the log of the job's source number Source.
	URL    URL
	Source int
	// Server, if set, is that source itself, for what its log does not tell.
	Server URL
	// Schemas tells whose definitions to follow, and Selects whose rows to give.
	Schemas func(string) bool
	Selects func(model.Name) bool
	// Parents adds the updates and deletes of the tables from which foreign keys cascade to selected ones, if the log lacks
	// those cascades. For a table whose definition is not known, one change with empty images stands for several.
	Parents bool
	// Skip has transactions that are to give no rows, and no error.
	Skip gtid.Set
	// PassUndefined makes rows that no definition fits Item.Undecoded, and no error.
	PassUndefined bool
	// Marks asks for the changes that ChangeParts.ReadMark takes.
	Marks bool
	Log   logrus.FieldLogger
}

// WriterSettings are what a writer is opened with.
type WriterSettings struct {
	Job string
	// URL is that of shard number Shard of the job's target number Target.
	URL           URL
	Target, Shard int
	Options       TargetOptions
	// Sources is how many the job has, and so the length of each list of positions.
	Sources int
	Workers int
	Policy  Policy

	// The rest is the runner's. For a reset, Epoch is 0, and Claim and Notes are nil.
	CopyState CopyState
	// Lane is above 0 for a database's writer that fills shadows while the job's own writer goes on. Its records
	// of applied transactions, its epoch and its locks are apart from those of every other lane.
	Lane  int
	Epoch int64
	Claim Claim
	Notes Notes
	// Zone is the default of MessageOptions.TimeZone.
	Zone   string
	Log    logrus.FieldLogger
	Stdout io.Writer
}

// TargetOptions are a target's keys in the job file, besides its URLs.
type TargetOptions struct {
	// Format is "canal", "debezium" or "maxwell".
	Format string `json:"format" oneof:"canal debezium maxwell"`
	MessageOptions
	// ExactlyOnce keeps the checkpoint on the target, in one transaction with the messages.
	ExactlyOnce bool `json:"exactly_once"`
	// Secret signs a webhook's requests.
	Secret string `json:"secret" trim:"no"`
	// Stream names a Redis stream, and Key the cache key of a row. Both are templates.
	Stream string `json:"stream"`
	Key    string `json:"key"`
	// Cache is what a change does to its row's Key: "set" or "delete".
	Cache string `json:"cache" oneof:"set delete"`
}

// CopyState is how the job's copy stands when a writer opens.
type CopyState int

// In a bulk load each table is filled from one snapshot of one table, so no key comes twice, and a writer may build its keys last.
// Once a copy is resumed, the checkpoint counts on what earlier runners have written, and some of that comes again.
const (
	NewCopy CopyState = iota // or none
	ResumedCopy
	NewBulkLoad
	ResumedBulkLoad
)

// Policy is what the job file decides for all of its databases.
type Policy struct {
	// Streams tells a job that follows the log after its copy, in this run or a later one.
	Streams bool
	// StopOnMissingRow makes it an error that a change finds no row.
	StopOnMissingRow bool
	// Checkpoint is zero unless the job file names a place for the checkpoint.
	Checkpoint URL
	TwoWay     TwoWay
	// Accept has the risks that the job file names.
	Accept []string
}

// The risks that a connector refuses unless Policy.Accept has them.
const (
	AcceptExistingRows = "existing_rows"
	AcceptCollidingIDs = "colliding_ids"
	AcceptExpired      = "expired_messages"
	AcceptTriggers     = "target_triggers"
)

// Accepts tells whether the job file names a risk.
func (p Policy) Accepts(risk string) bool { return slices.Contains(p.Accept, risk) }

// Values of TwoWay.Conflict and TwoWay.Trusted.
const (
	ConflictLatest, ConflictTrusted = "latest", "trusted"
	TrustSource, TrustTarget        = "source", "target"
)

// TwoWay makes a job one direction of a pair.
type TwoWay struct {
	Conflict string `json:"conflict" oneof:"latest trusted"`
	// Column is the one whose latest value wins. Trusted is the side that wins, or that wins a tie.
	Column  string `json:"column"`
	Trusted string `json:"trusted" oneof:"source target"`
}

// IsZero tells a job that goes one way.
func (t TwoWay) IsZero() bool { return t.Conflict == "" }
