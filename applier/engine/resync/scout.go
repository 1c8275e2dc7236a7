package resync

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// scouting is a look at the sources before some tables get a run. A source has only its present definitions, which
// hold for the job once its replay has come that far without meeting DDL on the tables. Waiting for that also
// spares a job that is behind a copy for each further cause in its backlog.
type scouting struct {
	// done is set after the other fields.
	done    atomic.Bool
	through []gtid.Set
	// definitions has nil for a table that the source does not show.
	definitions map[pipeline.SourceTable]*model.Table
	err         error
	// behind has the sources whose replay has yet to come as far as through.
	behind []int
}

// advance tells whether the replay, which has seen so much of the logs, has just come far enough on a source.
func (s *scouting) advance(seen []gtid.Set) bool {
	count := len(s.behind)
	if s.done.Load() {
		s.behind = slices.DeleteFunc(s.behind, func(i int) bool { return s.err != nil || seen == nil || seen[i].ContainsSet(s.through[i]) })
	}
	return len(s.behind) < count
}

func (s *scouting) passed() bool { return len(s.behind) == 0 }

// scout asks the sources about the tables that wait, in the background. The job streams on while a source is down.
func (m *Manager) scout() {
	s := &scouting{definitions: map[pipeline.SourceTable]*model.Table{}}
	for _, pending := range m.Checkpoint.Resyncs {
		if pending.Run != 0 || m.scouted[pending] != nil {
			continue
		}
		m.scouted[pending] = s
		for _, from := range m.ByTarget[pending.Table] {
			if !slices.Contains(s.behind, from.Source) {
				s.behind = append(s.behind, from.Source)
			}
			if pending.Undefined {
				s.definitions[from] = nil
			}
		}
	}
	if s.passed() {
		return
	}
	m.awaited = append(m.awaited, s)
	sources, wanted := make([]*pipeline.Source, len(m.Sources)), m.Checkpoint.Positions()
	for i, src := range m.Sources {
		sources[i], wanted[i] = src.Unopened(), wanted[i].Subtract(m.Checkpoint.Sources[i].Server.Lacks)
	}
	asked := slices.Clone(s.behind)
	m.background.Go(func() {
		s.through = make([]gtid.Set, len(sources))
		for _, i := range asked {
			if s.err = m.retry(m.life, func() error { return m.look(s, i, sources[i], wanted[i]) }); s.err != nil {
				break
			}
		}
		s.done.Store(true)
	})
}

// look reads the definitions of one source, once that has executed all that the job has passed.
func (m *Manager) look(s *scouting, number int, src *pipeline.Source, wanted gtid.Set) error {
	reader, err := m.OpenReader(m.life, src.CopyURL())
	if err != nil {
		return err
	}
	defer reader.Close()
	src.Use(reader)
	hasLog := m.Job.HasLog()
	if hasLog {
		if err := src.AwaitExecuted(m.life, wanted, func(missing gtid.Set) {
			m.Progress.NoteSetback(fmt.Errorf("%s has yet to execute %s", src.CopyURL(), missing))
		}); err != nil {
			return err
		}
	}
	for from := range s.definitions {
		if from.Source == number {
			if s.definitions[from], err = reader.Definition(m.life, from.Name); err != nil {
				return err
			}
		}
	}
	if hasLog {
		s.through[number], err = src.MetDDL(m.life)
	}
	return err
}

// retry repeats work until it succeeds or fails for good. The job's status shows what it waits for.
func (m *Manager) retry(ctx context.Context, work func() error) error {
	defer m.Progress.NoteSetback(nil)
	for pauses := clock.Backoff(firstPause, longestPause); ; {
		err := work()
		if !endpoint.IsRetryable(err) || ctx.Err() != nil {
			return err
		}
		pause := pauses.NextBackOff()
		m.Progress.NoteSetback(err)
		m.Log.Warnf("resync: %v; trying again in %s", err, pause)
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// learn puts the definitions that the replay has caught up with into the catalogs.
func (m *Manager) learn(ctx context.Context) error {
	learnt := false
	for _, pending := range m.Checkpoint.Resyncs {
		s := m.scouted[pending]
		if s == nil || !s.passed() && !s.done.Load() {
			continue
		}
		err := s.err
		if err == nil && pending.Undefined {
			err = m.define(pending, s)
			learnt = true
		}
		if err != nil {
			return m.explain(pending, err)
		}
	}
	if !learnt {
		return nil
	}
	m.Reindex()
	return m.CheckPlaces(ctx, nil, false)
}

func (m *Manager) define(pending *checkpoint.Resync, s *scouting) error {
	for _, from := range m.ByTarget[pending.Table] {
		// One source's definition may be what another waits for, at DDL that they share.
		if slices.Contains(s.behind, from.Source) {
			continue
		}
		at, table := &m.Checkpoint.Sources[from.Source], s.definitions[from]
		if table == nil {
			return fmt.Errorf("%s does not show %s: grant the job's account SELECT on it, or leave it out with `exclude`", m.Sources[from.Source].CopyURL(), from.Name)
		} else if err := m.Sources[from.Source].Rules.CheckArrival(table, at.Catalog); err != nil {
			return err
		}
		at.Catalog, m.Checkpoint.NewDefinitions = at.Catalog.With(table), true
	}
	pending.Undefined = !s.passed()
	return nil
}

// explain makes the error that stops the job.
func (m *Manager) explain(pending *checkpoint.Resync, err error) error {
	return fmt.Errorf("the resync of %s (%s) cannot go on: %w", pending.Name, pending.Cause, err)
}
