package replay

import (
	"context"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
)

const (
	// The logs are decoded this far ahead of the targets, in all.
	aheadBytes        = 40 << 20
	aheadTransactions = 32 << 10
)

// buffer reads one source's log ahead.
type buffer struct {
	items chan endpoint.Item
	// err is set before items is closed.
	err   error
	room  *semaphore.Weighted
	bytes int
	// admit is Config.Admit.
	admit func(context.Context, *endpoint.Item) error
}

func newBuffer(bytes int) *buffer {
	return &buffer{items: make(chan endpoint.Item, max(1024, bytes/(aheadBytes/aheadTransactions))), room: semaphore.NewWeighted(int64(bytes)), bytes: bytes}
}

func (b *buffer) weigh(item *endpoint.Item) int64 { return int64(min(item.Bytes, b.bytes)) }

// fill runs until the log fails or ctx ends, and nudges wake after each item.
func (b *buffer) fill(ctx context.Context, source endpoint.ChangeSource, start endpoint.StreamStart, wake chan<- struct{}) {
	nudge := func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	defer nudge()
	defer close(b.items)
	stream := source.Open(ctx, start)
	defer stream.Close()
	for {
		item, err := stream.Next()
		if err == nil && b.admit != nil {
			err = b.admit(ctx, &item)
		}
		if err == nil {
			err = b.room.Acquire(ctx, b.weigh(&item))
		}
		if b.err = err; err != nil {
			return
		}
		select {
		case b.items <- item:
			nudge()
		case <-ctx.Done():
			b.err = ctx.Err()
			return
		}
	}
}

// next returns an item that is waiting, or nil.
func (b *buffer) next() (*endpoint.Item, error) {
	select {
	case item, open := <-b.items:
		if !open {
			return nil, b.err
		}
		b.room.Release(b.weigh(&item))
		return &item, nil
	default:
		return nil, nil
	}
}
