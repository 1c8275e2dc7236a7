package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"binraft/applier/endpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// targetTable is a target table in a refresh. Rows are removed from it by its key, which another row of the
// sources may hold if tables merge or a rule computes it. So whoever holds a key that was removed is written again.
type targetTable struct {
	tables []*resumedCopy
	// origins has, for each source table, the columns that the key copies. It is nil if the sources cannot seek by those.
	origins map[*resumedCopy][]int
	// removed has, if origins is nil, the keys for which the tables are to be scanned.
	removed map[keyDigest]struct{}
}

// mostRemoved bounds the memory of targetTable.removed.
const mostRemoved = 2_000_000

// keyDigest stands for a key on a shard.
type keyDigest [16]byte

func digestOf(shard int, key []int, row model.Row) keyDigest {
	sum := sha256.Sum256(appendValues(strconv.AppendInt(nil, int64(shard), 10), row, key))
	return keyDigest(sum[:len(keyDigest{})])
}

func (r *refresh) groupByTarget() {
	targets := map[model.Name]*targetTable{}
	for _, t := range r.ordered {
		name := r.Router.TargetOf(t.mapping.SourceTable())
		if targets[name] == nil {
			targets[name] = &targetTable{origins: map[*resumedCopy][]int{}, removed: map[keyDigest]struct{}{}}
		}
		t.target = targets[name]
		t.target.tables = append(t.target.tables, t)
		if origins := keyOrigins(t.mapping, t.target.tables[0].mapping); origins == nil || t.target.scans() {
			t.target.origins = nil
		} else {
			t.target.origins[t] = origins
		}
	}
}

// keyOrigins returns the source columns that the key of the table like copies from m, if an index of the source serves them.
func keyOrigins(m, like *pipeline.Mapping) (origins []int) {
	for _, i := range like.Shape.Identity() {
		column := &like.Shape.Columns[i]
		j := -1
		if m.Route != nil {
			j = m.Route.To.Index(column.Name)
		}
		if j < 0 || m.Route.Origin[j] < 0 || !model.SameForm(column, &m.Route.To.Columns[j]) {
			return nil
		}
		origins = append(origins, m.Route.Origin[j])
	}
	// A table whose own rows can share a key is scanned too, so only a merge makes a row another's holder.
	if !slices.ContainsFunc(m.From.Keys, func(key model.Key) bool { return key.Unique && covers(origins, m.From.Positions(key)) }) {
		return nil
	}
	return origins
}

// scans tells a table whose rows are found by reading them all.
func (target *targetTable) scans() bool { return target.origins == nil }

func (target *targetTable) noteRemoved(t *resumedCopy, rows placedRows) error {
	key := t.mapping.Shape.Identity()
	for shard := 0; target.scans() && shard < len(rows); shard++ {
		for _, row := range rows[shard] {
			target.removed[digestOf(shard, key, row)] = struct{}{}
		}
	}
	if len(target.removed) > mostRemoved {
		return t.giveUp("its rule computes the key, and more than %d rows have changed", mostRemoved)
	}
	return nil
}

// amongRemoved returns those of some whole rows whose keys were removed.
func (r *refresh) amongRemoved(t *resumedCopy, rows []model.Row) (among []model.Row, err error) {
	m, key := t.mapping, t.mapping.Shape.Identity()
	for _, row := range rows {
		removed := false
		// A row that the rule fails at may be one that has changed, so it is passed on to be rejected.
		if err := r.Router.EachTarget(func(first, shards int) error {
			out, shard, err := m.Route.Row(row, shards)
			if err == nil && shard != rules.Dropped && !removed {
				_, removed = t.target.removed[digestOf(first+max(shard, 0), key, m.Projection.Apply(out))]
			}
			return err
		}); endpoint.IsRetryable(err) {
			return nil, err
		} else if removed || err != nil {
			among = append(among, row)
		}
	}
	return among, nil
}

// placedRows has rows after their rule, by shard.
type placedRows [][]model.Row

// place returns where the rows that had some images would be, once for each key.
func (r *refresh) place(t *resumedCopy, images []model.Row) (placedRows, error) {
	m, key := t.mapping, t.mapping.Shape.Identity()
	placed, met := make(placedRows, len(r.Router.Shards)), map[keyDigest]bool{}
	for _, image := range images {
		change, keyed := model.Change{Table: m.From, Before: image, Upsert: true}, true
		err := r.Router.EachTarget(func(first, shards int) error {
			return m.Route.Change(change, shards, func(shard int, out model.Change) {
				row := m.Projection.Apply(out.Before)
				// A cache may name a row by other columns, and so needs every image.
				if digest := digestOf(first+shard, key, row); !met[digest] || !r.Router.Shards[first+shard].URL.Can.Tables {
					met[digest], keyed = true, keyed && knows(row, key)
					placed[first+shard] = append(placed[first+shard], row)
				}
			})
		})
		// A whole row that the rule fails at has reached no target.
		if endpoint.IsRetryable(err) {
			return nil, err
		} else if err != nil && !change.Complete() {
			return nil, t.giveUp("%v", err)
		} else if !keyed {
			return nil, t.giveUp("the log lacks the key of a row")
		}
	}
	return placed, nil
}

// subtract drops the rows that have the key of one of the others on the same database.
func (p placedRows) subtract(shards pipeline.Shards, shape *model.Table, others placedRows) {
	key := shape.Identity()
	for shard, to := range shards {
		if !to.URL.Can.Tables {
			continue
		}
		keys := map[keyDigest]bool{}
		for _, row := range others[shard] {
			keys[digestOf(shard, key, row)] = true
		}
		p[shard] = slices.DeleteFunc(p[shard], func(row model.Row) bool { return keys[digestOf(shard, key, row)] })
	}
}

// remove takes rows out of the databases. If they are stale, the other targets hear of it too.
func (r *refresh) remove(ctx context.Context, t *resumedCopy, rows placedRows, stale bool) error {
	if err := r.giveWay(ctx, t.tableCopy, true); err != nil {
		return err
	}
	chunk := r.newChunk(t.tableCopy, r.task, r.chunks, false)
	r.chunks++
	unnamed := make([]error, len(rows))
	err := r.Router.Shards.Each(func(i int, to *pipeline.Shard) error {
		if len(rows[i]) == 0 || !stale && !to.URL.Can.Tables {
			return nil
		}
		own := chunk
		own.Table, own.Rows = t.mapping.Placed[i], rows[i]
		// A whole row that a target refuses has never been on it.
		own.Reject = func(row int, cause error) error {
			if !(&model.Change{Table: own.Table, Before: own.Rows[row]}).Complete() {
				unnamed[i] = cause
			}
			return nil
		}
		return to.Writer.Remove(ctx, own)
	})
	if err != nil {
		return writeError{fmt.Errorf("resuming the copy of %s: %w", t.Table, err)}
	} else if i := slices.IndexFunc(unnamed, func(err error) bool { return err != nil }); i >= 0 {
		return t.giveUp("%s cannot remove a row: %v", r.Router.Shards[i].URL, unnamed[i])
	}
	return nil
}
