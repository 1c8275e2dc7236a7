package kafka

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
)

// parcelsInFlight is how many a job may be ahead of the brokers. It encodes the next while they store the last.
const parcelsInFlight = 8

// linger is well below the time in which those are encoded, or the job and the brokers would take turns.
const linger = 2 * time.Millisecond

// outbox produces records without waiting for each answer. After a failure it sends no more, so no record overtakes a lost one.
type outbox struct {
	producer *kgo.Client
	// free has the parcels whose records are all answered.
	free chan *parcel
	// sound ends with the first failure.
	sound context.Context
	fail  context.CancelCauseFunc
}

// parcel is the records of one Send, with the memory that they point into. All of it is used again.
type parcel struct {
	records    []kgo.Record
	headers    []kgo.RecordHeader
	bytes      []byte
	unanswered atomic.Int64
}

func newOutbox(producer *kgo.Client, parcels int) *outbox {
	o := &outbox{producer: producer, free: make(chan *parcel, parcels)}
	o.sound, o.fail = context.WithCancelCause(context.Background())
	for range parcels {
		o.free <- &parcel{}
	}
	return o
}

// keep returns a copy that lasts as long as the parcel's records.
func (p *parcel) keep(data []byte) []byte {
	if data == nil {
		return nil
	}
	p.bytes = append(p.bytes, data...)
	return p.bytes[len(p.bytes)-len(data):]
}

// take waits for an empty parcel, which must be given to post.
func (o *outbox) take(ctx context.Context) (*parcel, error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	select {
	case p := <-o.free:
		// One that a huge row has grown is not worth keeping.
		if cap(p.bytes) > 4*message.BatchBytes {
			p = &parcel{}
		}
		p.records, p.headers, p.bytes = p.records[:0], p.headers[:0], p.bytes[:0]
		return p, context.Cause(o.sound)
	case <-ctx.Done():
		o.fail(ctx.Err())
	case <-o.sound.Done():
	}
	return nil, context.Cause(o.sound)
}

func (o *outbox) post(p *parcel) {
	answered := func(record *kgo.Record, err error) {
		if err != nil {
			o.fail(fmt.Errorf("topic %s: %w", record.Topic, err))
		}
		if p.unanswered.Add(-1) == 0 {
			o.free <- p
		}
	}
	// The one more keeps the parcel until all of it is handed over.
	p.unanswered.Store(int64(len(p.records)) + 1)
	now := time.Now() // or the client would read the clock for each
	for i := range p.records {
		p.records[i].Timestamp = now
		o.producer.Produce(o.sound, &p.records[i], answered)
	}
	answered(nil, nil)
}

// wait returns once all replicas in sync have every record.
func (o *outbox) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	defer context.AfterFunc(o.sound, cancel)()
	if err := o.producer.Flush(ctx); err != nil {
		o.fail(err)
	}
	// Flush does not wait for the answer to a record that the client itself has refused.
	for range cap(o.free) {
		select {
		case p := <-o.free:
			defer func() { o.free <- p }()
		case <-ctx.Done():
			o.fail(ctx.Err())
		}
	}
	return context.Cause(o.sound)
}

// produce sends records by themselves, and waits for them.
func produce(ctx context.Context, producer *kgo.Client, records []kgo.Record) error {
	o := newOutbox(producer, 1)
	<-o.free
	o.post(&parcel{records: records})
	return o.wait(ctx)
}
