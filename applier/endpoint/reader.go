package endpoint

import (
	"context"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// A page ends at whichever of these it reaches first, so that a copy's memory does not depend on its rows.
const (
	PageRows  = 10_000
	PageBytes = 4 << 20 // by Row.Size
)

// Reader is the source of a full copy. It is safe for concurrent use.
type Reader interface {
	// Tables returns the definitions of the tables for which selected holds.
	Tables(ctx context.Context, selected func(model.Name) bool) ([]*model.Table, error)
	// Split divides a table into tasks that hold each row once, and estimates its rows.
	Split(ctx context.Context, table *model.Table) (tasks []Cursor, rows int64, err error)
	// Read passes the rest of a task to emit, page by page, and stops at emit's first error.
	// It emits at least one page, and emit may keep it.
	Read(ctx context.Context, table *model.Table, from Cursor, emit func(Page) error) error
	Close()
}

// ReaderParts is an open source: its Reader, and what only some sources have. A part that it lacks is nil.
type ReaderParts struct {
	Reader
	// Live is there if Read gives the latest rows, and not those of one moment.
	Live LiveSource
	// Mirror is there if the connector declares it. It takes the name of the job that keeps the mirror.
	Mirror func(job string) Mirror
	// NextID returns the value that a table's AutoIncrement column gives next, or 0 if it has none or is gone.
	NextID func(ctx context.Context, table *model.Table) (uint64, error)
	// Expect is there if values may be mere text, such as 1.250,5, whose meaning depends on where they go. It takes,
	// for each column of a table, the target's column that gets its values, or nil. It comes before Read.
	Expect func(table model.Name, columns []*model.Column)
}

// Definition returns a table as the source has it now, or nil.
func (r ReaderParts) Definition(ctx context.Context, name model.Name) (*model.Table, error) {
	if r.Live != nil {
		return r.Live.Definition(ctx, name)
	}
	tables, err := r.Tables(ctx, func(other model.Name) bool { return other == name })
	if len(tables) == 0 {
		return nil, err
	}
	return tables[0], err
}

// LiveSource is a server whose rows change while they are copied.
type LiveSource interface {
	Snapshots
	// Find returns the present rows that have one of the keys in the given columns.
	Find(ctx context.Context, table *model.Table, columns []int, keys []model.Row) ([]model.Row, error)
	// Describe returns the server's settings, but for SystemZone and Lacks.
	Describe(ctx context.Context) (ServerInfo, error)
	// List returns the names that the account sees. Denied tells a table that it may not read, and so may not see.
	List(ctx context.Context) (Listing, error)
	Denied(ctx context.Context, table model.Name) (bool, error)
	// Definition returns a table as it is now, or nil.
	Definition(ctx context.Context, table model.Name) (*model.Table, error)
	// Objects returns the views, routines, triggers and events of some schemas, in an order in which they can be created.
	Objects(ctx context.Context, schemas func(string) bool) ([]catalog.Object, error)
	// Locate returns the place in the server's log that a job file's start_from names, and the value of ServerInfo.Lacks.
	Locate(ctx context.Context, log ChangeSettings, startFrom string) (start StreamStart, lacks gtid.Set, err error)
}

// Listing is the names on the server at Addr, and its model.Session.SystemZone.
type Listing struct {
	catalog.Listing
	Addr, SystemZone string
}

// ServerInfo is what a job remembers of its source, which it may not reach later.
type ServerInfo struct {
	UUID         string `json:"uuid,omitempty"`
	SystemOffset string `json:"system_offset,omitempty"`
	SystemZone   string `json:"system_zone,omitempty"`
	LogsCascades bool   `json:"logs_cascades,omitempty"`
	PartialRows  bool   `json:"partial_rows,omitempty"` // binlog_row_image is not FULL
	// Lacks is in the cluster's history, and will never be on the source.
	Lacks gtid.Set `json:"lacks,omitzero"`
}

// Mirror is a target that another job keeps equal to a source, read in that source's place. Its positions are the source's.
type Mirror interface {
	Snapshots
	// Checkpoint returns the documents of that job's checkpoint. It fails unless the job keeps a plain and complete copy.
	Checkpoint(ctx context.Context) (map[string][]byte, error)
}

// Snapshots relates a server's rows to the source's transactions.
type Snapshots interface {
	// Executed returns the transactions that a read sees. Holdings adds those that it may see.
	Executed(ctx context.Context) (gtid.Set, error)
	Holdings(ctx context.Context) (gtid.Set, error)
	// Pin takes a snapshot of some tables, which so many sessions can read at once.
	Pin(ctx context.Context, tables []model.Name, sessions int, log logrus.FieldLogger) (*Snapshot, error)
}

// Snapshot reads tables as they were at Position, which is empty on a server without GTIDs.
type Snapshot struct {
	Reader
	Seeker
	Position gtid.Set
	// Locks tells that writes to some of its tables wait until it is closed.
	Locks bool
	// Do lends a session that sees the same rows. It is for the reader's own connector.
	Do func(ctx context.Context, work func(*client.Bulk) error) error
}

// Cursor is what remains of a task, in UTF-8 text that only its Reader understands.
// It is stored in checkpoints. A job never resumes inside a table without a key.
type Cursor string

// Page is some rows of a task.
type Page struct {
	Rows []model.Row
	// Places, if the source has such a notion, says where each row stood, as "shop.orders.csv line 7".
	Places func(row int) string
	// Bad has what could not be read as a row.
	Bad []BadRow
	// Rest resumes after this page, unless it is the Last.
	Rest Cursor
	Last bool
}

// BadRow is input that is no row of its table.
type BadRow struct {
	// PlacedByKey tells that Place has the values of the row's key, where a file would have a line.
	PlacedByKey bool
	Place       string
	Text        string
	Cause       error
}
