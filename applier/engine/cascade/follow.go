package cascade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// unknown says why the job cannot tell what a cascade did. One that a crash has caused does not recur.
type unknown struct {
	why     string
	byCrash bool
}

func (u *unknown) Error() string { return u.why }

// spread has write hold an effect's rows, and repeats what follows from them on some targets.
//
// Children come first, so that a target's own foreign keys find nothing to do or to refuse. In a cycle they come last, so that no row is found again.
func (r *Repeater) spread(ctx context.Context, targets [][]int, e *effect, rows *spool, write func([]row) error) error {
	followAll := func(cyclic bool) error {
		for _, l := range e.table.children {
			next := e.through(l)
			for i := 0; next != nil && l.cyclic == cyclic && i < len(targets); i++ {
				err := rows.each(func(parents []row) error { return r.follow(ctx, targets[i], l, next, parents) })
				if cause, is := errors.AsType[*unknown](err); is {
					err = r.lose(ctx, l, next, cause)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := followAll(false); err != nil {
		return err
	}
	if err := rows.each(write); err != nil {
		return err
	}
	return followAll(true)
}

// follow repeats an effect that comes through a link from some parent rows, on the shards of one target.
func (r *Repeater) follow(ctx context.Context, target []int, l *link, e *effect, parents []row) error {
	for some := range slices.Chunk(parents, endpoint.SearchKeys) {
		// A key with a NULL has no children.
		some = slices.DeleteFunc(slices.Clone(some), func(parent row) bool {
			return l.referenced != nil && (slices.ContainsFunc(l.referenced, func(i int) bool { return parent.Old[i].Kind == model.Null }) ||
				parent.New != nil && slices.Equal(parent.Old.Pick(l.referenced), parent.New.Pick(l.referenced)))
		})
		if len(some) == 0 {
			continue
		}
		shards := r.shardsBehind(target)
		if len(shards) == 0 || len(r.reached(e)) == 0 {
			r.unapplied.incomplete = true
			return nil
		}
		r.unapplied.incomplete = r.unapplied.incomplete || len(shards) < len(target)
		d, err := r.newDerivation(target, l, e)
		if err == nil {
			err = r.checkCrash(d, shards)
		}
		if err == nil {
			err = r.followKeys(ctx, d, shards, some)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Repeater) followKeys(ctx context.Context, d *derivation, shards []int, parents []row) error {
	l, e := d.link, d.effect
	keys, err := d.takeParents(parents)
	if err != nil {
		return err
	}
	if err := r.checkOwnKeys(ctx, d, parents); err != nil {
		return err
	}
	// The rows that the targets lack may have children that they have.
	for _, below := range l.child.children {
		if next := e.through(below); next != nil && below.child.mapping != nil && !r.Router.KeepsParents(below.child.mapping, below.ForeignKey) {
			if err := r.lose(ctx, below, next, &unknown{why: "the targets do not have all keys of its parent"}); err != nil {
				return err
			}
		}
	}
	if !r.isBehind(l.child) {
		return nil
	}
	var children spool
	defer children.close()
	if err := r.find(ctx, l.plan.children, shards, keys, d.needed, func(found match) error {
		child, changes, err := d.derive(found)
		if err != nil || !changes {
			return err
		}
		return children.add(child)
	}); err != nil || children.isEmpty() {
		return err
	}
	return r.spread(ctx, [][]int{d.target}, e, &children, func(rows []row) error { return r.holdDerived(ctx, l.child, rows) })
}

// shardsBehind returns those of a target that do not have the transaction by their own record.
func (r *Repeater) shardsBehind(target []int) []int {
	return slices.DeleteFunc(slices.Clone(target), func(i int) bool { return r.Router.Shards[i].Applied[r.item.Source].Contains(r.item.GTID) })
}

// reached returns the tables that an effect may change, and of which the targets lack that.
func (r *Repeater) reached(e *effect) (names []model.Name) {
	for _, t := range e.reach() {
		if r.isBehind(t) && !slices.Contains(names, t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
}

// checkCrash fails if a crash has taken away rows that the cascade needs.
func (r *Repeater) checkCrash(d *derivation, behind []int) error {
	// A shard's own children are found by the parent's key alone.
	if len(behind) < len(d.target) && (d.goesOn && !d.mapping.Route.Broadcast || d.moves || d.link.plan.parents != nil) {
		return &unknown{why: "some shards had committed it when the job ended, and no longer have the rows that the others need", byCrash: true}
	}
	// The rows that a delete finds too many have got their key later, by changes that come again as well.
	unrecorded := !r.Router.Job.Checkpoint.IsZero() && r.Router.Shards[behind[0]].URL.Can.RecordsWithCheckpoint
	if unrecorded && r.InDoubt[r.item.Source].Contains(r.item.GTID) && (d.goesOn || d.moves || !d.effect.cause.deletes) {
		return &unknown{why: "the target may have had some of it when the job ended, which an outside checkpoint does not tell", byCrash: true}
	}
	return nil
}

// checkOwnKeys fails if another source table's row has the key of one of the parents, as the children of the two cannot be told apart.
func (r *Repeater) checkOwnKeys(ctx context.Context, d *derivation, parents []row) error {
	s := d.link.plan.parents
	if s == nil {
		return nil
	}
	keys, own := s.comparer.newSet(), map[int]int{}
	for _, parent := range parents {
		// In a cycle the parents have been changed already.
		if place, _ := keys.add(parent.Old.Pick(d.link.referenced)); !d.link.cyclic {
			own[place]++
		}
	}
	return r.find(ctx, s, d.target, keys, nil, func(found match) error {
		if own[found.key]--; own[found.key] < 0 {
			return &unknown{why: fmt.Sprintf("two rows of %s have its parent's key, and nothing tells their children apart", s.mapping.Shape.Name)}
		}
		return nil
	})
}

// completeImages reads from a target the referenced columns that thin images of the log lack. What it does not find stays absent.
func (r *Repeater) completeImages(ctx context.Context, target []int, e *effect, rows []row) error {
	t, m := e.table, e.table.mapping
	var lacking []int
	for _, l := range t.children {
		if e.through(l) != nil && slices.ContainsFunc(rows, func(one row) bool { return !isKnown(one.Old.Pick(l.referenced)) }) {
			lacking = append(lacking, l.referenced...)
		}
	}
	shards := r.shardsBehind(target)
	// Another table's row may have the same identity on another shard.
	if lacking == nil || m == nil || !r.isBehind(t) || len(shards) == 0 || m.Route.Sharded && r.Router.IsMerged(m.Shape.Name) && r.Router.Marks(m) == nil {
		return nil
	}
	identity, copies := t.definition.Identity(), func(origins []int) (columns []int) {
		for _, i := range origins {
			columns = append(columns, m.CopyOf(i))
		}
		return columns
	}
	if t.byIdentity == nil {
		if identity == nil || slices.Contains(copies(identity), -1) {
			return nil
		}
		t.byIdentity = newSearch(r.Router, m, copies(identity), r.Router.Marks(m))
	}
	lacking = slices.DeleteFunc(lacking, func(i int) bool { return m.CopyOf(i) < 0 })
	for some := range slices.Chunk(rows, endpoint.SearchKeys) {
		keys := t.byIdentity.comparer.newSet()
		var owners []*row
		for n := range some {
			if key := some[n].Old.Pick(identity); !isPresent(key) {
				continue
			} else if _, added := keys.add(key); added {
				owners = append(owners, &some[n])
			}
		}
		if err := r.find(ctx, t.byIdentity, shards, keys, copies(lacking), func(found match) error {
			one := owners[found.key]
			one.Old, one.New = slices.Clone(one.Old), slices.Clone(one.New)
			for _, i := range lacking {
				if one.Old[i] = found.row[m.CopyOf(i)]; one.New != nil && !one.New[i].Known() {
					one.New[i] = one.Old[i]
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repeater) loseAll(ctx context.Context, e *effect, why string) error {
	for _, l := range e.table.children {
		blind := *l
		blind.referenced = nil
		if next := e.through(&blind); next != nil {
			if err := r.lose(ctx, l, next, &unknown{why: why}); err != nil {
				return err
			}
		}
	}
	return nil
}

// lose has the tables resynced that an effect may have reached. A job that accepts lost cascades goes without those that would need that again and again.
func (r *Repeater) lose(ctx context.Context, l *link, e *effect, cause *unknown) error {
	tables := r.reached(e)
	if len(tables) == 0 || !slices.ContainsFunc(r.databases, func(target []int) bool { return len(r.shardsBehind(target)) > 0 }) {
		return nil
	}
	text := fmt.Sprintf("the job cannot repeat a cascade of foreign key %s of %s, which MySQL before 9.6 does not log, as %s", l.Name, l.child.Name, cause.why)
	if cause.byCrash || !r.Router.Job.Accepts(jobfile.AcceptLostCascades) {
		return r.Resync(ctx, &r.item.Transaction, tables, text)
	}
	if !r.lost[text] {
		r.lost[text] = true
		r.Router.Log.Warnf("transaction %s, and maybe later ones: %s", r.item.GTID, text)
	}
	return nil
}
