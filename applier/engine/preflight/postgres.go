package preflight

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/connector/postgres"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// checkPostgres inspects each PostgreSQL database that the job writes to.
func (a *Attempt) checkPostgres(ctx context.Context, sources []*inspection, found *findings) {
	check := func(role string, url jobfile.URL, tables []*model.Table) {
		work := postgres.Work{Job: a.Job, Tables: tables, Fresh: a.Checkpoint == nil && a.CheckpointErr == nil, Copies: a.copies(), Streams: a.streams()}
		if err := postgres.CheckTarget(ctx, url, work); err != nil {
			found.note(fmt.Errorf("%s %s: %w", role, url, err))
		}
	}
	for _, target := range a.Job.Targets {
		for _, url := range target.Shards {
			if url.Scheme == "postgres" {
				check("target", url, a.placedTables(url, sources))
			}
		}
	}
	if a.Job.Checkpoint.Scheme == "postgres" {
		check("checkpoint", a.Job.Checkpoint, nil)
	}
}

// placedTables returns the job's tables as a target gets them. Only their names count
// for a job that has run or that starts in the past, as DDL may lie between their columns and the target's.
func (a *Attempt) placedTables(url jobfile.URL, sources []*inspection) (tables []*model.Table) {
	current := a.Checkpoint == nil && a.CheckpointErr == nil && (a.Job.StartFrom == "" || a.Job.StartFrom == "now")
	for _, in := range sources {
		for _, table := range in.tables {
			name := url.Place(in.rules.Rename(table.Name))
			shape := &model.Table{Name: name, Unknown: "its columns are checked when it is written"}
			if route, err := in.rules.Bind(table); err == nil && table.Unknown == "" && current {
				shape = route.To.Named(name)
			}
			tables = append(tables, shape)
		}
	}
	slices.SortStableFunc(tables, func(a, b *model.Table) int { return a.Name.Compare(b.Name) })
	return slices.CompactFunc(tables, func(a, b *model.Table) bool { return a.Name == b.Name })
}
