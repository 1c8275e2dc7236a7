package cascade

import (
	"context"
	"errors"
	"slices"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// A DBA may give a database foreign keys that a job cannot turn off. Those also act where the source's did not:
// for a session without foreign_key_checks, and when a rule takes a parent row off its shard.

// enforcedOn returns the shards of a target on which a key of their own changes the link's rows.
func (l *link) enforcedOn(router *pipeline.Router, target []int) []int {
	return slices.DeleteFunc(slices.Clone(target), func(shard int) bool {
		return l.found == nil || router.Shards[shard].URL.Can.Cascades || !slices.ContainsFunc(l.keysOn(shard), model.ForeignKey.Cascades)
	})
}

// maySetOff tells a change of the log for which such a key may do more than the source did.
func (t *table) maySetOff(c *model.Change) bool {
	switch {
	case t.mapping == nil || c.Before == nil || c.Table.Unknown != "":
		return false
	case c.After == nil:
		return !c.Cascades
	}
	return !c.Cascades && t.changedBy(c) != nil || slices.ContainsFunc(t.placing, func(i int) bool { return c.After[i] != c.Before[i] })
}

// checkStray has the children resynced if a target's own key is about to change some. All changes before this one must be held.
func (r *Repeater) checkStray(ctx context.Context, t *table, c *model.Change) error {
	for _, l := range t.children {
		for _, target := range r.databases {
			shards := r.shardsBehind(l.enforcedOn(r.Router, target))
			if len(shards) == 0 || !r.isBehind(t) || !r.isBehind(l.child) {
				continue
			}
			err := r.requireChildless(ctx, l, shards, c.Before)
			if cause, is := errors.AsType[*unknown](err); is {
				err = r.Resync(ctx, &r.item.Transaction, []model.Name{l.child.Name}, cause.why)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Repeater) requireChildless(ctx context.Context, l *link, shards []int, parent model.Row) error {
	stray := &unknown{why: "a foreign key that the target has of its own would change rows that the source has left alone"}
	if l.plan == nil {
		l.plan = newPlan(r.Router, l)
	}
	if l.plan.obstacle != "" || !isKnown(parent.Pick(l.referenced)) {
		return stray
	} else if !isPresent(parent.Pick(l.referenced)) {
		return nil
	}
	keys, children := l.plan.children.comparer.newSet(), 0
	keys.add(parent.Pick(l.referenced))
	// What the targets' keys do is not among the unapplied changes.
	r.unapplied.incomplete = true
	if err := r.find(ctx, l.plan.children, shards, keys, nil, func(match) error {
		children++
		return nil
	}); err != nil || children == 0 {
		return err
	}
	return stray
}
