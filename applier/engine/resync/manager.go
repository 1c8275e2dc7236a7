package resync

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// lanes is how many runs go on at once. With two, a small table need not wait for the copy of a large one.
const lanes = endpoint.MaxLane

// Manager starts and ends the runs. Its methods belong to the goroutine that replays the job, which
// asks Due between transactions, and then stops the replay for a Turn.
type Manager struct {
	Queue
	// Requests is nil if no operator can reach the job.
	Requests endpoint.Requests
	// OpenReader opens a source for the caller alone.
	OpenReader func(context.Context, endpoint.URL) (endpoint.ReaderParts, error)
	// Copy takes a run to its end, or to its first error.
	Copy func(context.Context, *Run) error

	// life ends all that goes on in the background.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	due        atomic.Bool
	// runs has those of the checkpoint's Runs that have been started, by ID.
	runs map[int]*Run
	// scouted has, for a table that waits, what must come before its run.
	scouted map[*checkpoint.Resync]*scouting
	// awaited are the scoutings whose positions the replay has yet to pass.
	awaited []*scouting
	// busyUntil is the time, in Unix nanoseconds, before which no swap is tried again.
	busyUntil int64
}

// Start makes the Queue usable. Close must follow.
func (m *Manager) Start(ctx context.Context, router *pipeline.Router, tracker *progress.Tracker, history History) {
	m.Queue = Queue{Router: router, Progress: tracker, History: history, released: m.forget}
	m.runs, m.scouted = map[int]*Run{}, map[*checkpoint.Resync]*scouting{}
	m.life, m.end = context.WithCancel(ctx)
	m.due.Store(true)
	if m.Requests != nil {
		m.background.Go(m.watchRequests)
	}
}

// Close stops the runs, which then save their checkpoints.
func (m *Manager) Close() {
	m.end()
	m.background.Wait()
}

// forget drops what has been done for a table. Its run stops before the job's position can pass the cause.
func (m *Manager) forget(pending *checkpoint.Resync) {
	m.stop(pending.Run)
	delete(m.scouted, pending)
	m.due.Store(true)
}

// Due tells whether the replay, which has seen so much of the logs, is to stop for a Turn.
func (m *Manager) Due(seen []gtid.Set) bool {
	if m.endPostponements(time.Now()) {
		m.due.Store(true)
	}
	for _, s := range m.awaited {
		if s.advance(seen) {
			m.due.Store(true)
		}
	}
	return m.due.Load()
}

// Await is for a job without a log: it returns once a Turn is due.
func (m *Manager) Await(ctx context.Context) error {
	for !m.Due(nil) {
		if err := clock.Sleep(ctx, poll); err != nil {
			return err
		}
	}
	return nil
}

// poll is how often a goroutine looks at what another has done.
const poll = 10 * time.Millisecond

// Turn does all that needs the replay to stand still. Runs start only once the job's own copy is complete.
func (m *Manager) Turn(ctx context.Context) error {
	m.due.Store(false)
	m.awaited = slices.DeleteFunc(m.awaited, (*scouting).passed)
	if err := m.TakeRequests(ctx); err != nil {
		return err
	}
	if len(m.Checkpoint.Resyncs)+len(m.Checkpoint.Runs) == 0 {
		return nil
	}
	if err := m.learn(ctx); err != nil {
		return err
	}
	if err := m.Settle(ctx); err != nil {
		return err
	}
	if err := m.Checkpoint.Save(ctx); err != nil || m.Checkpoint.Phase == checkpoint.Copying || m.Checkpoint.Phase == checkpoint.CatchingUp {
		return err
	}
	for _, record := range slices.Clone(m.Checkpoint.Runs) {
		if err := m.advance(ctx, record); err != nil {
			return err
		}
	}
	m.scout()
	return m.beginRun(ctx)
}

// members returns the tables of a run.
func (m *Manager) members(record *checkpoint.ResyncRun) []*checkpoint.Resync {
	return slices.DeleteFunc(slices.Clone(m.Checkpoint.Resyncs), func(s *checkpoint.Resync) bool { return s.Run != record.ID })
}

// endRun removes a run that has no tables left.
func (m *Manager) endRun(ctx context.Context, record *checkpoint.ResyncRun) error {
	m.stop(record.ID)
	m.Checkpoint.Runs = slices.DeleteFunc(m.Checkpoint.Runs, func(other *checkpoint.ResyncRun) bool { return other == record })
	if err := m.Checkpoint.Save(ctx); err != nil {
		return err
	}
	return laneStore{m.Checkpoint, record.Lane}.clear(ctx)
}

// advance resumes a run, or takes its tables over if it has caught up.
func (m *Manager) advance(ctx context.Context, record *checkpoint.ResyncRun) error {
	run := m.runs[record.ID]
	switch {
	case len(m.members(record)) == 0:
		return m.endRun(ctx, record)
	case run == nil:
		return m.resume(record)
	case !run.hasEnded() && (!run.near.Load() || !m.standsAlone() || !run.finish(ctx)):
		return nil
	}
	delete(m.runs, record.ID)
	if run.err != nil {
		return m.failed(ctx, record, run.err)
	} else if !slices.EqualFunc(run.Checkpoint.Positions(), m.Checkpoint.Positions(), gtid.Set.Equal) || !m.standsAlone() {
		return m.resume(record)
	}
	return m.swap(ctx, record)
}

// standsAlone tells that no target has a transaction beyond the job's position, from before a crash.
// The replay leaves such a transaction out, and so would never give its changes to a table that is swapped in now.
func (m *Manager) standsAlone() bool {
	for i, at := range m.Checkpoint.Sources {
		if !at.Attempted.Empty() || slices.ContainsFunc(m.Shards, func(to *pipeline.Shard) bool { return !at.Position.ContainsSet(to.Applied[i]) }) {
			return false
		}
	}
	return true
}
