package kafka

import (
	"context"
	"fmt"
)

const layoutNote = "layout"

// layout is what decides a row's partition and key. A row's messages are in order, and replace each other, only while that stays the same.
type layout struct {
	// Keys has the settings that name topics and shape keys.
	Keys string `json:"keys"`
	// Partitions has how many each topic had when the job first wrote to it.
	Partitions map[string]int32 `json:"partitions"`
}

// loadLayout refuses settings that would leave rows behind under other keys, unless the target's consumers get no deletes anyway.
func (t *topics) loadLayout(ctx context.Context, keys string, sweeps bool) error {
	t.layout = layout{Keys: keys, Partitions: map[string]int32{}}
	if err := t.notes.read(ctx, layoutNote, &t.layout); err != nil || t.layout.Keys == keys {
		return err
	} else if sweeps {
		return fmt.Errorf("the job has sent rows with %s, and now has %s, under which later changes would not replace them. Undo that; or give the job other topics, "+
			"and start over with `binraft job reset`; or, if no consumer rebuilds tables, say `truncate: skip`", t.layout.Keys, keys)
	}
	t.layout.Keys = keys
	t.notes.write(layoutNote, t.layout)
	return nil
}

// inUse returns how many of a topic's partitions get rows. Added ones would move keys, so they are used only if the URL asks for them.
func (t *topics) inUse(found topic) int32 {
	had := t.layout.Partitions[found.name]
	count := found.partitions
	if had > 0 {
		count = min(count, max(had, t.config.partitions))
	}
	if count != had {
		t.layout.Partitions[found.name] = count
		t.notes.write(layoutNote, t.layout)
	}
	return count
}
