package pipeline

import (
	"context"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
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
