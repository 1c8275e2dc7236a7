package syncer

import (
	"context"
	"fmt"

	"binraft/internal/gtid"
	"binraft/internal/source"
	"binraft/internal/state"
)

// compareLast fetches again the last transaction that this source sent. A
// source that lost its tail and wrote past the loss has another under that
// GTID. It tells whether the transaction is still at the same place.
func compareLast(ctx context.Context, endpoint source.Endpoint, mark state.Mark, holdings gtid.Set) (inPlace bool, err error) {
	found, err := fetchFirst(ctx, endpoint, source.DumpRequest{File: mark.File.Name, Offset: mark.Start})
	if err == nil && found.GTID == mark.GTID && found.Digest == mark.Digest && found.File.Created == mark.File.Created {
		return true, nil
	}
	found, err = fetchFirst(ctx, endpoint, source.DumpRequest{Have: holdings.Subtract(gtid.Of(mark.GTID))})
	if err != nil {
		return false, fmt.Errorf("fetching %s again to compare it: %w", mark.GTID, err)
	}
	// A source that got the transaction back by replication logged other bytes, but kept its first commit time.
	if found.GTID == mark.GTID && (found.Digest == mark.Digest || mark.OriginMicros != 0 && found.OriginMicros == mark.OriginMicros) {
		return false, nil
	}
	return false, &UnsafeError{Suspect: &mark.File.UUID, Reason: fmt.Sprintf(
		"the source %s has another transaction under %s than the cluster holds: it lost the end of its binlog and reused the GTIDs. "+
			"Keep writes away from it, and fail over to a replica of the cluster", endpoint.Addr, mark.GTID)}
}

// fetchFirst describes the first transaction of a dump. It is no semi-sync replica, so it acknowledges nothing.
func fetchFirst(ctx context.Context, endpoint source.Endpoint, request source.DumpRequest) (state.Mark, error) {
	var found state.Mark
	conn, err := source.Connect(ctx, endpoint)
	if err != nil {
		return found, err
	}
	defer conn.Close()
	// A source can take seconds to open and search a large file.
	request.Heartbeat = 4 * heartbeat
	dump, err := conn.Dump(request)
	if err != nil {
		return found, err
	}
	events := newEvents(dump)
	for {
		if err := events.next(); err != nil {
			return found, err
		}
		if !events.inTransaction() {
			if _, err := events.readControl(); err != nil {
				return found, err
			}
			continue
		}
		for events.left > 0 {
			if err := events.read(events.scratch()); err != nil {
				return found, err
			}
		}
		if events.closes && !events.transaction.GTID.IsZero() {
			found.File.Created, found.Digest = events.formatTime, events.digest
			found.GTID, found.OriginMicros = events.transaction.GTID, events.transaction.OriginMicros
			return found, nil
		}
	}
}
