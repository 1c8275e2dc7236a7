// Package cascade repeats on database targets what the source's foreign keys did to rows without logging it, as MySQL does before 9.6.
//
// Where every database has the same keys, and all the rows that they need, that is left to them. Otherwise a Repeater turns
// a parent's change into ordinary changes of its children: it searches the shards for the child rows, and adds their
// changes to the source's transaction, level by level. What it cannot know, it has resynced.
package cascade

import (
	"context"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// partBytes is how much of derived changes makes a part of a transaction.
const partBytes = 4 << 20

// Config is what a Repeater needs of a replay.
type Config struct {
	Router *pipeline.Router
	Copies interface {
		Of(pipeline.SourceTable) *checkpoint.Copy
	}
	// InDoubt has, by source, what an earlier attempt may have left on a target that does not record it.
	InDoubt []gtid.Set
	// Add puts a transaction into the batch. It applies a part at once.
	Add func(context.Context, *endpoint.Item) error
	// Flush applies the batch.
	Flush func(context.Context) error
	// Resync has tables copied again, after which Router.Writes is false for them.
	Resync func(ctx context.Context, transaction *model.Transaction, tables []model.Name, cause string) error
}

// Repeater stands between the logs and the batch.
type Repeater struct {
	Config
	graph *graph
	// databases has the shards of each target that has tables.
	databases [][]int
	unapplied unapplied
	// ordering tells that the batch has a cascade, which later changes of its tables must not overtake.
	ordering bool
	// lost has the causes that have been logged.
	lost map[string]bool

	// item is the transaction at hand. cascades tells that it has a cascade so far, and derived is the memory of the derived changes that are held.
	item     *endpoint.Item
	cascades bool
	derived  int
}

// New returns one for an empty batch.
func New(config Config) *Repeater {
	r := &Repeater{Config: config, lost: map[string]bool{}}
	for i, to := range config.Router.Shards {
		if to.Writer.Finder == nil || !pipeline.RepeatsCascades(config.Router.Job) {
			continue
		} else if i == 0 || config.Router.Shards[i-1].Target != to.Target {
			r.databases = append(r.databases, nil)
		}
		r.databases[len(r.databases)-1] = append(r.databases[len(r.databases)-1], i)
	}
	return r
}

// Applied tells that the shards have all that Add was given.
func (r *Repeater) Applied() {
	r.unapplied.forget()
	r.ordering = false
}

// Take passes a transaction without DDL, or a part of one, on to Add, with the changes that its cascades made.
func (r *Repeater) Take(ctx context.Context, item *endpoint.Item) error {
	if len(r.databases) == 0 || len(item.Changes) == 0 {
		return r.pass(ctx, item)
	}
	if r.graph == nil || !r.graph.isCurrent() {
		// The batch may have changes of tables that had no cascades until now. It is empty after DDL.
		if r.graph = newGraph(r.Router); len(r.graph.tables) > 0 {
			if err := r.Flush(ctx); err != nil {
				return err
			}
		}
		r.Applied()
	}
	r.item, r.cascades, r.derived = item, false, 0
	rest, concerned, err := r.takeRuns(ctx)
	if err != nil {
		return err
	} else if !concerned {
		return r.pass(ctx, item)
	}
	r.hold(rest)
	last := *item
	if r.cascades {
		last.Changes, last.Bytes = r.heldChanges(), item.Bytes+r.derived
	}
	last.Ordered = r.ordering || r.cascades
	err = r.pass(ctx, &last)
	r.unapplied.held, r.ordering = len(r.unapplied.runs), r.ordering || r.cascades
	if item.More {
		r.Applied()
	}
	return err
}

// pass gives an item to Add.
func (r *Repeater) pass(ctx context.Context, item *endpoint.Item) error {
	for i := 0; r.graph != nil && r.graph.outside && i < len(item.Changes); i++ {
		item.Changes[i].Cascades = false
	}
	return r.Add(ctx, item)
}

// takeRuns repeats the cascades of the item, and returns the changes after the last. concerned tells that it changes a table whose cascades the job may repeat.
func (r *Repeater) takeRuns(ctx context.Context) (rest []model.Change, concerned bool, err error) {
	var definition *model.Table
	var t *table
	rest = r.item.Changes
	for at := 0; len(r.graph.tables) > 0 && at < len(rest); {
		if rest[at].Table != definition {
			definition = rest[at].Table
			t = r.graph.table(r.item.Source, definition.Name)
		}
		if concerned = concerned || t != nil && !t.native; t == nil || t.native && !t.enforced || len(t.children) == 0 {
			at++
			continue
		}
		count, e := nextRun(t, rest[at:])
		stray := t.maySetOff(&rest[at])
		if (e != nil || stray) && !t.judged {
			if err := r.graph.judge(ctx, t); err != nil {
				return nil, false, err
			}
		}
		if stray && t.enforced {
			r.hold(rest[:at])
			rest, at, concerned, r.cascades = rest[at:], 0, true, true
			if err := r.checkStray(ctx, t, &rest[0]); err != nil {
				return nil, false, err
			}
		}
		if e == nil || t.native {
			at += count
			continue
		}
		r.hold(rest[:at])
		if err := r.repeat(ctx, e, rest[at:at+count]); err != nil {
			return nil, false, err
		}
		rest, at = rest[at+count:], 0
	}
	return rest, concerned, nil
}

// repeat holds a run of the log's changes, along with all that they cascade to.
func (r *Repeater) repeat(ctx context.Context, e *effect, changes []model.Change) error {
	r.cascades = true
	rows := make([]row, len(changes))
	for i := range changes {
		// A target's own foreign keys must not do it again.
		changes[i].Cascades = false
		rows[i] = row{Old: changes[i].Before, New: changes[i].After}
	}
	if changes[0].Table.Unknown != "" || e.table.definition == nil {
		r.hold(changes)
		return r.loseAll(ctx, e, "the job cannot read its parent's rows, whose definition it lacks")
	}
	for _, shards := range r.databases {
		if err := r.completeImages(ctx, shards, e, rows); err != nil {
			return err
		}
	}
	return r.spread(ctx, r.databases, e, &spool{pages: [][]row{rows}}, func([]row) error {
		r.hold(changes)
		return nil
	})
}

func (r *Repeater) hold(changes []model.Change) {
	if len(changes) > 0 {
		r.unapplied.runs = append(r.unapplied.runs, run{source: r.item.Source, changes: changes})
	}
}

// holdDerived holds the changes that a cascade makes on the shards. They have the Index of no change in the log.
func (r *Repeater) holdDerived(ctx context.Context, t *table, rows []row) error {
	if !r.Router.Writes(t.SourceTable) {
		return nil
	}
	again := t.mapping.Keyed && r.InDoubt[t.Source].Contains(r.item.GTID)
	changes := make([]model.Change, 0, len(rows))
	add := func(shard int, before, after model.Row) {
		changes = append(changes, model.Change{Table: t.mapping.Placed[shard], Before: before, After: after, Index: -1, Upsert: again, OnlyFor: int32(shard + 1)})
		r.derived += before.Size() + after.Size()
	}
	for _, one := range rows {
		if one.After == nil || one.From != one.To {
			add(one.From, one.Before, nil)
		}
		if one.After != nil && one.From != one.To {
			add(one.To, nil, one.After)
		} else if one.After != nil {
			add(one.From, one.Before, one.After)
		}
	}
	if r.hold(changes); r.derived < partBytes {
		return nil
	}
	return r.release(ctx)
}

func (r *Repeater) heldChanges() (changes []model.Change) {
	for _, held := range r.unapplied.runs[r.unapplied.held:] {
		changes = append(changes, held.changes...)
	}
	return slices.Clip(changes)
}

// release gives the shards what is held, as a part of the transaction. They commit nothing before its last part.
func (r *Repeater) release(ctx context.Context) error {
	part := endpoint.Item{Transaction: r.item.Transaction, Bytes: r.derived}
	part.Changes, part.More, part.Ordered = r.heldChanges(), true, true
	err := r.pass(ctx, &part)
	r.unapplied.held, r.derived = len(r.unapplied.runs), 0
	r.Applied()
	return err
}

// isBehind tells whether the targets lack what the transaction did to a table: it is written, and no snapshot that it was copied from has that.
func (r *Repeater) isBehind(t *table) bool {
	if !r.Router.Writes(t.SourceTable) {
		return false
	}
	c := r.Copies.Of(t.SourceTable)
	return c == nil || c.Done() && !c.Snapshot.Contains(r.item.GTID)
}
