package host

import (
	"time"

	"binraft/api/types"
	"binraft/applier"
	"binraft/internal/jobs/child"
)

// staleReport is how long a child's reported lag counts as current. A child that runs makes five a second.
const staleReport = time.Second

// progressLog joins the reports of an assignment's processes, so that a restart sets neither the copy nor the lag back.
type progressLog struct {
	latest types.JobProgress
	// lagAt is when latest.LagSeconds was reported.
	lagAt time.Time
}

func (l *progressLog) note(next types.JobProgress) {
	former := l.latest
	if next.Phase == applier.Checking && former.Phase != "" {
		l.latest.LastError = next.LastError // the new process has yet to load the checkpoint
		return
	}
	next.Counters.Restarts = former.Counters.Restarts
	if next.LagSeconds != nil {
		l.lagAt = time.Now()
	} else if next.Phase == former.Phase {
		next.LagSeconds, next.StreamLagSeconds = former.LagSeconds, former.StreamLagSeconds
	}
	// A checkpoint forgets the tables that an earlier round has finished.
	if len(next.Tables) < len(former.Tables) {
		listed := map[string]bool{}
		for _, table := range next.Tables {
			listed[table.Name] = true
		}
		for _, table := range former.Tables {
			if table.Done = true; !listed[table.Name] && len(next.Tables) < child.MaxTables {
				next.Tables = append(next.Tables, table)
			}
		}
	}
	l.latest = next
}

// read lets the lag grow while no process reports one.
func (l *progressLog) read() types.JobProgress {
	progress := l.latest
	if age := time.Since(l.lagAt); progress.LagSeconds != nil && age > staleReport {
		progress.LagSeconds = new(*progress.LagSeconds + age.Round(time.Millisecond).Seconds())
		if progress.StreamLagSeconds != nil {
			progress.StreamLagSeconds = new(*progress.StreamLagSeconds + age.Round(time.Millisecond).Seconds())
		}
	}
	return progress
}
