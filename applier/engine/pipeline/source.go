package pipeline

import (
	"context"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// Source is one of a job's sources.
type Source struct {
	jobfile.Source
	Rules *rules.Rules
	// Changes is zero for a source without a log.
	Changes endpoint.ChangeParts
	// Reader is open only while tables are copied.
	Reader endpoint.ReaderParts
	// Snapshots are those of the reader, or of the Mirror that it is open on.
	Snapshots endpoint.Snapshots
	Mirror    endpoint.Mirror

	mappings map[*model.Table]*Mapping
}

// CheckHistory returns a *endpoint.PurgedError unless the log has all that comes after position.
func (s *Source) CheckHistory(ctx context.Context, position gtid.Set) error {
	info, err := s.Changes.Describe(ctx)
	if err != nil {
		return err
	}
	return info.Serves(position)
}

// Unopened returns the source for another goroutine, which opens a reader of its own.
func (s *Source) Unopened() *Source {
	return &Source{Source: s.Source, Rules: s.Rules, Changes: s.Changes}
}

// Use makes a reader of CopyURL the source's.
func (s *Source) Use(reader endpoint.ReaderParts) {
	if s.Reader, s.Snapshots = reader, reader.Live; !s.Snapshot.URL.IsZero() {
		s.Mirror = reader.Mirror(s.Snapshot.Job)
		s.Snapshots = s.Mirror
	}
}

// MetDDL returns transactions that include all DDL which a read can have met so far.
// DDL keeps its table locked until its GTID is executed. A mirror records it only afterwards.
func (s *Source) MetDDL(ctx context.Context) (gtid.Set, error) {
	if s.Mirror != nil {
		return s.Mirror.Holdings(ctx)
	}
	return s.Snapshots.Executed(ctx)
}

// AwaitExecuted waits until a read sees these transactions. It calls waiting with those that are missing, at each look.
func (s *Source) AwaitExecuted(ctx context.Context, wanted gtid.Set, waiting func(missing gtid.Set)) error {
	for {
		executed, err := s.Snapshots.Executed(ctx)
		if err != nil || executed.ContainsSet(wanted) {
			return err
		}
		waiting(wanted.Subtract(executed))
		if err := clock.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
