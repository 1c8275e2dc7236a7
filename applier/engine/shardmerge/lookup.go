package shardmerge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// lookup asks the sources which of their tables hold a key. It loads each table's present definition once.
type lookup struct {
	router *pipeline.Router
	// routes has nil for a table that cannot be asked, or is gone.
	routes map[pipeline.SourceTable]*rules.Route
}

func newLookup(router *pipeline.Router) *lookup {
	return &lookup{router, map[pipeline.SourceTable]*rules.Route{}}
}

// CheckRows fails if two source tables hold a key of one of these rows of a copy. It is safe for concurrent use.
func CheckRows(ctx context.Context, router *pipeline.Router, own *pipeline.Mapping, rows []model.Row) error {
	return newLookup(router).findCollision(ctx, own, rows)
}

// findCollision reports a key of these rows that two source tables hold at present.
func (q *lookup) findCollision(ctx context.Context, own *pipeline.Mapping, rows []model.Row) error {
	merged := q.router.ByTarget[q.router.MergeName(own.Shape.Name)]
	for _, key := range own.Shape.Keys {
		holders := map[string]pipeline.SourceTable{}
		for i := 0; key.Unique && i < len(merged); i++ {
			from := merged[i]
			if err := q.eachHeld(ctx, from, own.Shape, key, rows, func(place, described string) error {
				if other, taken := holders[place]; taken && other != from {
					return fmt.Errorf("key collision: %s on %s and %s on %s both have the key %s of row %s: "+
						"change one of the rows, or add a column to the key that tells the shards apart",
						other.Name, q.router.Sources[other.Source].URL, from.Name, q.router.Sources[from.Source].URL, key.Name, described)
				}
				holders[place] = from
				return nil
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// takenUp tells whether another source table now holds a value that a table's changes gave up.
func (q *lookup) takenUp(ctx context.Context, m *pipeline.Mapping, key model.Key, freed []freedKey) (taken bool, err error) {
	own := m.SourceTable()
	rows, places := make([]model.Row, len(freed)), map[string]bool{}
	for i, v := range freed {
		rows[i], places[keyPlace(v.shard, m.Shape, key, v.row)] = v.row, true
	}
	for _, other := range q.router.ByTarget[q.router.TargetOf(own)] {
		if other != own && !taken && err == nil {
			err = q.eachHeld(ctx, other, m.Shape, key, rows, func(place, described string) error {
				if places[place] && !taken {
					taken = true
					q.router.Log.Infof("%s had a key that row %s of %s has now", own.Name, described, other.Name)
				}
				return nil
			})
		}
	}
	return taken, err
}

// eachHeld visits the rows of a source table that have one of these rows' values of a key, once for each shard that they go to.
func (q *lookup) eachHeld(ctx context.Context, from pipeline.SourceTable, shape *model.Table, key model.Key, rows []model.Row, visit func(place, described string) error) error {
	route, held, err := q.holdersOf(ctx, from, shape, key, rows)
	for i := 0; err == nil && i < len(held); i++ {
		err = q.router.EachTarget(func(first, shards int) error {
			row, shard, err := route.Row(held[i], shards)
			if err != nil || shard == rules.Dropped {
				return err
			}
			return visit(keyPlace(first+max(shard, 0), route.To, key, row), route.To.Describe(row))
		})
	}
	return err
}

// keyPlace is equal for rows that have one value of a key on one shard.
func keyPlace(shard int, table *model.Table, key model.Key, row model.Row) string {
	place := fmt.Sprint(shard)
	for _, i := range table.Positions(key) {
		if i < 0 {
			continue
		}
		text := row[i].Text
		if strings.HasSuffix(table.Columns[i].Collation, "_ci") {
			text = strings.ToLower(strings.TrimRight(text, " "))
		}
		place += fmt.Sprintf(" %q", text)
	}
	return place
}

func (q *lookup) routeOf(ctx context.Context, from pipeline.SourceTable) (*rules.Route, error) {
	src := q.router.Sources[from.Source]
	route, loaded := q.routes[from]
	if loaded || src.Reader.Live == nil {
		return route, nil
	}
	table, err := src.Reader.Live.Definition(ctx, from.Name)
	if err == nil && table != nil {
		route, err = src.Rules.Bind(table)
	}
	if err == nil {
		q.routes[from] = route
	}
	return route, err
}

// holdersOf returns the rows of a source table that have one of these rows' values of a key.
func (q *lookup) holdersOf(ctx context.Context, from pipeline.SourceTable, shape *model.Table, key model.Key, rows []model.Row) (*rules.Route, []model.Row, error) {
	route, err := q.routeOf(ctx, from)
	if route == nil {
		return nil, nil, err
	}
	columns, positions := route.To.Positions(key), shape.Positions(key)
	for j, i := range columns {
		if i < 0 || positions[j] < 0 || route.Origin[i] < 0 {
			return nil, nil, nil
		}
		columns[j] = route.Origin[i]
	}
	var keys []model.Row
	for _, row := range rows {
		if values := row.Pick(positions); !slices.ContainsFunc(values, func(v model.Value) bool { return v.Kind != model.Present }) {
			keys = append(keys, values)
		}
	}
	held, err := q.router.Sources[from.Source].Reader.Live.Find(ctx, route.From, columns, keys)
	return route, held, err
}
