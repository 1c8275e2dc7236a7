package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/internal/units"
)

const (
	// defaultTimeout is the longest transaction that a broker allows by default.
	defaultTimeout = 15 * time.Minute
	// commitPatience is how long a reader waits for a commit. A dead runner's transaction stays open until the next one starts.
	commitPatience = 2 * time.Second
	// closePatience bounds the abort when a store is closed.
	closePatience = 3 * time.Second
)

// store keeps the checkpoint of a job that writes exactly once. A Save commits the transaction that has the job's messages.
//
// Whoever changes the epoch or a document first takes the job's transactional id. That settles the last holder's
// transaction, so what is read next is final, and a change made on that reading commits only if nobody has come between.
type store struct {
	*journal
	timeout time.Duration
	// epoch is that of this runner's claim.
	epoch int64

	// The rest belongs to whoever may write: see endpoint.Transaction.
	transaction
	// parts counts those that each document has in the topic.
	parts map[string]int
	// notes are the writer's documents, which wait for the commit.
	notes map[string][]byte
	// failure is the first of a write, after which nothing may commit.
	failure error
}

func openStore(ctx context.Context, url endpoint.URL, job string) (*store, error) {
	timeout := defaultTimeout
	if url.Query.Has("transaction_timeout") {
		given, err := units.ParseDuration(url.Query.Get("transaction_timeout"))
		if timeout = time.Duration(given); err != nil || timeout < time.Second || timeout > 24*time.Hour {
			return nil, fmt.Errorf("%s: transaction_timeout must be from 1s to 24h", url)
		}
	}
	c, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	return &store{journal: &journal{cluster: c, name: checkpointName(job), lock: semaphore.NewWeighted(1)}, timeout: timeout}, nil
}

// takeOver takes the transactional id, and returns all that was committed before.
func (s *store) takeOver(ctx context.Context) (entries, error) {
	if err := s.ensure(ctx); err != nil {
		return nil, err
	}
	producer, err := s.takeID(ctx, s.name, s.timeout)
	switch {
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		err = fmt.Errorf("set transaction_timeout in the URL to the brokers' transaction.max.timeout.ms, as %s is too long: %w", s.timeout, err)
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		err = fmt.Errorf("exactly_once needs Write on the transactional id %s: %w", s.name, err)
	case errors.Is(err, kerr.CoordinatorNotAvailable):
		err = fmt.Errorf("exactly_once needs transactions, and so as many brokers as their transaction.state.log.replication.factor: %w", err)
	}
	if err != nil {
		return nil, s.classify(ctx, err)
	} else if s.producer != nil {
		s.producer.Close()
	}
	s.transaction, s.failure = transaction{producer: producer}, nil
	found, err := s.readSettled(ctx)
	s.parts = found.parts()
	return found, err
}

// readSettled is for the holder of the transactional id, which must not miss a commit.
func (s *store) readSettled(ctx context.Context) (entries, error) {
	found, settled, err := s.read(ctx, retryTimeout)
	if err == nil && !settled {
		err = endpoint.Retryable(fmt.Errorf("%s: another producer has a transaction open in the topic %s", s.url, s.name))
	}
	return found, err
}

// write calls do within the transaction, unless that has failed before.
func (s *store) write(ctx context.Context, do func() error) error {
	if s.failure == nil {
		s.failure = s.classify(ctx, s.begin())
	}
	if s.failure == nil {
		s.failure = do()
	}
	return s.failure
}

// commit adds records to the transaction, and commits it.
func (s *store) commit(ctx context.Context, records ...kgo.Record) error {
	return s.write(ctx, func() error {
		err := produce(ctx, s.producer, records)
		if err == nil {
			err = s.end(ctx, kgo.TryCommit)
		}
		return s.classify(ctx, err)
	})
}

func (s *store) epochRecord(epoch int64) kgo.Record {
	return s.record(epochKey, strconv.AppendInt(nil, epoch, 10))
}

// Epoch implements endpoint.Epochs.
func (s *store) Epoch(ctx context.Context) (int64, error) {
	found, _, err := s.read(ctx, commitPatience)
	return found.epoch(), err
}

// moveEpoch stores what next makes of the epoch. It asks before it takes the id too, so that a refused claim does not disturb the runner.
func (s *store) moveEpoch(ctx context.Context, next func(present int64) (int64, error)) (int64, error) {
	present, err := s.Epoch(ctx)
	if err == nil {
		_, err = next(present)
	}
	if err != nil {
		return 0, err
	}
	found, err := s.takeOver(ctx)
	if err != nil {
		return 0, err
	}
	epoch, err := next(found.epoch())
	if err != nil {
		return 0, err
	}
	return epoch, s.commit(ctx, s.epochRecord(epoch))
}

// Raise implements endpoint.Epochs.
func (s *store) Raise(ctx context.Context, seen int64) (bool, error) {
	_, err := s.moveEpoch(ctx, func(present int64) (int64, error) {
		if present != seen {
			return 0, endpoint.ErrTakenOver
		}
		return seen + 1, nil
	})
	if errors.Is(err, endpoint.ErrTakenOver) {
		return false, nil
	}
	return err == nil, err
}

// Claim lets a runner that reconnects keep its epoch.
func (s *store) Claim(ctx context.Context, had int64) (_ int64, err error) {
	s.epoch, err = s.moveEpoch(ctx, func(present int64) (int64, error) {
		if had == 0 {
			return present + 1, nil
		} else if present > had {
			return 0, endpoint.ErrTakenOver
		}
		return had, nil
	})
	return s.epoch, err
}

func (s *store) Load(ctx context.Context) (_ map[string][]byte, err error) {
	var found entries
	if s.epoch != 0 {
		found, err = s.readSettled(ctx)
	} else {
		found, _, err = s.read(ctx, commitPatience)
	}
	if err != nil {
		return nil, err
	}
	return found.documents()
}

func (s *store) Save(ctx context.Context, documents map[string][]byte) error {
	if len(documents) == 0 {
		return s.checkClaim(ctx, 0)
	}
	var records []kgo.Record
	for _, some := range []map[string][]byte{s.notes, documents} {
		for _, name := range slices.Sorted(maps.Keys(some)) {
			records = s.appendDocument(records, name, some[name])
		}
	}
	s.notes = nil
	err := s.commit(ctx, records...)
	if isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch) && errors.Is(s.checkClaim(ctx, commitPatience), endpoint.ErrTakenOver) {
		return endpoint.ErrTakenOver
	}
	return err
}

func (s *store) checkClaim(ctx context.Context, patience time.Duration) error {
	found, _, err := s.read(ctx, patience)
	if err == nil && found.epoch() > s.epoch {
		return endpoint.ErrTakenOver
	}
	return err
}

// appendDocument appends a document's parts, and removes the further ones that it had.
func (s *store) appendDocument(records []kgo.Record, name string, body []byte) []kgo.Record {
	parts := slices.Collect(slices.Chunk(body, partBytes))
	had := s.parts[name]
	s.parts[name] = len(parts)
	for i, part := range append(parts, make([][]byte, max(0, had-len(parts)))...) {
		records = append(records, s.record(partKey(name, i), part))
	}
	return records
}

func (s *store) Reset(ctx context.Context) error {
	if found, _, err := s.read(ctx, 0); err != nil || found == nil {
		return err
	}
	found, err := s.takeOver(ctx)
	if err != nil {
		return err
	}
	var records []kgo.Record
	for key := range found {
		if key != epochKey {
			records = append(records, s.record(key, nil))
		}
	}
	return s.commit(ctx, append(records, s.epochRecord(found.epoch()+1))...)
}

// Abort implements endpoint.Transaction.
func (s *store) Abort(ctx context.Context) {
	if s.notes = nil; s.failure == nil && !s.began.IsZero() {
		s.failure = s.classify(ctx, s.abort(ctx))
		// The brokers begin this transaction only once all partitions have the mark of the abort, which a sweep must find.
		_ = s.commit(ctx, s.epochRecord(s.epoch)) // a failure is kept
	}
}

// Close aborts, as an open transaction would hold up consumers until it times out.
func (s *store) Close() {
	if s.producer != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closePatience)
		defer cancel()
		_ = s.abort(ctx) // or the next runner does
		s.producer.Close()
	}
	s.client.Close()
}
