package syncer

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"binraft/internal/admin"
	"binraft/internal/gtid"
	"binraft/internal/source"
	"binraft/internal/state"
)

// UnsafeError reports a source whose history does not continue the cluster's. Only an operator can settle it.
type UnsafeError struct {
	Reason string
	// Suspect is set if the source lost transactions of its own, whose GTIDs it will reuse.
	Suspect *uuid.UUID
}

func (e *UnsafeError) Error() string { return e.Reason }

// resumption is how to go on from a source that has passed the checks.
type resumption struct {
	// skipped is history that the cluster will never hold, and lacking what the source does not.
	skipped, lacking gtid.Set
	// file and offset are where the source's log goes on, if it is known to be unchanged up to there.
	file   string
	offset uint64
}

// trust compares the source's history with the cluster's, which the caller read before.
func trust(ctx context.Context, conn *source.Conn, facts Facts, settings *state.Settings, progress state.Progress) (resumption, error) {
	var plan resumption
	if err := facts.detached(conn, settings.Identity.UUID); err != nil {
		return plan, err
	}
	if progress.File == 0 {
		var err error
		if plan.skipped, err = startingSet(conn, settings.Syncer.StartFrom); err != nil {
			return plan, err
		}
	}
	holdings, err := conn.Holdings()
	if err != nil {
		return plan, err
	}
	purged, err := conn.GTIDs("gtid_purged")
	if err != nil {
		return plan, err
	}
	held, accepted := progress.Executed.Union(plan.skipped), settings.Syncer.AcceptMissing
	plan.lacking = held.Subtract(holdings)
	if own := plan.lacking.OfUUID(facts.UUID); !own.Empty() {
		if progress.File == 0 {
			return plan, &UnsafeError{Reason: fmt.Sprintf("start_from names %s, which the source %s has not executed", own, conn.Addr())}
		}
		return plan, &UnsafeError{Suspect: &facts.UUID, Reason: fmt.Sprintf(
			"the source %s lacks transactions of its own that the cluster holds: %s; it would reuse those GTIDs, so accept_missing cannot cover them. "+
				"Keep writes away from it, and fail over to a replica that has them", conn.Addr(), own)}
	}
	if lacking := plan.lacking.Subtract(accepted); !lacking.Empty() {
		return plan, &UnsafeError{Reason: fmt.Sprintf(
			"the source %s lacks transactions that the cluster holds: %s; let it replicate them from the cluster first, or name them in accept_missing", conn.Addr(), lacking)}
	}
	gap := purged.Subtract(held)
	if missing := gap.Subtract(accepted); !missing.Empty() {
		return plan, &UnsafeError{Reason: fmt.Sprintf(
			"the source %s has purged transactions that the cluster lacks: %s; point the syncer at a server that still has them, or name them in accept_missing", conn.Addr(), missing)}
	}
	plan.skipped = plan.skipped.Union(gap)

	at := slices.IndexFunc(progress.Marks, func(m state.Mark) bool { return m.File.UUID == facts.UUID })
	if at < 0 || purged.Contains(progress.Marks[at].GTID) || !holdings.Contains(progress.Marks[at].GTID) {
		if settings.Syncer.Suspect == facts.UUID {
			return plan, &UnsafeError{Reason: fmt.Sprintf(
				"the source %s once lacked transactions of its own, and has purged what would show whether it reused their GTIDs; fail over to a replica of the cluster", conn.Addr())}
		}
		return plan, nil
	}
	mark := progress.Marks[at]
	inPlace, err := compareLast(ctx, settings.Syncer.Source, mark, holdings)
	if inPlace {
		plan.file, plan.offset = mark.File.Name, mark.End
	}
	return plan, err
}

// startingSet is the history before an empty cluster's first transaction.
func startingSet(conn *source.Conn, startFrom string) (gtid.Set, error) {
	switch startFrom {
	case "", admin.StartEarliest:
		return conn.GTIDs("gtid_purged")
	case admin.StartNow:
		return conn.GTIDs("gtid_executed")
	default:
		return gtid.Parse(startFrom)
	}
}
