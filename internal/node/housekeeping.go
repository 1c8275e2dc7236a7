package node

import (
	"context"
	"time"

	"binraft/internal/clock"
)

const housekeepingInterval = 100 * time.Millisecond

func (m *member) keepHouse(ctx context.Context) {
	c := newCheckpointer(m.state, m.log, time.Now())
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	var reported string
	for stopping := false; !stopping; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			stopping = true
		}
		if err := c.tidy(time.Now(), m.raft.Status().Applied, stopping); err == nil {
			reported = ""
		} else if err.Error() != reported {
			reported = err.Error()
			m.logger.WithError(err).Error("cannot save a checkpoint or free purged segments")
		}
	}
}

// adoptPurges lets a purge free a full disk, which cannot take the entry that says so.
func (m *member) adoptPurges(ctx context.Context) {
	for clock.Sleep(ctx, time.Second) == nil {
		if status := m.raft.Status(); status.DiskFull != nil {
			for _, r := range m.reports(ctx, status.Membership.Members) {
				m.state.AdoptPurge(r.FirstFile)
			}
		}
	}
}
