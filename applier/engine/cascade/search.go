package cascade

import (
	"context"
	"slices"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// search finds the rows of a target table by some of its columns. All positions are in the mapping's Shape.
type search struct {
	router   *pipeline.Router
	mapping  *pipeline.Mapping
	columns  []int
	identity []int
	comparer *comparer
	// marks, if set, has the constants that the wanted rows of a merged table have.
	marks model.Row
}

func newSearch(router *pipeline.Router, m *pipeline.Mapping, columns []int, marks model.Row) *search {
	return &search{router: router, mapping: m, columns: columns, identity: m.Shape.Identity(), marks: marks,
		comparer: newComparer(router.Sources[m.Source].Rules, m.Shape, columns)}
}

// match is a row that a shard has, and the place of its key in a keySet.
type match struct {
	shard, key int
	row        model.Row
}

// find passes visit the rows that have one of the keys, as they are after all changes so far. The rows have the needed columns, and maybe others.
// Its calls of visit do not overlap, and visit must not use the shards.
func (r *Repeater) find(ctx context.Context, s *search, shards []int, keys *keySet, needed []int, visit func(match) error) error {
	if err := r.settle(ctx, s, keys); err != nil {
		return err
	}
	ahead := r.unapplied.overlayOf(s)
	needed = slices.Concat(needed, s.columns, s.identity)
	for i := range s.mapping.Shape.Columns {
		if s.identity == nil || s.marks != nil && s.marks[i].Known() {
			needed = append(needed, i)
		}
	}
	spelled, err := s.spellings(shards, keys)
	if err != nil {
		return err
	}
	var visiting sync.Mutex
	return r.Router.Shards.Each(func(shard int, to *pipeline.Shard) error {
		if !slices.Contains(shards, shard) {
			return nil
		}
		var page []model.Row
		bytes := 0
		sift := func() error {
			visiting.Lock()
			defer visiting.Unlock()
			found := make([]model.Row, len(page))
			for n := range page {
				found[n] = page[n].Pick(s.columns)
			}
			places, err := keys.match(found)
			for n := 0; err == nil && n < len(page); n++ {
				if places[n] >= 0 {
					err = visit(match{shard: shard, key: places[n], row: page[n]})
				}
			}
			page, bytes = nil, 0
			return err
		}
		if err := to.Writer.Finder.Find(ctx, endpoint.Search{Table: s.mapping.Placed[shard], Columns: s.columns, Keys: spelled, Needed: needed}, func(found model.Row) error {
			if !s.isMarked(found) || ahead.replaces(shard, found) {
				return nil
			}
			if page, bytes = append(page, found), bytes+found.Size(); bytes < pageBytes/len(shards) {
				return nil
			}
			return sift()
		}); err != nil {
			return err
		}
		return sift()
	})
}

// spellings returns the keys as endpoint.Search asks for them. The shards are of one target.
func (s *search) spellings(shards []int, keys *keySet) ([]model.Row, error) {
	if !keys.unfolded || s.router.Shards[shards[0]].URL.Can.Dialect == endpoint.MySQLDialect {
		return keys.keys, nil
	}
	return keys.respell(keys.keys)
}

func (s *search) isMarked(found model.Row) bool {
	for i, mark := range s.marks {
		if mark.Known() && found[i] != mark {
			return false
		}
	}
	return true
}

// settle gives the shards the changes that a search could not do without: those of earlier transactions, and if that is not enough a part of this one.
func (r *Repeater) settle(ctx context.Context, s *search, keys *keySet) error {
	unsettled := func() bool { return r.unapplied.incomplete || r.unapplied.overlayOf(s).hides(keys) }
	if !unsettled() {
		return nil
	}
	if err := r.Flush(ctx); err != nil {
		return err
	}
	if r.Applied(); !unsettled() {
		return nil
	}
	return r.release(ctx)
}
