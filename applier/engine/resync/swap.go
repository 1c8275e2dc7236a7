package resync

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/model"
	"binraft/internal/clock"
)

// busyPause is how long readers are left alone after they have kept a table from being swapped.
const busyPause = 5 * time.Second

// swap gives the replay the tables of a run that has ended at the job's position.
func (m *Manager) swap(ctx context.Context, record *checkpoint.ResyncRun) error {
	for _, pending := range m.members(record) {
		// A DBA may have added to the old table during the copy.
		if err := m.checkTable(ctx, pending); err != nil {
			return m.explain(pending, err)
		}
	}
	// A swap takes a shadow that is gone for one that is in place. The run finds out, and starts over.
	if intact, err := m.hasShadows(ctx, record); err != nil {
		return err
	} else if !intact {
		return m.resume(record)
	}
	record.Swapping = true
	if err := m.Checkpoint.Save(ctx); err != nil {
		return err
	}
	err := m.swapShards(ctx, record, false)
	if !errors.Is(err, endpoint.ErrTableBusy) {
		// While all shadows are there, a later run of the job can still tell one that is lost from one that is in place.
		if err != nil && !endpoint.IsRetryable(err) {
			intact, failure := m.hasShadows(ctx, record)
			record.Swapping = !intact || failure != nil
		}
		return err
	}
	m.Log.Infof("the resync of %s waits to swap it in: %v", m.members(record)[0].Name, err)
	record.Swapping, m.busyUntil = false, time.Now().Add(busyPause).UnixNano()
	if err := m.Checkpoint.Save(ctx); err != nil {
		return err
	}
	return m.resume(record)
}

func (m *Manager) hasShadows(ctx context.Context, record *checkpoint.ResyncRun) (bool, error) {
	var lost atomic.Bool
	members := m.members(record)
	err := m.EachDatabase(func(_ int, to *pipeline.Shard) error {
		for _, pending := range members {
			if exists, _, err := to.Writer.Shadows.Inspect(ctx, m.ShadowName(to.URL.Place(pending.Name))); err != nil || !exists {
				lost.Store(true)
				return err
			}
		}
		return nil
	})
	return !lost.Load(), err
}

// Recover completes the announcements and swaps that a crash has broken off. The job's position must not move before that.
func (m *Manager) Recover(ctx context.Context) error {
	for _, pending := range m.Checkpoint.Resyncs {
		if pending.Announcing != nil {
			if err := m.finishAnnouncement(ctx, pending); err != nil {
				return err
			}
		}
	}
	for i := len(m.Checkpoint.Runs) - 1; i >= 0; i-- {
		if record := m.Checkpoint.Runs[i]; record.Swapping {
			if err := m.swapShards(ctx, record, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// swapShards fails with ErrTableBusy only while no shard can have swapped. After that there is no way back, so it waits.
func (m *Manager) swapShards(ctx context.Context, record *checkpoint.ResyncRun, begun bool) error {
	var members []*checkpoint.Resync
	for _, pending := range m.members(record) {
		// The job file may have lost the table since.
		if len(m.ByTarget[pending.Table]) > 0 {
			members = append(members, pending)
		} else {
			m.release(pending)
		}
	}
	for i, to := range m.Shards {
		if !to.URL.Can.Tables || len(members) == 0 {
			continue
		}
		shadows := make([]endpoint.Shadow, len(members))
		var err error
		for j, pending := range members {
			if shadows[j], err = m.shadowOf(pending, i); err != nil {
				return m.explain(pending, err)
			}
			for _, other := range m.Checkpoint.Resyncs {
				if was := m.PlaceShape(to, other.WasOn(i)); was != nil && !slices.Contains(members, other) {
					for _, key := range was.ForeignKeys {
						shadows[j].Stale = append(shadows[j].Stale, model.ChildKey{Child: was.Name, Columns: key.Columns})
					}
				}
			}
		}
		for err = to.Writer.Shadows.SwapShadows(ctx, shadows); begun && errors.Is(err, endpoint.ErrTableBusy); err = to.Writer.Shadows.SwapShadows(ctx, shadows) {
			m.Log.Warnf("the job waits to swap in %s on %s: %v", shadows[0].Table.Name, to.URL, err)
			if err := clock.Sleep(ctx, time.Second); err != nil {
				return err
			}
		}
		if err != nil {
			return m.explain(members[0], err)
		}
		begun = true
	}
	for _, pending := range members {
		m.Log.Infof("the resync of %s is complete", pending.Name)
		m.remove(pending)
	}
	m.Progress.Update(func(s *progress.Status) { s.ResyncsDone += int64(len(members)) })
	return m.endRun(ctx, record)
}
