package applier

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

// inlet reads one source's log ahead.
type inlet struct {
	items chan endpoint.Item
	// err is set before items is closed.
	err   error
	room  *semaphore.Weighted
	bytes int
	// waiting is DDL for which this source waits on others.
	waiting *alteration
}

func newInlet(bytes int) *inlet {
	return &inlet{items: make(chan endpoint.Item, max(1024, bytes/(aheadBytes/aheadTransactions))), room: semaphore.NewWeighted(int64(bytes)), bytes: bytes}
}

func (in *inlet) weigh(item *endpoint.Item) int64 { return int64(min(item.Bytes, in.bytes)) }

// fill runs until the log fails or ctx ends, and nudges wake after each item.
func (in *inlet) fill(ctx context.Context, source endpoint.ChangeSource, start endpoint.StreamStart, wake chan<- struct{}) {
	nudge := func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	defer nudge()
	defer close(in.items)
	log := source.Open(ctx, start)
	defer log.Close()
	for {
		item, err := log.Next()
		if err == nil {
			err = in.room.Acquire(ctx, in.weigh(&item))
		}
		if in.err = err; err != nil {
			return
		}
		select {
		case in.items <- item:
			nudge()
		case <-ctx.Done():
			in.err = ctx.Err()
			return
		}
	}
}

// next returns an item that is waiting, or nil.
func (in *inlet) next() (*endpoint.Item, error) {
	select {
	case item, open := <-in.items:
		if !open {
			return nil, in.err
		}
		in.room.Release(in.weigh(&item))
		return &item, nil
	default:
		return nil, nil
	}
}
