// Package snapshot is a job's full copy.
//
// A table is mostly copied page by page, each page as of its own moment, and the log is then replayed
// over it: the last change of each key wins. That needs whole rows, keys that mean the same on source
// and target, and no change without a trace in the log. Any other table is pinned to one snapshot.
// After a crash, its rows are brought up to date with a new one (resume.go).
//
// A copy goes in passes. A pass reads every table until DDL touches it, and the job then catches up with
// the log to the end of the pass. Without DDL, or changes that cannot be replayed, there is one.
package snapshot

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// Planner decides which tables are pinned and which start over, and keeps that in the checkpoint.
type Planner struct {
	*pipeline.Router

	copies map[pipeline.SourceTable]*checkpoint.Copy
}

// Reindex returns the checkpoint's copies by table, and makes Of and Active answer from those.
func (p *Planner) Reindex() map[pipeline.SourceTable]*checkpoint.Copy {
	p.copies = map[pipeline.SourceTable]*checkpoint.Copy{}
	for i := range p.Checkpoint.Sources {
		for _, c := range p.Checkpoint.Sources[i].Copies {
			p.copies[pipeline.SourceTable{Source: i, Name: c.Table}] = c
		}
	}
	return p.copies
}

// Of returns a table's copy, or nil if its targets are as of the checkpoint's position.
func (p *Planner) Of(table pipeline.SourceTable) *checkpoint.Copy { return p.copies[table] }

// Active tells whether any table has a copy.
func (p *Planner) Active() bool { return len(p.copies) > 0 }

// Remaining counts the tables that have rows left to copy.
func (p *Planner) Remaining() (count int) {
	for _, c := range p.Reindex() {
		if !c.Done() {
			count++
		}
	}
	return count
}

// replayable tells, by its definition and rule, whether the log can be replayed over a newer copy of a table.
func (p *Planner) replayable(m *pipeline.Mapping) bool {
	if m.Route == nil || m.From.Identity() == nil || m.Route.To.Identity() == nil {
		return false
	}
	if !p.Checkpoint.Scope.Log {
		return true
	}
	// A replay over the copy would send a row that it has read once more.
	if p.Checkpoint.ExactlyOnce() || p.Checkpoint.Sources[m.Source].Server.PartialRows || !p.Router.Sources[m.Source].Snapshot.URL.IsZero() {
		return false
	}
	// No source can be asked who holds the value of an expression.
	if p.Router.IsMerged(m.Shape.Name) && slices.ContainsFunc(m.Shape.Keys, func(key model.Key) bool { return key.Unique && slices.Contains(m.Shape.Positions(key), -1) }) {
		return false
	}
	if !m.Route.Reshaped {
		return true
	}
	// The target's keys, in the source's columns.
	image := &model.Table{Columns: m.From.Columns}
	for _, key := range m.Route.To.Keys {
		origins := model.Key{Unique: key.Unique}
		for j, i := range m.Route.To.Positions(key) {
			if i >= 0 && m.Route.Origin[i] >= 0 {
				origins.Parts = append(origins.Parts, model.KeyPart{Column: m.From.Columns[m.Route.Origin[i]].Name, Prefix: key.Parts[j].Prefix})
			}
		}
		image.Keys = append(image.Keys, origins)
	}
	return schedule.Mirrors(m.From, image)
}

// replayableOn tells the same by the table that a target has.
func replayableOn(table *model.Table, found endpoint.Found) bool {
	if found.Table == nil {
		return true
	}
	identity := found.Table.Identity()
	return identity != nil && len(found.Triggers) == 0 && schedule.Mirrors(table, found.Table) &&
		(uniqueKeys(found.Table) == 1 || !hasOwnColumns(table, found.Table))
}

// hasOwnColumns tells a target's table with values that the job does not write.
func hasOwnColumns(given, found *model.Table) bool {
	return slices.ContainsFunc(found.Columns, func(c model.Column) bool { return c.Generated == "" && given.Index(c.Name) < 0 })
}

func uniqueKeys(table *model.Table) int {
	return len(slices.DeleteFunc(slices.Clone(table.Keys), func(key model.Key) bool { return !key.Unique }))
}

// restartPinned starts a table's copy over, from a snapshot.
func (p *Planner) restartPinned(c *checkpoint.Copy) {
	if c.Begun {
		p.Log.Infof("the copy of %s starts over", c.Table)
	}
	p.Checkpoint.Read, p.Checkpoint.Written = p.Checkpoint.Read-c.Rows, p.Checkpoint.Written-c.Written
	*c = checkpoint.Copy{Table: c.Table, Pinned: true, Stale: c.Stale || c.Begun}
}

// Restart starts a table's copy over, along with those that depend on it.
func (p *Planner) Restart(c *checkpoint.Copy) error {
	p.restartPinned(c)
	return p.Replan()
}

// Replan pins what must be pinned. A pinned copy that is neither done nor resumable starts over. So does every table
// that must share its snapshot and cannot be brought up to date with it, or that loses its rows when the target table is emptied.
func (p *Planner) Replan() error {
	copies := p.Reindex()
	if len(copies) == 0 {
		return nil
	}
	ties := p.Router.CascadeTies()
	var queue []pipeline.SourceTable
	for from, c := range copies {
		if !p.Router.Writes(from) {
			continue
		}
		m, err := p.Router.MappingOf(from)
		if err != nil {
			return err
		}
		if c.Pinned && !c.Done() || !c.Pinned && (!p.replayable(m) || len(ties[from]) > 0) {
			queue = append(queue, from)
		}
	}
	emptied := map[model.Name]bool{}
	for pinned := map[pipeline.SourceTable]bool{}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		if pinned[from] || !p.Router.Writes(from) {
			continue
		}
		if pinned[from] = true; copies[from] == nil {
			copies[from] = &checkpoint.Copy{Table: from.Name, Begun: true}
			p.Checkpoint.Sources[from.Source].Copies = append(p.Checkpoint.Sources[from.Source].Copies, copies[from])
		}
		if !copies[from].Resumable {
			p.restartPinned(copies[from])
		}
		if copies[from].Stale {
			emptied[p.Router.TargetOf(from)] = true
		}
		for _, other := range slices.Concat(ties[from], p.Router.ByTarget[p.Router.TargetOf(from)]) {
			if !pinned[other] {
				queue = append(queue, other)
			}
		}
	}
	for from, c := range copies {
		if c.Resumable && emptied[p.Router.TargetOf(from)] {
			p.restartPinned(c)
		}
	}
	return nil
}

// EmptyStale discards the rows that copies which start over have left on the targets.
func (p *Planner) EmptyStale(ctx context.Context) error {
	saved := false
	for from, c := range p.Reindex() {
		if !c.Stale {
			continue
		}
		m, err := p.Router.MappingOf(from)
		if err != nil {
			return err
		}
		if p.Job.Accepts(jobfile.AcceptExistingRows) {
			return fmt.Errorf("the copy of %s must start over, and the job cannot tell its rows in %s from those that were there: "+
				"remove its rows, then `binraft job reset`; or remove %s from `accept` to let the job empty the table", c.Table, m.Shape.Name, jobfile.AcceptExistingRows)
		}
		if !saved {
			if err := p.Checkpoint.Save(ctx); err != nil {
				return err
			}
			saved = true
		}
		if err := p.Router.Shards.Each(func(i int, to *pipeline.Shard) error { return to.Writer.Empty(ctx, m.Placed[i]) }); err != nil {
			return err
		}
		c.Stale = false
	}
	return nil
}

// planPass decides how each table that remains is copied.
func (p *Planner) planPass(ctx context.Context) error {
	for from, c := range p.Reindex() {
		if c.Done() {
			continue
		}
		m, err := p.Router.MappingOf(from)
		if err != nil {
			return err
		}
		if err := p.Router.CheckTable(m); err != nil {
			return err
		}
		found, err := p.Router.Prepare(ctx, m)
		if err != nil {
			return err
		}
		expect(m, p.Router.Sources[m.Source].Reader, found)
		for j := range found {
			if !c.Pinned && !replayableOn(m.Placed[j], found[j]) {
				p.restartPinned(c)
			}
		}
	}
	if err := p.Replan(); err != nil {
		return err
	}
	return p.EmptyStale(ctx)
}

// FollowDDL renames, ends or restarts the copies of a statement's tables. sent tells that the targets got the statement.
func (p *Planner) FollowDDL(item *endpoint.Item, sent bool) {
	at, ddl := &p.Checkpoint.Sources[item.Source], item.DDL
	for _, change := range ddl.Tables {
		i := slices.IndexFunc(at.Copies, func(c *checkpoint.Copy) bool { return change.Before != nil && c.Table == change.Before.Name })
		if i < 0 {
			continue
		}
		c := at.Copies[i]
		// A table that source and targets have truncated is complete.
		if change.After == nil || !p.Router.Sources[item.Source].Rules.Selects(change.After.Name) || ddl.Kind == model.TruncateTable && sent {
			at.Copies = slices.Delete(at.Copies, i, i+1)
			continue
		}
		c.Table = change.After.Name
		if !c.Done() && c.Begun && (ddl.MovesRows || cursorKey(change.Before) != cursorKey(change.After) ||
			len(model.FillsOf(change.Before, change.After, &ddl.Session, p.Router.IsMerged(p.Router.Sources[item.Source].Rules.Rename(c.Table)))) > 0) {
			p.restartPinned(c)
		}
	}
}

// cursorKey is equal for definitions under which a task's bounds mean the same rows.
func cursorKey(table *model.Table) (key string) {
	for _, i := range table.Identity() {
		column := &table.Columns[i]
		key += fmt.Sprintln(column.ID, column.SQLType(), column.Collation)
	}
	return key
}
