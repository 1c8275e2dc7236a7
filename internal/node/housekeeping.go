package node

import (
	"context"
	"errors"
	"time"

	"binraft/internal/clock"
	"binraft/storage"
)

const (
	housekeepingInterval = 100 * time.Millisecond
	// A restart replays what came after the last checkpoint: at most these bytes, or this much time.
	checkpointBytes    = 32 << 20
	checkpointInterval = 10 * time.Second
	// checkpointSpacing keeps the checkpoints of a very long history a small share of all writes.
	checkpointSpacing   = 64
	scrubBytesPerSecond = 16 << 20
	// The first scrub waits until a restarted member has its clients back.
	firstScrubDelay, scrubInterval = time.Minute, 24 * time.Hour
)

// checkpointer saves the state, and then drops the part of the log that is purged.
type checkpointer struct {
	*member
	index        uint64
	appliedBytes int64
	size         int64
	saved        time.Time
}

func (m *member) keepHouse(ctx context.Context) {
	c := checkpointer{member: m, index: m.log.Checkpoint().Index, saved: time.Now()}
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	var reported string
	for stopping := false; !stopping; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			stopping = true
		}
		if err := c.tidy(stopping); err == nil {
			reported = ""
		} else if err.Error() != reported {
			reported = err.Error()
			m.logger.WithError(err).Error("cannot save a checkpoint or free purged segments")
		}
	}
}

func (c *checkpointer) tidy(stopping bool) error {
	var snapshot []byte
	purgePoint := c.state.PurgeIndex()
	if purgePoint >= c.log.FirstIndex() {
		purgePoint, snapshot = c.state.PurgePoint()
	}
	// Raft must have heard that an entry is applied before the entry goes.
	purging := purgePoint >= c.log.FirstIndex() && purgePoint <= c.raft.Status().Applied
	index, appliedBytes := c.state.Applied()
	due := appliedBytes-c.appliedBytes > max(checkpointBytes, checkpointSpacing*c.size) || time.Since(c.saved) > checkpointInterval
	var err error
	if index != c.index && (due || purging || stopping) {
		err = c.save(appliedBytes)
	}
	if purging {
		// On a full disk this may succeed where the checkpoint did not.
		err = errors.Join(err, c.log.Compact(purgePoint, snapshot))
	}
	return err
}

func (c *checkpointer) save(appliedBytes int64) error {
	index, data, err := c.state.Checkpoint()
	if err == nil {
		err = c.log.SaveCheckpoint(storage.Checkpoint{Index: index, Data: data})
	}
	if err == nil {
		c.index, c.appliedBytes, c.size, c.saved = index, appliedBytes, int64(len(data)), time.Now()
	}
	return err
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
