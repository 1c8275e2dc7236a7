package resync

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
)

// beginRun gives a free lane all the tables that are ready.
func (m *Manager) beginRun(ctx context.Context) error {
	lane := 1
	for slices.ContainsFunc(m.Checkpoint.Runs, func(other *checkpoint.ResyncRun) bool { return other.Lane == lane }) {
		lane++
	}
	var tables []*checkpoint.Resync
	for _, group := range m.groups() {
		if !slices.ContainsFunc(group, m.mustWait) {
			tables = append(tables, group...)
		}
	}
	if lane > lanes || len(tables) == 0 {
		return nil
	}
	record := &checkpoint.ResyncRun{ID: m.Checkpoint.LastRun + 1, Lane: lane, From: m.Checkpoint.Positions()}
	state := &checkpoint.State{ID: fmt.Sprint(record.ID), Phase: Preparing, Scope: checkpoint.Scope{Log: m.Checkpoint.Scope.Log}}
	for i, at := range m.Checkpoint.Sources {
		state.Sources = append(state.Sources, checkpoint.Source{Position: record.From[i], Catalog: at.Catalog, Server: at.Server, Leads: at.Leads, ParentSchemas: at.ParentSchemas})
	}
	for _, pending := range tables {
		if restarts := pending.Restarts; restarts > max(m.Job.ResyncLimit, mostRestarts) {
			pending.Restarts = 0
			return m.explain(pending, fmt.Errorf("DDL has started it over %d times: keep DDL off the table for as long as its copy takes, and run the job again", restarts))
		}
		if err := m.checkTable(ctx, pending); err != nil {
			return m.explain(pending, err)
		}
	}
	for _, pending := range tables {
		if err := m.announce(ctx, pending); err != nil {
			return m.explain(pending, err)
		}
		for _, from := range m.ByTarget[pending.Table] {
			state.Sources[from.Source].Copies = append(state.Sources[from.Source].Copies, &checkpoint.Copy{Table: from.Name})
		}
	}
	// The run's checkpoint comes first, so every run that the job's lists has one.
	documents, err := state.Documents(true)
	if err == nil {
		err = laneStore{m.Checkpoint, lane}.put(ctx, documents)
	}
	if err != nil {
		return err
	}
	for _, pending := range tables {
		pending.Run, pending.Shadowed = record.ID, true
		delete(m.scouted, pending)
	}
	m.Checkpoint.LastRun, m.Checkpoint.Runs = record.ID, append(m.Checkpoint.Runs, record)
	if err := m.Checkpoint.Save(ctx); err != nil {
		return err
	}
	return m.resume(record)
}

// mostRestarts is how often DDL may start a resync over, unless resync_limit is higher.
const mostRestarts = 10

// mustWait tells a table that cannot be given to a run now.
func (m *Manager) mustWait(pending *checkpoint.Resync) bool {
	if s := m.scouted[pending]; pending.Run != 0 || s == nil || !s.passed() || !m.postponed[pending.Table].IsZero() {
		return true
	}
	uneven := pending.Alike && m.Job.WritesToDatabase() && !m.Alike(pending.Table)
	if uneven {
		m.Log.Infof("the resync of %s waits until all tables that merge into it have the same columns again", pending.Name)
	}
	return uneven
}

// checkTable refuses a table that would come out wrong, or that would replace what is not the job's.
func (m *Manager) checkTable(ctx context.Context, pending *checkpoint.Resync) error {
	if err := m.checkSources(pending); err != nil {
		return err
	}
	return m.EachDatabase(func(i int, to *pipeline.Shard) error {
		shadow, err := m.shadowOf(pending, i)
		if err == nil {
			err = checkReplace(ctx, m.Job, to, shadow.Table.Name, shadow.Was)
		}
		if err == nil && shadow.Was == nil {
			err = to.Writer.Shadows.CheckReplace(ctx, shadow.Table)
		}
		return err
	})
}

// shadowOf describes the shadow of a table on shard i.
func (m *Manager) shadowOf(pending *checkpoint.Resync, i int) (endpoint.Shadow, error) {
	mapping, err := m.Leading(pending.Table)
	if err != nil {
		return endpoint.Shadow{}, err
	}
	table := mapping.Placed[i]
	shadow := endpoint.Shadow{Name: m.ShadowName(table.Name), Table: table, Was: m.PlaceShape(m.Shards[i], pending.WasOn(i))}
	// Of a table that the job has made and no longer knows, only the columns that it would make now count as its own.
	if shadow.Was != nil && shadow.Was.Unknown != "" {
		shadow.Was.Columns = slices.Concat(shadow.Was.Columns, table.Columns)
	}
	return shadow, nil
}

// checkSources refuses a table that would come out wrong.
func (q *Queue) checkSources(pending *checkpoint.Resync) error {
	for _, from := range q.ByTarget[pending.Table] {
		mapping, err := q.MappingOf(from)
		if err == nil {
			err = q.CheckTable(mapping)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
