package kafka

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// A transaction is committed at longestTransaction, well before the broker would abort it.
const longestTransaction, transactionTimeout = 5 * time.Second, 2 * retryTimeout

// fenced sends in transactions. The brokers refuse them once a later runner has taken the transactional id.
type fenced struct {
	*sink
	// began is zero outside a transaction.
	began time.Time
}

// unfenced is for brokers that allow this account no transactions.
type unfenced struct {
	*sink
	claim endpoint.Claim
}

// transactionalID is the same for every runner of a job's target. Two targets on one cluster differ in their topics.
func transactionalID(settings endpoint.WriterSettings) string {
	return fmt.Sprintf("binraft.%s.%.4x", settings.Job, sha256.Sum256(fmt.Append(nil, settings.URL.Path, settings.Options.Format, settings.Shard)))
}

// fence locks out the job's earlier runners, and returns the sink to write to. It closes s if it fails.
func (s *sink) fence(ctx context.Context, settings endpoint.WriterSettings) (message.Sink, error) {
	if settings.Claim == nil {
		return s, nil
	}
	id := transactionalID(settings)
	client, err := kgo.NewClient(append(slices.Clone(s.config.client), kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout))...)
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, retryTimeout)
		defer cancel()
		if _, _, err = client.ProducerID(limited); err == nil {
			s.client.Close()
			s.client = client
			return &fenced{sink: s}, nil
		}
		client.Close()
	}
	if isAny(err, kerr.TransactionalIDAuthorizationFailed, kerr.CoordinatorNotAvailable, kerr.InvalidTransactionTimeout, kerr.UnsupportedVersion) {
		settings.Log.Infof("%s gives no transactions to the id %s (%v), so this runner waits for earlier ones to end", s.url, id, err)
		if err = settings.Claim.AwaitSole(ctx); err == nil {
			return unfenced{s, settings.Claim}, nil
		}
	} else {
		err = retryIfFenced(s.classify(ctx, err))
	}
	s.Close()
	return nil, err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// retryIfFenced leaves it to the job's next claim to tell a takeover from a transaction that timed out.
func retryIfFenced(err error) error {
	if isAny(err, kerr.ProducerFenced, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping, kerr.ConcurrentTransactions, kerr.TransactionAbortable, kerr.OperationNotAttempted) {
		return endpoint.Retryable(err)
	}
	return err
}

func (f *fenced) Send(ctx context.Context, messages []message.Message) error {
	if f.began.IsZero() {
		if err := f.client.BeginTransaction(); err != nil {
			return retryIfFenced(f.classify(ctx, err))
		}
		f.began = time.Now()
	}
	if err := f.sink.Send(ctx, messages); err != nil || time.Since(f.began) < longestTransaction {
		return retryIfFenced(err)
	}
	return f.Confirm(ctx)
}

func (f *fenced) Confirm(ctx context.Context) error {
	if f.began.IsZero() {
		return nil
	}
	f.began = time.Time{}
	limited, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	return retryIfFenced(f.classify(ctx, f.client.EndTransaction(limited, kgo.TryCommit)))
}

func (u unfenced) Send(ctx context.Context, messages []message.Message) error {
	if err := u.claim.Check(ctx); err != nil {
		return err
	}
	return u.sink.Send(ctx, messages)
}
