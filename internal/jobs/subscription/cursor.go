package subscription

import (
	"bytes"
	"context"
	"maps"
	"sync"

	"binraft/applier/endpoint"
)

// Past these, the newest checkpoints are merged, which costs only repeats.
const maxPending, maxPendingBytes = 256, 8 << 20

// cursor is the pipeline's endpoint.Store. The pipeline takes changes for confirmed once they are in the
// mailbox, so that a consumer can get more before it has acknowledged. The cursor makes up for that: it
// keeps each checkpoint back until all changes before it are acknowledged.
// To the pipeline, the loss of a mailbox is then a crash just after the last checkpoint that was let through.
type cursor struct {
	durable endpoint.Store
	mailbox *mailbox

	mu sync.Mutex
	// promised counts the messages up to the last one that was confirmed ahead of its acknowledgement.
	promised int64
	pending  []deferred
}

// deferred is a checkpoint that is due once after messages are acknowledged.
type deferred struct {
	after     int64
	documents map[string][]byte
}

func (c *deferred) absorb(later deferred) {
	c.after = later.after
	maps.Copy(c.documents, later.documents)
}

// promise notes that the pipeline is about to count all messages so far as confirmed.
func (c *cursor) promise() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, c.promised, _ = c.mailbox.counts()
}

// settle waits until no checkpoint is kept back.
func (c *cursor) settle(ctx context.Context) error {
	c.mu.Lock()
	promised := c.promised
	c.mu.Unlock()
	if err := c.mailbox.awaitAcked(ctx, promised); err != nil {
		return err
	}
	return c.flush(ctx)
}

func (c *cursor) add(ctx context.Context, next deferred) error {
	c.mu.Lock()
	next.after = c.promised
	if last := len(c.pending) - 1; last >= 0 && (c.pending[last].after == next.after || last > 0 && c.full()) {
		c.pending[last].absorb(next)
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
	due, count := deferred{documents: map[string][]byte{}}, 0
	for ; count < len(c.pending) && c.pending[count].after <= acked; count++ {
		due.absorb(c.pending[count])
	}
	if count == 0 {
		return nil
	}
	err := c.durable.Save(ctx, due.documents)
	if err == nil {
		clear(c.pending[:count])
		c.pending = c.pending[count:]
	}
	return err
}

func (c *cursor) Save(ctx context.Context, documents map[string][]byte) error {
	next := deferred{documents: make(map[string][]byte, len(documents))}
	for name, document := range documents {
		next.documents[name] = bytes.Clone(document)
	}
	return c.add(ctx, next)
}

// Load includes what is kept back, as the mailbox still has its messages.
func (c *cursor) Load(ctx context.Context) (map[string][]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	documents, err := c.durable.Load(ctx)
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
	return c.durable.Claim(ctx, had)
}

func (c *cursor) Reset(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = nil
	return c.durable.Reset(ctx)
}

func (c *cursor) Close() {}
