// Package endpoint is the contract between a job and the systems that it reads and writes. A system declares
// a Connector: how its URLs are written, what it can do, and how to open its Reader, ChangeSource, Writer and Store.
// Everything else asks those declarations, and never which system it has.
package endpoint

import "context"

// Connector declares one URL scheme. A function is nil if the system cannot play that part.
// What an open function returns along with an error must not be used.
type Connector struct {
	// Scheme is in lower case. Alias, if any, is another spelling of it.
	Scheme, Alias string
	Syntax        Syntax
	Can           Capabilities
	// TargetKeys are the keys of TargetOptions, besides format and the MessageOptions, that a job file may give this target.
	// Title names the system in the error for a key that another target was given.
	TargetKeys []string
	Title      string

	OpenReader func(context.Context, ReaderSettings) (ReaderParts, error)
	OpenWriter func(context.Context, WriterSettings) (WriterParts, error)
	OpenStore  func(ctx context.Context, url URL, job string) (StoreParts, error)
	// OpenChanges connects to nothing yet, and what it returns need not be closed.
	OpenChanges func(ChangeSettings) ChangeParts
	// OpenLoadProbe and OpenLagProbe connect to nothing yet. The latter takes all of a job's shards and replicas that have the scheme.
	OpenLoadProbe func(URL) LoadProbe
	OpenLagProbe  func(targets, replicas []URL) LagProbe
	Preflight     Preflight
}

// Capabilities are what a job must know of a system before it connects.
type Capabilities struct {
	// Tables tells a database: it has tables that can be inspected and altered, and whose unique keys hold.
	Tables bool
	// PathIsSchema tells that a URL's path is no part of the server's address. It selects
	// one schema of a source, and takes the place of every schema on a target.
	PathIsSchema bool
	// Dialect is the SQL in which `job check` reads it.
	Dialect Dialect

	// Source tells that its tables can be copied. DistinctKeys adds that a copy without a log gives no key twice.
	Source, DistinctKeys bool
	// ChangeLog tells that a source's changes can be followed after the copy.
	ChangeLog bool
	// Binlog tells that it serves a binlog, as a member does, so that it can stand under `binlog`.
	Binlog bool
	// Mirror tells that a target which a job keeps equal can stand under another job's `snapshot`.
	Mirror bool
	// Lookups tells that a rule's lookup() can query the source.
	Lookups bool

	// Changes tells that a target takes changes, and not only a copy.
	Changes bool
	// Messages tells that a target takes messages in a `format`.
	Messages bool
	// ReadsBack tells that its writer can read the messages that it has been sent.
	ReadsBack bool
	// RunsSourceDDL tells that a target runs DDL, views and routines as the source wrote them.
	RunsSourceDDL bool
	// Cascades tells that a target is given the source's foreign keys, and runs them only for a change that has Cascades set.
	Cascades bool
	// SplitsTransactions tells that a target makes use of ByRow.
	SplitsTransactions bool
	// TwoWay tells that its writer is a Peer.
	TwoWay bool
	// ListsReplicas tells that its LagProbe finds a target's replicas if the job file names none.
	ListsReplicas bool
	// Cutover tells that a cutover can freeze and guard it, so that an application can move from it and to it.
	Cutover bool

	// KeepsCheckpoint tells that, as a job's first target, it holds the checkpoint. NamedCheckpoint tells that it can stand under `checkpoint`.
	KeepsCheckpoint, NamedCheckpoint bool
	// RecordsWithCheckpoint tells that a target records the transactions that it has applied only if the job
	// file names no `checkpoint`. Otherwise changes reach it twice after a crash, and no epoch shuts out an old runner.
	RecordsWithCheckpoint bool
}

// TranslatesDDL tells a database that builds its own DDL from the table definitions, and so needs them.
func (c Capabilities) TranslatesDDL() bool { return c.Tables && !c.RunsSourceDDL }

// Dialect is a kind of SQL.
type Dialect int

// The dialects. A system with NoSQL cannot be checked.
const (
	NoSQL Dialect = iota
	MySQLDialect
	PostgresDialect
)
