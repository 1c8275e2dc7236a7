// Package write is a MySQL server as a job's target (Writer) and as the store of its checkpoint (Store).
// Each worker commits its changes along with its own row of binraft.checkpoints, so a transaction is applied
// once, and the epoch in that row shuts out earlier runners. If the checkpoint is elsewhere, named locks
// shut them out, and every write must be safe to repeat.
package write

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// Writer is one shard of a MySQL target.
type Writer struct {
	endpoint.WriterSettings
	// life ends every connection.
	life context.Context
	end  context.CancelFunc
	// recorded is set if the target keeps its applied GTIDs in binraft.checkpoints. Otherwise it may be
	// a proxy, which gets one statement at a time, and nothing in schema binraft.
	recorded bool
	// proxied is set if Fence found a proxy.
	proxied bool
	// shard names this writer among the job's, and epoch is its runner's.
	shard string
	epoch int64
	// applied is what the target had at the Fence.
	applied []gtid.Set

	// idle has a session for each worker, connected on first use. It is no pool: a session owns its
	// slot's row and named lock, so it cannot be replaced while it may still be committing.
	idle chan *session
	// open has the large transaction that is under way, if any.
	open *session
	// ddlSession runs DDL. altering is the source transaction of that DDL, or zero for the job's own.
	ddlSession *session
	altering   gtid.GTID

	// These are set in a two-way sync: the source's UUID, and transactions that the target is known to have.
	side            *conflict.Side
	origin          string
	executedOrOwned gtid.Set

	// mutex guards the rest, which Copy shares.
	mutex       sync.Mutex
	control     *session
	bindings    map[*model.Table]*binding
	foreignKeys *foreignKeys
	// account has the grants as they were last read.
	account          *grants.Account
	nextTriggerCheck time.Time

	uuid        string
	packetBytes int
	// lowerCase is the server's lower_case_table_names, or "" until it is asked for.
	lowerCase string
	// schemas has those of the job's tables, as CheckNames last saw them, by their names in lower case.
	schemas map[string]string
}

// Open connects to a target.
func Open(ctx context.Context, settings endpoint.WriterSettings) (*Writer, error) {
	w := &Writer{WriterSettings: settings, recorded: settings.Policy.Checkpoint.IsZero(), idle: make(chan *session, settings.Workers),
		epoch: settings.Epoch, bindings: map[*model.Table]*binding{}}
	w.shard = w.laneShard(w.Lane)
	w.life, w.end = context.WithCancel(ctx)
	for slot := range settings.Workers {
		w.idle <- &session{writer: w, slot: slot + 1}
	}
	w.control, w.ddlSession = &session{writer: w}, &session{writer: w, slot: ddlSlot}
	err := w.control.connect()
	if err == nil {
		var packet string
		if w.uuid, err = w.control.conn.Value("@@server_uuid"); err == nil {
			packet, err = w.control.conn.Value("@@max_allowed_packet")
		}
		w.packetBytes, _ = strconv.Atoi(packet)
	}
	if err != nil {
		w.Close()
		return nil, classify(err)
	}
	return w, nil
}

// Close drops the connections, and with them any open transaction.
func (w *Writer) Close() { w.end() }

// take returns a worker's session, which the caller gives back to idle.
func (w *Writer) take() (*session, error) {
	s := <-w.idle
	if err := s.ready(); err != nil {
		w.idle <- s
		return nil, err
	}
	return s, nil
}

// watch ends the connections if ctx ends before the function that it returns is called.
func (w *Writer) watch(ctx context.Context) func() bool { return context.AfterFunc(ctx, w.end) }

// classify marks retryable errors, and adds the remedy to those that a DBA can fix.
func classify(err error) error {
	switch code := client.ErrorCode(err); {
	case client.Retryable(err):
		return endpoint.Retryable(err)
	case code == mysql.ER_DBACCESS_DENIED_ERROR || code == mysql.ER_TABLEACCESS_DENIED_ERROR:
		return fmt.Errorf("%w; grant the target's account SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, REFERENCES and TRIGGER on the job's schemas and on %s.*", err, model.OwnSchema)
	case code == mysql.ER_WARN_ALLOWED_PACKET_OVERFLOWED:
		return fmt.Errorf("%w; raise the target's max_allowed_packet, as MySQL takes no larger JSON value from a client", err)
	case code == mysql.ER_OPTION_PREVENTS_STATEMENT:
		return fmt.Errorf("%w; make the target writable, or point the job at the server that is", err)
	}
	return err
}
