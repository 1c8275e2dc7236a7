package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/binlogserver/query"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// catchUpTimeout is short because the client may hold a global read lock on the source.
const catchUpTimeout = 10 * time.Second

// passthroughBackend is the member as a pass-through user sees it.
type passthroughBackend struct {
	backend
	passthrough *passthrough
}

// Server gives MySQL's greatest max_allowed_packet, as Connector/J refuses any row that is larger.
func (b passthroughBackend) Server() query.Server {
	server := b.backend.Server()
	server.MaxPacket = 1 << 30
	return server
}

// SnapshotPosition is the place in the member's log that follows what the client now reads on the source.
func (b passthroughBackend) SnapshotPosition() (query.Position, error) {
	settings := b.state().Settings()
	if settings.Syncer.Suspect != uuid.Nil && settings.Syncer.Suspect == settings.Seen.UUID {
		return query.Position{}, sourceError(errors.New("it has lost transactions that the cluster holds and reuses their GTIDs, so no position fits its rows; see `binraft source status`"))
	}
	link, err := b.passthrough.connect()
	if err != nil {
		return query.Position{}, err
	}
	executed, err := link.Executed()
	if err != nil {
		if client.ErrorCode(err) == 0 {
			b.session.drop() // the snapshot went with the connection
		}
		return query.Position{}, sourceError(err)
	}
	if err := b.awaitExecuted(executed); err != nil {
		return query.Position{}, err
	}
	// Transactions that an operator has accepted as missing from the source will never be in its set, so they count as read.
	// A stream that began before them would add rows that the snapshot's source never had.
	executed = executed.Union(settings.Syncer.AcceptMissing)
	location, err := b.history().FirstOutside(b.session.ctx, executed)
	if err != nil {
		return query.Position{}, fmt.Errorf("cannot find the source's position in this member's log: %w", err)
	}
	position := query.Position{Offset: location.Offset, Executed: executed}
	if location.File > 0 {
		position.File = binlog.FileName(location.File)
	}
	return position, nil
}

func (b passthroughBackend) awaitExecuted(executed gtid.Set) error {
	ctx, cancel := context.WithTimeout(b.session.ctx, catchUpTimeout)
	defer cancel()
	for {
		_, advanced := b.state().Tail()
		missing := executed.Subtract(b.state().Progress().Executed)
		if missing.Empty() {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return mysql.NewError(mysql.ER_LOCK_WAIT_TIMEOUT, fmt.Sprintf(
				"This member has not caught up with the source in %s, so it has no position for a snapshot; check `binraft status`, and try again. It lacks '%.200s'", catchUpTimeout, missing))
		}
	}
}

// Kill also interrupts the statement that the other connection runs on the source.
func (b passthroughBackend) Kill(id uint32, queryOnly bool) error {
	var link *sourceLink
	for _, other := range b.session.server.allSessions() {
		// A session has its id only after its passthrough is set.
		if id != 0 && other.describe().ID == id && other.passthrough != nil {
			link = other.passthrough.link.Load()
		}
	}
	if err := b.backend.Kill(id, queryOnly); err != nil || link == nil {
		return err
	}
	conn, err := client.Connect(context.WithoutCancel(b.session.ctx), link.endpoint)
	if err == nil {
		defer conn.Quit()
		err = conn.Exec(fmt.Sprint("KILL QUERY ", link.ID()))
	}
	if err != nil && queryOnly {
		return sourceError(err)
	}
	return nil
}
