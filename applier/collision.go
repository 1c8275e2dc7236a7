package applier

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// A replay over a copy writes and deletes by key, without looking. Where several tables feed
// one, the row that has the key may be another's, so the sources are asked who holds it.

// inquiry is one round of questions to the sources. It loads each feeder's present definition once.
type inquiry struct {
	*runner
	// routes has nil for a feeder that cannot be asked, or is gone.
	routes map[feeder]*rules.Route
}

func (r *runner) inquire() *inquiry { return &inquiry{r, map[feeder]*rules.Route{}} }

// contested reports a key of a feed's rows that two of the target table's feeders hold at present.
func (q *inquiry) contested(ctx context.Context, own *feed, rows []model.Row) error {
	feeders := q.feeders[q.mergeName(own.shape.Name)]
	for _, key := range own.shape.Keys {
		holders := map[string]feeder{}
		for i := 0; key.Unique && i < len(feeders); i++ {
			f := feeders[i]
			if err := q.eachHeld(ctx, f, own.shape, key, rows, func(place, described string) error {
				if other, taken := holders[place]; taken && other != f {
					return fmt.Errorf("key collision: %s on %s and %s on %s both have the key %s of row %s: "+
						"change one of the rows, or add a column to the key that tells the shards apart",
						other.name, q.inputs[other.source].URL, f.name, q.inputs[f.source].URL, key.Name, described)
				}
				holders[place] = f
				return nil
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// vacancy is a key that a loose change gives up on an outlet.
type vacancy struct {
	outlet int
	row    model.Row
}

// noteKeys keeps the keys that a loose change takes and gives up in a table that several feed.
func (f *follower) noteKeys(via *feed, outlet int, change *model.Change) {
	if !f.shared(via.shape.Name) || change.Before != nil && change.After != nil && !schedule.ChangesKey(change) {
		return
	}
	// Only a database has rows to overwrite.
	if change.After != nil && f.outlets[outlet].URL.Can.Tables {
		f.batch.claims[via] = append(f.batch.claims[via], change.After)
	}
	if change.Before != nil && f.copies[feeder{via.source, via.from.Name}] != nil {
		f.batch.vacancies[via] = append(f.batch.vacancies[via], vacancy{outlet, change.Before})
	}
}

// guardKeys asks about the keys that the batch takes and gives up, before any of it is written.
func (f *follower) guardKeys(ctx context.Context) error {
	q := f.inquire()
	for via, rows := range f.batch.claims {
		if err := q.contested(ctx, via, rows); err != nil {
			return err
		}
	}
	return f.guardVacancies(ctx, q)
}

// guardVacancies starts a table's copy over if a replayed change may have taken another feeder's row.
func (f *follower) guardVacancies(ctx context.Context, q *inquiry) error {
	for via, vacancies := range f.batch.vacancies {
		c := f.copies[feeder{via.source, via.from.Name}]
		for _, key := range via.shape.Keys {
			if !key.Unique || c.Pinned {
				continue
			}
			if taken, err := q.takenUp(ctx, via, key, vacancies); err != nil {
				return err
			} else if taken {
				if err := f.startOver(c); err != nil {
					return err
				}
				// The changes are about to commit, and will not come again to tell of it.
				if err := f.save(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// takenUp tells whether another feeder now holds a value that a table's changes gave up.
func (q *inquiry) takenUp(ctx context.Context, via *feed, key model.Key, vacancies []vacancy) (taken bool, err error) {
	own := feeder{via.source, via.from.Name}
	rows, places := make([]model.Row, len(vacancies)), map[string]bool{}
	for i, v := range vacancies {
		rows[i], places[keyPlace(v.outlet, via.shape, key, v.row)] = v.row, true
	}
	for _, other := range q.feeders[q.targetOf(own)] {
		if other != own && !taken && err == nil {
			err = q.eachHeld(ctx, other, via.shape, key, rows, func(place, described string) error {
				if places[place] && !taken {
					taken = true
					q.log.Infof("%s had a key that row %s of %s has now", own.name, described, other.name)
				}
				return nil
			})
		}
	}
	return taken, err
}

// eachHeld visits the rows of a feeder that have one of these rows' values of a key, once for each outlet that they go to.
func (q *inquiry) eachHeld(ctx context.Context, f feeder, shape *model.Table, key model.Key, rows []model.Row, visit func(place, described string) error) error {
	route, held, err := q.holdersOf(ctx, f, shape, key, rows)
	for i := 0; err == nil && i < len(held); i++ {
		err = q.eachTarget(func(first, shards int) error {
			row, shard, err := route.Row(held[i], shards)
			if err != nil || shard == rules.Dropped {
				return err
			}
			return visit(keyPlace(first+max(shard, 0), route.To, key, row), route.To.Describe(row))
		})
	}
	return err
}

// keyPlace is equal for rows that have one value of a key on one outlet.
func keyPlace(outlet int, table *model.Table, key model.Key, row model.Row) string {
	place := fmt.Sprint(outlet)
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

func (q *inquiry) routeOf(ctx context.Context, f feeder) (*rules.Route, error) {
	in := q.inputs[f.source]
	route, loaded := q.routes[f]
	if loaded || in.reader.Live == nil {
		return route, nil
	}
	table, err := in.reader.Live.Definition(ctx, f.name)
	if err == nil && table != nil {
		route, err = in.rules.Bind(table)
	}
	if err == nil {
		q.routes[f] = route
	}
	return route, err
}

// holdersOf returns the rows of a feeder that have one of these rows' values of a key.
func (q *inquiry) holdersOf(ctx context.Context, f feeder, shape *model.Table, key model.Key, rows []model.Row) (*rules.Route, []model.Row, error) {
	route, err := q.routeOf(ctx, f)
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
	held, err := q.inputs[f.source].reader.Live.Find(ctx, route.From, columns, keys)
	return route, held, err
}
