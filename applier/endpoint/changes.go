package endpoint

import (
	"context"
	"fmt"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// ChangeSource is the log of a source's committed transactions.
//
// A position in it is the set of the transactions that come before. A job only saves positions, compares
// and combines them as sets, and adds the ids of the transactions that it is given. It never looks into an id.
type ChangeSource interface {
	// Describe tells what the log has now.
	Describe(ctx context.Context) (LogInfo, error)
	// Open returns the transactions that follow a position, in the order of their commits. The stream ends with ctx.
	Open(ctx context.Context, start StreamStart) ChangeStream
	// ScanDDL passes visit the DDL between a position and the present end of the log.
	ScanDDL(ctx context.Context, start StreamStart, visit func(*Item)) error
}

// ChangeParts is a ChangeSource, and what only some have. A part that it lacks is nil.
type ChangeParts struct {
	ChangeSource
	// Hold is there if the log can be kept for the job.
	Hold Hold
	// ReadMark is there if the connector declares TwoWay. It takes a change in model.OwnSchema.
	ReadMark func(*model.Change) Mark
}

// Mark is what a job has written along with its rows, so that the job in the other direction can tell them in the log.
type Mark struct {
	// Origin is set by a transaction's mark: a GTID that it applies, or for a copy the source's UUID.
	Origin string
	// Definer is set by a mark that announces DDL: the thread that will run it.
	Definer uint32
	// Signal is a message of a two-way sync.
	Signal string
}

// StreamStart is where a stream begins.
type StreamStart struct {
	// Catalog has the definitions at Position.
	Position gtid.Set
	Catalog  *catalog.Catalog
	// DDLOnly leaves the rows out of the items.
	DDLOnly bool
	// Outage, if set, is told why the log cannot be read while the stream keeps trying, and nil when it can again.
	Outage func(error)
}

// ChangeStream is one reading of a ChangeSource.
type ChangeStream interface {
	// Next waits for the next item, which the caller may keep. An error ends the stream.
	Next() (Item, error)
	Close()
}

// Item is a transaction, or a part of one. Every GTID gives at least one, even if nothing in it is selected.
type Item struct {
	model.Transaction
	// Catalog is set when the definitions changed: as they are after this item.
	Catalog *catalog.Catalog
	// Undecoded has the tables whose rows are missing from Changes, as no definition fits them. See ChangeSettings.PassUndefined.
	Undecoded []Undecoded
	// Bytes is the memory of Changes.
	Bytes int
	// Prepared tells an XA PREPARE, which is seen and not done. Its changes come with its commit.
	Prepared bool
	// Bookkeeping tells that the transaction has rows or DDL so far, all in binraft's own schema.
	Bookkeeping bool
	// Unlogged has the tables that the transaction has written, or may have, without logging the rows, as a statement in
	// statement format does. A copy of one that lacks this transaction cannot be brought up to date from the log.
	// It comes with the transaction's first item. A DDLOnly stream has it too, but for XA transactions that were prepared before its start.
	Unlogged []Unlogged
}

// Unlogged is a write whose rows are not in the log.
type Unlogged struct {
	// Tables are selected ones, and those in their schemas that may be the working tables of an online schema change.
	Tables []model.Name
	// Cause says what hides the rows, and what would mend that. It shows no value of a statement.
	Cause string
	// Series tells one of many such writes that will come to an end, as pt-table-checksum's to its table of results do.
	Series bool
}

// Undecoded is a table whose rows could not be read from the log, and why.
type Undecoded struct {
	Table model.Name
	Cause error
}

// TransactionError tells of a transaction that the stream cannot pass unless it is in ChangeSettings.Skip.
type TransactionError struct {
	GTID  gtid.GTID
	Cause error
}

func (e *TransactionError) Error() string {
	return fmt.Sprintf("transaction %s: %v. To go on without its changes, add it to `skip` in the job file", e.GTID, e.Cause)
}

func (e *TransactionError) Unwrap() error { return e.Cause }

// LogInfo is the present extent of a change source's log.
type LogInfo struct {
	// UUID is equal for sources that share one log.
	UUID string
	// Executed includes Purged, which can no longer be read.
	Executed, Purged gtid.Set
}

// Serves returns a *PurgedError unless the log has all that comes after position.
func (l LogInfo) Serves(position gtid.Set) error {
	if missing := l.Purged.Subtract(position); !missing.Empty() {
		return &PurgedError{Missing: missing}
	}
	return nil
}

// PurgedError tells that a job needs transactions which the cluster cannot serve.
type PurgedError struct{ Missing gtid.Set }

func (e *PurgedError) Error() string {
	return fmt.Sprintf("the job needs %s, which the cluster neither holds nor has in an archive. "+
		"Start over with a new copy (`binraft job reset`, then mode all); or give up those changes (`binraft job reset`, then a later start_from); "+
		"or name a server that still has them in source.binlog until the job is past them. "+
		"A higher `binraft binlog retention --hard-cap`, or --archive, keeps this from happening again", e.Missing)
}
