package shardmerge

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// Barrier has the DDL at which sources wait. T is what the caller has planned for a statement.
type Barrier[T any] struct {
	router *pipeline.Router
	// waiting is by source.
	waiting []*arrival[T]
}

type arrival[T any] struct {
	item *endpoint.Item
	plan T
	// parties are the sources, in order, that must each bring a statement of this meaning.
	parties  []int
	meaning  string
	reminded time.Time
}

// NewBarrier returns one at which no source waits.
func NewBarrier[T any](router *pipeline.Router) *Barrier[T] {
	return &Barrier[T]{router, make([]*arrival[T], len(router.Sources))}
}

// Waits tells a source that must not be read on.
func (b *Barrier[T]) Waits(source int) bool { return b.waiting[source] != nil }

// Arrive takes a statement with these steps. If its source is the last to bring it, Arrive releases
// the others and returns all their plans, in the order of the sources. Otherwise the source waits.
func (b *Barrier[T]) Arrive(item *endpoint.Item, steps []pipeline.Step, plan T) (met []T, err error) {
	own := &arrival[T]{item: item, plan: plan, reminded: time.Now()}
	b.findParties(own, steps)
	b.waiting[item.Source] = own
	for _, source := range own.parties {
		if other := b.waiting[source]; other != nil && other.meaning == own.meaning {
			met = append(met, other.plan)
		} else if other != nil && slices.Contains(other.parties, item.Source) {
			return nil, fmt.Errorf("the sources differ in their DDL: %s has %q in transaction %s, where %s has %q in %s; make the change on the target by hand, then add both GTIDs to `skip`",
				b.router.Sources[source].URL, other.item.DDL.Brief(), other.item.GTID, b.router.Sources[item.Source].URL, item.DDL.Brief(), item.GTID)
		}
	}
	if len(met) < len(own.parties) {
		b.router.Log.Infof("%q waits for the same from the other sources", item.DDL.Brief())
		return nil, nil
	}
	for _, source := range own.parties {
		b.waiting[source] = nil
	}
	return met, nil
}

// Remind warns now and then of the sources that others wait for. It returns the age of the oldest statement that waits.
func (b *Barrier[T]) Remind() (lag time.Duration) {
	for _, a := range b.waiting {
		if a != nil {
			lag = max(lag, time.Since(a.item.Time))
			b.remind(a)
		}
	}
	return lag
}

func (b *Barrier[T]) remind(a *arrival[T]) {
	const interval = 30 * time.Second
	if time.Since(a.reminded) < interval {
		return
	}
	a.reminded = time.Now()
	for _, source := range a.parties {
		if b.waiting[source] == nil {
			b.router.Log.Warnf("%s waits at %q: run the same on %s", b.router.Sources[a.item.Source].URL, a.item.DDL.Brief(), b.router.Sources[source].URL)
		}
	}
}

// findParties names the sources that fill the statement's tables. A new table is expected of those that fill the same tables so far.
func (b *Barrier[T]) findParties(a *arrival[T], steps []pipeline.Step) {
	source := a.item.Source
	parties, meanings := map[int]bool{source: true}, []string{}
	for _, step := range steps {
		meaning := ""
		if step.Before != nil {
			target := b.router.MergeName(step.Before.Shape.Name)
			meaning = target.Quoted()
			for _, other := range b.router.ByTarget[target] {
				parties[other.Source] = parties[other.Source] || !b.isAhead(other, step)
			}
		} else if step.After.Route != nil && !step.After.Route.Broadcast {
			for other := range b.router.Sources {
				parties[other] = parties[other] || b.sameTables(source, other)
			}
		}
		if step.After != nil {
			meaning += " to " + b.router.MergeName(step.After.Shape.Name).Quoted() + pipeline.Signature(step.After.Shape)
		}
		meanings = append(meanings, meaning)
	}
	maps.DeleteFunc(parties, func(_ int, is bool) bool { return !is })
	slices.Sort(meanings)
	a.parties, a.meaning = slices.Sorted(maps.Keys(parties)), fmt.Sprint(a.item.DDL.Kind == model.TruncateTable, meanings)
}

// isAhead tells a table that has what a step leads to already, as after a change that came by a resync. Its source will not bring the step.
func (b *Barrier[T]) isAhead(table pipeline.SourceTable, step pipeline.Step) bool {
	m, err := b.router.MappingOf(table)
	if err != nil || step.After == nil || m.Route == nil || step.Before.Route == nil || step.After.Route == nil {
		return false
	}
	has := pipeline.Signature(m.Route.To)
	return has == pipeline.Signature(step.After.Route.To) && has != pipeline.Signature(step.Before.Route.To)
}

// sameTables tells whether two sources are shards of one database: neither fills a table, but for broadcast ones, that the other does not.
func (b *Barrier[T]) sameTables(first, second int) bool {
	for _, merged := range b.router.ByTarget {
		fills := func(source int) bool {
			return slices.ContainsFunc(merged, func(other pipeline.SourceTable) bool { return other.Source == source })
		}
		if fills(first) != fills(second) {
			own, err := b.router.MappingOf(merged[0])
			if err != nil || own.Route == nil || !own.Route.Broadcast {
				return false
			}
		}
	}
	return true
}
