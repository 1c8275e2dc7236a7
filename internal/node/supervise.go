package node

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/retention"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

const (
	superviseInterval = 250 * time.Millisecond
	// reportLife is how long a silent member's last report still counts.
	reportLife = 30 * time.Second
	// diskReserve is the room at which ingest pauses, so that a purge can still be committed.
	diskReserve = 128 << 20
)

type datedReport struct {
	report
	at time.Time
}

// supervise applies retention, and pauses ingest before the disks of a quorum are full.
func (m *member) supervise(ctx context.Context, term uint64) {
	defer m.syncer.Pause("")
	defer m.retentionWarning.Store(nil)
	latest := map[uint64]datedReport{}
	for {
		membership := m.raft.Status().Membership
		hold, _ := retention.OfPositions(m.state.Files(), m.state.Registry().Holds)
		var cramped, refusals []string
		for i, r := range m.reports(ctx, membership.Members) {
			other := membership.Members[i]
			if !r.silent {
				latest[other.ID] = datedReport{r, time.Now()}
			}
			if known := latest[other.ID]; time.Since(known.at) < reportLife {
				hold = hold.Earlier(known.Hold)
				refusals = append(refusals, refusalWarnings(other.Name, known.Refusals)...)
				if !other.Learner && known.Disk.Room < diskReserve {
					cramped = append(cramped, other.Name)
				}
			}
		}
		var reason string
		if len(membership.Voters())-len(cramped) < membership.Quorum() {
			reason = fmt.Sprintf("ingest is paused, as the disks of %v have room for less than %s; free space, purge, or lower the retention", cramped, humanize.IBytes(diskReserve))
			hold = retention.Hold{} // a slow reader must not stop the source's commits
		}
		m.syncer.Pause(reason)
		m.refusals.Store(&refusals)
		m.applyRetention(ctx, term, hold)
		if clock.Sleep(ctx, superviseInterval) != nil {
			return
		}
	}
}

func (m *member) applyRetention(ctx context.Context, term uint64, hold retention.Hold) {
	settings := m.state.Settings()
	if settings.Failover.Active() {
		return // the candidate may need all that is held
	}
	files := m.state.Files()
	if settings.Archive.URL != "" {
		hold = retention.Hold{} // a reader goes on in the archive
	}
	count, warning := retention.Due(files, settings.Retention, hold, time.Now())
	count = retention.Archived(files[:count], settings.Archive)
	m.retentionWarning.Store(&warning)
	if count == 0 {
		return
	}
	if _, err := (state.Command{PurgeTo: files[count].Number}).Commit(ctx, m.raft, term); err == nil {
		m.logger.WithField("warning", warning).Infof("retention purged the files before %s", files[count].Name())
	}
}
