package syncer

import (
	"fmt"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// UnsafeError reports a source whose history does not continue the cluster's. Only an operator can resolve it.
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
	// compare is what to fetch again from the source's holdings: the last transaction
	// that it sent, and the cluster's last if another server sent that.
	compare  []state.Mark
	holdings gtid.Set
	// file and offset are where the source's log goes on, if it is known to be unchanged up to there.
	file   string
	offset uint64
}

// planResumption compares the source's GTID sets with the cluster's, which the caller read before.
func planResumption(conn *client.Conn, facts Facts, settings *state.Settings, progress state.Progress) (resumption, error) {
	var plan resumption
	if err := facts.checkDetached(conn, settings.Identity.UUID); err != nil {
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
	if own := facts.own(plan.lacking); !own.Empty() {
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

	plan.holdings = holdings
	ownMarkGone := false
	for i, mark := range progress.Marks {
		own, logged := mark.File.UUID == facts.UUID, holdings.Contains(mark.GTID) && !purged.Contains(mark.GTID)
		// Another server's copy of a transaction has other bytes, and is known by its original commit time.
		if logged && (own || i == len(progress.Marks)-1 && mark.OriginMicros != 0) {
			plan.compare = append(plan.compare, mark)
		}
		ownMarkGone = ownMarkGone || own && !logged
	}
	if settings.Syncer.Suspect == facts.UUID && (ownMarkGone || len(plan.compare) == 0) {
		return plan, &UnsafeError{Reason: fmt.Sprintf(
			"the source %s once lacked transactions of its own, and has purged what would show whether it reused their GTIDs; fail over to a replica of the cluster", conn.Addr())}
	}
	return plan, nil
}

// startingSet is the history before an empty cluster's first transaction.
func startingSet(conn *client.Conn, startFrom string) (gtid.Set, error) {
	switch startFrom {
	case "", types.StartEarliest:
		return conn.GTIDs("gtid_purged")
	case types.StartNow:
		return conn.GTIDs("gtid_executed")
	default:
		return gtid.Parse(startFrom)
	}
}
