package checkpoint

import (
	"context"
	"encoding/json"
	"maps"

	"binraft/applier/endpoint"
)

// MarksDocument holds a Stamp. Only a job with a target that has endpoint.Marks has it.
const MarksDocument = "marks"

// Stamp numbers a save, and names the marks that had it before the store did.
type Stamp struct {
	// ID is State.ID, and tells a mark from before a reset.
	ID     string `json:"id"`
	Serial int64  `json:"serial"`
	// Names are by the shard's place among all of the job's.
	Names map[int][]string `json:"names"`
}

// StampOf returns the stamp among a checkpoint's or a mark's documents, or the zero Stamp.
func StampOf(documents map[string][]byte) (stamp Stamp, err error) {
	if document := documents[MarksDocument]; document != nil {
		if err := json.Unmarshal(document, &stamp); err != nil {
			return Stamp{}, damaged(err)
		}
	}
	return stamp, nil
}

// UseMarks makes each later save go to the shards' marks first, with the job's ID and a serial above the given one.
func (k *Keeper) UseMarks(marks map[int]endpoint.Marks, id string, serial int64) {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.marks, k.stamp = marks, Stamp{ID: id, Serial: max(k.stamp.Serial, serial), Names: map[int][]string{}}
	for shard, of := range marks {
		k.stamp.Names[shard] = of.Names()
	}
	k.NewDefinitions = k.NewDefinitions || len(marks) > 0 // a mark may be new
}

// store saves documents in the marks, and then in the Store. The caller holds saving.
func (k *Keeper) store(ctx context.Context, documents map[string][]byte) (err error) {
	if len(k.marks) > 0 && len(documents) > 0 {
		k.stamp.Serial++
		documents = maps.Clone(documents)
		if documents[MarksDocument], err = json.Marshal(k.stamp); err != nil {
			return err
		}
	}
	for _, marks := range k.marks {
		if err := marks.Put(ctx, documents); err != nil {
			return err
		}
	}
	return k.Store.Save(ctx, documents)
}
