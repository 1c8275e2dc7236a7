package subscription

import (
	"bytes"
	"context"
	"maps"
	"sync"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// Past these, the newest checkpoints are merged, which costs only repeats.
const maxPending, maxPendingBytes = 256, 8 << 20

// cursor is the pipeline's endpoint.Store. The pipeline counts changes as written once they are in the
// mailbox, so that a consumer can get more before it has acknowledged. The cursor therefore
// delays each checkpoint until all changes before it are acknowledged.
// To the pipeline, the loss of a mailbox is then a crash just after the last checkpoint that was saved.
type cursor struct {
	// Store is the replicated checkpoint. Claim, Load and Save call it only under mu.
	endpoint.Store
	mailbox *mailbox
	// entries leads to the mailbox for a client of Canal's protocol, and is nil for any other.
	entries *message.EntryStream

	mu sync.Mutex
	// written is how many messages the pipeline counts as written, acknowledged or not.
	written int64
	pending []pendingCheckpoint
}

// pendingCheckpoint is a checkpoint that is saved once the count of acknowledged messages reaches after.
type pendingCheckpoint struct {
	after     int64
	documents map[string][]byte
}

func (c *pendingCheckpoint) merge(later pendingCheckpoint) {
	c.after = later.after
	maps.Copy(c.documents, later.documents)
}

// markWritten notes that the pipeline is about to count all messages so far as written.
func (c *cursor) markWritten() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, c.written, _ = c.mailbox.counts()
}

// awaitSaved waits until no checkpoint is kept back.
func (c *cursor) awaitSaved(ctx context.Context) error {
	c.mu.Lock()
	written := c.written
	c.mu.Unlock()
	if err := c.mailbox.awaitAcked(ctx, written); err != nil {
		return err
	}
	return c.flush(ctx)
}

// Save queues a checkpoint, and replicates those that are due.
func (c *cursor) Save(ctx context.Context, documents map[string][]byte) error {
	next := pendingCheckpoint{documents: make(map[string][]byte, len(documents))}
	for name, document := range documents {
		next.documents[name] = bytes.Clone(document)
	}
	c.mu.Lock()
	next.after = c.written
	if last := len(c.pending) - 1; last >= 0 && (c.pending[last].after == next.after || last > 0 && c.full()) {
		c.pending[last].merge(next)
	} else {
		c.pending = append(c.pending, next)
	}
	c.mu.Unlock()
	return c.flush(ctx)
}

func (c *cursor) full() bool {
	size := 0
	for _, pending := range c.pending {
		for _, document := range pending.documents {
			size += len(document)
		}
	}
	return len(c.pending) >= maxPending || size >= maxPendingBytes
}

// flush replicates the checkpoints that are due.
func (c *cursor) flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	acked, _, _ := c.mailbox.counts()
	due, count := pendingCheckpoint{documents: map[string][]byte{}}, 0
	for ; count < len(c.pending) && c.pending[count].after <= acked; count++ {
		due.merge(c.pending[count])
	}
	if count == 0 {
		return nil
	}
	err := c.Store.Save(ctx, due.documents)
	if err == nil {
		clear(c.pending[:count])
		c.pending = c.pending[count:]
	}
	return err
}

// Load includes what is kept back, as the mailbox still has its messages.
func (c *cursor) Load(ctx context.Context) (map[string][]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	documents, err := c.Store.Load(ctx)
	if err != nil {
		return nil, err
	} else if documents == nil {
		documents = map[string][]byte{}
	}
	for _, pending := range c.pending {
		maps.Copy(documents, pending.documents)
	}
	return documents, nil
}

func (c *cursor) Claim(ctx context.Context, had int64) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Store.Claim(ctx, had)
}
