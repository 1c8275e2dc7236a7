package syncer

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// comparison fetches transactions again that the cluster holds. A server or a group that lost
// its tail and wrote past the loss has others under the same GTIDs, and so have its replicas.
type comparison struct {
	dialer  *dialer
	history history.History
	server  uuid.UUID
}

// run compares the plan's transactions, and notes in it where the source's log goes on.
func (c comparison) run(ctx context.Context, plan *resumption) error {
	for _, mark := range plan.compare {
		if mark.File.UUID == c.server {
			found, _, err := c.fetchFirst(ctx, client.DumpRequest{File: mark.File.Name, Offset: mark.Start})
			if err == nil && found.GTID == mark.GTID && found.Digest == mark.Digest && found.File.Created == mark.File.Created {
				plan.file, plan.offset = mark.File.Name, mark.End
				continue
			}
		}
		found, theirs, err := c.fetchFirst(ctx, client.DumpRequest{Have: plan.holdings.Subtract(gtid.Of(mark.GTID))})
		if err != nil {
			return fmt.Errorf("fetching %s again to compare it: %w", mark.GTID, err)
		}
		if !c.same(ctx, mark, found, theirs) {
			return &UnsafeError{Suspect: &c.server, Reason: fmt.Sprintf(
				"the source %s has another transaction under %s than the cluster holds: it, its group or the server that it followed lost the end of its binlog and reused the GTIDs. "+
					"Keep writes away from it, and fail over to a replica of the cluster", c.dialer.endpoint.Addr, mark.GTID)}
		}
	}
	return nil
}

func (c comparison) same(ctx context.Context, mark, found state.Mark, theirs outline) bool {
	switch {
	// A server that got the transaction by replication logged other bytes, but kept its first commit time.
	case found.GTID == mark.GTID && (found.Digest == mark.Digest || mark.OriginMicros != 0 && found.OriginMicros == mark.OriginMicros):
		return true
	case found.GTID != mark.GTID || mark.File.UUID == c.server:
		return false
	case found.OriginMicros == 0 || theirs.empty():
		return true // it came through MySQL 5.7, which keeps no such time, or an operator skipped it
	}
	// Each member of a group logs a view change with a time of its own.
	ours := c.outlineHeld(ctx, mark.GTID)
	return ours.empty() || ours.viewChange() && theirs.viewChange()
}

// fetchFirst describes the first transaction of a dump. It is no semi-sync replica, so it acknowledges nothing.
func (c comparison) fetchFirst(ctx context.Context, request client.DumpRequest) (found state.Mark, kinds outline, err error) {
	// A source can take seconds to open and search a large file.
	request.Heartbeat = 4 * heartbeat
	dump, err := c.dialer.dump(ctx, request)
	if err != nil {
		return found, nil, err
	}
	events := newEvents(dump)
	for {
		if err := events.next(); err != nil {
			return found, nil, err
		}
		if !events.inTransaction() {
			if _, err := events.readControl(); err != nil {
				return found, nil, err
			}
			continue
		}
		kinds.add(events.header)
		for events.left > 0 {
			if err := events.read(events.scratch()); err != nil {
				return found, nil, err
			}
		}
		if events.closes && !events.transaction.GTID.IsZero() {
			found.File.Created, found.Digest = events.formatTime, events.digest
			found.GTID, found.OriginMicros = events.transaction.GTID, events.transaction.OriginMicros
			return found, kinds, nil
		}
	}
}

// outlineHeld is nil for a transaction that cannot be read, so that the difference counts.
func (c comparison) outlineHeld(ctx context.Context, id gtid.GTID) (kinds outline) {
	at, err := c.history.Transaction(ctx, id)
	if err != nil {
		return nil
	}
	file, err := c.history.File(ctx, at.File)
	if err != nil {
		return nil
	}
	err = c.history.Events(ctx, file, at.Offset, func(offset uint64, event binlog.Event) bool {
		if offset > at.Offset && event.OpensTransaction() || event.Type() == binlog.Rotate {
			return false
		}
		kinds.add(event)
		return len(kinds) < outlineLength
	})
	if err != nil {
		return nil
	}
	return kinds
}

const (
	outlineLength               = 3
	viewChangeEvent binlog.Type = 37
)

// outline is the types of a transaction's first events after its GTID.
type outline []binlog.Type

func (o *outline) add(event binlog.Event) {
	if event.OpensTransaction() {
		*o = nil
	} else if len(*o) < outlineLength {
		*o = append(*o, event.Type())
	}
}

// empty tells whether it is only BEGIN and COMMIT, which is how an operator makes a server count a GTID as executed.
func (o outline) empty() bool { return slices.Equal(o, outline{binlog.Query, binlog.Query}) }

func (o outline) viewChange() bool { return slices.Contains(o, viewChangeEvent) }
