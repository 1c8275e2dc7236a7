package shardmerge

import (
	"context"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/model"
)

// Collisions checks the upserts of a batch. Those write and delete by key, without looking. In a merged
// table the row that has the key may be another source table's, so the sources are asked who holds it.
type Collisions struct {
	router *pipeline.Router
	copies Copies
	// taken and freed are the keys that the batch takes and gives up.
	taken map[*pipeline.Mapping][]model.Row
	freed map[*pipeline.Mapping][]freedKey
}

// Copies is the part of snapshot.Planner that Collisions needs.
type Copies interface {
	Of(pipeline.SourceTable) *checkpoint.Copy
	Restart(*checkpoint.Copy) error
}

// freedKey is a key that an upsert gives up on a shard.
type freedKey struct {
	shard int
	row   model.Row
}

// NewCollisions returns one for an empty batch.
func NewCollisions(router *pipeline.Router, copies Copies) *Collisions {
	return &Collisions{router, copies, map[*pipeline.Mapping][]model.Row{}, map[*pipeline.Mapping][]freedKey{}}
}

// Clear starts the next batch.
func (k *Collisions) Clear() {
	clear(k.taken)
	clear(k.freed)
}

// Note keeps the keys that an upsert takes and gives up on a shard, if its table is merged.
func (k *Collisions) Note(m *pipeline.Mapping, shard int, change *model.Change) {
	if !k.router.IsMerged(m.Shape.Name) || change.Before != nil && change.After != nil && !schedule.ChangesKey(change) {
		return
	}
	// Only a database has rows to overwrite.
	if change.After != nil && k.router.Shards[shard].URL.Can.Tables {
		k.taken[m] = append(k.taken[m], change.After)
	}
	if change.Before != nil && k.copies.Of(m.SourceTable()) != nil {
		k.freed[m] = append(k.freed[m], freedKey{shard, change.Before})
	}
}

// Check asks about the keys that the batch takes and gives up, before any of it is written.
func (k *Collisions) Check(ctx context.Context) error {
	q := newLookup(k.router)
	for m, rows := range k.taken {
		if err := q.findCollision(ctx, m, rows); err != nil {
			return err
		}
	}
	// A table's copy starts over if a replayed change may have taken another source table's row.
	for m, freed := range k.freed {
		c := k.copies.Of(m.SourceTable())
		for _, key := range m.Shape.Keys {
			if !key.Unique || c.Pinned {
				continue
			}
			if taken, err := q.takenUp(ctx, m, key, freed); err != nil {
				return err
			} else if taken {
				if err := k.copies.Restart(c); err != nil {
					return err
				}
				// The changes are about to commit, and will not come again to tell of it.
				if err := k.router.Checkpoint.Save(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
