package retention

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/health"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// diskReserve is the room at which ingest pauses, so that a purge can still be committed.
const diskReserve = 128 << 20

// Lead purges what the settings ask for, and pauses ingest before the disks of a quorum are full.
func (m *Manager) Lead(ctx context.Context, term uint64) {
	defer m.PauseIngest("")
	defer m.warning.Store(nil)
	m.Members.Watch(ctx, func(membership raftnode.Membership, reports map[uint64]health.Report) bool {
		need, _ := needOfHolds(m.State.Files(), m.State.Registry().Holds)
		var nearlyFull, overQuota []string
		for _, member := range membership.Members {
			r, known := reports[member.ID]
			need = need.Earlier(Need(r.Slowest))
			if known && !member.Learner && r.Disk.Room < diskReserve {
				nearlyFull = append(nearlyFull, member.Name)
			} else if !member.Learner && r.OverQuota {
				overQuota = append(overQuota, member.Name)
			}
		}
		var reason string
		if len(membership.Voters())-len(nearlyFull) < membership.Quorum() {
			reason = fmt.Sprintf("ingest is paused, as the disks of %v have room for less than %s; free space, purge, or lower the retention", nearlyFull, humanize.IBytes(diskReserve))
		} else if len(membership.Voters())-len(nearlyFull)-len(overQuota) < membership.Quorum() {
			reason = fmt.Sprintf("ingest is paused, as the channel has used up its share of the disk on %v; purge, lower the retention, or give those members more room", overQuota)
		}
		if reason != "" {
			need = Need{} // a slow reader must not stop the source's commits
		}
		m.PauseIngest(reason)
		m.purgeDue(ctx, term, need)
		return reason != ""
	})
}

func (m *Manager) purgeDue(ctx context.Context, term uint64, need Need) {
	settings := m.State.Settings()
	if settings.Failover.Active() {
		return // the candidate may need all that is held
	}
	files := m.State.Files()
	if settings.Archive.URL != "" {
		need = Need{} // a reader goes on in the archive
	}
	count, warning := due(files, settings.Retention, need, time.Now())
	count = archivedCount(files[:count], settings.Archive)
	m.warning.Store(&warning)
	if count == 0 {
		return
	}
	if _, err := (state.Command{PurgeTo: files[count].Number}).Commit(ctx, m.Group, term); err == nil {
		m.Logger.WithField("warning", warning).Infof("retention purged the files before %s", files[count].Name())
	}
}

// AdoptPurges runs on every member. A full disk cannot take the entry of a purge, so it learns of one from the other members.
func (m *Manager) AdoptPurges(ctx context.Context) {
	for clock.Beat(ctx, time.Second) == nil {
		status := m.Group.Status()
		if status.DiskFull == nil {
			select {
			case <-status.Changed:
			case <-time.After(clock.UntilBeat(time.Minute / 4)): // without a leader, a full disk changes no role
			case <-ctx.Done():
			}
			continue
		}
		for _, r := range m.Members.Reports(ctx, status.Membership.Members) {
			m.State.AdoptPurge(r.FirstFile)
		}
	}
}
