package kafka

import (
	"context"
	"encoding/json"
	"fmt"

	"binraft/applier/endpoint"
)

// notes are a target's documents in the job's checkpoint.
type notes struct {
	// kept is nil outside a runner, where nothing is remembered.
	kept endpoint.Notes
	// suffix tells the target from the job's others.
	suffix string
}

func notesOf(kept endpoint.Notes, settings endpoint.WriterSettings) notes {
	return notes{kept, fmt.Sprintf("%d.%d", settings.Target, settings.Shard)}
}

// read leaves value as it is if there is no such document.
func (n notes) read(ctx context.Context, name string, value any) error {
	if n.kept == nil {
		return nil
	}
	text, err := n.kept.Note(ctx, name+n.suffix)
	if err == nil && text != nil && json.Unmarshal(text, value) != nil {
		return fmt.Errorf("the document %s of the job's checkpoint is damaged: restore it, or start over with `binraft job reset`", name+n.suffix)
	}
	return err
}

func (n notes) write(name string, value any) {
	if n.kept != nil {
		text, _ := json.Marshal(value) // only text and numbers
		n.kept.SetNote(name+n.suffix, text)
	}
}
