package endpoint

import (
	"context"
	"time"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Writer is a target, or one shard of it. Every table that it is given has the
// target's names and columns. When a call returns nil, the target has confirmed
// the data durably. After an error the job closes the writer and resumes with a new one.
//
// Copy is called concurrently with itself; no other call overlaps another.
type Writer interface {
	// Prepare creates a table that is missing, and describes what is there.
	// It comes before the first Copy of a table, and may be repeated.
	Prepare(ctx context.Context, table *model.Table) (Found, error)
	// Copy writes rows that a full copy has read.
	Copy(ctx context.Context, chunk Chunk) error
	// Empty discards the rows of a table, whose copy starts over.
	Empty(ctx context.Context, table *model.Table) error
	// Finish tells that the copy of these tables, which are all of the job's, is complete. It may be repeated.
	Finish(ctx context.Context, tables []*model.Table) error

	// Apply writes changes from the log.
	Apply(ctx context.Context, batch Batch) (Outcome, error)
	// Alter applies the DDL of a transaction. After a crash, the latest one may come again.
	Alter(ctx context.Context, transaction *model.Transaction) error

	Close()
}

// WriterParts is an open target: its Writer, and what only some targets have. A part that it lacks is nil.
type WriterParts struct {
	Writer
	// Fencer is there if the target keeps an epoch. A writer without it must heed its Claim.
	Fencer Fencer
	// Marks is there if the target may lose confirmed writes while the checkpoint survives.
	Marks Marks
	// Peer is there if the connector declares TwoWay.
	Peer Peer
	// Shadows is there if the connector declares Tables.
	Shadows Shadows
	// Remove is there if the connector declares Changes. It takes the rows that have the identities of a chunk's rows out of
	// a table whose copy resumes, and follows no foreign key. A row need not be there, and its other columns may be absent.
	Remove func(ctx context.Context, chunk Chunk) error
	// Finder is there if the connector declares Tables.
	Finder Finder
	// CheckNames is there if two tables might get one name on the target, such as a topic or a key. It takes
	// all of the job's tables, as they are about to be, before anything of a new one is written.
	CheckNames func(ctx context.Context, tables []*model.Table) error
	// Clear is there if a new job can take back the rows that an earlier one of its name has left. It precedes the first Copy, and may be repeated.
	Clear func(ctx context.Context, tables []*model.Table) error
	// RaiseCounter makes sure that a column gives no value below next, if it gives any. It follows Finish, and may be repeated.
	RaiseCounter func(ctx context.Context, table *model.Table, column string, next uint64) error
}

// WriteMode tells a writer how to write a Chunk or a Batch.
type WriteMode int

const (
	// Exact writes what the target does not have yet. A copied row whose key is taken is a bad row, and a transaction arrives whole.
	Exact WriteMode = iota
	// Upsert overwrites, as the target may hold other states of the same rows.
	Upsert
	// CheckedUpsert is Upsert for a table that several source tables fill, where a key that is taken may be
	// another table's row. A writer with unique keys overwrites only after Chunk.CheckCollisions has passed.
	CheckedUpsert
	// ByRow lets a writer split transactions, since after a crash their changes come again as upserts.
	ByRow
)

// Found describes a table on a target.
type Found struct {
	// Table has its columns, unique keys and foreign keys. It is nil if the target has no tables.
	Table    *model.Table
	HasRows  bool
	Triggers []string
	// Server is a MySQL target's UUID.
	Server string
}

// Chunk is a page of a full copy, after the rules.
type Chunk struct {
	Table *model.Table
	Rows  []model.Row
	// Task and Page name the chunk within its table. One that is sent again after
	// a crash has the same name, and takes the place of the first and of the task's later pages.
	Task, Page int
	// Source is the place of the rows' source in the job file, and Time is when they were read.
	Source int
	Time   time.Time
	// Mode is Exact, Upsert or CheckedUpsert.
	Mode WriteMode
	// CheckCollisions, in CheckedUpsert, fails if another source table holds one of the rows' keys.
	CheckCollisions func(ctx context.Context, rows []model.Row) error
	// Reject takes a row that the target cannot hold. If it returns nil, the writer goes on without that row.
	Reject func(row int, cause error) error
}

// Batch is consecutive transactions without DDL. Those that have no changes for this writer are left out.
// Each part of a large transaction is a batch of its own, and nothing comes between them.
type Batch struct {
	Transactions []model.Transaction
	// Before and After have, for each source, all that the job has applied without and with this batch.
	Before, After []gtid.Set
	// Mode is Exact or ByRow. In either, a change that the target may have already has its own Upsert set.
	Mode WriteMode
	// Reject takes a change with a value that the target cannot hold, as in Chunk.
	Reject func(transaction *model.Transaction, change *model.Change, cause error) error
}

// Outcome counts what became of a batch's changes.
type Outcome struct {
	// Merged changes needed no statement of their own.
	Merged int
	// Missing changes found no row to update or delete.
	Missing int
	// Conflicts were resolved in a two-way sync.
	Conflicts int
}

// Add adds another batch's counts.
func (o *Outcome) Add(other Outcome) {
	o.Merged, o.Missing, o.Conflicts = o.Merged+other.Merged, o.Missing+other.Missing, o.Conflicts+other.Conflicts
}

// Fencer keeps the runner's epoch on a target. A database also records transactions along with their rows, and so applies each exactly once.
type Fencer interface {
	// Fence shuts out every runner with a lower epoch, and returns for each source the transactions
	// that the target has, which the job then leaves out. It is the first call, and
	// fails with ErrTakenOver if a higher epoch has been here.
	Fence(ctx context.Context, epoch int64) ([]gtid.Set, error)
	// Forget removes the job's records, and shuts out its runner. It needs no Fence.
	Forget(ctx context.Context) error
}

// Peer is a target that is one side of a two-way sync.
type Peer interface {
	// Server is the target's UUID.
	Server() string
	// Pair makes the writer resolve conflicts, and tells it its source's UUID and whether its side has the last word.
	Pair(ctx context.Context, sourceUUID string, arbiter bool) error
	// Began tells whether an origin mark in the source's log is that of something which came from this target.
	Began(ctx context.Context, origin string) (bool, error)
	// Holdings returns the transactions that the target has committed or is committing.
	Holdings(ctx context.Context) (gtid.Set, error)
	// Definition returns a table as the target has it now, or nil.
	Definition(ctx context.Context, table model.Name) (*model.Table, error)
}
