package node

import (
	"context"
	"time"

	"binraft/internal/clock"
)

const (
	housekeepingInterval = 100 * time.Millisecond
	scrubBytesPerSecond  = 16 << 20
	// The first scrub waits until a restarted member has its clients back.
	firstScrubDelay, scrubInterval = time.Minute, 24 * time.Hour
)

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

// scrub reads the whole log now and then, so that damage is found while other members still have good copies.
func (m *member) scrub(ctx context.Context) {
	for delay := firstScrubDelay; ; delay = scrubInterval {
		if clock.Sleep(ctx, delay) != nil {
			return
		}
		if err := m.log.Scrub(ctx, scrubBytesPerSecond); err != nil && ctx.Err() == nil {
			m.ReportDamage(err)
		}
	}
}

// ReportDamage marks the member unhealthy. It goes on serving the rest of its log.
func (m *member) ReportDamage(err error) {
	if m.damage.Swap(&err) == nil {
		m.logger.WithError(err).Error("the log is damaged; replace this member with `binraft member replace`")
	}
}
