// Package resync copies tables of a running job again, while its other tables follow the log.
//
// The Queue takes a target table out of the job's replay: its changes are dropped from then on, and the targets keep
// the table as it was. The Manager gives such tables to a Run, which is a small job of its own: it copies them into
// shadow tables and replays their changes, but never past the job's position. When both stand at one position,
// the shadows are swapped in and the replay takes the tables back. So a run never meets DDL on its tables:
// the job's replay comes to that first, and starts their resync over.
package resync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/progress"
	"binraft/applier/model"
)

// Need is a reason to copy a target table again.
type Need struct {
	checkpoint.Resync
	// Of is the source table that the job's resync_limit counts it for. It is zero if an operator or another table is the cause.
	Of pipeline.SourceTable
}

// History has the times at which each source table has needed a resync. It lasts as long as the runner.
type History map[pipeline.SourceTable][]time.Time

// limitPeriod is the time to which resync_limit refers.
const limitPeriod = time.Hour

// Queue keeps the checkpoint's Resyncs. It belongs to the goroutine that replays the job.
type Queue struct {
	*pipeline.Router
	Progress *progress.Tracker
	History  History
	// released is told of a resync that has begun, must start over, or has ended. It stops a run that has the table.
	released func(*checkpoint.Resync)
	// postponed has the time before which a target table gets no run.
	postponed map[model.Name]time.Time
}

// NeedOf returns the need of the table that a source table fills, or would fill, with the targets as they are now.
func NeedOf(r *pipeline.Router, from pipeline.SourceTable, cause string, since time.Time) Need {
	target := r.TargetOf(from)
	return Need{Of: from, Resync: checkpoint.Resync{Table: target, Name: r.Sources[from.Source].Rules.Rename(from.Name), Cause: cause, Since: since,
		Was: r.ShapeOf(target), Alike: r.Alike(target)}}
}

// Covers tells a need whose table waits for a resync already.
func (q *Queue) Covers(need Need) bool {
	pending := q.Checkpoint.ResyncOf(need.Table)
	return pending != nil && pending.Run == 0 && (pending.Undefined || !need.Undefined)
}

// Check fails if one of the tables cannot be copied again. It changes nothing.
func (q *Queue) Check(ctx context.Context, needs []Need) error {
	if len(needs) == 0 {
		return nil
	} else if err := refusal(q.Job); err != nil {
		return err
	}
	var targets []model.Name
	for _, need := range needs {
		if err := q.checkLimit(need); err != nil {
			return err
		}
		targets = append(targets, need.Table)
	}
	for _, need := range slices.Concat(needs, q.tiedTo(targets)) {
		if q.Checkpoint.ResyncOf(need.Table) != nil {
			continue
		}
		if err := q.EachDatabase(func(i int, to *pipeline.Shard) error {
			return checkReplace(ctx, q.Job, to, to.URL.Place(need.Name), q.PlaceShape(to, need.WasOn(i)))
		}); err != nil {
			return err
		}
	}
	return nil
}

// counts tells a need that costs a copy. One whose table still waits for its resync does not.
func (q *Queue) counts(need Need) bool {
	pending := q.Checkpoint.ResyncOf(need.Table)
	return need.Of != (pipeline.SourceTable{}) && (pending == nil || pending.Run != 0)
}

func (q *Queue) checkLimit(need Need) error {
	if !q.counts(need) {
		return nil
	} else if q.Job.ResyncLimit == 0 {
		return errors.New("the job's resync_limit is 0: raise it to allow one")
	}
	recent := slices.DeleteFunc(q.History[need.Of], func(at time.Time) bool { return time.Since(at) > limitPeriod })
	if q.History[need.Of] = recent; len(recent) >= q.Job.ResyncLimit {
		return fmt.Errorf("%s keeps needing one, %d times within an hour: remove the cause, leave the table out with `exclude`, or raise resync_limit", need.Of.Name, len(recent)+1)
	}
	return nil
}

// Add takes tables out of the replay. Settle and a save must follow before the replay goes on.
func (q *Queue) Add(needs ...Need) {
	for _, need := range needs {
		if q.Covers(need) {
			continue
		} else if q.counts(need) {
			q.History[need.Of] = append(q.History[need.Of], time.Now())
		}
		pending := q.Checkpoint.ResyncOf(need.Table)
		if pending == nil || pending.Run != 0 {
			q.Log.Infof("resyncing %s: %s", need.Name, need.Cause)
			q.Progress.Update(func(s *progress.Status) { s.ResyncsBegun++ })
		}
		if pending == nil {
			pending = new(need.Resync)
			q.Checkpoint.Resyncs = append(q.Checkpoint.Resyncs, pending)
		}
		pending.Undefined = pending.Undefined || need.Undefined
		q.release(pending)
		for i := range q.Checkpoint.Sources {
			q.Checkpoint.Sources[i].Lineage.Reclaim(need.Name)
		}
	}
}

// Touch starts a table's resync over, if it has one, as DDL has met one of its source tables.
func (q *Queue) Touch(from pipeline.SourceTable) {
	if pending := q.ResyncOf(from); pending != nil {
		if pending.Run != 0 {
			q.Log.Infof("the resync of %s starts over after DDL", pending.Name)
			pending.Restarts++
		}
		q.release(pending)
	}
}

func (q *Queue) release(pending *checkpoint.Resync) {
	q.released(pending)
	pending.Run = 0
}

// Settle follows each change of the Resyncs or of a catalog. It ends the resync of a table that no source fills
// any more, adds the tables that cascades tie to the rest, and ends the first copy of them all.
func (q *Queue) Settle(ctx context.Context) error {
	q.PruneLeads()
	var targets []model.Name
	for _, pending := range slices.Clone(q.Checkpoint.Resyncs) {
		if len(q.ByTarget[pending.Table]) > 0 {
			targets = append(targets, pending.Table)
		} else if err := q.abandon(ctx, pending); err != nil {
			return err
		}
	}
	if len(targets) == 0 {
		return nil
	}
	tied := q.tiedTo(targets)
	if err := q.Check(ctx, tied); err != nil {
		return fmt.Errorf("%s needs a resync, as %s, but %w", tied[0].Name, tied[0].Cause, err)
	}
	q.Add(tied...)
	for _, group := range q.groups() {
		if slices.ContainsFunc(group, func(s *checkpoint.Resync) bool { return s.Run != group[0].Run }) {
			for _, pending := range group {
				q.release(pending)
			}
		}
	}
	for i := range q.Checkpoint.Sources {
		at := &q.Checkpoint.Sources[i]
		at.Copies = slices.DeleteFunc(at.Copies, func(c *checkpoint.Copy) bool {
			return q.ResyncOf(pipeline.SourceTable{Source: i, Name: c.Table}) != nil
		})
	}
	return nil
}

func (q *Queue) abandon(ctx context.Context, pending *checkpoint.Resync) error {
	q.release(pending)
	if err := DropShadows(ctx, q.Router, pending); err != nil {
		return err
	}
	q.remove(pending)
	return nil
}

func (q *Queue) remove(pending *checkpoint.Resync) {
	q.Checkpoint.Resyncs = slices.DeleteFunc(q.Checkpoint.Resyncs, func(other *checkpoint.Resync) bool { return other == pending })
}

// DropShadows removes what the runs of resyncs have left on the databases.
func DropShadows(ctx context.Context, r *pipeline.Router, resyncs ...*checkpoint.Resync) error {
	return r.EachDatabase(func(_ int, to *pipeline.Shard) error {
		for _, pending := range resyncs {
			if !pending.Shadowed {
				continue
			} else if err := to.Writer.Shadows.DropShadow(ctx, r.ShadowName(to.URL.Place(pending.Name))); err != nil {
				return err
			}
		}
		return nil
	})
}
