package child

import (
	"math"
	"time"

	"binraft/api/types"
	"binraft/applier"
	"binraft/internal/mysql/gtid"
)

const (
	rateWindow = 3 * time.Second
	// MaxTables keeps a status small enough to send often, and to replicate.
	MaxTables = 1000
)

type sample struct {
	at            time.Time
	rows, changes int64
}

// meter turns a run's statuses into progress with rates.
type meter struct{ samples []sample }

func (m *meter) read(s applier.Status) *types.JobProgress {
	var executed gtid.Set
	for _, position := range s.Position {
		executed = executed.Union(position)
	}
	progress := &types.JobProgress{
		Phase: s.Phase, ExecutedGTIDSet: executed.String(), CopyPercent: s.CopyPercent, LastError: s.LastError,
		Counters: types.JobCounters{RowsRead: s.Read, RowsWritten: s.Written, RowsRejected: s.Rejected, RowsMissing: s.Missing,
			ChangesApplied: s.Changes, ChangesMerged: s.Merged, Conflicts: s.Conflicts, Bytes: s.Bytes},
	}
	if s.LagKnown {
		progress.LagSeconds = new(s.Lag.Round(time.Millisecond).Seconds())
	}
	for _, t := range s.Tables[:min(len(s.Tables), MaxTables)] {
		progress.Tables = append(progress.Tables, types.JobTable{Name: t.Name.String(), Rows: t.Rows, Estimate: t.Estimate, Done: t.Done})
	}
	// The first phase does not yet count the rows that earlier runs copied.
	if s.Phase == applier.Checking {
		return progress
	}
	now := sample{time.Now(), s.Written, s.Changes}
	for m.samples = append(m.samples, now); now.at.Sub(m.samples[0].at) > rateWindow; {
		m.samples = m.samples[1:]
	}
	if first := m.samples[0]; now.at.After(first.at) {
		rate := func(count int64) float64 {
			return math.Round(10*float64(max(count, 0))/now.at.Sub(first.at).Seconds()) / 10
		}
		progress.RowsPerSecond, progress.ChangesPerSecond = rate(now.rows-first.rows), rate(now.changes-first.changes)
	}
	return progress
}
