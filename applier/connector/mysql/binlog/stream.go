// Package binlog turns the log of a cluster, or of one MySQL server, into transactions of rows and DDL.
//
// A transaction's events are held until the last has arrived, and only then
// decoded. So a change of member never shows: nothing comes twice or in part.
package binlog

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Config says what to read.
type Config struct {
	// Job names the reader in the member's status.
	Job string
	// Source is passed on in each transaction.
	Source  int
	Members []client.Endpoint
	// Server, if set, is the source. It is asked about the triggers, views and functions that a statement in the log may use.
	Server client.Endpoint
	// From has the transactions to leave out, and Catalog the definitions after them. A nil Catalog has none.
	From    gtid.Set
	Catalog *catalog.Catalog
	// Schemas tells whose definitions to follow, and Selects whose rows to decode.
	// Each must always give the same answer. If nil, it holds for all.
	Schemas func(string) bool
	Selects func(model.Name) bool
	// Parents is as in endpoint.ChangeSettings.
	Parents bool
	// Own defines tables of binraft's schema whose rows are wanted too.
	Own []*model.Table
	// Skip has transactions that give no changes, and that stop the stream for nothing in them. Their DDL still counts.
	Skip gtid.Set
	// PassUndefined makes rows that no definition fits Item.Undecoded, and no error.
	PassUndefined bool
	// DDLOnly passes over all rows.
	DDLOnly bool
	// Outage, if set, is told the cause each time that all members have failed, and nil when one answers.
	Outage func(error)
	Log    logrus.FieldLogger
}

func (c Config) withDefaults() Config {
	c.Catalog = cmp.Or(c.Catalog, catalog.New(nil))
	if c.Schemas == nil {
		c.Schemas = func(string) bool { return true }
	}
	if c.Selects == nil {
		c.Selects = func(model.Name) bool { return true }
	}
	if c.Log == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		c.Log = silent
	}
	return c
}

// Item and TransactionError are what a Stream gives.
type (
	Item             = endpoint.Item
	TransactionError = endpoint.TransactionError
)

// Stream is a position in the log.
type Stream struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	// definesOnly makes sure that rows have a definition, and does not decode them.
	definesOnly bool

	// reading guards all below.
	reading  sync.Mutex
	err      error
	receiver *receiver
	group    group
	current  transaction
	prepares prepares
	catalog  *catalog.Catalog
	bindings map[uint64]*binding
	changes  []model.Change
	parents  parents
	source   surveyor
	// told is the latest catalog that an item has had, at the time announced.
	told      *catalog.Catalog
	announced time.Time
}

// Open returns a stream that connects at its first Next, and ends with ctx.
func Open(ctx context.Context, config Config) *Stream {
	config = config.withDefaults()
	s := &Stream{config: config, receiver: newReceiver(config), group: group{dropRows: config.DDLOnly},
		prepares: prepares{open: map[string]prepare{}}, catalog: config.Catalog, told: config.Catalog, bindings: map[uint64]*binding{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Next waits for the next item, which the caller may keep. It outlasts the
// failures of members, so any error is final, and is returned from then on.
func (s *Stream) Next() (item Item, err error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.err == nil {
		item, s.err = s.next()
	}
	return item, s.err
}

func (s *Stream) next() (item Item, err error) {
	if err := s.ctx.Err(); err != nil {
		return Item{}, err
	}
	if !s.current.open {
		if err := s.receiver.next(s.ctx, &s.group); err != nil {
			return Item{}, err
		}
		err = s.begin()
	}
	if err == nil {
		item, err = s.part()
	}
	// An item that was made while ctx ended may have doubts for that reason alone.
	if s.ctx.Err() != nil {
		return Item{}, s.ctx.Err()
	} else if err != nil {
		return Item{}, &TransactionError{GTID: s.group.gtid, Cause: err}
	}
	return item, nil
}

// Close frees the connection and the temporary files. Any goroutine may call it, and a waiting Next then fails.
func (s *Stream) Close() {
	s.cancel()
	s.reading.Lock()
	defer s.reading.Unlock()
	s.receiver.close()
	s.current.close()
	s.group.reset()
	for xa := range s.prepares.open {
		s.prepares.discard(xa)
	}
}
