package child

import (
	"math"
	"time"

	"binraft/api/types"
	"binraft/applier"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

const (
	rateWindow = 3 * time.Second
	// MaxTables keeps a status small enough to send often, and to replicate.
	MaxTables = 1000
)

// meter turns a run's statuses into progress with rates.
type meter struct{ rows, changes clock.Rate }

func (m *meter) read(s applier.Status) *types.JobProgress {
	var executed gtid.Set
	for _, position := range s.Position {
		executed = executed.Union(position)
	}
	progress := &types.JobProgress{
		Phase: s.Phase, ExecutedGTIDSet: executed.String(), CopyPercent: s.CopyPercent, LastError: s.LastError, GivingWay: s.GivingWay,
		Counters: types.JobCounters{RowsRead: s.Read, RowsWritten: s.Written, RowsRejected: s.Rejected, RowsMissing: s.Missing,
			ChangesApplied: s.Changes, ChangesMerged: s.Merged, Conflicts: s.Conflicts, Bytes: s.Bytes,
			ResyncsBegun: s.ResyncsBegun, ResyncsDone: s.ResyncsDone},
		ResyncingTables: len(s.Resyncs), Resyncs: s.BriefResyncs(), ResyncAnswers: s.Answers,
	}
	if s.LagKnown {
		progress.LagSeconds = new(s.Lag.Round(time.Millisecond).Seconds())
		if progress.StreamLagSeconds = progress.LagSeconds; len(s.Resyncs) > 0 {
			progress.StreamLagSeconds = new(s.StreamLag.Round(time.Millisecond).Seconds())
		}
	}
	for _, t := range s.Tables[:min(len(s.Tables), MaxTables)] {
		progress.Tables = append(progress.Tables, types.JobTable{Name: t.Name.String(), Rows: t.Rows, Estimate: t.Estimate, Done: t.Done})
	}
	// The first phase does not yet count the rows that earlier runs copied.
	if s.Phase == applier.Checking {
		return progress
	}
	now := time.Now()
	progress.RowsPerSecond = math.Round(10*m.rows.PerSecond(s.Written, now, rateWindow)) / 10
	progress.ChangesPerSecond = math.Round(10*m.changes.PerSecond(s.Changes, now, rateWindow)) / 10
	return progress
}
