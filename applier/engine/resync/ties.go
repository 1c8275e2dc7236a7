package resync

import (
	"slices"
	"time"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// A cascade that the log lacks is worked out from the targets' rows, so a parent and its
// children must stand at one position there. Tables that cascades tie are resynced together.

// targetTies is Router.CascadeTies by target tables.
func (q *Queue) targetTies() map[model.Name][]model.Name {
	ties := map[model.Name][]model.Name{}
	for from, others := range q.CascadeTies() {
		for _, other := range others {
			ties[q.TargetOf(from)] = append(ties[q.TargetOf(from)], q.TargetOf(other))
		}
	}
	return ties
}

// reach returns a table and all that is tied to it, but for the tables that are seen already. It adds them to seen.
func reach(ties map[model.Name][]model.Name, start model.Name, seen map[model.Name]bool) (found []model.Name) {
	for queue := []model.Name{start}; len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] {
			seen[next], found, queue = true, append(found, next), append(queue, ties[next]...)
		}
	}
	return found
}

// tiedTo returns the needs of the tables that are tied to these, and are neither among them nor under a resync.
func (q *Queue) tiedTo(targets []model.Name) (needs []Need) {
	ties, seen := q.targetTies(), map[model.Name]bool{}
	for _, target := range targets {
		for _, other := range reach(ties, target, seen) {
			if !slices.Contains(targets, other) && q.Checkpoint.ResyncOf(other) == nil {
				need := NeedOf(q.Router, q.ByTarget[other][0], "cascading foreign keys tie it to "+q.ByTarget[target][0].Name.String(), time.Now())
				need.Of = pipeline.SourceTable{}
				needs = append(needs, need)
			}
		}
	}
	return needs
}

// groups divides the Resyncs into those that must share a run.
func (q *Queue) groups() (groups [][]*checkpoint.Resync) {
	ties, seen := q.targetTies(), map[model.Name]bool{}
	for _, pending := range q.Checkpoint.Resyncs {
		var group []*checkpoint.Resync
		for _, target := range reach(ties, pending.Table, seen) {
			if member := q.Checkpoint.ResyncOf(target); member != nil {
				group = append(group, member)
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}
