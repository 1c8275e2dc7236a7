package raftnode

import (
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"
)

// queue hands messages to one consumer, which takes all that are waiting.
// Pushing never blocks; raft's flow control bounds the bytes behind it.
type queue struct {
	mu      sync.Mutex
	waiting []*raftpb.Message
	ready   chan struct{}
	// bytes is about the memory that the waiting entries take.
	bytes atomic.Int64
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1)} }

// push returns the number of messages now waiting.
func (q *queue) push(m *raftpb.Message) int {
	count := q.pushQuietly(m)
	select {
	case q.ready <- struct{}{}:
	default:
	}
	return count
}

// pushQuietly leaves the consumer asleep.
func (q *queue) pushQuietly(m *raftpb.Message) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, m)
	q.bytes.Add(int64(sizeOf(m.Entries)))
	return len(q.waiting)
}

func (q *queue) take() []*raftpb.Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.waiting
	q.waiting = nil
	q.bytes.Store(0)
	return taken
}

func sizeOf(entries []*raftpb.Entry) (bytes int) {
	for _, entry := range entries {
		bytes += len(entry.Data) + entryOverhead
	}
	return bytes
}
