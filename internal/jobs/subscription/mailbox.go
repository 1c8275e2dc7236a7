package subscription

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"

	"binraft/api/types"
	"binraft/applier/connector/message"
)

const (
	// mailboxBytes is how much may be unacknowledged before the pipeline waits. One message may go past it.
	mailboxBytes = 8 << 20
	// batchBytes ends a batch, after the message that reaches it.
	batchBytes     = 2 << 20
	maxOutstanding = 1000
)

// mailbox holds messages from the pipeline until the consumer acknowledges them. It is a message.Sink.
// Messages are counted from 0: acked <= the ends of the outstanding batches, in order <= acked + len(messages).
type mailbox struct {
	mu       sync.Mutex
	acked    int64
	messages []json.RawMessage
	bytes    int
	// fresh is the part of bytes that is in no outstanding batch.
	fresh       int
	outstanding []batch
	lastID      int64
	rollbacks   int
	// attended is set from a takeAfter until its consumer leaves.
	attended bool
	// changed closes, and is replaced, at each change.
	changed chan struct{}
}

type batch struct{ id, end int64 }

// newMailbox starts its batch ids at random, so that it knows none of an earlier mailbox. They are exact as JSON numbers.
func newMailbox() *mailbox {
	return &mailbox{lastID: rand.Int64N(1 << 52), changed: make(chan struct{})}
}

func (m *mailbox) notify() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// await calls try under the lock, at once and after each change, until it returns true.
func (m *mailbox) await(ctx context.Context, try func() bool) error {
	for {
		m.mu.Lock()
		done, changed := try(), m.changed
		m.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Send waits for room. It gets no more than one batch ahead of the consumer.
func (m *mailbox) Send(ctx context.Context, messages []message.Message) error {
	return m.await(ctx, func() bool {
		before := len(messages)
		for ; len(messages) > 0 && m.bytes < mailboxBytes && m.fresh < batchBytes; messages = messages[1:] {
			m.fresh += len(messages[0].Value)
			m.messages, m.bytes = append(m.messages, bytes.Clone(messages[0].Value)), m.bytes+len(messages[0].Value)
		}
		if len(messages) < before {
			m.notify()
		}
		return len(messages) == 0
	})
}

// Confirm leaves the waiting to the writer and the cursor.
func (m *mailbox) Confirm(context.Context) error { return nil }

// Close keeps the messages, as the mailbox outlasts a writer.
func (m *mailbox) Close() {}

// counts returns how many messages were acknowledged and how many sent, and the outstanding batches.
func (m *mailbox) counts() (acked, sent int64, batches int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.acked, m.acked + int64(len(m.messages)), len(m.outstanding)
}

func (m *mailbox) awaitAcked(ctx context.Context, count int64) error {
	return m.await(ctx, func() bool { return m.acked >= count })
}

// take hands out the messages after the outstanding batches. It has none if ctx ends before there are any.
func (m *mailbox) take(ctx context.Context, most int) (types.Batch, error) {
	return m.takeFrom(ctx, most, func() {})
}

// takeAfter hands out the messages after a batch, and takes back any later one. If that batch is not outstanding, it takes
// back all. So its caller passes over nothing, whatever has become of its earlier calls.
func (m *mailbox) takeAfter(ctx context.Context, id int64, most int) (types.Batch, error) {
	return m.takeFrom(ctx, most, func() {
		m.attended = true
		m.keepBatches(m.index(id) + 1)
	})
}

// leave notes that the caller of takeAfter is gone.
func (m *mailbox) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.attended = false
}

func (m *mailbox) awaitAttended(ctx context.Context) error {
	return m.await(ctx, func() bool { return m.attended })
}

// takeFrom calls rewind once, under the lock, before it first looks for messages.
func (m *mailbox) takeFrom(ctx context.Context, most int, rewind func()) (taken types.Batch, err error) {
	taken.BatchID = types.NoBatch
	began := -1
	_ = m.await(ctx, func() bool {
		// A consumer that has rolled back has given up on this call, and would never see its batch.
		if began < 0 {
			rewind()
			began = m.rollbacks
		} else if began != m.rollbacks {
			return true
		}
		if n := len(m.outstanding); n == maxOutstanding {
			err = types.Conflict("%d batches are outstanding, which is the limit; acknowledge them, or roll back", n)
			return true
		}
		first := m.handedOut()
		end, size := first, 0
		for ; end < len(m.messages) && end-first < most && size < batchBytes; end++ {
			size += len(m.messages[end])
		}
		if end > first {
			m.lastID, m.fresh = m.lastID+1, m.fresh-size
			m.notify()
			m.outstanding = append(m.outstanding, batch{id: m.lastID, end: m.acked + int64(end)})
			taken.BatchID, taken.Messages = m.lastID, slices.Clone(m.messages[first:end])
		}
		return end > first
	})
	return taken, err
}

func errUnknownBatch(id int64) error {
	return types.Conflict("batch %d is not outstanding: it was acknowledged or rolled back, or the lease, the leader or the subscription's process has changed since. "+
		"Roll back and get again; what was not acknowledged comes again", id)
}

func (m *mailbox) ack(id int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch index := m.index(id); {
	case index < 0:
		return errUnknownBatch(id)
	case index > 0:
		return types.Conflict("batch %d came before batch %d; acknowledge it first, or roll back if you never got it", m.outstanding[0].id, id)
	}
	done := m.messages[:m.outstanding[0].end-m.acked]
	for _, message := range done {
		m.bytes -= len(message)
	}
	clear(done)
	m.messages, m.acked, m.outstanding = m.messages[len(done):], m.outstanding[0].end, m.outstanding[1:]
	m.notify()
	return nil
}

// rollback takes back a batch and all later ones, or with types.NoBatch all.
func (m *mailbox) rollback(id int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	index := m.index(id)
	if index < 0 && id != types.NoBatch {
		return errUnknownBatch(id)
	}
	m.keepBatches(max(index, 0))
	return nil
}

// keepBatches takes back all but the oldest batches, and ends the takes that wait.
func (m *mailbox) keepBatches(count int) {
	end := m.handedOut()
	m.outstanding, m.rollbacks = m.outstanding[:count], m.rollbacks+1
	for _, message := range m.messages[m.handedOut():end] {
		m.fresh += len(message)
	}
	m.notify()
}

func (m *mailbox) index(id int64) int {
	return slices.IndexFunc(m.outstanding, func(b batch) bool { return b.id == id })
}

// handedOut counts the messages in outstanding batches.
func (m *mailbox) handedOut() int {
	if len(m.outstanding) == 0 {
		return 0
	}
	return int(m.outstanding[len(m.outstanding)-1].end - m.acked)
}
