package kafka

import (
	"context"
	"fmt"
	"time"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// OpenWriter implements endpoint.Transaction.
func (s *store) OpenWriter(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	config, err := configOf(settings)
	if err != nil {
		return endpoint.WriterParts{}, fmt.Errorf("%s: %w", settings.URL, err)
	}
	sink := &exact{store: s, out: newOutbox(s.producer, parcelsInFlight)}
	sink.topics = newTopics(s.cluster, config, sink, settings)
	return partsOf(newWriter(ctx, &target{Sink: sink, topics: sink.topics, exact: true}, settings))
}

// exact puts messages, and its writer's notes, into the transaction that the store's next Save commits.
type exact struct {
	store  *store
	topics *topics
	out    *outbox
	// sent is the time of the last Send.
	sent time.Time
}

func (e *exact) Send(ctx context.Context, messages []message.Message) error {
	s := e.store
	return s.write(ctx, func() error {
		// After a pause, another try may well be in time. One that was busy throughout would only take as long again.
		if busy := time.Since(e.sent) < s.timeout/2; busy && time.Since(s.began) > s.timeout {
			return fmt.Errorf("%s: what must commit as one takes more than %s to send: "+
				"raise transaction_timeout in the URL and transaction.max.timeout.ms on the brokers, or the job's limit", s.url, s.timeout)
		}
		e.sent = time.Now()
		return e.topics.send(ctx, e.out, messages)
	})
}

// Confirm leaves the commit to the store.
func (e *exact) Confirm(ctx context.Context) error {
	if e.store.failure == nil {
		e.store.failure = e.store.classify(ctx, e.out.wait(ctx))
	}
	return e.store.failure
}

func (*exact) Close() {}

func (e *exact) Note(ctx context.Context, name string) ([]byte, error) {
	if body, waits := e.store.notes[name]; waits {
		return body, nil
	}
	documents, err := e.store.Load(ctx)
	return documents[name], err
}

func (e *exact) SetNote(name string, body []byte) {
	if e.store.notes == nil {
		e.store.notes = map[string][]byte{}
	}
	e.store.notes[name] = body
}
